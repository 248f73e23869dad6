//go:build servers

package history_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"

	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historyworker "freshet/pipelines/history"
	"freshet/sinks/archive/archivetest"
	"freshet/sinks/redisconn"
)

// failoverBound is how long docs/history.md says that a write lost by a failover can go unnoticed.
const failoverBound = 5 * time.Second

func TestFailover(t *testing.T) {
	t.Parallel()
	b := newBase(t)
	for name, start := range map[string]func(testing.TB) *testbed.Topology{
		"Sentinel": testbed.StartSentinel, "Cluster": testbed.StartCluster, "Cluster without INFO": startClusterWithoutInfo,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			top := start(t)
			r := b.rig(t, top.Settings)
			nearest := top.Settings
			nearest.ReadFrom = redisconn.Nearest
			onReplicas := r.process(nearest)
			for _, r.user = range []string{"}x", "a{b}", "{}", "{", "9223372036854775807", "9223372036854775806"} {
				r.user += name
				r.put(watch("}x", 1, 1))
				r.expect(watch("}x", 1, 1))
				r.put(watch(r.user, 2, 2))
				r.expect(watch(r.user, 2, 2), watch("}x", 1, 1))
				testbed.Eventually(t, func() error { return r.holds(onReplicas, watch(r.user, 2, 2), watch("}x", 1, 1)) })
			}
			r.expectNoBypass(r.service, onReplicas)

			r.user = testbed.Name()
			r.put(watch("a", 100, 1))
			r.expect(watch("a", 100, 1))
			top.Hold(r.key("h"))
			r.put(watch("a", 900, 2))
			top.KillMaster(r.key("h"))
			promoted := time.Now()
			if n := top.Master(r.key("h")).Client.ZScore(t.Context(), r.key("t"), "a").Val(); int64(n) != t0+1 {
				t.Fatalf("the new master has the entry at %v; it was to have lost the last write", n)
			}
			time.Sleep(time.Until(promoted.Add(failoverBound)))
			check(t, r.holds(onReplicas, watch("a", 900, 2)))
			r.expect(watch("a", 900, 2))
			testbed.Eventually(t, func() error {
				before := r.service.Metrics().Fallbacks
				r.expect(watch("a", 900, 2))
				if r.service.Metrics().Fallbacks > before {
					return errors.New("reads have not gone back to Redis")
				}
				return nil
			})
		})
	}
}

func startClusterWithoutInfo(t testing.TB) *testbed.Topology {
	top := testbed.StartCluster(t)
	top.Settings.Username, top.Settings.Password = "app", "secret"
	for _, node := range top.Nodes {
		check(t, node.Client.Do(t.Context(), "acl", "setuser", "app", "on", ">secret", "~*", "+@all", "-info").Err())
	}
	return top
}

// pair is a master and its replica behind one address, for a test that takes the steps of a failover one by one.
type pair struct {
	*rig
	replica *testbed.RedisServer
	address *toxiproxy.Proxy
	where   redisconn.Settings
}

var withoutInfo = []string{"--rename-command", "INFO", ""}

func (b base) pair(t *testing.T, args []string) pair {
	master := testbed.StartRedis(t, slices.Concat(args, []string{"--repl-diskless-sync-delay", "0"})...)
	host, port, _ := net.SplitHostPort(master.Addr)
	replica := testbed.StartRedis(t, slices.Concat(args, []string{"--replicaof", host, port})...)
	address, where := testbed.Proxy(t, master.Addr), redisconn.Defaults()
	where.Addrs = []string{address.Listen}
	return pair{b.rig(t, where), replica, address, where}
}

// promote makes the replica a master, once it has the user's entry for a video. The address still leads to the old master.
func (p pair) promote(videoID string) {
	testbed.Eventually(p.t, func() error { return p.replica.Client.ZScore(p.t.Context(), p.key("t"), videoID).Err() })
	check(p.t, p.replica.Client.Do(p.t.Context(), "replicaof", "no", "one").Err())
}

// redirect points the address at the new master, and waits for as long as a lost write may go unnoticed.
func (p pair) redirect() {
	check(p.t, p.address.Update(&toxiproxy.Proxy{Listen: p.address.Listen, Upstream: p.replica.Addr, Enabled: true}))
	time.Sleep(failoverBound)
}

