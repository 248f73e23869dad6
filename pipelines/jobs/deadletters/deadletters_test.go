package deadletters

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/pipelines/stats"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/window"
)

var check = testbed.Check

// rig is a log with letters from a topic whose plays are called "view", and a replay that knows so.
type rig struct {
	t     *testing.T
	logID string
	Replay
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	log, logID := testbed.Log(t, testbed.Kafka(t))
	return &rig{t, logID, Replay{
		Letters: Letters{Log: log, Counters: video.BuiltinCounters(), Topics: map[string]events.Mapping{"app": {TypeValues: map[string]string{"view": "play"}}}},
		Now:     time.Now,
	}}
}

func view(at time.Time, id any) string {
	return fmt.Sprintf(`{"ts":%d,"video_id":"%v","type":"view"}`, at.UnixMilli(), id)
}

func letter(origin, value string) deadletter.Letter {
	return deadletter.Letter{Worker: "aggregate", Origin: origin, Reason: "unknown type", Value: []byte(value)}
}

func (r *rig) send(letters ...deadletter.Letter) {
	var records []*kgo.Record
	for _, l := range letters {
		records = append(records, l.Record(r.Log.Topics.DeadLetters))
	}
	check(r.t, r.Log.Produce(r.t.Context(), records...))
}

// views sends letters for the offsets from first up to end, of the videos 0 to 9 in turn.
func (r *rig) views(first, end int) {
	var letters []deadletter.Letter
	for n := first; n < end; n++ {
		letters = append(letters, letter(fmt.Sprintf("app/0/%d@%032d", n, 1), view(time.Now(), n%10)))
	}
	r.send(letters...)
}

func (r *rig) replay() Outcome {
	r.t.Helper()
	outcome, err := r.Run(r.t.Context())
	check(r.t, err)
	return outcome
}

func (r *rig) list(filter Filter, limit int, all bool) Listing {
	r.t.Helper()
	list, err := r.List(r.t.Context(), filter, limit, all)
	check(r.t, err)
	return list
}

// wantPlays has the stats worker fold all the deltas, and checks the plays of the videos 0 to 9 together.
func (r *rig) wantPlays(want int64) {
	r.t.Helper()
	ctx, redis := r.t.Context(), testbed.Redis(r.t)
	store := shard.NewStore(testbed.Connect(r.t, redis), redis.Prefix, r.Log.Shards())
	worker := &stats.Worker{Settings: stats.Defaults(), Log: r.Log, Store: store, LogID: r.logID, Report: testbed.Board(r.t).For(stats.Name), Now: time.Now}
	stop := testbed.Go(r.t, worker.Run)
	defer stop() //nolint:errcheck // a failure shows in the counts
	ends, err := r.Log.Ends(ctx, r.Log.Topics.Deltas)
	check(r.t, err)
	var got int64
	testbed.Eventually(r.t, func() error {
		entries, err := store.Read(ctx, strings.Fields("0 1 2 3 4 5 6 7 8 9")...)
		got = 0
		for _, e := range entries {
			if e.Head.Offsets.Deltas < ends[kafka.Partition{Topic: r.Log.Topics.Deltas, Number: int32(video.Shard(e.ID, r.Log.Shards()))}] {
				return errors.New("deltas are left")
			}
			got += e.Stats.Totals(window.Minute(time.Now().UnixMilli()), e.Head.Counters, r.Counters, video.Features{}).Counts[video.LastWeek][video.Play]
		}
		return err
	})
	if got != want {
		r.t.Fatalf("%d plays, want %d", got, want)
	}
}

