package stats

// The behaviour partitions all close their micro-batches at the same moment, and their deltas reach a shard within milliseconds of
// each other. Most are about the same videos, so waiting for the rest turns several updates of a video into one.

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

const (
	// lingerFor is the longest that deltas wait for those of the other sources.
	lingerFor = 100 * time.Millisecond
	// Fewer bytes of deltas than lingerFrom are not worth the wait, and more than lingerUpTo are a backlog.
	lingerFrom, lingerUpTo = 512, 256 << 10
)

// next returns the reader's next records, or none if wait passes first. It adds those that follow at once, if that is worth a short wait.
func (o *owner) next(ctx context.Context, reader *kafka.Reader, wait time.Duration) ([]*kgo.Record, error) {
	latest, err := reader.Next(ctx, wait)
	var earlier []*kgo.Record
	for deadline := time.Now().Add(lingerFor); len(latest) > 0 && o.expectsMore(earlier, latest); {
		for _, record := range latest { // the reader reuses their memory
			earlier = append(earlier, kafka.Clone(record))
		}
		latest, err = reader.Next(ctx, time.Until(deadline))
	}
	if earlier == nil {
		return latest, err
	}
	return append(earlier, latest...), err
}

// expectsMore reports whether records are live deltas, and fewer than the shard has sources. A catalogue change never waits.
func (o *owner) expectsMore(earlier, latest []*kgo.Record) bool {
	if o.head.Phase != shard.Ready || len(latest) > len(o.sequenceIDs) {
		return false
	}
	size, deltas := 0, 0
	for _, record := range slices.Concat(earlier, latest) {
		if record.Topic != o.catalog.Topic {
			size, deltas = size+len(record.Value), deltas+1
		} else if catalog.KindOf(record) != catalog.Tick {
			return false
		}
	}
	return deltas < len(o.sequenceIDs) && size >= lingerFrom && size <= lingerUpTo
}
