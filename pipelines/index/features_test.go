package index_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/index"
	"freshet/sinks/index/indextest"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
)

// refilled returns the ids in the shard's Refill records from an offset on, and the offset after those.
func (r *rig) refilled(from int64) (ids []string, end int64) {
	end, err := r.log.ScanFrom(r.t.Context(), kafka.Partition{Topic: r.log.Topics.Catalog}, from, func(record *kgo.Record) error {
		c, err := catalog.Decode(record)
		ids = append(ids, c.IDs...)
		return err
	})
	check(r.t, err)
	return ids, end
}

func TestALateWriteUnderOtherSettingsIsQueuedOnce(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		r.worker.Features.Month, r.model.Schema.Features.Month = true, true
		r.put("1", "2")
		r.head.Offsets = video.Offsets{} // the log is empty
		check(t, r.writer.Write(t.Context(), r.head, nil, &shard.Batch{}))
		r.start(r.model.Bulk)
		r.wait()
		time.Sleep(2 * time.Second)
		if ids, _ := r.refilled(0); ids != nil {
			t.Fatalf("%q were queued, though they are up to date", ids)
		}

		_, err := r.model.Bulk(t.Context(), index.Target{}, []index.Write{indextest.Document(video.Video{ID: "2", AuthorID: "a"}, 1)})
		check(t, err)
		time.Sleep(20 * time.Second)
		ids, end := r.refilled(0)
		if !slices.Equal(ids, []string{"2"}) {
			t.Fatalf("while the stats worker lags, %q were queued", ids)
		}

		var b shard.Batch
		b.Refill("model", ids)
		r.head.Offsets.Catalog = end
		check(t, r.writer.Write(t.Context(), r.head, nil, &b))
		r.wait()
		searches := r.engine.searches.Load()
		time.Sleep(30 * time.Second)
		if ids, _ := r.refilled(end); ids != nil || r.engine.searches.Load() > searches+4 {
			t.Errorf("afterwards %q were queued, in %d searches", ids, r.engine.searches.Load()-searches)
		}
		check(t, r.model.Outdated(t.Context(), index.Target{}, func(id string) error { return fmt.Errorf("%s is outdated", id) }))
	})
}

// unshapedIndex is an index whose mapping has never had a feature.
type unshapedIndex struct{ *indextest.Model }

func (x unshapedIndex) Targets(ctx context.Context) ([]index.Target, error) {
	targets, err := x.Model.Targets(ctx)
	targets[0].Unshaped = true
	return targets, err
}

func TestAnIndexThatNeverHadAFeatureIsSearchedOnlyOnceOneIsOn(t *testing.T) {
	for _, on := range []bool{false, true} {
		inVirtualTime(t, func(t *testing.T, r *rig) {
			r.engine.Index, r.worker.Features.Month, r.model.Schema.Features.Month = unshapedIndex{r.model}, on, on
			r.put("1")
			r.start(r.model.Bulk)
			r.wait()
			time.Sleep(3 * time.Second)
			if n := r.engine.searches.Load(); (n > 0) != on {
				t.Errorf("%d searches, with a feature on: %v", n, on)
			}
		})
	}
}

// takeCounter counts the scripts that are run on the serving index's catalog queue.
type takeCounter struct{ atomic.Int64 }

func (*takeCounter) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (*takeCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (c *takeCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if slices.Contains(cmds[0].Args(), any(shard.Catalog.String())) {
			c.Add(1)
		}
		return next(ctx, cmds)
	}
}

func TestAVideoThatWaitsForItsViewersHoldsUpNoOther(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, r *rig) {
		var scripts takeCounter
		r.redis.AddHook(&scripts)
		estimate := func(until int64) {
			var stats video.Stats
			_, err := stats.Decode(nil, len(r.head.Counters))
			check(t, err)
			stats.Viewers.Until, r.head.Clock = until, 100
			var b shard.Batch
			b.PutStats("held", stats.Append(nil, until))
			check(t, r.writer.Write(t.Context(), r.head, nil, &b))
		}
		r.put()
		r.start(r.model.Bulk)
		r.wait()
		estimate(100)
		r.put("held", "other")
		time.Sleep(time.Second)
		r.wantFound("other")

		r.put("later")
		scripts.Store(0)
		time.Sleep(time.Second)
		r.wantFound("later", "other")
		if n := scripts.Load(); n == 0 || n > 30 {
			t.Errorf("%d takes and acknowledgements in a second", n)
		}
		estimate(101)
		r.wait()
		r.wantFound("held", "later", "other")
	})
}

