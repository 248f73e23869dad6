package main

// The peers keep a Redis hash for each video, with a field for each bucket and each counter that is not zero in it.
// The buckets are Freshet's. RedisBuckets.java has the same layout.

import (
	"context"
	"fmt"
	"log"
	"maps"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"freshet/internal/video"
	"freshet/window"
)

// bucket is a minute or an hour. It starts at a minute since the epoch.
type bucket struct {
	level video.Level
	start int64
}

func bucketsOf(minute int64) [2]bucket {
	return [2]bucket{{video.Minutes, minute}, {video.Hours, video.Hours.Start(minute)}}
}

// name is the key of the bucket's list of videos, from which the Flink job learns whose fields to remove when the bucket expires.
// Each entry is the length of an id, the id, and a mask of the counters that the video has in the bucket.
func (b bucket) name() string { return "mh"[b.level:b.level+1] + itoa(b.start/b.level.Length()) }

func (b bucket) field(counter int) string { return b.name() + itoa(counter) }

func (b bucket) kept(now int64) bool { return b.start >= b.level.Oldest(now) }

// increment queues the commands that add a pane to its video's hash.
func increment(ctx context.Context, pipe redis.Pipeliner, pane window.Pane) {
	key := string(pane.Key)
	for _, b := range bucketsOf(pane.Minute) {
		name := b.name()
		for counter, n := range pane.Counts {
			if n != 0 {
				pipe.HIncrBy(ctx, key, name+itoa(counter), n)
			}
		}
	}
}

// seedHashes stores whole videos, whose panes are next to each other.
func seedHashes(ctx context.Context, server *redisServer, panes *window.Panes, now int64) error {
	pipe, lists, names := server.Pipeline(), map[bucket][]byte{}, map[bucket]*[video.Builtin]any{}
	id, sums := "", map[bucket]counts{}
	finishVideo := func() {
		command := append(make([]any, 0, 2+2*video.Builtin*len(sums)), "hset", id)
		for b, c := range sums {
			if names[b] == nil {
				names[b] = new([video.Builtin]any)
				for counter := range c {
					names[b][counter] = b.field(counter)
				}
			}
			var mask byte
			for counter, n := range c {
				if n != 0 {
					command, mask = append(command, names[b][counter], n), mask|1<<counter
				}
			}
			lists[b] = append(append(append(lists[b], byte(len(id))), id...), mask)
		}
		if len(sums) > 0 {
			pipe.Do(ctx, command...)
		}
		clear(sums)
	}
	for pane := range panes.All() {
		if string(pane.Key) != id {
			finishVideo()
			id = string(pane.Key)
		}
		for _, b := range bucketsOf(pane.Minute) {
			if b.kept(now) {
				sums[b] = sums[b].plus(counts(pane.Counts))
			}
		}
	}
	finishVideo()
	for b, list := range lists {
		pipe.Append(ctx, b.name(), string(list))
	}
	_, err := pipe.Exec(ctx)
	return err
}

// checkHashes compares every bucket of the checked videos with the recount. Buckets that expired a minute ago must have gone.
func (a *aged) checkHashes(ctx context.Context) error {
	for id, minutes := range a.recount {
		before := window.Minute(time.Now().UnixMilli()) - 1
		got, err := a.theirs.HGetAll(ctx, id).Result()
		if err != nil {
			return err
		}
		after, want, expiring := window.Minute(time.Now().UnixMilli()), map[string]int64{}, map[string]bool{}
		for minute, c := range minutes {
			for _, b := range bucketsOf(minute) {
				for counter, n := range c {
					if b.kept(after) && n != 0 {
						want[b.field(counter)] += n
					} else if b.kept(before) && n != 0 {
						expiring[b.field(counter)] = true
					}
				}
			}
		}
		maps.DeleteFunc(got, func(field, _ string) bool { return expiring[field] })
		if !maps.EqualFunc(got, want, func(text string, n int64) bool { return text == strconv.FormatInt(n, 10) }) {
			return fmt.Errorf("video %s has the fields %v, and should have %v", id, got, want)
		}
	}
	log.Printf("totals: all %d of flink-redis's videos that are checked are right", len(a.recount))
	return nil
}
