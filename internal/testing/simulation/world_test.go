package simulation

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	"freshet/internal/ops/status"
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	"freshet/pipelines/stats"
	"freshet/sinks/index/indextest"
	"freshet/sinks/shard"
)

const (
	prefix         = "freshet"
	stormFor       = 8 * time.Second
	sessionTimeout = 2 * time.Second
)

var (
	counters = video.BuiltinCounters()
	check    = testbed.Check
)

// world is one deployment in a synctest bubble.
type world struct {
	plot
	t   *testing.T
	log *slog.Logger

	network  *kfake.VirtualNetwork
	brokers  *kfake.Cluster
	kafka    kafka.Settings
	client   *kafka.Log
	logID    string
	producer *kgo.Client
	redis    *hotState
	index    *searchIndex
	window   aggregate.Settings
	stats    stats.Settings
	archive  *cells
	// named processes take their partitions back at once. watching is set in a world with watch history.
	named, watching bool
	// weighing is set in a world with index.large_move.
	weighing bool

	leapt atomic.Int64
	// sent is how many events the model has sent.
	sent int64
	// doubt is told from which offsets retention has deleted events regardless of the workers.
	doubt func(kafka.Positions)
	// tally counts what took place, over all seeds.
	tally *tally

	mu    sync.Mutex
	slots [3]*process
	jobs  []*process
	// wrong is set while processes start with the wrong mapping, and mended once a recount of everything has succeeded.
	wrong, mended bool
	// miscountedBy is when the wrong mapping was last in use.
	miscountedBy time.Time
	// reconfigured is set once a world that began without features has them in its settings. plain counts the processes that run without.
	reconfigured bool
	plain        int
	// skewed is set once any host's clock has been slightly off.
	skewed bool
	// skews are by how much each slot's host has the time wrong.
	skews [3]time.Duration
	// off is set while no process may start.
	off bool
	// forfeit is how many events retention deleted regardless of the workers. From then on they accept gaps.
	forfeit int64
	heldTo  time.Time
	running sync.WaitGroup
}

func newWorld(t *testing.T, r *rand.Rand, plot plot, trace io.Writer, tally *tally) *world {
	time.Sleep(time.Until(time.Date(2026, 3, 10, 10, 59, 0, 0, time.UTC).Add(upTo(r, 2*time.Minute))))
	w := &world{
		plot: plot, t: t, tally: tally, log: slog.New(slog.NewTextHandler(trace, nil)), network: &kfake.VirtualNetwork{}, kafka: kafka.Defaults(),
		redis: &hotState{server: miniredis.NewMiniRedis()}, index: &searchIndex{Model: indextest.NewModel()},
		window: aggregate.Settings{FlushEvery: pick(r, 200*time.Millisecond, time.Second), MaxPanes: 1},
		stats:  stats.Settings{SnapshotEvery: pick(r, 0, time.Hour)}, named: pick(r, true, false), watching: r.IntN(4) == 0,
	}
	w.weighing = time.Now().UnixMilli()%2 == 0 // the start is random
	listen := func(network, addr string) (net.Listener, error) {
		l, err := w.network.Listen(network, addr)
		return linger(l), err
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(listen), kfake.GroupMinSessionTimeout(time.Second))
	check(t, err)
	t.Cleanup(cluster.Close)
	w.brokers = cluster
	check(t, w.redis.start(t.Context()))
	t.Cleanup(w.redis.server.Close)
	w.redis.direct = w.redis.connect()
	t.Cleanup(func() { check(t, w.redis.direct.Close()) })
	w.archive = &cells{byUser: map[string]map[string]string{}}
	w.kafka.Brokers, w.kafka.Shards, w.kafka.EventPartitions, w.kafka.SessionTimeout = cluster.ListenAddrs(), 2, 2, sessionTimeout
	w.kafka.Options = []kgo.Opt{kgo.Dialer(w.network.DialContext), kgo.ProducerBatchCompression()}
	w.client, w.logID = testbed.Log(t, w.kafka)
	w.tellTime()
	if w.sdk {
		_, err := w.client.Admin().CreateTopic(t.Context(), 2, 1, nil, sdkTopic)
		check(t, err)
	}
	w.producer, err = w.client.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	check(t, err)
	t.Cleanup(w.producer.Close)
	w.kafka.Retention = pick(r, time.Hour, 2*time.Second, -time.Hour) // none, some or all of what a snapshot covers is trimmed
	if w.mistaken {                                                   // a recount fails if the shards' logs are trimmed under it, and this world needs one to succeed
		w.kafka.Retention = 100 * day
	}
	t.Cleanup(w.end)
	return w
}