func TestAReplayCountsEachOriginOnce(t *testing.T) {
	r := newRig(t)
	r.views(0, 100)
	r.views(40, 100) // a repeated batch
	huge := letter("app/1/2", view(time.Now(), 1)+strings.Repeat(" ", 800<<10))
	r.send(
		letter("app/0/5@recreated", view(time.Now(), 1)), letter("app/1/0", view(time.Now().AddDate(0, 0, -9), 1)),
		letter("app/1/1", "{"), huge, letter("gone/0/0", view(time.Now(), 1)),
		deadletter.Letter{Worker: "index", Origin: "videos-1/7/x", Value: []byte("{}")},
	)
	r.DryRun = true
	dry := r.replay()
	r.DryRun = false
	got := r.replay()
	if dry.DryRun = false; !reflect.DeepEqual(dry, got) {
		t.Errorf("the dry run said %+v, and the real one %+v", dry, got)
	}
	if got.Counted != 101 || got.Expired != 1 || got.StillBad != 3 || got.NotEvents["index"] != 1 || !strings.Contains(got.String(), "does not list gone") {
		t.Fatalf("%+v", got)
	}
	r.views(90, 110) // some once more, after their replay
	if got := r.replay(); got.Counted != 10 || got.Before != 102 {
		t.Fatalf("%+v", got)
	}
	if got := r.replay(); got.Counted != 0 || got.Before != 112 || got.Resumed != 0 {
		t.Fatalf("%+v", got)
	}
	r.wantPlays(111)
}

func TestAReplayThatDiedIsFinishedByTheNext(t *testing.T) {
	for name, sent := range map[string]int{"before its deltas": 0, "among them": 1, "after them": 100} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.views(0, 30)
			replayed, _, err := readReplays(t.Context(), r.Log, func(*replays.Batch) {})
			check(t, err)
			batch := &replays.Batch{Clock: window.Minute(time.Now().UnixMilli()), Counters: r.Counters}
			for n := range 20 {
				e := events.Event{TS: time.Now().UnixMilli(), VideoID: fmt.Append(nil, n%10), Counts: []int64{0, 0, 1, 0, 0, 0}}
				batch.Entries = append(batch.Entries, replays.Entry{Origin: fmt.Sprintf("app/0/%d@%032d", n, 1), Event: e})
			}
			check(t, replayed.Begin(t.Context(), batch))
			records, _ := deltasOf(r.Log, replayed.Source, batch, deltas.Sent{})
			check(t, r.Log.Produce(t.Context(), records[:min(sent, len(records))]...))
			if list := r.list(Filter{}, 1, false); list.Waiting != 30 {
				t.Fatalf("%+v", list)
			}

			r.Counters = append(r.Counters, "share") // the next has other settings
			if got := r.replay(); got.Resumed != 20 || got.Counted != 10 {
				t.Fatalf("%+v", got)
			}
			// It was only paused, and now goes on.
			records, _ = deltasOf(r.Log, replayed.Source, batch, deltas.Sent{})
			check(t, r.Log.Produce(t.Context(), records...))
			check(t, replayed.Finish(t.Context()))
			batch.Entries = batch.Entries[:5]
			if err := replayed.Begin(t.Context(), batch); !errors.Is(err, replays.ErrOvertaken) {
				t.Fatal(err)
			}
			if got := r.replay(); got.Resumed != 0 || got.Before != 30 {
				t.Fatalf("%+v", got)
			}
			r.wantPlays(30)
		})
	}
}

