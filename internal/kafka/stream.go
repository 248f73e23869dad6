package kafka

import (
	"context"
	"time"

	"freshet/internal/health"
)

const (
	// maxPause bounds how long a stream leaves new records in Kafka.
	maxPause = time.Second
	// A stream's last fetch for a micro-batch starts this long before the batch is due, or half a pause if that is less.
	fetchAhead = 50 * time.Millisecond
)

// Stream is Read for a worker that takes the claim's records one by one, and closes a micro-batch at the given interval.
//
// On live traffic a fetch costs far more than the few records that it brings. So once the reader has reached the
// partition's end, it pauses before the next fetch. It never pauses past the end of the wait given to Next, nor after a silence.
func (c *Claim) Stream(from int64, flushEvery time.Duration) *Reader {
	r := c.Read(Positions{c.Partition: from})
	r.portion, r.pause = smallPortion, min(flushEvery/2, maxPause)
	return r
}

// pacing is the state of a stream's pauses.
type pacing struct {
	pause time.Duration
	// resting is the cursor, while it waits for restUntil.
	resting   *cursor
	restUntil time.Time
}

// AtEnd reports whether Next has returned all the records that a stream's partition had at the latest fetch.
func (r *Reader) AtEnd() bool { return !r.behind && len(r.waiting.batches) == 0 }

// rest waits out a pause and asks for the next fetch, unless there are batches left or the answer would come after the deadline.
func (r *Reader) rest(ctx context.Context, deadline time.Time) {
	latest := time.Until(deadline) - min(fetchAhead, r.pause/2)
	if r.resting == nil || len(r.waiting.batches) > 0 || latest < 0 {
		return
	}
	r.Release()
	if health.Sleep(ctx, min(time.Until(r.restUntil), latest)) {
		r.fetcher.fetchAgain(r.resting, true)
		r.resting = nil
	}
}