// TestAQuickFailoverWithoutInfo is the hardest to notice: the address stays, and only the last write is lost.
func TestAQuickFailoverWithoutInfo(t *testing.T) {
	t.Parallel()
	b := newBase(t)
	for name, lose := range map[string]func(r *rig) []video.Watch{
		"a position": func(r *rig) []video.Watch {
			r.put(watch("a", 900, 2))
			return []video.Watch{watch("a", 900, 2)}
		},
		"an erasure": func(r *rig) []video.Watch {
			check(r.t, r.service.Erase(r.t.Context(), r.user, time.Now()))
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := b.pair(t, withoutInfo)
			other := r.process(r.where)
			r.put(watch("a", 100, 1))
			r.expect(watch("a", 100, 1))
			check(t, r.holds(other, watch("a", 100, 1)))
			r.expectLoads(1)
			r.expectNoBypass(r.service, other)

			r.promote("a")
			want := lose(r.rig)
			r.redirect()
			check(t, r.holds(other, want...))
			r.expect(want...)
			r.expectNoBypass(other)
		})
	}
}

// A process that starts just after a failover has seen no change of master, while another still writes to the old one.
func TestAProcessStartsDuringAFailover(t *testing.T) {
	t.Parallel()
	b := newBase(t)
	for name, args := range map[string][]string{"with INFO": nil, "without INFO": withoutInfo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := b.pair(t, args)
			r.put(watch("a", 100, 1))
			r.expect(watch("a", 100, 1))

			r.promote("a")
			direct := r.where
			direct.Addrs = []string{r.replica.Addr}
			newcomer := r.process(direct)
			check(t, r.holds(newcomer, watch("a", 100, 1)))
			r.put(watch("a", 900, 2))
			r.redirect()
			check(t, r.holds(newcomer, watch("a", 900, 2)))
			r.expect(watch("a", 900, 2))
		})
	}
}

// An earlier release writes nothing to a Redis that forbids INFO, and its worker unloads nobody there.
func TestNotesAreFollowedWithoutInfoOrAWorker(t *testing.T) {
	t.Parallel()
	where := redisconn.Defaults()
	where.Addrs = []string{testbed.StartRedis(t, "--user", "default", "on", "nopass", "~*", "+@all", "-info").Addr}
	r := newBase(t).rig(t, where)
	proxy, through := testbed.Proxy(t, where.Addrs[0]), where
	through.Addrs = []string{proxy.Listen}
	cutOff := r.process(through)
	proxy.Stop()
	for position := range int64(2) {
		check(t, cutOff.Put(t.Context(), r.user, watch("a", position, position)))
		testbed.Eventually(t, func() error { return r.holds(r.service, watch("a", position, position)) })
	}
	r.expectNoBypass(r.service)
}

func TestAWrongClockWritesNoHistory(t *testing.T) {
	t.Parallel()
	r := newBase(t).rig(t, testbed.Redis(t))
	r.put(watch("a", 1, 1))
	check(t, r.service.Put(t.Context(), r.user, watch("b", 1, 2)))

	// A fast clock's delete would hide later positions. It is refused at once, and in a process that starts with it.
	r.skew.Store(int64(8 * 24 * time.Hour))
	for _, service := range []*history.Service{r.service, r.process(r.where)} {
		testbed.Eventually(t, func() error {
			if err := service.Put(t.Context(), r.user, watch("b", 1, 2)); !errors.Is(err, kafka.ErrClock) {
				return fmt.Errorf("a write gave %v", err)
			}
			return nil
		})
		for _, err := range []error{service.Delete(t.Context(), r.user, "a", r.now()), service.Erase(t.Context(), r.user, r.now())} {
			if !errors.Is(err, kafka.ErrClock) {
				t.Errorf("a removal gave %v", err)
			}
		}
	}

	// A slow clock's worker would skip each position as one from the future.
	r.skew.Store(int64(-8 * time.Hour))
	board, worker := testbed.Board(t), r.worker()
	worker.Now, worker.Report = r.now, board.For(historyworker.Name)
	testbed.Go(t, worker.Run)
	event := fmt.Appendf(nil, `{"ts":%d,"user_id":%q,"video_id":"c","type":"progress","position_ms":4}`, t0+3, r.user)
	check(t, r.log.PutEvents(t.Context(), [][]byte{event}))
	testbed.Eventually(t, func() error {
		if problems := fmt.Sprint(board.Problems()); !strings.Contains(problems, "clock is wrong") {
			return errors.New("the worker's problems are " + problems)
		}
		return nil
	})
	r.skew.Store(0)
	r.caughtUp()
	r.expect(watch("c", 4, 3), watch("b", 1, 2), watch("a", 1, 1))
	testbed.Eventually(t, func() error { return r.service.Delete(t.Context(), r.user, "a", r.now()) })
}

