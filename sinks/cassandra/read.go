package cassandra

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/video"
	"freshet/sinks/archive"
)

// rangesPerReader keeps all of a scan's readers busy to the end, however uneven the ranges.
const rangesPerReader = 16

var loadCQL, getCQL, scanCQL = statement("load"), statement("get"), statement("scan")

// rows runs a query through all its pages. It scans each row into the destinations, and then calls each.
func (a *Archive) rows(ctx context.Context, stmt string, args, into []any, each func() error) error {
	session, err := a.session(ctx)
	if err != nil {
		return err
	}
	// The deadline is for each page, and does not run while the caller works on a row.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(a.callFor(), func() { cancel(errSilent) })
	iter := session.Query(stmt, args...).Consistency(a.read).IterContext(ctx)
	deadline.Stop()
	scan := func() bool {
		if iter.WillSwitchPage() {
			deadline.Reset(a.callFor())
			defer deadline.Stop()
		}
		return iter.Scan(into...)
	}
	for err == nil && scan() {
		err = each()
	}
	// The loop also ends when a page fails, and only Close reports that.
	return errors.Join(err, a.explainAndRenew(ctx, session, iter.Close()))
}

func (a *Archive) history(ctx context.Context, all archive.Collector, stmt string, args ...any) (archive.History, error) {
	var key string
	var cell []byte
	if err := a.rows(ctx, stmt, args, []any{&key, &cell}, func() error { return all.Add(key, cell) }); err != nil {
		return archive.History{}, fmt.Errorf("cassandra: read the history of %q: %w", args[0], err)
	}
	return all.History(), nil
}

// Load implements archive.Archive.
func (a *Archive) Load(ctx context.Context, user string, list video.List, limit int) (archive.History, error) {
	return a.history(ctx, archive.Collector{List: list, Limit: limit}, loadCQL, user)
}

// Get implements archive.Archive.
func (a *Archive) Get(ctx context.Context, user, videoID string) (archive.History, error) {
	return a.history(ctx, archive.Collector{List: video.Everything}, getCQL, user, append(video.Keys(videoID), archive.ErasureKey))
}

// Scan implements archive.Archive, by dividing the token ring among the readers.
func (a *Archive) Scan(ctx context.Context, readers int, visit func(archive.Entry) error) error {
	readers = max(readers, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	var visiting sync.Mutex
	var visitErr error // the first error of visit, which is not called again after it
	for _, r := range tokenRanges(readers * rangesPerReader) {
		group.Go(func() error {
			var user, key string
			var cell []byte
			var sieve archive.Sieve
			var held []archive.Entry // one video's entry and marks
			flush := func() error {
				visiting.Lock()
				defer visiting.Unlock()
				for i := 0; i < len(held) && visitErr == nil; i++ {
					visitErr = visit(held[i])
				}
				held = held[:0]
				return visitErr
			}
			err := a.rows(ctx, scanCQL, []any{r.after, r.last}, []any{&user, &key, &cell}, func() error {
				e, ok, err := sieve.Pass(user, key, cell)
				if ok && len(held) > 0 && !e.SameVideo(held[0]) {
					err = flush()
				}
				if ok {
					held = append(held, e)
				}
				return err
			})
			if err == nil {
				err = flush()
			}
			if err != nil {
				return fmt.Errorf("cassandra: scan tokens %d to %d: %w", r.after, r.last, err)
			}
			return nil
		})
	}
	if err := group.Wait(); visitErr == nil {
		return err
	}
	return visitErr
}

type tokenRange struct{ after, last int64 }

// tokenRanges covers Murmur3's ring with n ranges. No key has the least token, so none is missed.
func tokenRanges(n int) []tokenRange {
	ranges := make([]tokenRange, n)
	after, width := int64(math.MinInt64), int64(math.MaxUint64/uint64(n))
	for i := range ranges {
		ranges[i] = tokenRange{after, after + width}
		after += width
	}
	ranges[n-1].last = math.MaxInt64
	return ranges
}