// TestFeaturesAreTurnedOnAndOffOverQuietVideos runs the binary, so it covers recall, verify and backfill too.
func TestFeaturesAreTurnedOnAndOffOverQuietVideos(t *testing.T) {
	d := testbed.Deploy(t, nil)
	d.Heavy = true
	process := d.Start()
	restart := func(settings map[string]string) {
		check(t, process.Stop())
		maps.DeleteFunc(d.Settings, func(key, _ string) bool { return strings.HasPrefix(key, "stats.") })
		maps.Copy(d.Settings, settings)
		process = d.Start()
	}
	click := func(id, surface string, times int) {
		event := fmt.Sprintf(`{"ts":%d,"video_id":%q,"type":"click","attrs":{"surface":%q}}`, time.Now().Add(-3*time.Hour).UnixMilli(), id, surface)
		d.Post("/v1/events", slices.Repeat([]string{event}, times)...)
	}
	expect := func(method, path, body string, status int, want string) {
		t.Helper()
		if code, got := d.Do(method, path, body); code != status || !strings.Contains(got, want) {
			t.Errorf("%s %s: %d %s, want %d %s", path, body, code, got, status, want)
		}
	}
	verify := func() error {
		if out, err := d.Try("verify"); err != nil {
			return fmt.Errorf("%w%s", err, out)
		}
		return nil
	}
	order := func(query string, ids ...string) {
		t.Helper()
		expect(http.MethodGet, "/v1/recall?fields=id&"+query, "", http.StatusOK, `[{"id":"`+strings.Join(ids, `"},{"id":"`)+`"}]`)
	}
	for _, id := range []string{"busy", "idle", "other", "quiet"} {
		d.Post("/v1/videos", fmt.Sprintf(`{"id":%q,"author_id":"a"}`, id))
	}
	click("quiet", "home", 5)
	d.Wait()
	expect(http.MethodGet, "/v1/recall?sort=click_30d", "", http.StatusBadRequest, "stats.horizons")

	restart(map[string]string{"stats.horizons": "[30d, all]", "stats.dimensions": "{surface: [home, search]}", "stats.viewers": "true"})
	click("busy", "home", 1)
	click("other", "search", 2)
	d.Wait()
	order("sort=click_30d", "quiet", "other", "busy", "idle")
	order("filter=click_all>1%26%26viewers_7d==0", "other", "quiet")
	order("sort=click_all&by=surface:home", "busy", "idle", "other", "quiet")
	order("sort=click_all&by=surface:search", "other", "busy", "idle", "quiet")
	expect(http.MethodPost, "/v1/recall", `{"queries":[{"sort":"click_7d","by":"surface:search","limit":1,"fields":["by"]}]}`,
		http.StatusOK, `{"id":"other","by":{"surface":{"home":{"1h":{"exposure":0,`)
	check(t, verify())

	// Verify sees a wrong count in a segment, and a backfill over a midnight rewrites even a video that no record names.
	p := d.Parts()
	wrong := p.Documents(p.Serving())["idle"]
	wrong.Body = []byte(strings.Replace(string(wrong.Body), `"home":{"1h":{"exposure":0`, `"home":{"1h":{"exposure":1`, 1))
	p.Plant(p.Serving(), wrong)
	if err := verify(); err == nil || !strings.Contains(err.Error(), "idle") {
		t.Errorf("verify passed a wrong segment: %v", err)
	}
	midnight := time.Now().UTC().Truncate(24 * time.Hour).Add(-24 * time.Hour)
	for until, want := range map[time.Time]int{midnight.Add(-time.Minute): 0, midnight: 4} {
		var result struct{ Videos int }
		out := d.Run("backfill", "--json", "--since", midnight.Add(-time.Hour).Format(time.RFC3339), "--until", until.Format(time.RFC3339))
		if err := json.Unmarshal([]byte(out), &result); err != nil || result.Videos != want {
			t.Errorf("a backfill until %v wrote %d videos, want %d: %v", until, result.Videos, want, err)
		}
	}
	check(t, verify())

	restart(nil)
	testbed.Eventually(t, verify)
}
