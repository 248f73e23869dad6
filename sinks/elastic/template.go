package elastic

import (
	"fmt"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// template returns the settings and the mapping of a new index.
func (x *Index) template() object {
	properties := x.properties(x.layout)
	settings := object{
		"number_of_shards":   x.settings.Shards,
		"number_of_replicas": x.settings.Replicas,
		"refresh_interval":   fmt.Sprintf("%dms", x.settings.RefreshInterval.Milliseconds()),
	}
	if fields := countMissing(properties, mapping{}); fields > defaultFieldLimit {
		settings[fieldLimit] = fields
	}
	return object{
		"settings": settings,
		"mappings": object{
			"_meta":      object{"freshet": meta{Alias: x.settings.Alias, LogID: x.schema.LogID, Layout: x.layout}},
			"_routing":   object{"required": true},
			"dynamic":    false,
			"properties": properties,
		},
	}
}

// properties returns the mapping of every field that an index of the layout has.
func (x *Index) properties(l index.Layout) object {
	properties := x.figuresMapping()
	for _, f := range video.Fields {
		if f.Kind == video.KindAttrs {
			properties[f.Name] = object{"type": "object", "enabled": false}
		} else if l.Indexes(f.Name) {
			properties[f.Name] = fieldMapping(f)
		}
	}
	for _, f := range l.SearchFields() {
		place(properties, searchFieldMapping(f), strings.Split(f.Name, ".")...)
	}
	return properties
}

// place puts a field's mapping at a path among properties.
func place(properties, field object, path ...string) {
	for _, name := range path[:len(path)-1] {
		if properties[name] == nil {
			properties[name] = object{"properties": object{}}
		}
		properties = properties[name].(object)["properties"].(object)
	}
	properties[path[len(path)-1]] = field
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

// figuresMapping returns the properties that depend on the counters and the features. The figures have only doc values. They
// change with nearly every write, and a filter on one is checked for the documents that the rest of the search has found.
func (x *Index) figuresMapping() object {
	features := x.schema.Features
	byHorizon := func(names []string, fieldType string) object {
		members, horizons := object{}, object{}
		for _, name := range names {
			members[name] = object{"type": fieldType, "index": false}
		}
		for _, h := range features.Horizons() {
			horizons[video.HorizonNames[h]] = object{"properties": members}
		}
		return object{"properties": horizons}
	}
	counts, rates := byHorizon(x.schema.Counters, "long"), byHorizon(video.RateNames[:], "double")
	properties := object{"stats": counts, "rates": rates}
	if features.Viewers {
		properties["stats"] = byHorizon(append(slices.Clip(x.schema.Counters), video.ViewersName), "long")
	}
	for _, segment := range features.Dimensions.Names() {
		dimension, value := index.SegmentKeys(segment)
		place(properties, counts, index.ByField, dimension, value)
		place(properties, rates, index.ByRatesField, dimension, value)
	}
	if x.shaped {
		properties[index.ShapeField.Name] = searchFieldMapping(index.ShapeField)
	}
	return properties
}
