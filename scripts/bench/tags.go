package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// tagEvery does not divide the refresh interval, so the tags fall on every part of it.
const tagEvery = 23 * time.Millisecond

// timeTags gives a new tag to one ordinary video after another, until stop is closed. For each, it returns
// the seconds from just before the INSERT until a search for the tag has found the video.
func (j *joined) timeTags(ctx context.Context, stop <-chan struct{}) (waits []float64, err error) {
	tag, err := j.newTag(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	awaited, stopped := map[string]time.Time{}, false
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error {
		ticks := time.NewTicker(tagEvery)
		defer ticks.Stop()
		for n, last := 0, false; !last; n++ {
			began := time.Now()
			id, err := j.addTag(ctx, tag, n)
			if err != nil {
				return err
			}
			select {
			case <-stop:
				last = true
			default:
				last = n+1 == j.ordinary
			}
			mu.Lock()
			awaited[id], stopped = began, last
			mu.Unlock()
			<-ticks.C
		}
		return nil
	})
	g.Go(func() (err error) {
		// Each wait ends with the next find, so that -patience limits a lack of progress and not the total.
		for done := false; !done && err == nil; {
			err = j.process.until(ctx, "a tag to be searchable", func() (bool, error) {
				mu.Lock()
				ids := slices.Collect(maps.Keys(awaited))
				mu.Unlock()
				found, err := j.tagged(ctx, tag, ids)
				mu.Lock()
				defer mu.Unlock()
				for _, id := range found {
					waits = append(waits, time.Since(awaited[id]).Seconds())
					delete(awaited, id)
				}
				done = stopped && len(awaited) == 0
				return len(found) > 0, err
			})
		}
		return err
	})
	err = g.Wait()
	return waits, err
}

// tagged returns those of some videos that a search for a tag finds.
func (j *joined) tagged(ctx context.Context, tag int, ids []string) (found []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	list, _ := json.Marshal(ids) // strings always marshal
	var reply struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	query := fmt.Sprintf(`{"size":10000,"_source":false,"query":{"bool":{"filter":[{"term":{"tags":"%d"}},{"ids":{"values":%s}}]}}}`, tag, list)
	err = j.search(ctx, "_search?filter_path=hits.hits._id", query, &reply)
	for _, hit := range reply.Hits.Hits {
		found = append(found, hit.ID)
	}
	return found, err
}
