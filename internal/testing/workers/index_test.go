package workers

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/sinks/index"
	"freshet/sinks/topics/catalog"
)

// recorder notes every write, so that a test can play a paused worker who sends them again.
type recorder struct {
	mu     sync.Mutex
	target index.Target
	writes []index.Write
}

func (r *rig) startRecordedIndex() *recorder {
	rec := &recorder{}
	testbed.Go(r.t, r.indexWorker(r.log, r.store, tappedIndex{r.index, func(ctx context.Context, t index.Target, w []index.Write) ([]index.Outcome, error) {
		rec.mu.Lock()
		rec.target = t
		for _, write := range w {
			write.Body = slices.Clone(write.Body) // the worker reuses its memory
			rec.writes = append(rec.writes, write)
		}
		rec.mu.Unlock()
		return r.index.Bulk(ctx, t, w)
	}}).Run)
	return rec
}

// replay sends every write again, newest first.
func (r *rig) replay(rec *recorder) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	writes := slices.Clone(rec.writes)
	slices.Reverse(writes)
	_, err := r.index.Bulk(r.t.Context(), rec.target, writes)
	check(r.t, err)
	check(r.t, r.index.Refresh(r.t.Context(), rec.target))
}

func TestAVideoMovesBetweenAuthors(t *testing.T) {
	r := newRig(t)
	r.startAggregate()
	r.startStats()
	rec := r.startRecordedIndex()
	r.send(0, r.plays(3, "7")...)
	// The index has two shards, so some of these authors share one with A and some do not.
	authors := []string{"A", "B", "A", "C", "A", "D", "E", "A"}
	only := func(author string) {
		t.Helper()
		r.wantFound("7/" + author + "/3")
		for _, other := range authors {
			if got := r.found(other); other != author && len(got) > 0 {
				t.Fatalf("after the move to %s, %s still has %v", author, other, got)
			}
		}
	}
	for _, author := range authors {
		r.put("7", author)
		r.wait()
		only(author)
	}
	r.replay(rec)
	only("A")
	check(t, r.redis.FlushAll(t.Context()).Err())
	r.wait()
	only("A")
}

func TestADeletedVideoStaysGone(t *testing.T) {
	r := newRig(t)
	r.startAggregate()
	r.startStats()
	rec := r.startRecordedIndex()
	r.put("7", "a")
	r.put("8", "a")
	r.send(0, r.plays(2, "early")...)
	r.wait()
	r.wantFound("7/a/0", "8/a/0") // statistics alone make no document
	if testbed.Real {
		r.elasticDo("PUT", "/"+r.elastic.Alias+"/_settings", `{"index.gc_deletes":"0s"}`)
	}

	check(t, catalog.DeleteVideo(t.Context(), r.log, "7"))
	check(t, catalog.PutVideos(t.Context(), r.log, []video.Video{{ID: "8", AuthorID: "a"}}))
	r.wait()
	r.replay(rec)
	r.send(0, slices.Concat(r.plays(1, "7"), r.plays(1, "8"))...)
	r.wait()
	r.wantFound()

	r.put("early", "b")
	r.put("7", "c")
	r.wait()
	r.wantFound("7/c/1", "early/b/2")
}

func (r *rig) elasticDo(method, path, body string) string {
	r.t.Helper()
	code, reply := testbed.Request(r.t, method, r.elastic.Addresses[0]+path, body)
	if code != 200 {
		r.t.Fatalf("%s %s: %d %s", method, path, code, reply)
	}
	return reply
}

func (r *rig) putMany(n int) {
	all := make([]video.Video, n)
	for i := range all {
		all[i] = video.Video{ID: fmt.Sprint(i), AuthorID: "a", Enabled: true}
	}
	check(r.t, catalog.PutVideos(r.t.Context(), r.log, all))
}

func TestBurstsReachTheIndexAsASteadyFlow(t *testing.T) {
	redis := testbed.Redis(t)
	synctest.Test(t, func(t *testing.T) {
		const burst, minutes = 900, 3
		r, model := newVirtualRig(t, redis, 2)
		r.window, r.indexing.MinRate = aggregate.Defaults(), 1
		r.startAll()
		r.putMany(burst)
		r.wait()
		start := time.Now().Truncate(time.Minute).Add(time.Minute)
		var published time.Time
		for minute := range minutes {
			time.Sleep(time.Until(start.Add(time.Duration(minute) * time.Minute)))
			var lines []string
			for id := range burst {
				lines = append(lines, r.plays(1, fmt.Sprint(id))...)
			}
			r.send(0, lines...)
			if minute == 1 {
				time.Sleep(12 * time.Second)
				published = time.Now()
				r.put("new", "b")
			}
		}
		time.Sleep(time.Until(start.Add(minutes * time.Minute)))

		model.mu.Lock()
		perSecond, total, behindNew := map[int64]int{}, 0, 0
		shown := model.written["new"][0]
		for _, times := range model.written {
			for _, at := range times {
				if !at.Before(start) {
					perSecond[at.Unix()]++
					total++
				}
				if at.After(shown) && at.Before(start.Add(2*time.Minute)) {
					behindNew++
				}
			}
		}
		model.mu.Unlock()
		mean := float64(total) / (minutes * 60)
		for second, n := range perSecond {
			if float64(n) > 2*mean {
				t.Errorf("second %d had %d writes; the mean is %.1f", second-start.Unix(), n, mean)
			}
		}
		if total != burst*minutes+1 {
			t.Errorf("%d writes, want one per video and burst, and the new video's", total)
		}
		if wait := shown.Sub(published); wait > 500*time.Millisecond || behindNew < burst/2 {
			t.Errorf("the new video waited %v and overtook %d", wait, behindNew)
		}
	})
}

func TestASilentVideoDecaysToZero(t *testing.T) {
	r := newRig(t)
	start := r.setClock(10, 20)
	r.startAll()
	r.put("7", "a")
	r.send(0, event(start, "7", "play"), event(start.Add(9*time.Minute), "7", "play"))
	for _, step := range []struct {
		after time.Duration
		want  [video.BuiltinHorizons]int64
	}{
		{0, [...]int64{1, 2, 2}}, // the second event's minute has not come yet
		{30 * time.Minute, [...]int64{2, 2, 2}},
		{60 * time.Minute, [...]int64{1, 2, 2}},
		{69 * time.Minute, [...]int64{0, 2, 2}},
		{23*time.Hour + 40*time.Minute, [...]int64{0, 0, 2}},
		{167*time.Hour + 40*time.Minute, [...]int64{0, 0, 0}},
	} {
		r.ahead.Store(int64(time.Until(start.Add(step.after))))
		testbed.Eventually(t, func() error {
			r.wait()
			result, err := r.index.Search(t.Context(), index.Query{Limit: 1})
			check(t, err)
			stats := parseDocument(result.Hits[0].Source).Stats
			for h, counts := range stats.Counts[:video.BuiltinHorizons] {
				if counts[video.Play] != step.want[h] {
					return fmt.Errorf("after %v the index has %s", step.after, result.Hits[0].Source)
				}
			}
			return nil
		})
	}
	r.ahead.Add(int64(time.Hour))
	testbed.Eventually(t, func() error {
		if !r.entry("7").Stats.Empty() {
			return fmt.Errorf("Redis still has its buckets")
		}
		return nil
	})
}
