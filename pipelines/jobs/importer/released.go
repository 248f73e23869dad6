package importer

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/sources/dates"
	"freshet/sources/events"
	"freshet/sources/files"
)

// releasedKeys returns the keys that the file's receipt has if it was imported under version 1 of the decoding rules.
func (r *eventImport) releasedKeys(ctx context.Context) (keys []string, err error) {
	m := r.opts.Events.Released()
	decoder, err := events.NewReleasedDecoder(m, r.opts.Counters)
	if err != nil {
		return nil, err
	}
	kinds := map[string]files.Kind{}
	setFieldKinds(kinds, m)
	required, optional := m.Sources()
	// Only flags could give the zone and the order. What the mapping says now may or may not have been in them.
	for _, spelling := range slices.Compact([][2]string{{r.opts.TimeZone, r.opts.DateOrder}, {r.mapping.TimeZone, r.mapping.DateOrder}}) {
		parser, err := dates.NewParser(spelling[0], spelling[1])
		if err != nil {
			return nil, err
		}
		d, in := releasedDecoder{decoder, parser, m.Names().TS}, *r.in
		in.format, in.progress = files.Options{Columns: columns(required, optional, kinds), DecimalMark: r.opts.DecimalMark}, nil
		var sum fingerprint
		_, err = in.scan(ctx, func(record files.Record) error {
			if event := d.decode(record); event != nil {
				sum.add(r.canonical(event))
			}
			return nil
		})
		if err == nil { // a file that those rules cannot read was never imported under them
			keys = append(keys, sum.key())
		}
	}
	return keys, ctx.Err()
}

// releasedDecoder reads a row as imports did under version 1 of the decoding rules. Stored receipts depend on it, so it can never change.
type releasedDecoder struct {
	strict   *events.Decoder
	dates    *dates.Parser
	timeName string
}

// decode returns nil for a bad row.
func (d releasedDecoder) decode(record files.Record) *events.Event {
	if record.Err != nil {
		return nil
	}
	if item := &d.strict.Events(record.JSON, farFuture)[0]; item.Err == nil {
		return &item.Event
	}
	text := strings.TrimSpace(stringAt(record.JSON, d.timeName))
	if _, err := strconv.ParseFloat(text, 64); err == nil || text == "" {
		return nil
	}
	t, err := d.dates.Parse(text)
	if err != nil {
		return nil
	}
	// Decode again with the time appended in RFC 3339. The last top-level key with the full dotted name wins.
	override, _ := json.Marshal(map[string]string{d.timeName: t.Format(time.RFC3339Nano)}) // strings always marshal
	if item := &d.strict.Events(slices.Concat(record.JSON[:len(record.JSON)-1], []byte(","), override[1:]), farFuture)[0]; item.Err == nil {
		return &item.Event
	}
	return nil
}

// stringAt returns the string under a dotted name in a JSON object, or "" if there is none.
func stringAt(object []byte, name string) string {
	var members map[string]json.RawMessage
	if json.Unmarshal(object, &members) != nil {
		return ""
	}
	var text string
	if json.Unmarshal(members[name], &text) == nil {
		return text
	}
	for dot := strings.LastIndexByte(name, '.'); dot >= 0 && text == ""; dot = strings.LastIndexByte(name[:dot], '.') {
		text = stringAt(members[name[:dot]], name[dot+1:])
	}
	return text
}
