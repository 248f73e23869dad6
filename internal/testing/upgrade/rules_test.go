//go:build upgrade

package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// rules is a version of the decoding rules.
type rules int

const (
	firstRules rules = iota + 1
	presentRules
)

// addQuirks adds records that the two versions of the rules read differently, with what they count for under one.
// A build must not read them better when it repeats a batch: the shards that already have their deltas would miss the difference.
func (r *rig) addQuirks(b *batch, under rules) {
	add := func(value any, first, present []event) {
		b.add(asJSON(value), map[rules][]event{firstRules: first, presentRules: present}[under]...)
	}
	for _, e := range r.events(10, "click", "like") {
		with := func(key string, value any) object {
			record := b.spell(e)
			record[key] = value
			return record
		}
		videoKey := map[string]string{"app": "item", "events": "video_id"}[b.topic]
		other, invented := e, e
		other.VideoID, invented.VideoID = videoID(r.random.IntN(videoCount)), "7312350000000000000"
		if other.VideoID == e.VideoID {
			other.VideoID = "unlisted"
		}
		add([]any{b.spell(e), b.spell(other)}, nil, []event{e, other})
		add(with(videoKey, []string{e.VideoID, other.VideoID}), nil, []event{e, other})
		add(with("position_ms", -1), nil, []event{e})
		add(with("ts", time.UnixMilli(e.TS).UTC().Format(time.DateTime)), nil, []event{e})
		add(with(videoKey, json.RawMessage("7.31235E+18")), []event{invented}, nil)

		// Only Freshet's own topic reads an event_id that is not mapped.
		b.withID = asJSON(with("event_id", fmt.Sprint(r.random.Uint64())))
		b.add(b.withID, e)
		if under == presentRules && b.topic == "events" {
			b.addRepeat(b.withID)
		} else {
			b.add(b.withID, e)
		}
	}
}

// addAvroQuirks adds records whose schemas the first release reads badly, with what it counts them for.
func (r *rig) addAvroQuirks(b *batch) {
	for _, e := range r.plays(20) {
		b.add(e.inAvro(aliasedSchema), event{TS: e.TS, VideoID: e.VideoID, Type: e.Type})
		b.add(e.inAvro(dashedSchema))
	}
}

// sendQuirks sends such records to every partition of both behaviour topics, and expects them to be read under the given rules.
func (r *rig) sendQuirks(under rules) {
	send := func(topic string, partitions int32) {
		for partition := range partitions {
			b := &batch{topic: topic, partition: partition}
			r.addQuirks(b, under)
			r.produce(topic, int(partition), b.values...)
			r.count(b)
		}
	}
	send("app", appPartitions)
	send("events", ownPartitions)
}

// hasMovedOn reports whether the deployment has recorded its step to the present rules.
func (r *rig) hasMovedOn() bool { return r.table("meta")["decoding-rules"] != "" }

func (r *rig) awaitPresentRules() {
	r.t.Helper()
	r.eventually("moving to the present rules", func() error {
		if !r.hasMovedOn() {
			return errors.New("the step is not recorded")
		}
		return nil
	})
}
