package shard_test

import (
	"context"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
)

var check = testbed.Check

// oneShard is a store of a single ready shard, with its writer.
type oneShard struct {
	*shard.Store
	t      *testing.T
	client redis.UniversalClient
	writer *shard.Writer
	head   shard.Head
	// last is the latest script that the store sent.
	last []any
}

func newOneShard(t *testing.T, where redisconn.Settings) *oneShard {
	s := &oneShard{t: t, client: testbed.Connect(t, where), head: shard.Head{Phase: shard.Ready, Counters: video.BuiltinCounters()}}
	tapped := testbed.Connect(t, where)
	tapped.AddHook(testbed.RedisTap(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		if name := cmds[0].Name(); name == "eval" || name == "evalsha" {
			s.last = cmds[0].Args()
		}
		return send()
	}))
	s.Store, s.writer = shard.NewStore(tapped, "freshet", 1), shard.NewStore(s.client, "freshet", 1).Writer(0)
	check(t, s.writer.Reset(t.Context()))
	s.put("nobody")
	return s
}

func (s *oneShard) tryPut(ctx context.Context, author string, ids ...string) error {
	var b shard.Batch
	for _, id := range ids {
		row := video.Row{Video: &video.Video{ID: id, AuthorID: author, Enabled: true}}
		b.PutRow(id, row.Append(nil))
		b.Due(id, shard.Catalog)
	}
	s.head.Offsets.Catalog++
	return s.writer.Write(ctx, s.head, shard.SequenceIDs{}, &b)
}

func (s *oneShard) put(author string, ids ...string) {
	s.t.Helper()
	check(s.t, s.tryPut(s.t.Context(), author, ids...))
}

func (s *oneShard) take(target string, class shard.Class) []shard.Taken {
	s.t.Helper()
	taken, err := s.Take(s.t.Context(), []shard.Want{{Queue: shard.Queue{Target: target, Class: class}, Count: 1000}})
	check(s.t, err)
	return taken
}

// drain empties a queue, and returns the author that each video was last handed out with.
func (s *oneShard) drain(target string, class shard.Class) map[string]string {
	s.t.Helper()
	authors := map[string]string{}
	for taken := s.take(target, class); len(taken) > 0; taken = s.take(target, class) {
		for _, e := range taken[0].Entries {
			authors[e.ID] = e.Row.Video.AuthorID
		}
		check(s.t, s.Ack(s.t.Context(), taken))
	}
	return authors
}

func (s *oneShard) summary(targets ...string) shard.Summary {
	s.t.Helper()
	all, err := s.Survey(s.t.Context(), []int{0}, targets)
	check(s.t, err)
	return all[0]
}

func TestATakeThatLandsAfterItsRetryLosesNoUpdate(t *testing.T) {
	t.Parallel()
	s := newOneShard(t, testbed.Redis(t))
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	s.put("before", "7")
	taken := s.take("x", shard.Catalog)
	delayed := s.last
	s.put("after", "7")
	check(t, s.client.Do(t.Context(), delayed...).Err())
	check(t, s.Ack(t.Context(), taken))
	if got := s.drain("x", shard.Catalog); got["7"] != "after" {
		t.Errorf("the change that came after the take is not due: %v", got)
	}
}

func TestASetTargetsThatLandsLateDropsNoQueue(t *testing.T) {
	t.Parallel()
	s := newOneShard(t, testbed.Redis(t))
	s.put("a", "7")
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	delayed := s.last
	check(t, s.SetTargets(t.Context(), 0, []string{"x", "y"}))
	check(t, s.client.Do(t.Context(), delayed...).Err())
	if got := s.summary("y"); !slices.Equal(got.Targets, []string{"x", "y"}) || got.Backlogs[0][shard.Fill].Due != 1 {
		t.Errorf("the shard is at %+v", got)
	}
}

func TestATakeGivesAnOldVideosTotalsAlsoWhenAClosedHourHasJustLeftTheDay(t *testing.T) {
	t.Parallel()
	s := newOneShard(t, testbed.Redis(t))
	check(t, s.SetTargets(t.Context(), 0, []string{"a"}))
	s.drain("a", shard.Fill)
	const now = 500_000 * 60
	var stats video.Stats
	_, err := stats.Decode(nil, video.Builtin)
	check(t, err)
	one := make([]int64, video.Builtin)
	one[0] = 1
	for hour := range int64(20) {
		stats.Add(now-60*(3+hour), one)
	}
	stats.Trim(now)
	hours, err := stats.Close()
	if check(t, err); len(hours) == 0 {
		t.Fatal("no hour was closed")
	}
	s.put("ann", "v")
	for later, want := range map[int64]int64{0: 20, 10 * 60: 11} {
		var b shard.Batch
		b.PutStats("v", stats.Append(nil, stats.NextChange(now)))
		b.PutClosedHours("v", hours)
		b.Due("v", shard.Stats)
		s.head.Clock = now + later
		s.head.Offsets.Deltas++
		check(t, s.writer.Write(t.Context(), s.head, shard.SequenceIDs{}, &b))
		taken := s.take("a", shard.Stats)
		totals := taken[0].Entries[0].Stats.Totals(s.head.Clock, s.head.Counters, s.head.Counters, video.Features{})
		if got := totals.Counts[video.LastDay][0]; got != want {
			t.Errorf("%d minutes later the last day has %d, want %d", later, got, want)
		}
		check(t, s.Ack(t.Context(), taken))
	}
}
