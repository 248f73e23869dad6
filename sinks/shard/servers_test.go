//go:build servers

package shard_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"freshet/internal/testing/testbed"
	"freshet/sinks/redisconn"
	"freshet/sinks/shard"
)

var rows = flag.Int("rows", 20_000, "how many rows the shard has in TestANewIndexIsQueuedInSlices")

func numbered(from, to int) (ids []string) {
	for n := from; n < to; n++ {
		ids = append(ids, fmt.Sprint(n))
	}
	return ids
}

func TestANewIndexIsQueuedInSlices(t *testing.T) {
	t.Parallel()
	server, where := testbed.StartRedis(t, "--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000"), redisconn.Defaults()
	where.Addrs = []string{server.Addr}
	s := newOneShard(t, where)
	for ids := range slices.Chunk(numbered(0, *rows), 5000) {
		s.put("a", ids...)
	}
	check(t, server.Client.ConfigResetStat(t.Context()).Err())
	check(t, server.Client.SlowLogReset(t.Context()).Err())
	began := time.Now()
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	took := time.Since(began)

	var scripts int
	_, calls, _ := strings.Cut(server.Client.Info(t.Context(), "commandstats").Val(), "cmdstat_evalsha:calls=")
	_, _ = fmt.Sscanf(calls, "%d", &scripts)
	var longest time.Duration
	for _, entry := range server.Client.SlowLogGet(t.Context(), -1).Val() {
		longest = max(longest, entry.Duration)
	}
	t.Logf("%d rows took %d scripts and %v; the longest script took %v", *rows, scripts, took, longest)
	if due := s.summary("x").Backlogs[0][shard.Fill].Due; due != *rows || scripts < *rows/2000 {
		t.Errorf("%d of %d rows are due, after %d scripts", due, *rows, scripts)
	}
}

func TestSettingTargetsMissesNoRowThatChangesMeanwhile(t *testing.T) {
	t.Parallel()
	s, rows := newOneShard(t, testbed.Redis(t)), 2500
	s.put("a", numbered(0, rows)...)
	for step := 0; ; step++ {
		seen := s.summary("x")
		if slices.Contains(seen.Targets, "x") || seen.Backlogs[0][shard.Fill].Due > 0 || step == 50 {
			t.Fatalf("before step %d, the shard is at %+v", step, seen)
		}
		more, err := s.SetTargetsStep(t.Context(), seen, []string{"x"})
		check(t, err)
		if !more {
			break
		}
		s.put("b", append(numbered(rows, rows+100), "7")...)
		rows += 100
		if step == 0 { // after a failover, the cursor points somewhere else
			check(t, s.client.HSet(t.Context(), "freshet:{s0}:meta", "cursor:x.new", 2047).Err())
		}
	}
	check(t, s.writer.Confirm(t.Context()))
	if changed := s.drain("x", shard.Catalog); len(changed) != rows-2500+1 || changed["7"] != "b" {
		t.Errorf("%d of %d changes are due", len(changed), rows-2500+1)
	}
	if filled := s.drain("x", shard.Fill); len(filled) != rows {
		t.Errorf("%d of %d rows are due", len(filled), rows)
	}
	if left := s.client.Keys(t.Context(), "*x*").Val(); len(left) > 0 {
		t.Errorf("these keys are left: %v", left)
	}
}

// migration moves the slot of shard 0 to another master, key by key, as redis-cli does.
type migration struct {
	t            *testing.T
	slot         int64
	source, goal *testbed.RedisServer
}

func startMigration(t *testing.T, top *testbed.Topology) *migration {
	const meta = "freshet:{s0}:meta"
	m := &migration{t: t, source: top.Master(meta)}
	m.slot = m.source.Client.ClusterKeySlot(t.Context(), meta).Val()
	m.goal = top.Nodes[(slices.Index(top.Nodes, m.source)+1)%3]
	m.set(m.goal, "importing", m.source)
	m.set(m.source, "migrating", m.goal)
	return m
}

func (m *migration) set(on *testbed.RedisServer, state string, other *testbed.RedisServer) {
	check(m.t, on.Client.Do(m.t.Context(), "cluster", "setslot", m.slot, state, other.Client.ClusterMyID(m.t.Context()).Val()).Err())
}

func (m *migration) move(keys ...string) {
	host, port, _ := net.SplitHostPort(m.goal.Addr)
	for _, key := range keys {
		check(m.t, m.source.Client.Migrate(m.t.Context(), host, port, key, 0, 10*time.Second).Err())
	}
}

