package stats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"freshet/internal/health"
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/snapshot"
)

const (
	// minTail is the least log, in bytes, for which a snapshot is written earlier than SnapshotEvery asks.
	minTail = 1 << 20
	// warnOnlyCopyFor is how long a warning stays up after Redis held the only copy of a shard.
	warnOnlyCopyFor = time.Hour
)

// saving is what an owner knows about its shard's copy in Kafka (the snapshot and the log after it), beyond what the head says.
type saving struct {
	// checked is when the copy was last checked or written. Older readings of what the brokers retain are ignored.
	checked time.Time
	// onlyCopy, if set, says why the shard cannot be rebuilt from Kafka, so that Redis holds the only copy.
	onlyCopy error
	// resaved is when a new snapshot last ended such a state.
	resaved time.Time
	// untrimmed is set while the topics hold records that the latest snapshot has made needless.
	untrimmed  bool
	save, trim backoff
}

// backoff spaces out the attempts at something that fails.
type backoff struct {
	next  time.Time
	pause time.Duration
}

func (b *backoff) due() bool { return !time.Now().Before(b.next) }

// note records the result of an attempt. Each failure in a row doubles the pause, up to longest.
func (b *backoff) note(err error, longest time.Duration) {
	if err == nil {
		*b = backoff{}
		return
	}
	b.pause = min(max(time.Second, 2*b.pause), longest)
	b.next = time.Now().Add(b.pause)
}

