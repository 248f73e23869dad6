package index

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deadletter"
)

// bulkTimeout is how long the search engine has to answer a bulk request.
const bulkTimeout = 20 * time.Second

// batch is one bulk request's worth of videos, all of one class and for one index.
type batch struct {
	to *destination
	// target is a copy of to.Target, which the planner may change while another goroutine is sending the batch.
	target index.Target
	class  shard.Class
	wants  []shard.Want

	// The remaining fields are the result, which send fills in. taken counts the videos that Redis handed out.
	taken int
	// done counts the videos that have left their queue, and failures says why others have not. Both are by shard.
	done     map[int]int
	failures map[int]failure
	err      error
}

// failure is why some videos were not written.
type failure struct {
	err error
	at  time.Time
	// transient is set if the failure is normal for a short while, as when the index is overloaded.
	transient bool
	// since is when the queue began to fail with none of its videos written. destination.release sets it.
	since time.Time
}

// send writes a batch's videos, and records the result in the batch.
func (w *Worker) send(ctx context.Context, b *batch) {
	b.done, b.failures = map[int]int{}, map[int]failure{}
	b.err = w.deliver(ctx, b)
	// A damaged shard is not a failure of the index. The stats worker rebuilds and reports it.
	if b.err == nil || errors.Is(b.err, shard.ErrDamaged) {
		return
	}
	clear(b.done)
	for _, want := range b.wants {
		b.failures[want.Shard] = failure{err: b.err, at: time.Now(), transient: ctx.Err() != nil}
	}
	b.to.limiter.failed(time.Now(), "the last batch failed")
}

// deliver reads a batch's videos from Redis and writes them to the index. It then removes from their queues all but those that must be retried.
func (w *Worker) deliver(ctx context.Context, b *batch) error {
	taken, err := w.Store.Take(ctx, b.wants)
	if err != nil {
		return err
	}
	docs := spareDocuments.Get().(*documents)
	defer docs.release()
	for _, t := range taken {
		if t.Withheld != nil {
			b.failures[t.Shard] = failure{err: t.Withheld, at: time.Now(), transient: true}
		}
		b.taken += len(t.Entries)
		for i := range t.Entries {
			docs.add(w, &t, &t.Entries[i])
		}
	}
	retry, err := w.bulk(ctx, b, docs.writes)
	if err != nil {
		return err
	}
	for i := range taken {
		t := &taken[i]
		t.Entries = slices.DeleteFunc(t.Entries, func(e shard.Entry) bool {
			f, failed := retry[e.ID]
			if failed {
				b.failures[t.Shard] = f
			}
			return failed
		})
		b.done[t.Shard], t.Baselines = len(t.Entries), w.baselines(b.target)
	}
	if err := w.Store.Ack(ctx, taken); err != nil {
		return err
	}
	b.to.limiter.wrote(time.Now(), b.class, b.taken-len(retry))
	return nil
}

// baselines says what writes to an index do to the totals with which the stats worker compares new counts.
func (w *Worker) baselines(t index.Target) shard.Baselines {
	switch {
	case !t.Serving:
		return shard.LeaveBaselines
	case w.Settings.LargeMove > 0:
		return shard.UpdateBaselines
	}
	return shard.DropBaselines
}

// bulk sends one bulk request, dead-letters the documents that the index will never accept, and returns the videos to retry.
func (w *Worker) bulk(ctx context.Context, b *batch, writes []index.Write) (retry map[string]failure, err error) {
	if len(writes) == 0 {
		return nil, nil
	}
	writing, cancel := context.WithTimeout(ctx, bulkTimeout)
	defer cancel()
	began, limiter := time.Now(), b.to.limiter
	outcomes, err := w.Index.Bulk(writing, b.target, writes)
	now := time.Now()
	if err != nil {
		limiter.pushedBack(now, "the index does not answer")
		if errors.Is(writing.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("it did not answer within %v; check the cluster's health and load: %w", bulkTimeout, err)
		}
		return nil, err
	}
	retry = map[string]failure{}
	var letters []*kgo.Record
	var pushback string
	for i, outcome := range outcomes {
		switch write := writes[i]; outcome.Verdict {
		case index.Written, index.Superseded:
		case index.Rejected:
			letters = append(letters, deadletter.Letter{
				Worker: Name, Origin: fmt.Sprintf("%s/%d/%s", b.target.Name, write.Version, write.ID), Reason: outcome.Reason, Value: write.Body,
			}.Record(w.Log.Topics.DeadLetters))
		case index.Blocked, index.Throttled:
			pushback = outcome.Reason
			retry[write.ID] = failure{err: errors.New(outcome.Reason), at: now, transient: outcome.Verdict == index.Throttled}
		}
	}
	if len(retry) > 0 {
		limiter.pushedBack(now, pushback)
	} else {
		limiter.succeeded(now, now.Sub(began))
	}
	return retry, w.Log.Produce(ctx, letters...)
}

// documents are the writes of one batch.
type documents struct {
	writes []index.Write
	// bodies is one buffer that holds the bodies of all the writes.
	bodies []byte
}

var spareDocuments = sync.Pool{New: func() any { return new(documents) }}

// release returns the buffers to the pool, for a later batch.
func (d *documents) release() {
	clear(d.writes)
	d.writes, d.bodies = d.writes[:0], d.bodies[:0]
	spareDocuments.Put(d)
}

// add appends the writes that bring one video up to date in the index.
//
// Documents are routed by author, so a video whose author has changed also needs a tombstone under each former
// author. With V the sum of the Redis shard's two offsets, the document gets version 2V+1 and those tombstones 2V.
// If two authors map to one shard of the index, both writes hit the same document, and the present author's wins in any order.
func (d *documents) add(w *Worker, from *shard.Taken, e *shard.Entry) {
	version, v := 2*e.Head.Offsets.Sum(), e.Row.Video
	rowMayHaveChanged := from.Class == shard.Catalog || from.Class == shard.Fill
	switch {
	case e.Row.Live():
		totals := e.Stats.Totals(e.Head.Clock, e.Head.Counters, w.Counters, w.Features)
		d.put(e.ID, v.AuthorID, version+1, index.AppendDocument(d.bodies, v, totals, w.Settings.Priors))
		last := &d.writes[len(d.writes)-1]
		*last = last.Of(v)
	case v != nil && rowMayHaveChanged:
		d.put(e.ID, v.AuthorID, version+1, index.AppendTombstone(d.bodies, e.ID, v.AuthorID))
	}
	if !rowMayHaveChanged {
		return
	}
	for _, former := range e.Row.Formers {
		if from.Class == shard.Fill || former.Left >= from.Done.Catalog {
			d.put(e.ID, former.AuthorID, version, index.AppendTombstone(d.bodies, e.ID, former.AuthorID))
		}
	}
}

// put adds one write. The argument grown is d.bodies with the write's body appended.
func (d *documents) put(id, routing string, version int64, grown []byte) {
	d.writes = append(d.writes, index.Write{ID: id, Routing: routing, Version: version, Body: grown[len(d.bodies):len(grown):len(grown)]})
	d.bodies = grown
}