func TestRacingReplaysCountOnce(t *testing.T) {
	r := newRig(t)
	const letters = 12_000 // three batches
	r.views(0, letters)
	var racers sync.WaitGroup
	for range 3 {
		racers.Go(func() {
			if _, err := r.Run(context.Background()); err != nil && !errors.Is(err, replays.ErrOvertaken) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if got := r.replay(); got.Before+got.Counted != letters {
		t.Fatalf("%+v", got)
	}
	r.wantPlays(letters)
}

func TestListAndShow(t *testing.T) {
	r := newRig(t)
	if list := r.list(Filter{}, 5, false); list.String() != "0 waiting, 0 replayed; 0 shown." {
		t.Fatal(list)
	}
	good := view(time.Now(), 1)
	r.send(letter("app/0/1@id", good), letter("app/0/10@id", good), letter("app/0/1@id", good),
		deadletter.Letter{Worker: "capture", Origin: "db.videos/07", Reason: "bad \x1b[2J date", Value: []byte("\xff\x1b")},
		deadletter.Letter{Worker: "capture", Origin: "db.videos/7", Reason: "no author"})
	check(t, r.Log.Produce(t.Context(), &kgo.Record{Topic: r.Log.Topics.DeadLetters, Value: []byte("a stray")}))
	r.Filter.Origins = []string{"app/0/1", "app/0/2"}
	if got, err := r.Run(t.Context()); got.Counted != 1 || err == nil || !strings.Contains(err.Error(), `"app/0/2"`) {
		t.Fatal(got, err)
	}

	stray := r.Log.Topics.DeadLetters + "/0/5"
	for _, c := range []struct {
		list Listing
		want []string
	}{
		{r.list(Filter{}, 9, false), []string{stray, "db.videos/7", "db.videos/07", "app/0/10@id"}},
		{r.list(Filter{}, 2, true), []string{stray, "db.videos/7"}},
		{r.list(Filter{Topic: "app"}, 9, true), []string{"app/0/10@id", "app/0/1@id"}},
		{r.list(Filter{Worker: "capture", Reason: "date"}, 9, false), []string{"db.videos/07"}},
		{r.list(Filter{Since: time.Now().Add(time.Hour)}, 9, true), nil},
	} {
		var got []string
		for _, l := range c.list.Items {
			got = append(got, l.Origin)
		}
		if !slices.Equal(got, c.want) || strings.Contains(c.list.String(), "\x1b") {
			t.Errorf("got %q, want %q", c.list, c.want)
		}
	}
	if text := r.list(Filter{}, 1, false).String(); !strings.HasSuffix(text, "4 waiting (aggregate 1, capture 2, unknown 1), 1 replayed; 1 shown.") {
		t.Error(text)
	}
	if l, err := r.Show(t.Context(), "app/0/1"); err != nil || !l.Replayed || l.Value != good {
		t.Error(l, err)
	}
	if l, err := r.Show(t.Context(), "db.videos/07"); err != nil || l.ValueBase64 != "/xs=" || !strings.HasSuffix(l.String(), `"\xff\x1b"`) {
		t.Error(l, err)
	}
	if _, err := r.Show(t.Context(), "app/0"); err == nil {
		t.Error("found a letter by half an origin")
	}
}

func TestANewerReplaysTopicIsRefused(t *testing.T) {
	r := newRig(t)
	r.views(0, 1)
	check(t, r.Log.Produce(t.Context(), &kgo.Record{Topic: r.Log.Topics.Replays, Value: wire.AppendHeader(nil, 9)}))
	if got, err := r.Run(t.Context()); got.Counted != 0 || err == nil || !strings.Contains(err.Error(), "a replay of dead letters") {
		t.Fatal(got, err)
	}
}

func TestFixAndReplayWithTheBinary(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, nil)
	running := d.Start()
	d.Post("/v1/videos", `{"id":"7","author_id":"a"}`)
	share := fmt.Appendf(nil, `{"ts":%d,"user_id":"u","video_id":"7","type":"share","position_ms":900}`, time.Now().UnixMilli())
	check(t, d.Log().PutEvents(t.Context(), [][]byte{share, share}))
	d.Wait()

	var list Listing
	check(t, json.Unmarshal([]byte(d.Run("deadletters", "list", "--json", "--since", "1h")), &list))
	if list.Waiting != 2 || d.Run("deadletters", "show", "--raw", list.Items[0].Origin) != string(share) {
		t.Fatalf("%+v", list)
	}
	if out, err := d.Try("deadletters", "replay"); err == nil || !strings.Contains(out, "2 are still bad") {
		t.Fatal(out, err)
	}

	check(t, running.Stop())
	d.Settings["events.types"] = "share"
	d.Start()
	for _, want := range []string{"2 counted", "2 were replayed before"} {
		if out := d.Run("deadletters", "replay"); !strings.Contains(out, want) {
			t.Fatal(out)
		}
	}
	d.Wait()
	for path, want := range map[string]string{"/v1/videos/7": `"share":2}}`, "/v1/users/u/history/7": `"position_ms":900`} {
		if _, body := d.Do(http.MethodGet, path, ""); !strings.Contains(body, want) {
			t.Errorf("%s: %s", path, body)
		}
	}
}