func (m *migration) finish() {
	m.move(m.source.Client.ClusterGetKeysInSlot(m.t.Context(), int(m.slot), 1000).Val()...)
	m.set(m.goal, "node", m.goal)
	m.set(m.source, "node", m.goal)
}

func TestAHalfMigratedSlot(t *testing.T) {
	t.Parallel()
	top := testbed.StartCluster(t)
	s := newOneShard(t, top.Settings)
	s.put("at first", numbered(0, 3000)...)
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	author := "at first"
	counter := shard.NewStore(s.client, "freshet", 1).Writer(0)
	for _, moved := range []string{"absent", "stats", "meta"} {
		_, _, err := counter.Load(t.Context())
		check(t, errors.Join(err, s.tryPutStats(t.Context(), counter, "before", "a", "b")))
		m := startMigration(t, top)
		m.move("freshet:{s0}:" + moved)
		waited := make(chan error)
		go func() { waited <- s.tryPutStats(t.Context(), counter, moved, "b") }()
		time.Sleep(300 * time.Millisecond)
		m.finish()
		check(t, <-waited)
		s.wantStats("after a write that waited for the key "+moved, map[string]string{"a": "before", "b": moved})
	}
	_, _, err := s.writer.Load(t.Context())
	check(t, err)
	for _, moved := range []string{"absent", "rows", "meta"} {
		m := startMigration(t, top)
		m.move("freshet:{s0}:" + moved)

		entries, err := s.Read(t.Context(), "7", "unknown")
		if err != nil || entries[0].Row.Video.AuthorID != author || entries[1].Row.Video != nil {
			t.Errorf("with the key %s moved, a read gives %v, %v", moved, entries, err)
		}
		fetched, err := s.Fetch(t.Context(), []shard.Lookup{{RowIDs: []string{"7"}}, {Keys: []string{"7"}}, {}})
		if err != nil || fetched[0].Rows[0] == "" || !slices.Equal(fetched[1].Stats, []string{""}) || fetched[2].Head.Phase != shard.Ready {
			t.Errorf("with the key %s moved, a fetch gives %v, %v", moved, fetched, err)
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		if err := s.writer.Confirm(brief); err == nil || !strings.Contains(err.Error(), "--cluster fix") {
			t.Errorf("with the key %s moved, the owner's check gives %v", moved, err)
		}
		cancel()
		if taken := s.take("x", shard.Fill); len(taken) > 0 && len(taken[0].Entries) > 0 {
			t.Errorf("with the key %s moved, videos are handed out", moved)
		}

		// These begin while the slot is in two places, and succeed once it is in one.
		waited := make(chan error)
		go func() {
			_, _, err := s.writer.Read(t.Context(), []string{"7"}, []string{"7"})
			if err == nil {
				err = s.tryPut(t.Context(), moved, "7")
			}
			waited <- err
		}()
		time.Sleep(300 * time.Millisecond)
		m.finish()
		check(t, <-waited)
		check(t, s.writer.Confirm(t.Context()))
		if author = moved; s.drain("x", shard.Catalog)["7"] != author {
			t.Errorf("the write that waited for the key %s is not due", moved)
		}
	}

	startMigration(t, top).finish()
	if entries, err := s.Read(t.Context(), "7"); err != nil || entries[0].Row.Video.AuthorID != author {
		t.Errorf("after a move that the client has not heard of, a read gives %v, %v", entries, err)
	}

	// A cursor means nothing to another server, so a snapshot that a migration interrupts must not be taken for a complete one.
	seen := map[string]bool{}
	err = s.writer.Scan(t.Context(), shard.RowsPart, func(id, _ string) error {
		if len(seen) == 0 {
			startMigration(t, top).finish()
		}
		seen[id] = true
		return nil
	})
	if err == nil && len(seen) != 3000 {
		t.Errorf("a scan across a migration succeeded with %d of 3000 rows", len(seen))
	}
}

// Draining a queue is what frees its memory.
func TestAQueueDrainsInAFullRedis(t *testing.T) {
	t.Parallel()
	server, where := testbed.StartRedis(t), redisconn.Defaults()
	where.Addrs = []string{server.Addr}
	s := newOneShard(t, where)
	s.put("a", numbered(0, 2500)...)
	check(t, s.SetTargets(t.Context(), 0, []string{"x"}))
	check(t, server.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	for taken := s.take("x", shard.Fill); len(taken) > 0; taken = s.take("x", shard.Fill) {
		taken[0].Baselines = shard.UpdateBaselines
		check(t, s.Ack(t.Context(), taken))
	}
	if due := s.summary("x").Backlogs[0][shard.Fill].Due; due != 0 {
		t.Errorf("%d videos are still due", due)
	}
}
