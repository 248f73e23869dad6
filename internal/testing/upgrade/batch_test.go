//go:build upgrade

package upgrade

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// batch is records for one partition, and what they count for.
type batch struct {
	// topic is the platform's "app", or Freshet's own "events".
	topic     string
	partition int32
	values    []string
	// events are what the records are read as, besides some dead letters that stay bad and some repeats.
	events       []event
	bad, repeats int
	// withID is one of the values, which has an event_id.
	withID string
	// start is the offset of the first record, once that is written.
	start int64
	// header starts each of the batch's deltas, once it is open.
	header []byte
	// sent has the deltas that got out before the kill, by shard, and sentBefore the offset after each shard's last.
	sent       map[int32][]string
	sentBefore map[int32]int64
}

func (b *batch) add(value string, readAs ...event) {
	b.values, b.events = append(b.values, value), append(b.events, readAs...)
	if len(readAs) == 0 {
		b.bad++
	}
}

func (b *batch) addRepeat(value string) { b.values, b.repeats = append(b.values, value), b.repeats+1 }

// spell returns an event as the batch's topic spells it.
func (b *batch) spell(e event) object {
	if b.topic == "app" {
		return e.inApp()
	}
	return plainJSON(e).(object)
}

// newBatch returns records for a partition of "app" that every build reads alike. None has a position, so history is not affected.
func (r *rig) newBatch(partition int32, extraTypes ...string) *batch {
	b := &batch{topic: "app", partition: partition}
	for _, e := range r.events(200, append(extraTypes, "view", "click", "like")...) {
		b.add(asJSON(e.inApp()), e)
	}
	for _, e := range r.plays(20) {
		b.add(e.inAvro(plainSchema), e)
	}
	return b
}

func (r *rig) plays(count int) []event {
	plays := r.events(count, "play")
	for i := range plays {
		plays[i].UserID, plays[i].PositionMS = "", 0
	}
	return plays
}

// killWithOpen kills a process that runs aggregate and owns the batches' partitions, at a moment when it has
// committed each batch as open and some of its deltas are out. It returns the events in those deltas.
//
// No timing is involved. The deltas topic is made to refuse large writes, and each batch is given
// one delta that is too large even by itself. Another shard gets enough panes for two deltas, which compress well and fit.
func (n *node) killWithOpen(batches ...*batch) (out []event) {
	r := n.rig
	r.t.Helper()
	shardOf := map[string]int32{}
	for shard := range int32(shards) {
		for _, id := range r.redis.HKeys(r.t.Context(), fmt.Sprintf("freshet:{s%d}:rows", shard)).Val() {
			shardOf[id] = shard
		}
	}
	if len(shardOf) < videoCount {
		r.t.Fatalf("Redis has the rows of only these videos: %v", shardOf)
	}
	refused, split := videoID(6), 7
	for shardOf[videoID(split)] == shardOf[refused] {
		split++
	}

	r.limitDeltas(9 << 10)
	isOpen := func(b *batch) error { return r.isOpen(b, shardOf[refused], shardOf[videoID(split)]) }
	for _, b := range batches {
		for i := range videoCount { // so that every shard gets a delta
			r.addPanes(b, videoID(i), 1, 1)
		}
		r.addPanes(b, refused, 880, 1<<28)
		r.addPanes(b, videoID(split), 1050, 1)
		b.start = r.produceTogether(b.topic, int(b.partition), b.values...)
		r.eventually("opening a batch", func() error { return isOpen(b) })
	}
	n.Kill()
	for _, b := range batches {
		check(r.t, isOpen(b))
		for _, sent := range b.events {
			if e, ok := r.model.known(sent); ok && shardOf[e.VideoID] != shardOf[refused] {
				out = append(out, e)
			}
		}
	}
	r.limitDeltas(2 << 20)
	return out
}

// addPanes adds plays of one video, each in a minute of its own. The wider the range of their play times, the less they compress.
func (r *rig) addPanes(b *batch, id string, panes int, mostMS int64) {
	for _, minute := range r.random.Perm(130 * 60)[:panes] {
		ts := r.model.began.Add(-26*time.Hour - time.Duration(minute)*time.Minute)
		e := event{TS: ts.UnixMilli(), VideoID: id, Type: "play", PlayMS: 1 + r.random.Int64N(mostMS)}
		b.add(asJSON(b.spell(e)), e)
	}
}

// isOpen checks that a batch is committed as open, and that all its deltas are out but those of the refused shard. It notes them in the batch.
func (r *rig) isOpen(b *batch, refused, split int32) error {
	commit, end := r.commitIn("aggregate", b.topic, b.partition), b.start+int64(len(b.values))
	var metadata struct {
		TopicID string `json:"topic_id"`
		Open    struct{ End int64 }
	}
	if err := json.Unmarshal([]byte(commit.Metadata), &metadata); err != nil || commit.At != b.start || metadata.Open.End != end {
		return fmt.Errorf("the batch from %d to %d is not open: the commit is %d %s", b.start, end, commit.At, commit.Metadata)
	}
	source := fmt.Sprintf("%s/%d@%s", r.topic(b.topic), b.partition, metadata.TopicID)
	b.header = append(binary.AppendUvarint(nil, uint64(len(source))), source...)
	b.header = binary.AppendUvarint(binary.AppendUvarint(b.header, uint64(b.start)), uint64(end))

	b.sent, b.sentBefore = r.deltasOf(b, nil)
	switch {
	case len(b.sent[refused]) > 0:
		return errors.New("the deltas that are too large got out")
	case len(b.sent) != shards-1 || len(b.sent[split]) != 2:
		return fmt.Errorf("%d shards have deltas, and one that should have two has %d", len(b.sent), len(b.sent[split]))
	}
	return nil
}

// deltasOf returns the distinct deltas of a batch that each shard has from some offset on, and the offset after them.
func (r *rig) deltasOf(b *batch, from map[int32]int64) (deltas map[int32][]string, next map[int32]int64) {
	const version = 2 // the bytes that give a delta's format
	deltas, next = map[int32][]string{}, map[int32]int64{}
	for _, record := range r.records("deltas") {
		if shard := record.Partition; record.Offset >= from[shard] && bytes.HasPrefix(record.Value[version:], b.header) {
			next[shard] = record.Offset + 1
			if !slices.Contains(deltas[shard], string(record.Value)) {
				deltas[shard] = append(deltas[shard], string(record.Value))
			}
		}
	}
	return deltas, next
}

// count adds the batch to the model, under the mapping that it was opened with.
func (r *rig) count(b *batch) {
	r.model.receive(b.events...)
	r.model.records += b.bad + b.repeats
	r.model.letters += b.bad
	r.model.repeats += b.repeats
}

// expectRepeated checks that the batch's next owner sent the very same deltas. A kill can also fall between two
// deltas of one shard, and then only the same panes in the same order add up.
func (r *rig) expectRepeated(b *batch) {
	r.t.Helper()
	again, _ := r.deltasOf(b, b.sentBefore)
	for shard, first := range b.sent {
		if !slices.Equal(again[shard], first) {
			r.t.Errorf("the open batch was repeated differently: shard %d first got\n%.200q\nand then\n%.200q", shard, first, again[shard])
		}
	}
}
