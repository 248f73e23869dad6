package shard_test

import (
	"context"
	"errors"
	"maps"
	"testing"

	"github.com/redis/go-redis/v9"

	"freshet/internal/testing/testbed"
	"freshet/sinks/shard"
)

func (s *oneShard) tryPutStats(ctx context.Context, w *shard.Writer, value string, ids ...string) error {
	var b shard.Batch
	for _, id := range ids {
		b.PutStats(id, []byte(value))
	}
	return w.Write(ctx, s.head, nil, &b)
}

// wantStats checks the hash of statistics, that the shard is intact, and that nothing is left staged.
func (s *oneShard) wantStats(when string, want map[string]string) {
	s.t.Helper()
	ctx := s.t.Context()
	got, staged := s.client.HGetAll(ctx, "freshet:{s0}:stats").Val(), s.client.Exists(ctx, "freshet:{s0}:staged").Val()
	if _, _, err := s.Writer(0).Load(ctx); err != nil || staged != 0 || !maps.Equal(got, want) {
		s.t.Errorf("%s, the statistics are %v, want %v; %d keys are staged (%v)", when, got, want, staged, err)
	}
}

func TestOnlyAnAcceptedWriteStoresStatistics(t *testing.T) {
	t.Parallel()
	where, ctx := testbed.Redis(t), t.Context()
	s, tapped := newOneShard(t, where), testbed.Connect(t, where)
	var sent []redis.Cmder
	tapped.AddHook(testbed.RedisTap(func(_ context.Context, cmds []redis.Cmder, send func() error) error {
		sent = cmds
		return send()
	}))
	resend := func() {
		pipe := s.client.Pipeline()
		for _, cmd := range sent {
			pipe.Do(ctx, cmd.Args()...)
		}
		_, _ = pipe.Exec(ctx)
	}
	w := shard.NewStore(tapped, "freshet", 1).Writer(0)
	_, _, err := w.Load(ctx)
	check(t, errors.Join(err, s.tryPutStats(ctx, w, "first", "1", "2")))
	resend()
	s.wantStats("after a write and its copy", map[string]string{"1": "first", "2": "first"})

	if err := s.tryPutStats(ctx, s.writer, "stale", "2", "3"); !errors.Is(err, shard.ErrMoved) {
		t.Errorf("a writer that was replaced gets %v", err)
	}
	s.wantStats("after a stale write", map[string]string{"1": "first", "2": "first"})

	_, _, err = s.writer.Load(ctx)
	check(t, errors.Join(err, s.tryPutStats(ctx, s.writer, "second", "2", "3")))
	resend()
	s.wantStats("after a late copy of an earlier write", map[string]string{"1": "first", "2": "second", "3": "second"})

	check(t, s.client.HDel(ctx, "freshet:{s0}:stats", "1").Err())
	for range 2 { // the first attempt must not hide the damage
		if err := s.tryPutStats(ctx, s.writer, "third", "4"); !errors.Is(err, shard.ErrDamaged) {
			t.Errorf("a write to a damaged shard gives %v", err)
		}
	}
}
