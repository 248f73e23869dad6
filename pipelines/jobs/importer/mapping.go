package importer

import (
	"cmp"
	"maps"
	"slices"

	"freshet/sources/events"
	"freshet/sources/files"
)

// eventMapping returns the mapping that a file of events is read with.
func (o Options) eventMapping() events.Mapping {
	m := o.Events
	m.TimeZone, m.DateOrder, m.Repeats = cmp.Or(o.TimeZone, m.TimeZone), cmp.Or(o.DateOrder, m.DateOrder), events.Repeats{}
	// The file is canonical if the mapping has no settings but these, which say nothing of its fields.
	rest := m
	rest.TimeZone, rest.DateOrder, rest.DropIf = "", "", ""
	m.Canonical = m.Canonical || digestOf(rest) == digestOf(events.Mapping{})
	return m
}

// eventFormat says what to read from a file of events.
func eventFormat(m events.Mapping) files.Options {
	kinds := map[string]files.Kind{}
	for _, source := range m.AttrSources() {
		kinds[source] = files.Value
	}
	if m.Canonical {
		kinds["attrs"] = files.JSON
	}
	kinds[m.Names().EventID] = files.ID
	// A malformed event_id or attr is ignored, unless another field reads the same column.
	lenient, strict := slices.Collect(maps.Keys(kinds)), slices.Concat(m.Released().Sources())
	setFieldKinds(kinds, m)
	kinds[m.Names().VideoID], kinds[m.Each] = files.IDs, files.JSON

	// A header has either the array's column or all that a single event requires.
	single := m
	single.Each = ""
	required, optional := single.Sources()
	if m.Each != "" {
		optional = slices.Insert(optional, 0, m.Each)
	}
	list := columns(required, optional, kinds)
	for i, c := range list {
		list[i].Lenient = slices.Contains(lenient, c.Name) && !slices.Contains(strict, c.Name)
		if paths := events.Paths(c.Name); len(paths) > 1 {
			list[i].Alternatives = paths
		}
	}
	return files.Options{Columns: list, Nested: true, Each: m.Each, MaxRowBytes: events.MaxBatchBytes}
}

// worthReporting keeps those of a file's missing columns that the mapping names for event_id or attrs. Any other that
// matters has already failed the file. With each, none is kept, since the elements may have them.
func worthReporting(missing []string, m events.Mapping) []string {
	named := append(m.AttrSources(), m.Fields.EventID)
	return slices.DeleteFunc(missing, func(name string) bool { return m.Each != "" || !slices.Contains(named, name) })
}

// setFieldKinds sets the kinds of the columns that version 1 of the decoding rules reads.
func setFieldKinds(kinds map[string]files.Kind, m events.Mapping) {
	f := m.Names()
	for _, name := range m.Flags {
		kinds[name] = files.Flag
	}
	kinds[f.TS], kinds[f.PlayMS], kinds[f.PositionMS] = files.Number, files.Number, files.Number
	kinds[f.UserID], kinds[f.VideoID], kinds[cmp.Or(f.Type, "type")] = files.ID, files.ID, files.ID
}