func (w *world) observer(store *shard.Store) *status.Observer {
	return &status.Observer{
		Log: w.client, Store: store, Index: w.index, Fleet: status.NewFleet(w.redis.direct, prefix), EventTopics: slices.Sorted(maps.Keys(w.mappings(false))),
	}
}

// note records that a fault took place.
func (w *world) note(f fault) {
	w.log.Info("FAULT", "slot", f.slot, "action", f.action, "effect", f.effect, "span", f.span, "gap", f.gap)
	w.tally.add(f.action)
}

// start fills a slot. The caller holds mu.
func (w *world) start(slot int) {
	if w.off {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	p, instance := &process{w: w, slot: slot, acceptGaps: w.forfeit > 0, stop: stop, done: make(chan struct{})}, ""
	if w.named {
		instance = fmt.Sprint("slot", slot)
	}
	w.slots[slot] = p
	topics, features, plain := w.mappings(w.wrong), w.configured(), 0
	if !w.reconfigured {
		plain = 1
	}
	w.plain += plain
	w.running.Go(func() {
		p.run(ctx, instance, topics, features)
		w.locked(func() { w.plain -= plain })
	})
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// replace starts a process in the place of one that is ending: after a pause, or if that is 0, once it has ended.
func (w *world) replace(old *process, pause time.Duration) {
	w.running.Go(func() {
		if time.Sleep(pause); pause == 0 {
			<-old.done
		}
		w.locked(func() {
			if w.slots[old.slot] == old && old.slot < 2 {
				w.start(old.slot)
			}
		})
	})
}

// holdFor is the wait of a request that is held up. The world is not calm until it is over.
func (w *world) holdFor(d time.Duration) {
	w.locked(func() {
		if until := time.Now().Add(d); until.After(w.heldTo) {
			w.heldTo = until
		}
	})
	time.Sleep(d)
}

// later does something after a while, apart from its caller. The world is not calm until then.
func (w *world) later(d time.Duration, do func()) {
	w.running.Go(func() {
		w.holdFor(d)
		do()
	})
}

func (w *world) apply(f fault, r *rand.Rand) {
	var slots [3]*process
	w.locked(func() { slots = w.slots })
	p := slots[f.slot]
	if f.effect != "" {
		p.set(func() { p.traps = append(p.traps, f) })
		return
	}
	w.note(f)
	switch f.action {
	case restart:
		p.stop()
		w.replace(p, 0)
	case scale:
		if third := slots[2]; third == nil {
			w.locked(func() { w.start(2) })
		} else {
			third.stop()
		}
	case cutLinks:
		p.cutLinks()
	case mark:
		w.redis.alone(w.redis.copy)
	case failover:
		w.redis.alone(w.redis.promote)
	case flush:
		w.redis.alone((*miniredis.Miniredis).FlushAll)
	case evict:
		n := r.Int()
		w.redis.alone(func(m *miniredis.Miniredis) {
			if keys := m.Keys(); len(keys) > 0 {
				m.Del(keys[n%len(keys)])
			}
		})
	case pushBack:
		w.index.pushesBack.Store(time.Now().Add(f.span / 2).UnixNano())
	case skew:
		w.locked(func() { w.skews[f.slot], w.skewed = f.gap, true })
	case misset:
		if f.gap < 0 {
			f.gap -= time.Duration(w.leapt.Load()) // for the reason given at pass
		}
		w.misset(f.slot, f.gap, f.span)
	case leap:
		w.pass(f.gap)
	case expire:
		w.expire()
	case outage:
		w.outage(f.gap)
	case turnOn:
		w.turnOn(f)
	case runJob, raceJobs:
		for _, j := range f.jobs {
			w.launch(j, f.slot)
		}
	}
}

// calm ends the faults, and returns once every held request has gone out and the true time has
// passed every clock that was ahead of it, early in a minute.
func (w *world) calm() {
	var heldTo time.Time
	w.locked(func() {
		for _, p := range slices.Concat(w.slots[:], w.jobs) {
			if p != nil {
				p.set(func() { p.traps = nil })
			}
		}
		heldTo, w.skews = w.heldTo, [3]time.Duration{}
	})
	time.Sleep(time.Until(heldTo) + time.Millisecond)
	w.leapt.Add(int64(w.now().Truncate(time.Minute).Add(maxSkew + time.Minute).Sub(w.now())))
}

// end stops every process, and returns once nothing that they sent is on its way.
func (w *world) end() {
	w.locked(func() {
		w.off = true
		for _, p := range slices.Concat(w.slots[:], w.jobs) {
			if p != nil {
				p.stop()
			}
		}
	})
	w.running.Wait()
}
