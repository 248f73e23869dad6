package features_test

import (
	"bytes"
	"context"
	"maps"
	"net"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"freshet/internal/features"
	"freshet/internal/testing/testbed"
	"freshet/sinks/shard"
)

// trips counts, by a node's address, how often a client has waited for an answer after it asked about a shard.
type trips struct {
	testbed.RedisTap
	mu     sync.Mutex
	byNode map[string]int
}

// countTrips watches the connections that a new client opens.
func countTrips(client redis.UniversalClient) *trips {
	c := &trips{RedisTap: func(_ context.Context, _ []redis.Cmder, send func() error) error { return send() }, byNode: map[string]int{}}
	if cluster, ok := client.(*redis.ClusterClient); ok {
		cluster.OnNewNode(func(node *redis.Client) { node.AddHook(c) })
	} else {
		client.AddHook(c)
	}
	return c
}

func (c *trips) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &countedConn{Conn: conn, trips: c}, nil
	}
}

// take returns the counts since the last call.
func (c *trips) take() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer clear(c.byNode)
	return maps.Clone(c.byNode)
}

type countedConn struct {
	net.Conn
	trips *trips
	asked bool
}

func (c *countedConn) Write(b []byte) (int, error) {
	c.asked = c.asked || bytes.Contains(b, []byte("freshet:{s"))
	return c.Conn.Write(b)
}

func (c *countedConn) Read(b []byte) (int, error) {
	if c.asked {
		c.trips.mu.Lock()
		c.trips.byNode[c.RemoteAddr().String()]++
		c.trips.mu.Unlock()
	}
	c.asked = false
	return c.Conn.Read(b)
}

// wantTrips reads a world through a new client, and counts its round trips to each of the masters.
func (w *world) wantTrips(t *testing.T, client redis.UniversalClient, masters ...string) {
	counted, reader := countTrips(client), w.reader(shard.NewStore(client, "freshet", len(w.shards)))
	largest := features.Request{Videos: named("v", 1000), Authors: named("a", 1000), Users: everything.Users}
	related := features.Request{Videos: everything.Videos, Users: everything.Users, Profiles: true, AuthorsOfVideos: true}
	for want, q := range map[int]features.Request{1: largest, 2: related} {
		a, err := reader.Read(t.Context(), q, now)
		testbed.Check(t, err)
		wanted := map[string]int{}
		for _, addr := range masters {
			wanted[addr] = want
		}
		same(t, "the round trips", counted.take(), wanted)
		if want == 1 {
			w.wantRecount(t, a, now)
		}
	}
}

func TestAThousandVideosAndAuthorsTakeOneRoundTrip(t *testing.T) {
	t.Parallel()
	w, where := newWorld(t, allOptions, 16), testbed.Redis(t)
	w.save(t, shard.NewStore(testbed.Connect(t, where), "freshet", 16))
	w.wantTrips(t, testbed.Connect(t, where), where.Addrs[0])
}
