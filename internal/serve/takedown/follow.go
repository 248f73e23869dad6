package takedown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

const (
	// pollEvery is how often the List checks the progress of the stats and index workers.
	pollEvery = 250 * time.Millisecond
	// progressTimeout is how long Redis and the index have to report that progress.
	progressTimeout = time.Second
)

// retention is how long a take-down stays listed after the index has it.
func (l *List) retention() time.Duration { return l.Settings.MaxAge + 2*l.Settings.Refresh + 2*skew }

func (l *List) partition(n int) kafka.Partition {
	return kafka.Partition{Topic: l.Log.Topics.Catalog, Number: int32(n)}
}

// Start reads the take-downs that can still matter, waiting for Kafka if it has to.
func (l *List) Start(ctx context.Context) error {
	l.version.Store(1)
	return errors.Join(l.Report.Retry(ctx, func(ctx context.Context) error {
		if err := l.rewind(ctx); err != nil {
			return err
		}
		return l.follow(ctx, false)
	}), ctx.Err())
}

// Run keeps the list current until ctx ends.
func (l *List) Run(ctx context.Context) error {
	// These are separate loops, so that an index that hangs does not delay the handling of a prune or an end.
	for _, step := range []func(context.Context){l.checkPrunes, l.promoteEnds, l.expire} {
		defer health.Background(ctx, func(ctx context.Context) {
			for ok := true; ok; ok = health.Tick(ctx, pollEvery) {
				step(ctx)
			}
		})()
	}
	return l.Report.Retry(ctx, func(ctx context.Context) error { return l.follow(ctx, true) })
}

// rewind chooses where to start reading each shard's partition: before the oldest answer that can still be served, and
// before the first record that Redis lacks. Only the index can be further behind, so earlier records count as unlisted
// take-downs that affect new searches only.
func (l *List) rewind(ctx context.Context) error {
	topic := l.Log.Topics.Catalog
	listed, err := l.Log.Admin().ListOffsetsAfterMilli(ctx, l.Now().Add(-l.retention()).UnixMilli(), topic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return fmt.Errorf("kafka: list the offsets of %s: %w", topic, err)
	}
	l.shards = make([]*shardList, l.Log.Shards())
	summaries := l.progress(ctx)
	for n := range l.shards {
		at, _ := listed.Lookup(topic, int32(n))
		from := max(0, at.Offset)
		if summaries != nil && summaries[n].Phase.Servable() {
			from = min(from, summaries[n].Offsets.Catalog)
		}
		l.shards[n] = &shardList{next: from, down: map[string]listing{}, unlisted: unlisted{end: from, minApplied: from}}
	}
	return nil
}