// saveAndTrim writes a snapshot when one is due, and deletes the records that it makes needless. Counting
// does not depend on either, so if Kafka refuses to write or to delete, the worker warns and goes on.
func (o *owner) saveAndTrim(ctx context.Context) error {
	s := &o.saving
	if s.save.due() {
		saved, err := o.saveIfDue(ctx)
		if ctx.Err() != nil || health.IsPermanent(err) || needsRestart(err) {
			return cmp.Or(err, ctx.Err())
		}
		longest := 10 * time.Minute // retry rarely, since each failed attempt may leave records in the topic
		if s.onlyCopy != nil {
			longest = time.Minute
		}
		s.save.note(err, longest)
		o.warn("snapshots", explainUnsaved(err, s.onlyCopy))
		if saved != nil {
			head := o.head
			head.Saved = *saved
			if err := o.write(ctx, head, nil, &shard.Batch{}); err != nil {
				return err
			}
		}
	}
	if s.untrimmed && s.onlyCopy == nil && s.trim.due() {
		err := o.trim(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		s.untrimmed = err != nil
		s.trim.note(err, time.Minute)
		o.warn("trimming", explainUntrimmed(err))
	}
	if time.Since(s.resaved) > warnOnlyCopyFor {
		o.warn("retention", nil)
	}
	return nil
}

// saveIfDue writes a snapshot if one is due, and returns its description for the head; otherwise it returns nil.
// One is due when the log since the last snapshot is larger than that snapshot. This bounds both the time
// that a rebuild takes and the share of the work that goes into saving.
func (o *owner) saveIfDue(ctx context.Context) (*shard.Saved, error) {
	r, s := o.retention.Load(), &o.saving
	if r != nil && r.snapshotsID == "" {
		return nil, nil // the snapshots topic is missing, which latestRetention.watch warns about
	}
	if r != nil && r.asked.After(s.checked) {
		if err := o.checkCopy(ctx, r); err != nil {
			return nil, err
		}
		s.checked = r.asked
	}
	head := o.head
	age := time.Duration(head.Clock-head.Saved.Clock) * time.Minute
	due := head.Saved.Urgent || head.Saved.Tail >= max(minTail, head.Saved.Bytes) || head.Saved.Changed && age >= o.Settings.SnapshotEvery
	if s.onlyCopy == nil && (!due || head.Phase != shard.Ready) {
		return nil, nil
	}
	head.Saved, head.Closes = shard.Saved{Clock: head.Clock}, false
	m, err := o.snapshots.Save(ctx, head, o.sequenceIDs, o.scanChecked)
	if err != nil {
		return nil, err
	}
	s.checked, s.untrimmed = time.Now(), true
	if s.onlyCopy != nil {
		o.warn("retention", fmt.Errorf("%w, which left Redis with the only copy until a new snapshot was written at %s. "+
			"Keep the retention of these topics unlimited: Freshet trims them itself", s.onlyCopy, s.checked.UTC().Format(time.RFC3339)))
		s.onlyCopy, s.resaved = nil, s.checked
	}
	return &shard.Saved{Clock: head.Clock, Bytes: m.Bytes, Location: r.locate(m)}, nil
}

// locate says where a snapshot is. If r is nil, the topic's id is left empty, and checkCopy fills it in later.
func (r *retention) locate(m *snapshot.Manifest) shard.Location {
	location := shard.Location{Start: m.Start, End: m.End, Offsets: m.Head.Offsets}
	if r != nil {
		location.TopicID = r.snapshotsID
	}
	return location
}

// checkCopy finds out whether the shard could be rebuilt from what the brokers retain, and sets onlyCopy if not.
// It reads the snapshots partition only if the retained offsets disagree with the head's record of the snapshot.
func (o *owner) checkCopy(ctx context.Context, r *retention) error {
	first := video.Offsets{Catalog: r.starts[o.catalog], Deltas: r.starts[o.deltas]}
	saved, start, end := o.head.Saved, r.starts[o.snapshots.Partition], r.ends[o.snapshots.Partition]
	// If records that the shard has not applied were deleted, no snapshot can help, and the reader will report the gap.
	if o.saving.onlyCopy != nil || !o.head.Offsets.Covers(first) {
		return nil
	}
	if at := saved.Location; end != at.End || start > at.Start || saved.Exists() && at.TopicID != r.snapshotsID || !at.Offsets.Covers(first) {
		m, err := o.snapshots.Latest(ctx, o.LogID)
		switch {
		case err != nil:
			return err
		case m != nil:
			saved.Location, saved.Bytes = r.locate(m), m.Bytes
			saved.Location.End = max(m.End, end) // the records of an unfinished snapshot may follow the latest complete one
		case saved.Exists():
			o.saving.onlyCopy = fmt.Errorf("its snapshot was deleted from %s", o.Log.Topics.Snapshots)
			return nil
		default:
			saved.Location = shard.Location{Start: end, End: end}
		}
		if !saved.Location.Offsets.Covers(first) {
			o.saving.onlyCopy = fmt.Errorf("records that no snapshot covered were deleted from %s or %s", o.catalog.Topic, o.deltas.Topic)
			return nil
		}
		// The corrected location reaches Redis with the next write. If there is none, the next owner repeats this check.
		o.head.Saved = saved
	}
	o.saving.untrimmed = o.saving.untrimmed || saved.Exists() && start < saved.Location.Start
	return nil
}

// trim deletes the earlier snapshots, and the log that the latest one makes needless.
func (o *owner) trim(ctx context.Context) error {
	latest := o.head.Saved.Location
	if err := o.Log.Drop(ctx, o.snapshots.Partition, latest.Start); err != nil {
		return err
	}
	if err := o.Log.Trim(ctx, o.catalog, latest.Offsets.Catalog); err != nil {
		return err
	}
	return o.Log.Trim(ctx, o.deltas, latest.Offsets.Deltas)
}

func explainUnsaved(err, onlyCopy error) error {
	switch {
	case err == nil:
		return nil
	case onlyCopy != nil:
		return fmt.Errorf("%w, so Redis has the only copy, and a snapshot cannot be written: %w. Do not flush or restart Redis", onlyCopy, err)
	}
	return fmt.Errorf("a snapshot cannot be written or read, so the log grows and a rebuild takes longer: %w. Run `freshet doctor`", err)
}

func explainUntrimmed(err error) error {
	if err == nil {
		return nil
	}
	remedy := "Run `freshet doctor`"
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		remedy = "Allow Freshet's Kafka user the operation Delete on the catalog, deltas and snapshots topics"
	} else if errors.Is(err, kerr.PolicyViolation) {
		remedy = "Set cleanup.policy=delete on the catalog, deltas and snapshots topics"
	}
	return fmt.Errorf("old snapshots and log records cannot be deleted, so Kafka's disks fill up: %w. %s", err, remedy)
}

// scanChecked scans the shard's rows or statistics, and fails on a value that does not decode.
// Once saved in a snapshot, such a value would survive every rebuild. It opens closed buckets, so that any build can read the snapshot.
func (o *owner) scanChecked(ctx context.Context, part shard.Part, visit func(id, value string) error) error {
	var e shard.Entry
	var opened []byte
	return o.writer.Scan(ctx, part, func(id, value string) error {
		expiry, err := shardstate.Decode(&e, &o.head, part, id, []byte(value))
		if err != nil {
			return shard.Unreadable(id, err)
		}
		if part == shard.StatsPart && video.KindOf(id).HoldsStats() && video.MayHaveClosedHours(value) {
			e.Stats.Trim(o.head.Clock)
			opened = e.Stats.Append(opened[:0], expiry)
			value = string(opened)
		}
		return visit(id, value)
	})
}
