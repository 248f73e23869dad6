package recount

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/checkpoints"
	"freshet/sources/events"
	"freshet/window"
)

// ErrNotWhole matches, with errors.Is, the refusal of a span whose events the topics may no longer all hold.
var ErrNotWhole = errors.New("the topics may no longer hold the whole span, so a recount could take away good counts")

var errFound = errors.New("the first record is found")

// checkWhole refuses the span if any of the events that were counted in it may be gone.
func (p *pass) checkWhole(ctx context.Context) (err error) {
	p.Progress("checking that the topics hold the span", 0, 0)
	if err := p.checkNotCompacted(ctx); err != nil {
		return err
	}
	if p.readBy, err = checkpoints.ReadBy(ctx, p.Log); err != nil {
		return err
	}
	// Of all the losses the latest is reported, so that the time in the remedy is good for every partition.
	var latest loss
	for partition, at := range p.readBy {
		if _, inCut := p.cut.Checkpoints[partition]; !inCut && at.After(latest.until) {
			latest = loss{at, fmt.Sprintf("events were counted from %s, which events.topics no longer lists or which no longer exists,", partition.Topic)}
		}
	}
	for partition := range p.cut.Checkpoints {
		_, lost, err := p.retained(ctx, partition)
		if err != nil {
			return err
		}
		if lost.until.After(latest.until) {
			latest = lost
		}
	}
	return p.refuse(latest)
}

// loss says that records which were written until some time are gone. The zero loss is none.
type loss struct {
	until time.Time
	what  string
}

// refuse returns an error if a loss reaches into the span. An event's own time can be a little later than its record's.
func (p *pass) refuse(lost loss) error {
	safe := lost.until.Add(events.MaxAhead * time.Millisecond)
	if !safe.After(timeOf(p.span.from)) {
		return nil
	}
	return fmt.Errorf("%w: %s until %s. Use --since %s or later, once that time has come", ErrNotWhole,
		lost.what, lost.until.UTC().Format(time.RFC3339), timeOf(p.edgeAfter(safe)).Format(time.RFC3339))
}

// edgeAfter returns the first minute after a time from which a span would not be widened, now or in the next hour.
// It is the start of an hour at least, since minutes are soon merged into those.
func (p *pass) edgeAfter(at time.Time) int64 {
	hour := video.Hours.Length()
	edge := video.Hours.Start(window.Minute(at.UnixMilli())) + hour
	for p.startAt(edge, p.clock) < edge || p.startAt(edge, p.clock+hour) < edge {
		edge = max(video.Days.Start(edge)+video.Days.Length(), video.Days.Oldest(p.clock))
	}
	return edge
}

// retained returns the first offset that a partition still has, and what it has lost before that.
func (p *pass) retained(ctx context.Context, partition kafka.Partition) (start int64, lost loss, err error) {
	start, end, err := p.Log.Bounds(ctx, partition)
	at := p.cut.Checkpoints[partition]
	if at.Restored > 0 {
		lost = loss{time.UnixMilli(at.Restored), fmt.Sprintf("%s was restored from a backup, which lacks the records that were written", partition)}
	}
	if err != nil || start == 0 && at.Tally.Gaps == 0 {
		return start, lost, err
	}
	// The deleted records were written before the first one that is left. If they were counted, they were also written before the last reading.
	lost = loss{p.readBy[partition], fmt.Sprintf("%s has lost records that were written", partition)}
	err = p.Log.ScanRange(ctx, partition, start, end, func(first *kgo.Record) error {
		if lost.until.IsZero() || first.Timestamp.Before(lost.until) {
			lost.until = first.Timestamp
		}
		return errFound
	})
	if start == 0 && at.GapAt > 0 { // the topic was recreated, and its records' timestamps say nothing about the earlier one
		lost.until = time.UnixMilli(at.GapAt)
	}
	if errors.Is(err, errFound) {
		err = nil
	}
	if restored := time.UnixMilli(at.Restored); restored.After(lost.until) {
		lost.until = restored
	}
	return start, lost, err
}

// checkNotCompacted refuses a topic in which any record may be gone. It passes if Freshet may not read the topics' settings.
func (p *pass) checkNotCompacted(ctx context.Context) error {
	described, _ := p.Log.Admin().DescribeTopicConfigs(ctx, slices.Sorted(maps.Keys(p.Topics))...)
	for _, topic := range described {
		for _, setting := range topic.Configs {
			if setting.Key == "cleanup.policy" && strings.Contains(setting.MaybeValue(), "compact") {
				return fmt.Errorf("%w: %s is compacted, and keeps only the last record of each key", ErrNotWhole, topic.Name)
			}
		}
	}
	return ctx.Err()
}
