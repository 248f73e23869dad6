package stats

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
)

// retentionEvery is how soon a shard learns that part of its log or its snapshot has been deleted.
const retentionEvery = 2 * time.Second

// retention says which offsets the brokers still hold in the shards' topics. All the shards of a process
// share one reading, so the number of requests does not grow with the number of shards.
type retention struct {
	asked time.Time
	// snapshotsID is the id of the snapshots topic, or "" if that topic does not exist.
	snapshotsID string
	// starts covers the catalog, deltas and snapshots topics; ends covers only the snapshots topic.
	starts, ends kafka.Positions
}

// latestRetention holds the latest successful reading, or nil before the first.
type latestRetention struct{ atomic.Pointer[retention] }

// watch takes new readings until ctx ends, and warns while the snapshots topic is missing.
func (l *latestRetention) watch(ctx context.Context, log *kafka.Log, report health.Reporter) {
	defer report.Warn(nil)
	for ok := true; ok; ok = health.Tick(ctx, retentionEvery) {
		r, err := readRetention(ctx, log)
		if err != nil {
			continue
		}
		l.Store(r)
		if r.snapshotsID == "" {
			err = fmt.Errorf("the topic %s does not exist, so Redis may hold the only copy of the shards: "+
				"restart Freshet, which creates it", log.Topics.Snapshots)
		}
		report.Warn(err)
	}
}

func readRetention(ctx context.Context, log *kafka.Log) (*retention, error) {
	r, names := &retention{asked: time.Now()}, log.Topics
	topics, err := log.Describe(ctx, names.Snapshots)
	if err != nil || len(topics) == 0 {
		return r, err
	}
	r.snapshotsID = topics[names.Snapshots].ID.String()
	if r.starts, err = log.Starts(ctx, names.Catalog, names.Deltas, names.Snapshots); err == nil {
		r.ends, err = log.Ends(ctx, names.Snapshots)
	}
	return r, err
}
