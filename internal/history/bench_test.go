//go:build servers

package history_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"freshet/internal/history"
	"freshet/internal/serve"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	historystore "freshet/sinks/history"
	"freshet/sinks/redisconn"
)

// measured is the outcome of one or more rounds of load.
type measured struct {
	took      time.Duration
	latencies []time.Duration
}

func (m *measured) rate() float64 { return float64(len(m.latencies)) / m.took.Seconds() }

func (m *measured) String() string {
	slices.Sort(m.latencies)
	millis := func(percent int) float64 { return m.latencies[len(m.latencies)*percent/100].Seconds() * 1000 }
	return fmt.Sprintf("%6.0f requests/s, p50 %6.2f ms, p99 %6.2f ms", m.rate(), millis(50), millis(99))
}

// load sends n requests over some connections, each waiting for its reply. It writes them by hand,
// since a heavy client on the same cores would make any two handlers look alike.
func (m *measured) load(b *testing.B, addr string, connections, n int, request func(i int) (line, body string)) {
	var clients errgroup.Group
	var next atomic.Int64
	latencies, began := make([]time.Duration, n), time.Now()
	for range connections {
		clients.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			replies := bufio.NewReader(conn)
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				line, body := request(i)
				sent := time.Now()
				if _, err := io.WriteString(conn, line+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: "+strconv.Itoa(len(body))+"\r\n\r\n"+body); err != nil {
					return err
				}
				reply, err := http.ReadResponse(replies, nil)
				if err != nil {
					return err
				}
				if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
					return errors.Join(err, errors.New(line+": "+reply.Status))
				}
				latencies[i] = time.Since(sent)
			}
			return nil
		})
	}
	check(b, clients.Wait())
	m.took, m.latencies = m.took+time.Since(began), append(m.latencies, latencies...)
}

func listen(b *testing.B) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	return l
}

func serveHistory(b *testing.B, service *history.Service) (addr string) {
	l, server := listen(b), serve.NewServer(testbed.Board(b), func() error { return nil })
	server.Mount(nil, &serve.History{Guide: history.Guide{Service: service}, Now: time.Now})
	testbed.Go(b, func(ctx context.Context) error { return server.Run(ctx, l) })
	return l.Addr().String()
}

// populate gives users 0 to n-1 the same entries.
func (r *rig) populate(n int, list []video.Watch) {
	for user := range n {
		r.user = strconv.Itoa(user)
		r.put(list...)
	}
}

func getOne(user int) (line, body string) {
	return "GET /v1/users/" + strconv.Itoa(user) + "/history/1000007", ""
}

// BenchmarkRequests compares the routes with a bare handler that does one GET, in alternating rounds.
func BenchmarkRequests(b *testing.B) {
	const users, entries, connections, rounds, perRound = 1000, 50, 32, 5, 30_000
	r := newBase(b).rig(b, testbed.Redis(b))
	r.populate(users, many(entries))
	api, l := serveHistory(b, r.service), listen(b)
	bare := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		value, err := r.redis.Get(req.Context(), req.URL.Path).Bytes()
		if err != nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(value)
	})}
	go bare.Serve(l) //nolint:errcheck // it returns only once it is closed
	defer bare.Close()

	cases := []struct {
		name, addr string
		n          int
		request    func(user int) (line, body string)
		measured
	}{
		{name: "cold read", addr: api, n: users, request: getOne},
		{name: "bare GET", addr: l.Addr().String(), n: perRound, request: func(user int) (string, string) { return "GET /" + strconv.Itoa(user), "" }},
		{name: "warm read, one video", addr: api, n: perRound, request: getOne},
		{name: "warm read, newest 20", addr: api, n: perRound, request: func(user int) (string, string) {
			return "GET /v1/users/" + strconv.Itoa(user) + "/history?limit=20", ""
		}},
		{name: "write", addr: api, n: perRound / 10, request: func(user int) (string, string) {
			return "PUT /v1/users/" + strconv.Itoa(user) + "/history/1000007", `{"position_ms":1000}`
		}},
	}
	for range rounds {
		r.flush()
		for user := range users {
			check(b, r.redis.Set(b.Context(), "/"+strconv.Itoa(user), `{"video_id":"1000007","position_ms":7,"ts":1650812741436}`, 0).Err())
		}
		for i := range cases {
			c := &cases[i]
			c.load(b, c.addr, connections, c.n, func(i int) (string, string) { return c.request(i % users) })
		}
	}
	r.expectLoads(rounds * users)
	r.expectNoBypass(r.service)
	for i := range cases {
		b.Logf("%-21s %v, %3.0f%% of bare", cases[i].name, &cases[i].measured, 100*cases[i].rate()/cases[1].rate())
	}
}

// BenchmarkNearReplica reads loaded users with 100 ms added to the link to the master.
func BenchmarkNearReplica(b *testing.B) {
	const users = 40
	top, proxy := testbed.StartFarSentinel(b)
	r := newBase(b).rig(b, top.Settings)
	r.populate(users, many(50))
	far := serveHistory(b, r.service)
	new(measured).load(b, far, 4, users, getOne)
	testbed.Toxic(b, proxy, `{"type":"latency","attributes":{"latency":100}}`)

	nearest := top.Settings
	nearest.ReadFrom = redisconn.Nearest
	near := serveHistory(b, r.process(nearest))
	mixed := func(i int) (string, string) {
		if i%2 == 0 {
			return getOne(i / 2 % users)
		}
		return "GET /v1/users/" + strconv.Itoa(i/2%users) + "/history?limit=20", ""
	}
	for began := time.Now(); time.Since(began) < 3*time.Second; { // the client measures its nodes
		new(measured).load(b, near, 4, users, mixed)
	}
	var fromMaster, fromReplica measured
	fromMaster.load(b, far, 4, 200, mixed)
	fromReplica.load(b, near, 4, 20_000, mixed)
	b.Logf("read_from master  %v", &fromMaster)
	b.Logf("read_from nearest %v", &fromReplica)
}

// BenchmarkBytesPerEntry divides the growth of Redis's used_memory by the entries loaded.
func BenchmarkBytesPerEntry(b *testing.B) {
	const total = 200_000
	ctx, random := b.Context(), rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{10, 100, 1000} {
		line := fmt.Sprintf("%4d entries a user:", length)
		for _, ids := range []struct{ name, layout string }{{"9-digit ids", "%d"}, {"16-byte ids", "%016x"}} {
			server := testbed.StartRedis(b)
			used := func() float64 {
				_, text, _ := strings.Cut(server.Client.Info(ctx, "memory").Val(), "used_memory:")
				var n float64
				_, err := fmt.Sscan(text, &n)
				check(b, err)
				return n
			}
			store, list := historystore.NewStore(historystore.Defaults(), server.Client, server.Client, "freshet"), make([]video.Watch, length)
			var before float64
			for user := range 1 + total/length {
				for i := range list {
					list[i] = watch(fmt.Sprintf(ids.layout, 100_000_000+random.IntN(9e8)), random.Int64N(3e6), -random.Int64N(3e10))
				}
				_, err := store.Load(ctx, strconv.Itoa(100_000_000+user), video.Positions, func() (int64, []video.Watch, error) { return 0, list, nil })
				check(b, err)
				if user == 0 { // the scripts and the connection's buffers are not the entries'
					used()
					before = used()
				}
			}
			line += fmt.Sprintf("  %5.1f bytes an entry with %s", (used()-before)/total, ids.name)
			server.Kill()
		}
		b.Log(line)
	}
}
