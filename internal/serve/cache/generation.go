package cache

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/singleflight"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/wire"
)

const (
	generationKey    = "recall/generation"
	generationFormat = 1

	// The generation is read every pollEvery, so that no request waits for it. After quietAfter without a request, it is read every quietPollEvery.
	pollEvery, quietAfter, quietPollEvery = 100 * time.Millisecond, 5 * time.Second, time.Second
	// lease is how long a process trusts the generation that it read.
	lease = 300 * time.Millisecond
	// slowPolls is how many reads in a row must outlast the lease for Redis to count as down.
	slowPolls = 3
)

var (
	//go:embed lua/raise.lua
	raiseSource string
	raiseScript = redis.NewScript(raiseSource)
)

// Generation is a number that all processes share. Raising it makes every earlier cache entry stale.
//
// Processes read it from Redis, and a process that can reach Redis never uses a value that it read longer ago than the
// lease. So whoever raises it need not know who is serving, and only waits for one lease. The number is also kept in Kafka,
// because old entries would look fresh if Redis lost it.
type Generation struct {
	client redis.UniversalClient
	key    string
	table  kafka.Table
	// origin is the zero of readAt, on the monotonic clock.
	origin time.Time

	number atomic.Int64
	// readAt is when the last successful read from Redis began.
	readAt atomic.Int64
	// asked is set if a request has needed the number since follow last looked.
	asked atomic.Bool
	// redisDown is set while Redis fails or is slow. The whole cache then works without Redis.
	redisDown  atomic.Bool
	polls      singleflight.Group
	slowInARow int
}

// NewGeneration returns the generation of the deployment whose keys start with prefix.
func NewGeneration(client redis.UniversalClient, prefix string, log *kafka.Log) *Generation {
	return &Generation{client: client, key: prefix + ":recall:generation", table: log.Table(log.Topics.Meta), origin: time.Now().Add(-2 * lease)}
}

// Advance makes every cached answer stale, and returns once no process serves one as fresh. state describes what the index
// is known to hold. If it is the same as in the last call, the answers cached since then are still right, and are kept.
func (g *Generation) Advance(ctx context.Context, state string) error {
	number, last, err := g.stored(ctx)
	if err != nil {
		return err
	}
	if state != last {
		number = max(number+1, time.Now().UnixMicro())
		value := wire.AppendBytes(wire.AppendUint(wire.AppendHeader(nil, generationFormat), number), state)
		if err := g.table.Put(ctx, generationKey, value); err != nil {
			return err
		}
	}
	if err := g.raise(ctx, number); err != nil {
		return err
	}
	health.Sleep(ctx, lease)
	return ctx.Err()
}

func (g *Generation) stored(ctx context.Context) (number int64, state string, err error) {
	value, err := g.table.Get(ctx, generationKey)
	if err != nil || value == nil {
		return 0, "", err
	}
	r := wire.Open("the recall cache's generation", value, generationFormat)
	number, state = r.Uint(), r.Text()
	return number, state, r.Close()
}

func (g *Generation) raise(ctx context.Context, number int64) error {
	if err := raiseScript.Run(ctx, g.client, []string{g.key}, number).Err(); err != nil {
		return fmt.Errorf("redis: raise %s: %w", g.key, err)
	}
	return nil
}

// loadStored raises this process's number to the one in Kafka.
func (g *Generation) loadStored(ctx context.Context) error {
	number, _, err := g.stored(ctx)
	g.number.Store(max(number, g.number.Load()))
	return err
}

// current returns the generation, after reading it again if the lease has run out.
func (g *Generation) current(ctx context.Context) int64 {
	if !g.asked.Load() { // a store on every request would make the cores contend
		g.asked.Store(true)
	}
	oldest := int64(time.Since(g.origin) - lease)
	for g.readAt.Load() < oldest && !g.redisDown.Load() && ctx.Err() == nil {
		select {
		case <-g.poll():
		case <-ctx.Done():
		}
	}
	return g.number.Load()
}

// follow keeps the generation current until ctx ends.
func (g *Generation) follow(ctx context.Context) {
	for lastAsked, pause := time.Now(), pollEvery; ctx.Err() == nil; health.Tick(ctx, pause) {
		<-g.poll()
		if g.asked.Swap(false) {
			lastAsked, pause = time.Now(), pollEvery
		} else if time.Since(lastAsked) > quietAfter {
			pause = quietPollEvery
		}
	}
}

func (g *Generation) poll() <-chan singleflight.Result {
	return g.polls.DoChan("", func() (any, error) {
		began := time.Since(g.origin)
		err := g.read()
		if err == nil {
			g.readAt.Store(int64(began))
		}
		g.slowInARow++
		if time.Since(g.origin)-began < lease {
			g.slowInARow = 0
		}
		g.redisDown.Store(err != nil || g.slowInARow >= slowPolls)
		return nil, nil
	})
}

func (g *Generation) read() error {
	ctx, cancel := context.WithTimeout(context.Background(), redisTimeout)
	defer cancel()
	text, err := g.client.Get(ctx, g.key).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && number >= g.number.Load() {
		g.number.Store(number)
		return nil
	}
	// Redis was flushed or rolled back, and may have lost a higher number that this process never saw.
	if err := g.loadStored(ctx); err != nil {
		return err
	}
	return g.raise(ctx, g.number.Load())
}
