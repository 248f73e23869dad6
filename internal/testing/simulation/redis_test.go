package simulation

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"freshet/internal/health"
)

// hotState is a Redis with a replica that lags as far as the schedule says.
type hotState struct {
	server *miniredis.Miniredis
	// direct is a client that belongs to no process.
	direct *redis.Client
	// turn makes a fault atomic, as seen by the clients.
	turn    sync.RWMutex
	replica []func()
	// replicationID is the replication id, which a promotion changes.
	replicationID atomic.Int64
}

// start serves, with keys that expire in virtual time, until ctx ends.
func (h *hotState) start(ctx context.Context) error {
	conn, err := h.server.Dial()
	if err != nil {
		return err
	}
	h.server.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
		if command == "INFO" {
			id := h.replicationID.Load()
			peer.WriteBulk(fmt.Sprintf("master_replid:%012x\r\nsecond_repl_offset:%d\r\n", id, id-1))
		}
		return command == "INFO"
	})
	go func() {
		for health.Sleep(ctx, time.Second) {
			h.server.FastForward(time.Second)
		}
	}()
	return conn.Close()
}

// around runs in place of each command or pipeline of a client.
type around func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error

func (around) DialHook(next redis.DialHook) redis.DialHook { return next }

func (a around) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return next(ctx, cmd)
		}
		return a(ctx, []redis.Cmder{cmd}, func(ctx context.Context) error { return next(ctx, cmd) })
	}
}

func (a around) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return a(ctx, cmds, func(ctx context.Context) error { return next(ctx, cmds) })
	}
}

// wholeRequests sends all that was written to it in the background, once the replies are being read. The server's end is a pipe
// with no buffer, so it cannot answer the start of a long transaction while the client is still writing the rest.
type wholeRequests struct {
	net.Conn
	written []byte
}

func (c *wholeRequests) Write(b []byte) (int, error) {
	c.written = append(c.written, b...)
	return len(b), nil
}

func (c *wholeRequests) Read(b []byte) (int, error) {
	if request := c.written; request != nil {
		c.written = nil
		go c.Conn.Write(request) //nolint:errcheck // if it fails, so does the read
	}
	return c.Conn.Read(b)
}

func (h *hotState) connect(hooks ...around) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: "127.0.0.1:0", Protocol: 2, DisableIdentity: true, WriteBufferSize: 4096, ReadBufferSize: 4096, PoolSize: 16,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, err := h.server.Dial()
			return &wholeRequests{Conn: conn}, err
		},
	})
	for _, hook := range append(hooks, func(ctx context.Context, _ []redis.Cmder, send func(context.Context) error) error {
		h.turn.RLock()
		defer h.turn.RUnlock()
		return send(ctx)
	}) {
		client.AddHook(hook)
	}
	return client
}

// detach returns a function that sends the commands as they are now, and drops the replies.
func (h *hotState) detach(cmds []redis.Cmder) func() {
	ctx, pipe := context.Background(), h.direct.Pipeline()
	for _, cmd := range cmds {
		args := slices.Clone(cmd.Args())
		for i, arg := range args { // the caller may reuse what these point to
			switch arg := arg.(type) {
			case *string:
				args[i] = *arg
			case []byte:
				args[i] = string(arg)
			}
		}
		pipe.Do(ctx, args...)
	}
	return func() { _, _ = pipe.Exec(ctx) }
}

func (h *hotState) alone(fault func(*miniredis.Miniredis)) {
	h.turn.Lock()
	defer h.turn.Unlock()
	fault(h.server)
}

// copy brings the replica up to date.
func (h *hotState) copy(m *miniredis.Miniredis) {
	h.replica = nil
	add := func(write func()) { h.replica = append(h.replica, write) }
	for _, key := range m.Keys() {
		fields, _ := m.HKeys(key)
		for _, field := range fields {
			value := m.HGet(key, field)
			add(func() { m.HSet(key, field, value) })
		}
		if members, _ := m.Members(key); len(members) > 0 {
			add(func() { _, _ = m.SetAdd(key, members...) })
		}
		scores, _ := m.SortedSet(key)
		for member, score := range scores {
			add(func() { _, _ = m.ZAdd(key, score, member) })
		}
		if ttl := m.TTL(key); ttl > time.Duration(0) {
			add(func() { m.SetTTL(key, ttl) })
		}
	}
}

// promote goes back to the replica.
func (h *hotState) promote(m *miniredis.Miniredis) {
	m.FlushAll()
	h.replicationID.Add(1)
	for _, write := range h.replica {
		write()
	}
}
