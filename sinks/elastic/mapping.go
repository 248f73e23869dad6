package elastic

import (
	"cmp"
	"context"
	"fmt"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"freshet/sinks/index"
)

// fieldLimit is the setting that bounds the fields of a mapping. The most segments that the settings allow need about twice its default.
const (
	fieldLimit        = "index.mapping.total_fields.limit"
	defaultFieldLimit = 1000
)

// mappingPaths make describe return what extend needs.
var mappingPaths = []string{"*.mappings.properties", "*.settings." + fieldLimit}

// extend adds to an index's mapping the figures of the schema that it lacks. d was described with mappingPaths.
func (x *Index) extend(ctx context.Context, d description) error {
	wanted := x.figuresMapping()
	added := countMissing(wanted, d.mapped)
	if d.Foreign || added == 0 {
		return nil
	}
	var err error
	if needed := d.mapped.count() + added; needed > cmp.Or(d.fieldLimit, defaultFieldLimit) {
		err = x.do(ctx, esapi.IndicesPutSettingsRequest{Index: []string{d.Name}, Body: reader(object{fieldLimit: needed})}, nil)
	}
	if err == nil {
		err = x.do(ctx, esapi.IndicesPutMappingRequest{Index: []string{d.Name}, Body: reader(object{"properties": wanted})}, nil)
	}
	if refused(err, typeNoIndex) {
		return nil
	}
	return err
}

// ensureMapped extends t's mapping before the first write to it, because a figure that is written while it is not mapped
// is never found. Install may have failed to, or a process with other stats settings may have created t since.
func (x *Index) ensureMapped(ctx context.Context, t index.Target) error {
	if mapped, known := x.mapped.Load(t.ID); mapped == true || !known && !x.shaped {
		return nil
	}
	existing, err := x.describe(ctx, mappingPaths...)
	for _, d := range existing {
		if d.ID == t.ID {
			err = x.extend(ctx, d)
			x.mapped.Store(t.ID, err == nil)
		}
	}
	if err != nil {
		return fmt.Errorf("new counters cannot be added to its mapping: %w", err)
	}
	return nil
}

// count returns how many fields a mapping has, as fieldLimit counts them: objects are fields too.
func (m mapping) count() (n int) {
	for _, property := range m.Properties {
		n += 1 + property.count()
	}
	return n
}

// countMissing returns how many of the fields in properties m lacks.
func countMissing(properties object, m mapping) (n int) {
	for name, property := range properties {
		mapped, ok := m.Properties[name]
		if !ok {
			n++
		}
		within, _ := property.(object)["properties"].(object)
		n += countMissing(within, mapped)
	}
	return n
}
