package elastic

import (
	"fmt"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// template returns the settings and the mapping of a new index.
func (x *Index) template() object {
	return object{
		"settings": object{
			"number_of_shards":   x.settings.Shards,
			"number_of_replicas": x.settings.Replicas,
			"refresh_interval":   fmt.Sprintf("%dms", x.settings.RefreshInterval.Milliseconds()),
		},
		"mappings": object{
			"_meta":      object{"freshet": meta{Alias: x.settings.Alias, LogID: x.schema.LogID, Layout: x.layout}},
			"_routing":   object{"required": true},
			"dynamic":    false,
			"properties": x.properties(x.layout),
		},
	}
}

// properties returns the mapping of every field that an index of the layout has.
func (x *Index) properties(l index.Layout) object {
	properties := x.statsMapping()
	for _, f := range video.Fields {
		if f.Kind == video.KindAttrs {
			properties[f.Name] = object{"type": "object", "enabled": false}
		} else if l.Indexes(f.Name) {
			properties[f.Name] = fieldMapping(f)
		}
	}
	for _, f := range l.SearchFields() {
		within, path := properties, strings.Split(f.Name, ".")
		for _, name := range path[:len(path)-1] {
			if within[name] == nil {
				within[name] = object{"properties": object{}}
			}
			within = within[name].(object)["properties"].(object)
		}
		within[path[len(path)-1]] = searchFieldMapping(f)
	}
	return properties
}

// fieldMapping keeps doc values only for a field that searches sort by or compare. The title is analysed by the
// server as well, for other programs that search the alias.
func fieldMapping(f video.Field) object {
	fieldType := index.FieldOf(f).Type
	m := object{"type": string(fieldType)}
	switch {
	case f.Name == "id": // every sort breaks its ties by id, and searches find it as _id
		m["index"] = false
	case fieldType == index.Text:
		m["analyzer"], m["index_options"], m["norms"] = "standard", "docs", false
	case fieldType == index.Date:
		m["format"] = "strict_date_optional_time"
	case fieldType == index.Keyword || fieldType == index.Boolean:
		m["doc_values"] = false
	}
	return m
}

func searchFieldMapping(f index.Field) object {
	if f.Type == index.Keyword {
		return object{"type": string(f.Type), "doc_values": false}
	}
	return object{"type": string(f.Type)}
}

// statsMapping returns the properties "stats" and "rates", whose members have only doc values. They change with
// nearly every write, and a filter on one is checked for the documents that the rest of the search has found.
func (x *Index) statsMapping() object {
	byHorizon := func(names []string, fieldType string) object {
		members, horizons := object{}, object{}
		for _, name := range names {
			members[name] = object{"type": fieldType, "index": false}
		}
		for _, horizon := range video.HorizonNames[:video.BuiltinHorizons] {
			horizons[horizon] = object{"properties": members}
		}
		return object{"properties": horizons}
	}
	return object{"stats": byHorizon(x.schema.Counters, "long"), "rates": byHorizon(video.RateNames[:], "double")}
}
