package history_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"freshet/internal/history"
	"freshet/internal/testing/testbed"
	"freshet/sinks/archive"
	historystore "freshet/sinks/history"
	"freshet/sinks/redisconn"
)

func TestOutages(t *testing.T) {
	t.Parallel()
	b := newBase(t)
	for name, test := range map[string]func(*testing.T, base){
		"Redis is away and comes back unchanged": redisAway,
		"reads of the archive are capped":        cappedReads,
		"a failed load marks nothing as loaded":  failedLoad,
		"a failed write may have been applied":   unconfirmedWrite,
		"a new replication id unloads everyone":  newReplicationID,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

func redisAway(t *testing.T, b base) {
	r := b.rig(t, testbed.Redis(t))
	proxy, through := testbed.Proxy(t, r.where.Addrs[0]), r.where
	through.Addrs = []string{proxy.Listen}
	cutOff := r.process(through)
	r.put(watch("a", 1, 1), watch("b", 1, 2))
	r.expect(watch("b", 1, 2), watch("a", 1, 1))

	proxy.Stop()
	check(t, errors.Join(cutOff.Put(t.Context(), r.user, watch("a", 9, 3)), cutOff.Delete(t.Context(), r.user, "b", time.Now())))
	check(t, r.holds(cutOff, watch("a", 9, 3)))
	if found, err := cutOff.Read(t.Context(), r.user, historystore.Query{Videos: []string{"b"}, Limit: 1}); err != nil || len(found) > 0 {
		t.Fatal(found, err)
	}
	// The writer stays cut off, as if it had died. Only its note can mend what the others read.
	r.expect(watch("b", 1, 2), watch("a", 1, 1))
	stop := testbed.Go(t, r.worker().Run)
	r.caughtUp()
	r.expect(watch("a", 9, 3))

	// With no worker, the writer itself is right from the moment that Redis is back.
	check(t, errors.Join(stop(), cutOff.Erase(t.Context(), r.user, time.Now()), proxy.Start()))
	check(t, r.holds(cutOff))
	testbed.Eventually(t, func() error { return r.holds(r.service) })
}

func cappedReads(t *testing.T, b base) {
	const slots, admitted, readers = 2, 2 * 17, 50
	r := b.rig(t, testbed.Redis(t), func(s *history.Settings) { s.MaxLoads = slots })
	proxy, through := testbed.Proxy(t, r.where.Addrs[0]), r.where
	through.Addrs = []string{proxy.Listen}
	service := r.process(through)
	r.put(watch("a", 1, 1))
	proxy.Stop()

	release, results := make(chan struct{}), make(chan error, readers)
	r.archive.afterLoad.Store(new(func() { <-release }))
	for range readers {
		go func() { results <- r.holds(service, watch("a", 1, 1)) }()
	}
	for range readers - admitted {
		if err := <-results; err == nil || !strings.Contains(err.Error(), "history.max_loads") {
			t.Errorf("a read past the queue's end gave %v", err)
		}
	}
	if n := r.archive.loads.Load(); n > slots {
		t.Errorf("%d reads reached the archive at once", n)
	}
	close(release)
	for range admitted {
		check(t, <-results)
	}
}

// expectFailedLoad checks that a read is an error, and leaves nothing in Redis.
func (r *rig) expectFailedLoad() {
	r.t.Helper()
	if got, err := readAll(r.service, r.user, 1000); err == nil {
		r.t.Fatalf("a failed load gave %d entries", len(got))
	}
	if n := r.redis.Exists(context.Background(), r.key("h"), r.key("t")).Val(); n != 0 {
		r.t.Fatalf("a failed load left %d keys", n)
	}
}

func failedLoad(t *testing.T, b base) {
	r := b.rig(t, testbed.Redis(t))
	r.put(watch("a", 1, 1))
	r.archive.during(func() {
		r.put(watch("b", 1, 2))
		r.archive.down.Store(true)
	})
	r.expectFailedLoad()
	r.archive.down.Store(false)
	r.expect(watch("b", 1, 2), watch("a", 1, 1))
}

func unconfirmedWrite(t *testing.T, b base) {
	r := b.rig(t, testbed.Redis(t))
	r.put(watch("a", 1, 1))
	r.expect(watch("a", 1, 1))
	r.archive.down.Store(true)
	if r.service.Put(t.Context(), r.user, watch("a", 2, 2)) == nil || r.service.Delete(t.Context(), r.user, "a", time.Now()) == nil {
		t.Fatal("a write is acknowledged")
	}
	// The service probes the archive once per pass. By the second probe, the first pass would have unloaded the user.
	before := r.archive.gets.Load()
	testbed.Eventually(t, func() error {
		if probes := r.archive.gets.Load() - before; probes < 2 {
			return fmt.Errorf("the archive was probed %d times", probes)
		}
		return nil
	})
	r.expect(watch("a", 1, 1))
	r.archive.down.Store(false)
	testbed.Eventually(t, func() error { return r.holds(r.service, watch("a", 2, 2)) })
}

// newReplicationID plays a failover on the embedded Redis. TestFailover has real ones.
func newReplicationID(t *testing.T, b base) {
	var failovers atomic.Int64
	fake, where := miniredis.RunT(t), redisconn.Defaults()
	fake.Server().SetPreHook(func(c *server.Peer, command string, _ ...string) bool {
		if command == "INFO" {
			c.WriteBulk(fmt.Sprintf("role:master\r\nmaster_replid:%d%039d\r\nsecond_repl_offset:%d\r\n", failovers.Load(), 0, failovers.Load()-1))
		}
		return command == "INFO"
	})
	where.Addrs = []string{fake.Addr()}
	r := b.rig(t, where)
	lose := func(position int64) {
		check(t, r.archive.Put(t.Context(), []archive.Entry{{User: r.user, Watch: watch("a", position, position)}}))
	}
	r.expect()
	lose(1)
	r.expect()
	failovers.Add(1)
	testbed.Eventually(t, func() error { return r.holds(r.service, watch("a", 1, 1)) })

	// A process that has not heard of the failover writes to the old master, after that load.
	lose(2)
	fake.FastForward(5 * time.Second)
	r.expect(watch("a", 2, 2))
	r.expectNoBypass(r.service)
}