func TestFailedPages(t *testing.T) {
	t.Parallel()
	settings := testbed.Cassandra(t)
	log, _ := testbed.Log(t, testbed.Kafka(t))
	r, list := base{testbed.OpenCassandra(t, settings), log}.rig(t, testbed.Redis(t)), many(12_000)
	r.put(list...)

	// A page is 5,000 rows of 29 bytes, so each connection falls silent in its second.
	impatient := settings
	impatient.Hosts, impatient.Timeout = []string{fallsSilent(t, settings.Hosts[0], 200_000)}, 2*time.Second
	slow := base{testbed.OpenCassandra(t, impatient), log}.rig(t, r.where)
	slow.user = r.user
	testbed.Eventually(t, func() error { return archivetest.Ping(t.Context(), slow.archive) })
	slow.expectFailedLoad()
	testbed.Eventually(t, func() error { return r.holds(r.service, list...) })

	session, ids := testbed.CQL(t), make([]string, 1000)
	for n := range 101 { // tombstone_failure_threshold is 100,000
		for i := range ids {
			ids[i] = fmt.Sprint("z", n*len(ids)+i)
		}
		check(t, session.Query("DELETE cell FROM "+settings.Keyspace+".watches WHERE user_id = ? AND video_id IN ?", r.user, ids).Exec())
	}
	r.flush()
	r.expectFailedLoad()
}

// fallsSilent relays connections, each until it has carried the given bytes of replies.
func fallsSilent(t *testing.T, upstream string, bytes int64) (addr string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go func() {
				defer client.Close()
				if server, err := net.Dial("tcp", upstream); err == nil {
					defer server.Close()
					go io.CopyN(client, server, bytes) //nolint:errcheck // the client sees any failure
					_, _ = io.Copy(server, client)
				}
			}()
		}
	}()
	return l.Addr().String()
}

// TestBackendsDown runs the binary with a Redis for history alone, and cuts its links in turn.
func TestBackendsDown(t *testing.T) {
	t.Parallel()
	own := testbed.StartRedis(t)
	toRedis, toCassandra := testbed.Proxy(t, own.Addr), testbed.Proxy(t, testbed.Env(t, "FRESHET_TEST_CASSANDRA"))
	d := testbed.Deploy(t, map[string]string{"history.redis.addrs": toRedis.Listen, "cassandra.hosts": toCassandra.Listen})
	d.Start()
	v := viewer{t, d, "u"}
	testbed.Eventually(t, func() error { return d.TryGet(v.path("/history"), new(page)) })
	v.put("a", 1)
	v.sees("/history", "a@1")
	if there, elsewhere := own.Client.Keys(t.Context(), "*").Val(), d.Redis().Keys(t.Context(), "*{u*").Val(); len(there) != 2 || len(elsewhere) > 0 {
		t.Errorf("history's Redis has %q, and the other %q", there, elsewhere)
	}

	toRedis.Stop()
	v.put("a", 2)
	v.sees("/history", "a@2")
	check(t, toRedis.Start())
	v.sees("/history", "a@2")
	d.Wait()
	testbed.Eventually(t, func() error {
		// Redis has position 2 only after the stale copy was unloaded and the user was loaded again.
		v.sees("/history", "a@2")
		if cell := own.Client.HGet(t.Context(), "freshet:{uu}:h", "a").Val(); !strings.HasSuffix(cell, "\x00\x00\x00\x02") {
			return fmt.Errorf("the user is not loaded again: Redis has %q", cell)
		}
		return own.Client.ZScore(t.Context(), "freshet:{uu}:t", "a").Err()
	})

	toCassandra.Stop()
	v.do(503, "PUT", "/history/a", `{"position_ms":3}`)
	v.do(503, "DELETE", "/history", "")
	viewer{t, d, "not loaded"}.sees("/history", "503")
	d.Post("/v1/events", fmt.Sprintf(`{"ts":%d,"user_id":"u","video_id":"b","type":"progress","position_ms":4}`, t0))
	testbed.Eventually(t, func() error {
		if _, body := d.Do("GET", "/v1/status", ""); !strings.Contains(body, `"reason":"cassandra`) {
			return errors.New("the worker does not say why it waits: " + body)
		}
		return nil
	})
	v.sees("/history", "a@2")
	check(t, toCassandra.Start())
	d.Wait()
	v.sees("/history", "a@2 b@4")
}
