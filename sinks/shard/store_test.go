package shard_test

import (
	"errors"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

func TestVersionsBeyondDoublesAreExact(t *testing.T) {
	t.Parallel()
	store := shard.NewStore(testbed.Connect(t, testbed.Redis(t)), "freshet", 1)
	first, second := store.Writer(0), store.Writer(0)
	head := shard.Head{Phase: shard.Ready, Counters: video.BuiltinCounters(), Offsets: video.Offsets{Catalog: 1 << 53, Deltas: 1 << 53}}
	check(t, first.Write(t.Context(), head, shard.SequenceIDs{}, &shard.Batch{}))
	_, _, err := second.Load(t.Context())
	check(t, err)
	head.Offsets.Deltas++
	check(t, first.Write(t.Context(), head, nil, &shard.Batch{}))
	if err := second.Write(t.Context(), head, nil, &shard.Batch{}); !errors.Is(err, shard.ErrMoved) {
		t.Errorf("a write at version 2^53 over 2^53+1 gave %v", err)
	}
	loaded, _, err := second.Load(t.Context())
	check(t, err)
	summaries, err := store.Survey(t.Context(), []int{0}, nil)
	check(t, err)
	if loaded.Offsets != head.Offsets || summaries[0].Offsets != head.Offsets {
		t.Errorf("the version reads as %v and %v, want %v", loaded.Offsets, summaries[0].Offsets, head.Offsets)
	}
}

func TestReadAndInspectAnswerInTheOrderAsked(t *testing.T) {
	t.Parallel()
	const shards = 3
	store, ids := shard.NewStore(testbed.Connect(t, testbed.Redis(t)), "freshet", shards), strings.Fields("f b a absent e b d c")
	var batches [shards]shard.Batch
	for _, id := range strings.Fields("a b c d e f") {
		batches[video.Shard(id, shards)].ReplaceRow(id, nil, &video.Row{Video: &video.Video{ID: id, AuthorID: "by " + id}})
	}
	for n := range batches {
		if _, err := store.Read(t.Context(), ids...); !errors.Is(err, shard.ErrNotReady) {
			t.Fatalf("with %d of %d shards written, a read gave %v", n, shards, err)
		}
		check(t, store.Writer(n).Write(t.Context(), shard.Head{Phase: shard.Ready, Counters: video.BuiltinCounters()}, shard.SequenceIDs{}, &batches[n]))
	}
	entries, err := store.Read(t.Context(), ids...)
	check(t, err)
	inspected, err := store.Inspect(t.Context(), "x", ids)
	check(t, err)
	for i, id := range ids {
		for _, e := range []shard.Entry{entries[i], inspected[i].Entry} {
			if v := e.Row.Video; e.ID != id || (v == nil) != (id == "absent") || v != nil && v.AuthorID != "by "+id {
				t.Errorf("entry %d is %s with %+v, want %s", i, e.ID, v, id)
			}
		}
	}
	states, err := store.States(t.Context())
	if videos := states.Videos(); err != nil || videos == nil || *videos != 6 {
		t.Errorf("the states are %+v (%v), want 6 videos", states, err)
	}
}

func TestAnUnreadableValueFailsAReadButOnlyItsOwnInspection(t *testing.T) {
	t.Parallel()
	s := newOneShard(t, testbed.Redis(t))
	s.put("a", "good", "bad")
	check(t, s.client.HSet(t.Context(), "freshet:{s0}:rows", "bad", "junk").Err())
	if _, err := s.Read(t.Context(), "good", "bad"); !errors.Is(err, shard.ErrNotReady) {
		t.Errorf("a read gave %v", err)
	}
	found, err := s.Inspect(t.Context(), "x", []string{"good", "bad"})
	if err != nil || found[0].Unreadable || !found[1].Unreadable {
		t.Errorf("an inspection gave %+v, %v", found, err)
	}
}

func TestAWriterNoticesALostKeyAndAMarkedShard(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*oneShard) error{
		"lost":   func(s *oneShard) error { return s.client.Del(t.Context(), "freshet:{s0}:rows").Err() },
		"other":  func(s *oneShard) error { return s.client.Set(t.Context(), "freshet:{s0}:rows", "text", 0).Err() },
		"marked": func(s *oneShard) error { return s.MarkCorrupt(t.Context(), 0) },
	} {
		s := newOneShard(t, testbed.Redis(t))
		s.put("a", "7")
		check(t, damage(s))
		if _, err := s.Fetch(t.Context(), []shard.Lookup{{Keys: []string{"7"}}}); !errors.Is(err, shard.ErrNotReady) {
			t.Errorf("%s: a fetch gave %v", name, err)
		}
		_, _, readErr := s.writer.Read(t.Context(), []string{"7"}, nil)
		_, _, loadErr := s.writer.Load(t.Context())
		for i, err := range []error{readErr, loadErr, s.writer.Confirm(t.Context()), s.tryPut(t.Context(), "b", "7")} {
			if !errors.Is(err, shard.ErrDamaged) {
				t.Errorf("%s: call %d gave %v", name, i, err)
			}
		}
	}
}

func TestAReaderSeesEachNewHead(t *testing.T) {
	t.Parallel()
	store := shard.NewStore(testbed.Connect(t, testbed.Redis(t)), "freshet", 1)
	writer := store.Writer(0)
	for clock, phase := range []shard.Phase{shard.Ready, shard.Resuming, shard.Rebuilding, shard.Ready} {
		head := shard.Head{Phase: phase, Counters: video.BuiltinCounters(), Clock: int64(clock)}
		check(t, writer.Write(t.Context(), head, shard.SequenceIDs{}, &shard.Batch{}))
		for range 2 {
			found, err := store.Fetch(t.Context(), []shard.Lookup{{}})
			if phase.Servable() && (err != nil || found[0].Head.Clock != head.Clock) || !phase.Servable() && !errors.Is(err, shard.ErrNotReady) {
				t.Errorf("after write %d, a fetch gave %+v, %v", clock, found, err)
			}
		}
	}
}
