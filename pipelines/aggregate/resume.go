package aggregate

import (
	"context"
	"fmt"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/rekeyed"
)

// resume loads the partition's checkpoint, checks that the records from there on still exist, and commits it under this claim.
func (p *partition) resume(ctx context.Context) error {
	var found bool
	at, err := p.claim.Resume(ctx, func(commit kafka.Commit, topic kafka.TopicID) (_ kafka.Checkpoint, err error) {
		found, err = p.load(ctx, commit)
		return p.checkpoint.In(topic), err
	})
	if err != nil {
		return err
	}
	p.endAtTakeover = at.End
	c, openEnd := &p.checkpoint, int64(0)
	if c.Open != nil {
		openEnd = c.Open.End
	}
	switch {
	case !found && at.Finding != kafka.PastEnd: // a new deployment starts at an offset that an operator committed, or else at the first record
		c.Offset = at.Offset()
	case at.Finding == kafka.Recreated:
		// Stopping would not bring the old records back. A delta names its topic's id, so the shards accept offsets that start over.
		c.TopicID, c.Sent = p.claim.TopicID.String(), deltas.Sent{}
		p.skip(at.Start, fmt.Sprintf("the topic %s was recreated; any records of partition %d from offset %d of the old one are lost",
			p.claim.Partition.Topic, p.claim.Partition.Number, c.Offset))
	case at.Finding == kafka.PastEnd, openEnd > at.End:
		// New records would reuse counted offsets, and the shards would drop their deltas as repeats.
		return health.Stop("%s ends at offset %d, but records up to %d were counted: Kafka has lost data. "+
			"Delete and recreate the topic, or send events to a new one", p.claim.Partition, at.End, c.Offset)
	case at.Finding == kafka.Gap:
		return p.onGap(ctx, max(at.Start, openEnd), deletedUnread)
	}
	return p.save(ctx)
}

// load takes p.checkpoint from the group's commit or, if an operator has changed that or it has expired, from the
// checkpoint store. If neither has one, it reports false and makes a checkpoint of the commit's offset.
func (p *partition) load(ctx context.Context, commit kafka.Commit) (found bool, err error) {
	id := p.claim.TopicID.String()
	p.checkpoint, found, err = checkpoints.Parse(commit.Metadata)
	if err != nil || found && p.checkpoint.Offset == commit.Offset && p.checkpoint.TopicID == id {
		return found, err
	}
	latest, err := p.store.Latest(ctx, p.claim)
	if latest == nil {
		p.checkpoint = checkpoints.Checkpoint{TopicID: id, Offset: commit.Offset}
		return false, err
	}
	p.checkpoint = *latest
	p.claim.Report.Log().Warn("the group's offset was reset or has expired; going on from the checkpoint store", "offset", latest.Offset)
	return true, nil
}

const deletedUnread = "were deleted before they were counted"

// onGap stops the worker because some records cannot be counted. If the operator has accepted such losses, it skips to the given offset instead.
func (p *partition) onGap(ctx context.Context, to int64, fate string) error {
	what := fmt.Sprintf("gap in %s: records between offsets %d and %d %s", p.claim.Partition, p.checkpoint.Offset, to, fate)
	if !p.Settings.AcceptGaps {
		return health.Stop("%s. To go on without them, start once with `freshet run --accept-gaps`", what)
	}
	p.skip(to, what)
	return p.save(ctx)
}

// skip moves the checkpoint past lost records, and notes the loss in it.
func (p *partition) skip(to int64, why string) {
	p.claim.Report.Log().Warn(why)
	c := &p.checkpoint
	if c.Open != nil { // it is unknown how many of the open batch's deltas were sent, so the running totals in Sent start over
		c.Sent = deltas.Sent{}
	}
	c.Offset, c.Open, c.LastGap, c.GapAt = to, nil, why, p.Now().UnixMilli()
	c.Tally.Gaps++
	c.LookBack, p.lookBack = checkpoints.LookBack{}, nil
}

// repeat counts and sends the micro-batch that the previous owner left open. It uses the mapping,
// schemas, look-back and clock readings that the batch first had, so that the deltas are identical.
func (p *partition) repeat(ctx context.Context) error {
	open := *p.checkpoint.Open
	r, err := p.rulesOf(ctx, open)
	if err != nil {
		return err
	}
	b, err := p.newBatcher(r)
	if err != nil {
		return err
	}
	if err := b.loadPinned(ctx, open.Schemas); err != nil {
		return err
	}
	b.begin(open.Began)
	b.batch.Rekey, b.forward = open.Rekey, rekeyed.NewBatch(open.Rekey, r.Features)
	if err := b.loadLookBack(ctx); err != nil {
		return err
	}
	for b.batch.End < open.End && len(p.pending) == 0 {
		if err := p.fetch(ctx, time.Minute); err != nil {
			return err
		}
		for ; len(p.pending) > 0 && p.pending[0].Offset < open.End; p.pending = p.pending[1:] {
			if _, err := b.count(ctx, p.pending[0], open.Began); err != nil {
				return err
			}
		}
	}
	b.drain()
	if err := p.claim.Current(ctx); err != nil {
		return err
	}
	if b.batch.Records != open.Records { // compaction has removed some of the batch's records
		return p.onGap(ctx, open.End, deletedUnread)
	}
	if b.tally.Repeats != open.Repeats {
		return p.onGap(ctx, open.End, "cannot be counted again as before, since earlier records that tell which of them are repeats were deleted")
	}
	b.seal(open)
	return p.emit(ctx, b)
}
