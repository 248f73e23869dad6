package changes

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Defaulted looks in Debezium's records for mapped columns that allow NULL and have a default. Unless told
// not to, Kafka Connect's JSON converter writes the default in place of NULL. It returns none if one of
// them is NULL in a record, which shows that the converter has been told. Only records with a schema can
// tell, and told reports whether there was one.
func (d *Decoder) Defaulted(records []*kgo.Record) (names []string, told bool) {
	found := map[string]bool{}
	for _, record := range records {
		var e event
		if json.Unmarshal(record.Value, &e) != nil || e.Payload == nil || !d.settings.reads(e.Payload.Source.DB, e.Payload.Source.Table) {
			continue
		}
		columns, _ := d.columns(e.Schema, "after") // a schema that cannot be read has no columns
		told = told || len(columns) > 0
		for name, c := range columns {
			if !c.defaulted {
				continue
			}
			if string(e.Payload.After[name]) == "null" {
				return nil, true
			}
			if slices.ContainsFunc(d.wanted, func(wanted string) bool { return strings.EqualFold(wanted, name) }) {
				found[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found)), told
}
