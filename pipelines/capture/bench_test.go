//go:build servers

package capture_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/health"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/capture"
	"freshet/pipelines/capture/dump"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sources/videos"
)

var (
	commits = flag.Int("commits", 1000, "how many commits BenchmarkCommitToSearchable times")
	backlog = flag.Int("backlog", 100_000, "how many videos have new statistics meanwhile")
	inserts = flag.Int("rows", 1_000_000, "how many rows BenchmarkRowsPerCPUSecond reads")
)

// BenchmarkCommitToSearchable times new videos from just before their commit until a search finds them.
// Statistics are written as fast as the limiter's ceiling allows, and arrive faster.
func BenchmarkCommitToSearchable(b *testing.B) {
	const commitEvery, searchEvery = 47 * time.Millisecond, 20 * time.Millisecond
	db := testbed.MySQL(b)
	db.Exec(insert("", *backlog))
	rate := strconv.Itoa(*backlog / 50)
	r := newRig(b, db, map[string]string{
		"kafka.shards": "16", "index.min_rate": rate, "index.max_rate": rate, "elasticsearch.shards": "6", "window.flush_every": "1s",
	})
	r.capture("mysql.dsn=" + db.Settings.DSN)
	r.awaitCaughtUp()
	r.Settle()

	testbed.Go(b, func(ctx context.Context) error {
		for ok := true; ok; ok = health.Sleep(ctx, 10*time.Second) {
			lines := make([][]byte, *backlog)
			for i := range lines {
				lines[i] = fmt.Appendf(nil, `{"ts": %d, "video_id": %d, "type": "play"}`, time.Now().UnixMilli(), i)
			}
			if err := r.Log.PutEvents(ctx, lines); err != nil {
				return err
			}
		}
		return nil
	})
	due := func() int { return r.Observer.Collect(b.Context()).Index.Due["stats"] }
	testbed.Eventually(b, func() error {
		if n := due(); n < *backlog/2 {
			return fmt.Errorf("only %d videos are due", n)
		}
		return nil
	})

	var mu sync.Mutex
	began, waits := map[string]time.Time{}, []time.Duration{}
	group, ctx := errgroup.WithContext(b.Context())
	group.Go(func() (err error) {
		for i := 0; i < *commits && err == nil && health.Sleep(ctx, commitEvery); i++ {
			id := fmt.Sprint("new", i)
			mu.Lock()
			began[id] = time.Now()
			mu.Unlock()
			_, err = db.DB.Exec("INSERT INTO videos (id, author_id, tags) VALUES (?, ?, JSON_ARRAY(?))", id, i, id)
		}
		return err
	})
	group.Go(func() error {
		for len(waits) < *commits && health.Sleep(ctx, searchEvery) {
			mu.Lock()
			awaited := slices.Sorted(maps.Keys(began))
			mu.Unlock()
			for tags := range slices.Chunk(awaited, index.MaxQueryTags) {
				q := index.Query{Tags: tags, Limit: len(tags), Fields: []string{"id"}}
				if err := q.Normalize(index.Schema{Counters: video.BuiltinCounters()}); err != nil {
					return err
				}
				result, err := r.Index.Search(ctx, q)
				if err != nil {
					return err
				}
				mu.Lock()
				for _, hit := range result.Hits {
					waits = append(waits, time.Since(began[hit.ID]))
					delete(began, hit.ID)
				}
				mu.Unlock()
			}
		}
		return nil
	})
	least := due()
	for health.Sleep(ctx, time.Second) {
		least = min(least, due())
		mu.Lock()
		done := len(waits) == *commits
		mu.Unlock()
		if done {
			break
		}
	}
	if testbed.Check(b, group.Wait()); least == 0 {
		b.Fatal("the backlog ran dry")
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(waits[len(waits)/2].Seconds(), "s-p50")
	b.ReportMetric(waits[len(waits)*99/100].Seconds(), "s-p99")
	b.ReportMetric(float64(least), "least-backlog")
}

// BenchmarkRowsPerCPUSecond has the worker, in this process, catch up on inserts that fill every column.
func BenchmarkRowsPerCPUSecond(b *testing.B) {
	db := testbed.MySQL(b)
	db.Exec("ALTER TABLE videos ENGINE BLACKHOLE")
	log, logID := testbed.Log(b, testbed.Kafka(b))
	source := db.Source(videos.Mapping{})
	r := &rig{t: b, progress: capture.NewProgress(source, log, logID)}
	defer r.progress.Close()
	worker := &capture.Worker{
		Source: source, Log: log, LogID: logID, Dump: dump.Defaults(), Report: testbed.Board(b).For(capture.Name),
		Store: shard.NewStore(testbed.Connect(b, testbed.Redis(b)), "b", log.Shards()),
	}
	catchUp := func() (cpu time.Duration) {
		var before, after syscall.Rusage
		testbed.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
		stop := testbed.Go(b, worker.Run)
		r.awaitCaughtUp()
		testbed.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		testbed.Check(b, stop())
		return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	}
	catchUp()
	const transaction = 1000
	for done := 0; done < *inserts; done += transaction {
		db.Exec(`INSERT INTO videos SELECT n + ?, n % 97, CONCAT('A night at the market, part ', n), JSON_ARRAY('food', CONCAT('tag', n % 50)), TRUE,
			NOW(3), 30000 + n, CONCAT('s', n % 10), 1, n, JSON_OBJECT('language', 'en', 'height', 1080) FROM `+testbed.Numbers(min(transaction, *inserts-done)), done)
	}
	cpu := catchUp()
	if n := sent(b, log, ""); n != *inserts {
		b.Fatalf("%d of %d rows arrived", n, *inserts)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(*inserts)/cpu.Seconds(), "rows/CPU-s")
}
