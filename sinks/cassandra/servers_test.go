//go:build servers

package cassandra_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"freshet/internal/health"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sinks/archive/archivetest"
	"freshet/sinks/cassandra"
)

func TestContract(t *testing.T) { archivetest.Run(t, testbed.Archive(t)) }

func entry(user, videoID string, position int64, at time.Time) archive.Entry {
	return archive.Entry{User: user, Watch: video.Watch{VideoID: videoID, PositionMS: position, TS: at.UnixMilli()}}
}

func put(t *testing.T, a archive.Archive, entries ...archive.Entry) {
	t.Helper()
	testbed.Check(t, a.Put(t.Context(), entries))
}

func load(t *testing.T, a archive.Archive, user string) []video.Watch {
	t.Helper()
	h, err := a.Load(t.Context(), user, video.Everything, 0)
	testbed.Check(t, err)
	return h.Watches
}

func TestRetention(t *testing.T) {
	s := testbed.Cassandra(t)
	s.Retention = 48 * time.Hour
	a, now := testbed.OpenCassandra(t, s), time.Now()
	archivetest.Run(t, a)

	t.Run("a tie does not go to the later write", func(t *testing.T) {
		far, gone := entry("tie", "a", 900, now), entry("tie", "b", 0, now)
		gone.Deleted = true
		put(t, a, far, gone)
		time.Sleep(1100 * time.Millisecond) // expiries are in whole seconds
		put(t, a, entry("tie", "a", 100, now), entry("tie", "b", 100, now))
		if got := load(t, a, "tie"); len(got) != 2 || got[0] != gone.Watch || got[1] != far.Watch {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("it runs from the event's time", func(t *testing.T) {
		testbed.Check(t, a.Erase(t.Context(), "aged", now.Add(-100*time.Hour).UnixMilli()))
		kept := entry("aged", "kept", 1, now.Add(-40*time.Hour))
		put(t, a, kept, entry("aged", "past", 1, now.Add(-50*time.Hour)))
		if got := load(t, a, "aged"); len(got) != 1 || got[0] != kept.Watch {
			t.Errorf("got %+v", got)
		}
		session := testbed.CQL(t)
		left := func(key string) (seconds int) {
			testbed.Check(t, session.Query("SELECT ttl(cell) FROM "+s.Keyspace+".watches WHERE user_id = 'aged' AND video_id = ?", key).Scan(&seconds))
			return seconds
		}
		if end := time.Until(now) + 8*time.Hour; float64(left("kept")) < end.Seconds()-testbed.Patience.Seconds() || left("kept") > 9*3600 {
			t.Errorf("the entry has %d s left, not 8 to 9 hours", left("kept"))
		}
		if left(archive.ErasureKey) != 0 {
			t.Error("the erasure expires")
		}
	})
}

func TestFaults(t *testing.T) {
	s, session, now := testbed.Cassandra(t), testbed.CQL(t), time.Now()
	direct, table := testbed.OpenCassandra(t, s), s.Keyspace+".watches"
	entries := make([]archive.Entry, 12_000)
	for i := range entries {
		entries[i] = entry("long", fmt.Sprintf("%08d", i), 1, now)
	}
	put(t, direct, entries...)
	failsWhole := func(t *testing.T, a archive.Archive) error {
		t.Helper()
		h, err := a.Load(t.Context(), "long", video.Everything, 0)
		if err == nil || len(h.Watches) > 0 {
			t.Fatalf("Load gave %d entries and %v", len(h.Watches), err)
		}
		return err
	}
	through := func(addr string) cassandra.Settings {
		other := s
		other.Hosts = []string{addr}
		return other
	}

	t.Run("down at the start, and again later", func(t *testing.T) {
		proxy := testbed.Proxy(t, s.Hosts[0])
		a := testbed.OpenCassandra(t, through(proxy.Listen))
		for range 2 {
			proxy.Stop()
			if err := failsWhole(t, a); health.IsPermanent(err) {
				t.Errorf("%v is permanent", err)
			}
			if a.Put(t.Context(), entries[:1]) == nil || a.Erase(t.Context(), "other", 1) == nil {
				t.Error("a write is acknowledged")
			}
			testbed.Check(t, proxy.Start())
			testbed.Eventually(t, func() error { return a.Put(t.Context(), entries[:1]) })
		}
	})
	t.Run("a session that has lost its nodes for good", func(t *testing.T) {
		impatient := s
		impatient.Timeout = 2 * time.Second
		proxy := testbed.Proxy(t, s.Hosts[0])
		a, err := cassandra.Stranded(impatient, proxy.Listen)
		testbed.Check(t, err)
		defer a.Close()
		put(t, a, entries[0])
		proxy.Stop()
		_ = failsWhole(t, a)
		testbed.Eventually(t, func() error { return a.Put(t.Context(), entries[:1]) })
	})
	t.Run("a timeout on page 2", func(t *testing.T) {
		// A page is 5,000 rows of 30 bytes, so each of the driver's two connections falls silent after one.
		impatient := through(relay{silentAfter: 200_000}.start(t, s.Hosts[0]))
		impatient.Timeout = 2 * time.Second
		a := testbed.OpenCassandra(t, impatient)
		testbed.Eventually(t, func() error { return archivetest.Ping(t.Context(), a) })
		_ = failsWhole(t, a)
	})
	t.Run("TLS", func(t *testing.T) {
		ours := testbed.Certs(t)
		server, err := ours.Config()
		testbed.Check(t, err)
		server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, server.RootCAs
		secure := through(relay{tls: server}.start(t, s.Hosts[0]))
		secure.TLS = ours
		if got := load(t, testbed.OpenCassandra(t, secure), "long"); len(got) != len(entries) {
			t.Errorf("got %d entries", len(got))
		}
		secure.TLS.CAFile = testbed.Certs(t).CAFile
		if err := failsWhole(t, testbed.OpenCassandra(t, secure)); !strings.Contains(err.Error(), "certificate") {
			t.Errorf("a stranger's certificate gave %v", err)
		}
	})
	t.Run("an erasure outlasts its tombstone", func(t *testing.T) {
		// This is what compaction leaves after gc_grace_seconds: the erasure's cell alone.
		testbed.Check(t, session.Query("INSERT INTO "+table+" (user_id, video_id, cell) VALUES ('erased', '', ?) USING TIMESTAMP ?",
			archive.ErasureCell(now.UnixMilli()), now.UnixMilli()*1000+1).Exec())
		put(t, direct, entry("erased", "v", 1, now))
		if got := load(t, direct, "erased"); len(got) > 0 {
			t.Errorf("a replay brought back %+v", got)
		}
		testbed.Check(t, direct.Scan(t.Context(), 2, func(e archive.Entry) error {
			if e.User == "erased" && !e.IsErasure() {
				t.Errorf("Scan visits %+v", e)
			}
			return nil
		}))
	})
	t.Run("a click is kept for 90 days", func(t *testing.T) {
		clicked := func(id string, days int) archive.Entry {
			return archive.Entry{User: "clicker", Watch: video.Seen.At(id, now.AddDate(0, 0, -days).UnixMilli())}
		}
		put(t, direct, clicked("old", 91), clicked("recent", 89), entry("clicker", "played", 1, now.AddDate(0, 0, -91)))
		var ttl int
		testbed.Check(t, session.Query("SELECT TTL(cell) FROM "+table+" WHERE user_id = 'clicker' AND video_id = ?", video.Seen.Key("recent")).Scan(&ttl))
		if got := load(t, direct, "clicker"); len(got) != 2 || ttl <= 0 || ttl > 26*3600 {
			t.Errorf("%+v are kept, the click for %d s more", got, ttl)
		}
	})
	t.Run("an erasure removes the cells", func(t *testing.T) {
		put(t, direct, entry("private", "v", 1, now))
		testbed.Check(t, direct.Erase(t.Context(), "private", now.UnixMilli()))
		var rows int
		testbed.Check(t, session.Query("SELECT count(*) FROM "+table+" WHERE user_id = 'private' AND video_id > ''").Scan(&rows))
		if rows != 0 {
			t.Errorf("%d rows are left", rows)
		}
	})
	t.Run("too many tombstones after page 2", func(t *testing.T) {
		ids := make([]string, 1000)
		for n := range 101 { // tombstone_failure_threshold is 100,000
			for i := range ids {
				ids[i] = fmt.Sprint("z", n*len(ids)+i)
			}
			testbed.Check(t, session.Query("DELETE cell FROM "+table+" WHERE user_id = 'long' AND video_id IN ?", ids).Exec())
		}
		if err := failsWhole(t, direct); !errors.As(err, new(*gocql.RequestErrReadFailure)) {
			t.Errorf("got %v", err)
		}
		if direct.Scan(t.Context(), 2, func(archive.Entry) error { return nil }) == nil {
			t.Error("Scan succeeds")
		}
	})
}

func TestALocalQuorumStaysInItsDataCentre(t *testing.T) {
	s, now := testbed.Cassandra(t), time.Now()
	direct := testbed.OpenCassandra(t, s)
	testbed.Check(t, archivetest.Ping(t.Context(), direct))
	for level, crosses := range map[string]bool{"local_quorum": false, "quorum": true} {
		s.WriteConsistency, s.ReadConsistency = level, level
		a, err := cassandra.CutOff(s)
		testbed.Check(t, err)
		defer a.Close()
		_, readErr := a.Load(t.Context(), level, video.Everything, 0)
		for _, err := range []error{readErr, a.Put(t.Context(), []archive.Entry{entry(level, "v", 1, now)}), a.Erase(t.Context(), level, 1)} {
			if crosses != (err == nil) || err != nil && !strings.Contains(err.Error(), "local data centre") {
				t.Errorf("at %s, with only a remote node up: %v", level, err)
			}
		}
		if stored := load(t, direct, level); crosses != (len(stored) == 1) {
			t.Errorf("at %s the remote node has %v", level, stored)
		}
	}
}

func TestARetentionPast2038IsCapped(t *testing.T) {
	s, now, last := testbed.Cassandra(t), time.Now(), time.Unix(math.MaxInt32-1, 0)
	s.Retention = time.Hour
	a, session := testbed.OpenCassandra(t, s), testbed.CQL(t)
	retention := time.Until(last) + 30*24*time.Hour
	a.Retain(retention)
	gone, old := entry("u", "gone", 0, now), entry("u", "old", 1, now.Add(-100*24*time.Hour))
	gone.Deleted = true
	put(t, a, gone, old)
	time.Sleep(1100 * time.Millisecond) // expiries are in whole seconds
	put(t, a, entry("u", "gone", 100, now))
	if got := load(t, a, "u"); len(got) != 2 || got[0] != gone.Watch || got[1] != old.Watch {
		t.Errorf("got %+v", got)
	}
	for key, want := range map[string]time.Time{"gone": last, "old": time.UnixMilli(old.TS).Add(retention)} {
		var left int64
		testbed.Check(t, session.Query("SELECT ttl(cell) FROM "+s.Keyspace+".watches WHERE user_id = 'u' AND video_id = ?", key).Scan(&left))
		if got := time.Now().Add(time.Duration(left) * time.Second); got.Sub(want).Abs() > time.Hour+testbed.Patience {
			t.Errorf("%s expires at %v, want %v", key, got, want)
		}
	}
	err := session.Query("UPDATE "+s.Keyspace+".watches USING TTL ? SET cell = 0x00 WHERE user_id = 'plain' AND video_id = 'v'", int(retention.Seconds())).Exec()
	if err == nil || !strings.Contains(err.Error(), "2038") {
		t.Errorf("the server has no such limit: a plain TTL gave %v", err)
	}
}
