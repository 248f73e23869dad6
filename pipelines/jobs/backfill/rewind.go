package backfill

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// week is the longest horizon that moves by the hour.
const week = 7 * 24 * time.Hour

// span is a range of offsets in each partition.
type span struct{ from, to kadm.ListedOffsets }

// plan says which offsets to read.
type plan struct {
	// changed holds the records that were written between Since and Until.
	changed span
	// expired holds the deltas whose counts became a week old between Since and Until.
	expired span
	// starts is when the log begins, if that is after Since.
	starts  time.Time
	trimmed bool
}

// findOffsets turns the job's times into offsets.
func (j *Job) findOffsets(ctx context.Context) (p plan, err error) {
	at := func(t time.Time) (offsets kadm.ListedOffsets) {
		if err != nil {
			return nil
		}
		// A negative time would be read as one of Kafka's special offsets.
		offsets, err = j.Log.Admin().ListOffsetsAfterMilli(ctx, max(0, t.UnixMilli()), j.Log.Topics.Catalog, j.Log.Topics.Deltas)
		if err == nil {
			err = offsets.Error()
		}
		return offsets
	}
	first := at(time.Time{})
	p.changed = span{at(j.Since), at(j.Until.Add(time.Millisecond))}
	if from, to := j.Since.Add(time.Hour-1).Truncate(time.Hour), j.Until.Truncate(time.Hour); !from.After(to) {
		p.expired = span{at(from.Add(-week)), at(to.Add(2*time.Hour - week))}
	}
	if err != nil {
		return p, fmt.Errorf("kafka: find the offsets of %s: %w", j.Since.UTC().Format(time.RFC3339), err)
	}
	p.starts, p.trimmed = j.logStart(first)
	return p, nil
}

// logStart returns when the log begins, if that is after Since, and whether earlier records were deleted.
//
// It looks only at the catalog topic, which is trimmed together with the deltas and has a record for every minute
// in which the stats worker ran. A time without deltas may only mean that there were no events.
func (j *Job) logStart(first kadm.ListedOffsets) (starts time.Time, trimmed bool) {
	var oldest time.Time
	for _, o := range first[j.Log.Topics.Catalog] {
		begins := time.UnixMilli(o.Timestamp).UTC()
		if o.Timestamp < 0 { // the partition is empty
			begins = time.Now().UTC()
		}
		if oldest.IsZero() || begins.Before(oldest) {
			oldest = begins
		}
		if o.Offset > 0 && begins.After(j.Since) && begins.After(starts) {
			starts, trimmed = begins, true
		}
	}
	if !trimmed && oldest.After(j.Since) {
		starts = oldest
	}
	return starts, trimmed
}
