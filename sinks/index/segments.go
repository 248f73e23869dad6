package index

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// These members of a document have an object like "stats", and one like "rates", for each value of each dimension.
// They are most of its size, so an answer has them only if its Fields name them.
const (
	ByField      = "by"
	ByRatesField = "by_rates"
)

var segmentFields = []string{ByField, ByRatesField}

// CheckBy reports why by, unless it is empty, is not the name of a segment. The error is written for the user who sent it.
func (s Schema) CheckBy(by string) error {
	switch dimensions := s.Features.Dimensions; {
	case by == "" || dimensions.Index(by) >= 0:
		return nil
	case len(dimensions) == 0:
		return errors.New("by needs a dimension, and stats.dimensions lists none")
	default:
		return fmt.Errorf("unknown by %.140q; stats.dimensions has %s", by, strings.Join(dimensions.Names(), ", "))
	}
}

// PerSegment reports whether each segment has a value of its own for a sort key, as it has for a counter or a rate.
func (s Schema) PerSegment(key string) bool {
	name, h := splitKey(key)
	return h >= 0 && s.isCounterOrRate(name)
}

// normalizeBy drops By from a sort by one of the video's own fields, which is the same in every segment.
// Viewers would differ between segments and are not counted apart, so that sort is refused.
func (q *Query) normalizeBy(s Schema) error {
	if err := s.CheckBy(q.By); err != nil || q.By == "" || s.PerSegment(q.Sort) {
		return err
	}
	if _, h := splitKey(q.Sort); h >= 0 {
		return fmt.Errorf("sort=%s cannot be used with by: viewers are counted only for the whole video", q.Sort)
	}
	q.By = ""
	return nil
}

// InSegment returns a video's totals with the counts of one segment in place of the whole video's. The viewers stay
// those of the whole video. If t has no such segment, as when by is empty, it is returned as it is.
func InSegment(t video.Totals, by string) video.Totals {
	if i := t.Dimensions.Index(by); i >= 0 {
		t.Counts = t.Segments[i]
	}
	return t
}

// appendSegments appends ByField and ByRatesField to a document, with their keys escaped.
func appendSegments(b []byte, t *video.Totals, durationMS int64, p Priors) []byte {
	for _, field := range segmentFields {
		b = append(append(append(b, `,"`...), field...), `":{`...)
		segment := 0
		for _, d := range t.Dimensions {
			b = append(appendKey(append(b, '"'), d.Name), `":{`...)
			for _, value := range d.Values {
				b = append(appendKey(append(b, '"'), value), `":`...)
				if field == ByField {
					b = video.Totals{Counters: t.Counters, Counts: t.Segments[segment]}.AppendJSON(b)
				} else {
					b = appendRates(b, &t.Segments[segment], durationMS, p)
				}
				b, segment = append(b, ','), segment+1
			}
			b = append(b[:len(b)-1], "},"...)
		}
		b[len(b)-1] = '}'
	}
	return b
}

// appendKey appends the name or a value of a dimension as a document spells it. The words stats
// and rates have their first letters escaped too, so that statsStart and ratesStart match nothing among the segments.
func appendKey(b []byte, text string) []byte {
	if text == "stats" || text == "rates" {
		b, text = appendPercent(b, text[0]), text[1:]
	}
	return appendEscaped(b, text)
}

// SegmentKeys returns the keys under which ByField and ByRatesField hold a segment: its dimension's, and its value's.
func SegmentKeys(segment string) (dimension, value string) {
	dimension, value, _ = strings.Cut(segment, ":")
	return string(appendKey(nil, dimension)), string(appendKey(nil, value))
}

// segmentField returns the field of a counter or a rate within one segment.
func segmentField(key, segment string) Field {
	f := fieldNamed(key)
	member := ByField
	if f.Type == Double {
		member = ByRatesField
	}
	dimension, value := SegmentKeys(segment)
	name, h := splitKey(key)
	f.Name = strings.Join([]string{member, dimension, value, video.HorizonNames[h], name}, ".")
	return f
}

// appendUnescaped appends the value of ByField or ByRatesField with its keys as the settings spell them.
// All its strings are keys, and none of those holds a quote.
func appendUnescaped(b, segments []byte) []byte {
	var key []byte
	for bytes.IndexByte(segments, '%') >= 0 {
		before, rest, _ := bytes.Cut(segments, []byte{'"'})
		escaped, rest, _ := bytes.Cut(rest, []byte{'"'})
		key = key[:0]
		for i := 0; i < len(escaped); i++ {
			c := escaped[i]
			if c == '%' && i+2 < len(escaped) {
				n, _ := strconv.ParseUint(string(escaped[i+1:i+3]), 16, 8) // only appendPercent writes these
				c, i = byte(n), i+2
			}
			key = append(key, c)
		}
		b, segments = wire.AppendJSONString(append(b, before...), string(key)), rest
	}
	return append(b, segments...)
}