// follow reads the catalog topic up to its present end or, if forever is set, until ctx ends.
func (l *List) follow(ctx context.Context, forever bool) error {
	from, ends, err := l.resume(ctx)
	if err != nil {
		return err
	}
	reader := l.Log.Read(from)
	defer reader.Close()
	l.Report.Report(nil)
	for forever || !l.reached(ends) {
		records, err := reader.Next(ctx, time.Minute)
		if err != nil {
			return err
		}
		for _, record := range records {
			if err := l.apply(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// resume returns where to read from and where the topic ends. Records that Kafka deleted unread count as unlisted
// take-downs.
func (l *List) resume(ctx context.Context) (from, ends kafka.Positions, err error) {
	if from, err = l.Log.Starts(ctx, l.Log.Topics.Catalog); err != nil {
		return nil, nil, err
	}
	if ends, err = l.Log.Ends(ctx, l.Log.Topics.Catalog); err != nil {
		return nil, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for n, p := range l.shards {
		at := l.partition(n)
		if p.next > ends[at] {
			return nil, nil, health.Stop("%s has lost records or was recreated: restart this process", at)
		}
		if p.next < from[at] {
			p.next, p.unlisted.minApplied = from[at], from[at]
			l.addUnlisted(p, p.next)
		}
		from[at] = p.next
	}
	return from, ends, nil
}

func (l *List) reached(ends kafka.Positions) bool {
	for n, p := range l.shards {
		if p.next < ends[l.partition(n)] {
			return false
		}
	}
	return true
}

func (l *List) apply(record *kgo.Record) error {
	p := l.shards[record.Partition]
	c, err := catalog.Decode(record)
	if record.Attrs.IsControl() || errors.Is(err, wire.ErrMalformed) { // the stats worker dead-letters a malformed record
		c = catalog.Change{}
	} else if err != nil {
		return err
	}
	p.next = record.Offset + 1 // no lock: only this goroutine uses next
	removes := c.Kind == catalog.Delete || c.Kind == catalog.Absent || c.Kind == catalog.Prune
	if !removes && c.Video == nil {
		return nil
	} else if !removes && c.Video.Availability() != (video.Availability{}) {
		l.sawAvailability.Store(true)
	}
	span := l.remaining(c.Video)
	if span == (video.Availability{}) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.Kind != catalog.Prune {
		l.limit(p, c.ID, span, record.Offset)
		return nil
	}
	p.unlisted.pruned, p.unlisted.keepFrom = p.next, c.At
	if c.At == 0 {
		p.unlisted.wiped = p.next
	}
	l.addUnlisted(p, p.next)
	return nil
}

// progress returns every shard's progress, or nil if Redis fails. The workers report that failure.
func (l *List) progress(ctx context.Context, targets ...string) []shard.Summary {
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	summaries, _ := l.Store.Survey(ctx, l.Store.All(), targets)
	return summaries
}

func (l *List) anyShard(is func(*shardList) bool) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.ContainsFunc(l.shards, is)
}

// checkPrunes raises the version once a shard has applied a prune. Only then do its rows show which videos were deleted, so
// answers must be checked again.
func (l *List) checkPrunes(ctx context.Context) {
	if !l.anyShard(func(p *shardList) bool { return p.unlisted.pruned != 0 }) {
		return
	}
	summaries := l.progress(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range summaries {
		if u := &l.shards[s.Shard].unlisted; u.pruned != 0 && s.Phase.Servable() && s.Offsets.Catalog >= u.pruned {
			u.minApplied = max(u.minApplied, u.pruned)
			u.pruned, u.wiped, u.version = 0, 0, l.version.Add(1)
		}
	}
}

// expire clears the unlisted take-downs that the index has caught up with, and drops the listed ones and the distant
// ends that the index has had for the retention time.
func (l *List) expire(ctx context.Context) {
	began := l.Now()
	due := func(p *shardList) bool {
		return len(p.down)+len(p.distant) > 0 && began.Sub(p.indexedAt) >= l.retention()
	}
	if !l.anyShard(func(p *shardList) bool { return p.unlisted.end != 0 || due(p) }) {
		return
	}
	asking, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	targets, _ := l.Index.Targets(asking) // the index worker reports an index that is down
	serving, err := index.Serving(targets)
	if err != nil {
		return
	}
	summaries := l.progress(ctx, serving.ID)
	now := l.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range summaries {
		p, offset := l.shards[s.Shard], indexed(s, serving.ID)
		if p.unlisted.end != 0 && offset >= p.unlisted.end {
			p.unlisted.end, p.unlisted.until = 0, now.Add(2*l.Settings.Refresh)
		}
		if due(p) {
			p.forgetBefore(p.indexed)
			p.distant = slices.DeleteFunc(p.distant, func(d distantEnds) bool { return d.end <= p.indexed })
			p.indexed, p.indexedAt = offset, now
		}
	}
}

// indexed returns the catalog offset before which all of a shard's changes are written to the target.
func indexed(s shard.Summary, target string) int64 {
	if s.Phase != shard.Ready || !slices.Contains(s.Targets, target) {
		return 0
	}
	offset := s.Offsets.Catalog
	for _, class := range []shard.Class{shard.Catalog, shard.Fill} {
		if b := s.Backlogs[0][class]; b.Due > 0 {
			offset = min(offset, b.Done.Catalog)
		}
	}
	return offset
}
