package importer

import (
	"cmp"

	"freshet/sources/events"
	"freshet/sources/files"
)

// eventMapping returns the mapping that a file of events is read with.
func (o Options) eventMapping() events.Mapping {
	m := o.Events
	m.TimeZone, m.DateOrder, m.Repeats = cmp.Or(o.TimeZone, m.TimeZone), cmp.Or(o.DateOrder, m.DateOrder), events.Repeats{}
	// These settings say nothing of the file's fields.
	rest := m
	rest.TimeZone, rest.DateOrder, rest.DropIf = "", "", ""
	m.Canonical = m.Canonical || digestOf(rest) == digestOf(events.Mapping{})
	return m
}

// eventFormat says what to read from a file of events.
func eventFormat(m events.Mapping) files.Options {
	kinds := map[string]files.Kind{}
	for name, source := range m.Attrs {
		kinds[cmp.Or(source, name)] = files.Value
	}
	if m.Canonical {
		kinds["attrs"] = files.JSON
	}
	setFieldKinds(kinds, m)
	kinds[m.Names().EventID], kinds[m.Names().VideoID], kinds[m.Each] = files.ID, files.IDs, files.JSON
	// A header has either the array's column or all that a single event requires.
	single := m
	single.Each = ""
	required, optional := single.Sources()
	if m.Each != "" {
		optional = append(optional, m.Each)
	}
	return files.Options{Columns: columns(required, optional, kinds), Nested: true, Each: m.Each, MaxRowBytes: events.MaxBatchBytes}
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
