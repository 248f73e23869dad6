package deltas

import (
	"encoding/json"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/window"
)

// sentHeader is the Kafka header that holds a delta's Span. Freshet's first release ignores it.
const sentHeader = "sent"

// Sent holds the running totals of the counts that one source has sent to the shards. Each delta says
// what its total was before it and after it, so a shard can tell when one has not arrived.
//
// A source that has no room for a total per shard lets the shards whose numbers are equal modulo
// len(Totals) share one. All of those then get a delta, empty if need be, whenever one of them does.
type Sent struct {
	// From is the source's offset at which the totals began.
	From int64 `json:"from"`
	// Since is when they began, in epoch milliseconds, or 0 if the source had sent nothing before.
	Since int64 `json:"since,omitempty"`
	// Clock is the minute in which the latest deltas' batch closed.
	Clock  int64  `json:"clock,omitempty"`
	Totals Totals `json:"totals"`
}

// Totals are written to JSON as varints in base64, since they must fit in a commit's metadata.
type Totals []int64

// MarshalJSON implements json.Marshaler.
func (t Totals) MarshalJSON() ([]byte, error) {
	var b []byte
	for _, n := range t {
		b = wire.AppendUint(b, n)
	}
	return json.Marshal(b)
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Totals) UnmarshalJSON(text []byte) error {
	var b []byte
	if err := json.Unmarshal(text, &b); err != nil {
		return err
	}
	r := wire.Open("the totals of what was sent", append(wire.AppendHeader(nil, format), b...), format)
	for *t = nil; r.More(); {
		*t = append(*t, r.Uint())
	}
	return r.Close()
}

// Kept reports whether there are totals at all.
func (s Sent) Kept() bool { return len(s.Totals) > 0 }

// To returns the total that a shard has been sent.
func (s Sent) To(shard int) int64 { return s.Totals[shard%len(s.Totals)] }

// Encode turns a batch's panes into records of the topic, and returns the totals after them. If totals are
// kept, each record has a Span in a header. The result is a pure function of s and the arguments.
func (s Sent) Encode(topic string, shards int, h Header, panes *window.Panes) ([]*kgo.Record, Sent) {
	records, weights := encode(topic, shards, h, panes)
	if !s.Kept() || len(records) == 0 {
		return records, s
	}
	next := Sent{From: s.From, Since: s.Since, Clock: h.Clock, Totals: slices.Clone(s.Totals)}
	last := make([]*kgo.Record, shards)
	for i, r := range records {
		next.Totals[int(r.Partition)%len(s.Totals)] += weights[i]
		last[r.Partition] = r
	}
	h.SequenceID.Seq = 0
	for shard := range shards {
		if last[shard] == nil && next.To(shard) != s.To(shard) {
			last[shard] = &kgo.Record{Topic: topic, Partition: int32(shard), Value: h.append(nil)}
			records, weights = append(records, last[shard]), append(weights, 0)
		}
	}
	soFar := make([]int64, shards)
	for i, r := range records {
		shard := int(r.Partition)
		before := s.To(shard) + soFar[shard]
		after := before + weights[i]
		if r == last[shard] {
			after = next.To(shard)
		}
		soFar[shard] += weights[i]
		r.Headers = headersOf(video.Span{From: s.From, Before: before, After: after})
	}
	return records, next
}

func headersOf(span video.Span) []kgo.RecordHeader {
	value := wire.AppendUint(wire.AppendUint(wire.AppendUint(wire.AppendHeader(nil, format), span.From), span.Before), span.After)
	return []kgo.RecordHeader{{Key: sentHeader, Value: value}}
}

// SpanOf returns the span that a record of the topic carries, or the zero Span.
func SpanOf(record *kgo.Record) video.Span {
	for _, h := range record.Headers {
		if h.Key == sentHeader {
			r := wire.Open("a delta's span", h.Value, format)
			if span := (video.Span{From: r.Uint(), Before: r.Uint(), After: r.Uint()}); r.Close() == nil {
				return span
			}
		}
	}
	return video.Span{}
}
