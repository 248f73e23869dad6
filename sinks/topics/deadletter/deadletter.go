// Package deadletter is the format of the dead-letter topic. A letter's value is the bad record
// as it was, and its headers say where it came from and why, so any Kafka tool can show it.
package deadletter

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/wire"
)

const (
	format = 1
	// maxValue keeps a letter within the size that brokers accept by default. The whole record stays in its own topic.
	maxValue = 768 << 10
	maxText  = 2 << 10
)

// Letter is a record that a worker could not use.
type Letter struct {
	Worker string
	// Origin identifies the bad record. A worker that repeats its work after a crash sends a letter with the same origin again.
	Origin string
	Reason string
	Value  []byte
	// Size is the length of the bad record, which exceeds len(Value) if the value was truncated. A record with
	// very many bad events is kept only in their first letters, and the later ones have no Value.
	Size int
}

// Of returns the letter for a Kafka record that a worker has refused.
func Of(worker string, r *kgo.Record, topicID string, reason error) Letter {
	return Letter{Worker: worker, Origin: OriginOf(r, topicID), Reason: reason.Error(), Value: r.Value}
}

// KindOf leaves the quoted values and the numbers out of a reason, so that the reasons for one kind of fault are equal.
func KindOf(reason string) string {
	var quoted, escaped bool
	return strings.Map(func(r rune) rune {
		inValue := quoted || r >= '0' && r <= '9'
		if r == '"' && !escaped {
			quoted = !quoted
		}
		escaped = r == '\\' && !escaped
		if inValue {
			return -1
		}
		return r
	}, reason)
}

// Record encodes a letter, with a copy of its value.
func (l Letter) Record(topic string) *kgo.Record {
	return &kgo.Record{
		Topic: topic,
		Key:   []byte(l.Origin),
		Value: bytes.Clone(l.Value[:min(len(l.Value), maxValue)]),
		Headers: []kgo.RecordHeader{
			{Key: "format", Value: []byte(strconv.Itoa(format))},
			{Key: "worker", Value: []byte(l.Worker)},
			{Key: "reason", Value: []byte(l.Reason[:min(len(l.Reason), maxText)])},
			{Key: "size", Value: []byte(strconv.Itoa(max(l.Size, len(l.Value))))},
		},
	}
}

// Decode reads a record of the topic.
func Decode(r *kgo.Record) (Letter, error) {
	headers := map[string]string{}
	for _, h := range r.Headers {
		headers[h.Key] = string(h.Value)
	}
	// A header that is no number reads as 0, which CheckFormat refuses.
	found, _ := strconv.Atoi(headers["format"])
	size, _ := strconv.Atoi(headers["size"])
	letter := Letter{Worker: headers["worker"], Origin: string(r.Key), Reason: headers["reason"], Value: bytes.Clone(r.Value), Size: size}
	return letter, wire.CheckFormat("a dead letter", found, format)
}
