package simulation

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"freshet/internal/health"
	"freshet/internal/history"
	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/aggregate"
	historyworker "freshet/pipelines/history"
	indexworker "freshet/pipelines/index"
	"freshet/pipelines/stats"
	historystore "freshet/sinks/history"
	"freshet/sinks/index"
	"freshet/sinks/shard"
	"freshet/sources/events"
)

var errLost = &net.OpError{Op: "write", Err: errors.New("the link is cut")}

// process is one `freshet run` or one job, whose every effect passes through do.
type process struct {
	w          *world
	slot       int
	acceptGaps bool
	// stop is SIGTERM, and done closes once the process has ended.
	stop context.CancelFunc
	done chan struct{}

	mu     sync.Mutex
	traps  []fault
	conns  []net.Conn
	dead   bool
	frozen time.Time
	// wakes is when the host's latest suspension ends.
	wakes time.Time
	// service is set while the process takes requests.
	service  *history.Service
	requests sync.WaitGroup
}

// serve handles a request, which is acknowledged only if the process lives to answer it.
func (p *process) serve(handle func(*history.Service) error) error {
	var service *history.Service
	p.set(func() {
		if service = p.service; service != nil {
			p.requests.Add(1)
		}
	})
	if service == nil {
		return errLost
	}
	defer p.requests.Done()
	if err := handle(service); err != nil || p.thaw() {
		return err
	}
	return errLost
}

func (p *process) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// thaw waits while the process is frozen, and reports whether it lives.
func (p *process) thaw() (alive bool) {
	var until time.Time
	p.set(func() { until = p.frozen })
	time.Sleep(time.Until(until))
	p.set(func() { alive = !p.dead })
	return alive
}

// spring returns the fault that was waiting for this effect, if there is one.
func (p *process) spring(e effect) (f fault) {
	p.set(func() {
		i := slices.IndexFunc(p.traps, func(f fault) bool { return f.effect == e })
		if i < 0 {
			return
		}
		if p.traps[i].skip--; p.traps[i].skip < 0 {
			f = p.traps[i]
			p.traps = slices.Delete(p.traps, i, i+1)
			p.w.note(f)
		}
	})
	return f
}

// do carries out an effect, or the fault that takes its place. A request that is held up goes out
// in the end, whatever has become of its sender.
func (p *process) do(e effect, send func() error) error { return p.doOrCopy(e, send, nil) }

// doOrCopy is do for a request that can outlive its call: detach returns a function that sends a copy of it.
func (p *process) doOrCopy(e effect, send func() error, detach func() func()) error {
	if !p.thaw() {
		return errLost
	}
	switch f := p.spring(e); f.action {
	case crashBefore:
		p.crash()
		return errLost
	case crashAfter:
		_ = send()
		p.crash()
		return errLost
	case freeze:
		p.set(func() { p.frozen = time.Now().Add(f.span) })
		p.w.holdFor(f.span)
	case suspend:
		p.set(func() { p.frozen = time.Now().Add(f.span); p.wakes = p.frozen })
		p.w.later(f.span/2, func() {
			p.w.pass(f.gap)
			var replaced bool
			p.w.locked(func() { replaced = p.w.slots[p.slot] != p })
			if f.slow && !replaced {
				p.w.misset(p.slot, -f.gap, f.span/2+2*sessionTimeout)
			}
		})
		p.w.holdFor(f.span)
	case abandon:
		p.w.later(f.span, detach())
		return errLost
	case overtake:
		// The client sends a request again after a timeout. The first copy lands before or after the caller's next step.
		p.w.later(f.span, detach())
		err := send()
		switch {
		case f.slow && e == queue:
			// The index worker reads its videos after the script. The copy can do harm only between that read and the acknowledgement.
			p.set(func() {
				p.traps = slices.Insert(p.traps, 0, fault{action: delay, slot: p.slot, effect: bulk, span: f.span + time.Millisecond})
			})
		case f.slow:
			p.w.holdFor(f.span + time.Millisecond)
		}
		return err
	case delay:
		p.w.holdFor(f.span)
	case refuse:
		return errLost
	case loseReply:
		_ = send()
		return errLost
	case repeat:
		if e != commit && e != produce { // TCP does not repeat; the Kafka client's own retries do
			_ = send()
			p.w.holdFor(f.span / 4)
		}
	}
	if e == commit {
		// A commit renews its member's session. The brokers' timers do not see the time that passes in a suspension,
		// so one that landed then would keep alive, for hours, a member that real brokers drop in seconds.
		var wakes time.Time
		p.set(func() { wakes = p.wakes })
		time.Sleep(time.Until(wakes))
	}
	return send()
}

// crash is kill -9: nothing more leaves the process. Another takes its slot a moment later.
func (p *process) crash() {
	var first bool
	p.set(func() { first, p.dead = !p.dead, true })
	if first {
		p.cutLinks()
		p.stop()
		p.w.replace(p, 300*time.Millisecond)
	}
}

func (p *process) cutLinks() {
	var conns []net.Conn
	p.set(func() { conns, p.conns = p.conns, nil })
	for _, conn := range conns {
		_ = conn.Close()
	}
}

type kafkaConn struct {
	net.Conn
	p *process
}

func (c kafkaConn) Write(b []byte) (n int, err error) {
	e := map[kmsg.Key]effect{kmsg.OffsetCommit: commit, kmsg.Produce: produce}[kmsg.Key(binary.BigEndian.Uint16(b[4:]))]
	if e == "" {
		e = other
	}
	if err = c.p.do(e, func() error {
		_ = c.SetWriteDeadline(time.Time{})
		n, err = c.Conn.Write(b)
		return err
	}); err != nil {
		_ = c.Close()
	}
	return n, err
}

func (p *process) dialKafka(ctx context.Context, network, addr string) (net.Conn, error) {
	if !p.thaw() {
		return nil, errLost
	}
	conn, err := p.w.network.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	p.set(func() { p.conns = append(p.conns, conn) })
	return kafkaConn{conn, p}, nil
}

func (p *process) redis(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
	e := other
	if slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Name() == "evalsha" || cmd.Name() == "eval" }) {
		e = script
		if ctx.Value(queue) != nil {
			e = queue
		}
	}
	err := p.doOrCopy(e, func() error { return send(context.WithoutCancel(ctx)) }, func() func() { return p.w.redis.detach(cmds) })
	if errors.Is(err, errLost) {
		for _, cmd := range cmds {
			cmd.SetErr(err)
		}
	}
	return err
}

type processIndex struct {
	*searchIndex
	p *process
	// shape is that of the documents that the process writes.
	shape string
}

// Outdated judges by the process's own settings, as its client of a real engine does.
func (x processIndex) Outdated(ctx context.Context, t index.Target, visit func(id string) error) error {
	return x.Scan(ctx, t, func(s index.Stored) error {
		var doc struct{ Shape string }
		if err := json.Unmarshal(s.Body, &doc); err != nil || doc.Shape == x.shape {
			return err
		}
		return visit(s.ID)
	})
}

func (x processIndex) Bulk(ctx context.Context, t index.Target, writes []index.Write) (outcomes []index.Outcome, err error) {
	err = x.p.do(bulk, func() (err error) {
		outcomes, err = x.searchIndex.Bulk(ctx, t, writes)
		return err
	})
	return outcomes, err
}

func (p *process) openLog(instance string) (*kafka.Log, error) {
	settings := p.w.kafka
	settings.Instance, settings.Options = instance, []kgo.Opt{kgo.Dialer(p.dialKafka), kgo.ProducerBatchCompression()}
	return kafka.Open(settings)
}

// run wires the workers as cmd/freshet does. No fault of the schedule may stop one for good.
func (p *process) run(ctx context.Context, instance string, topics map[string]events.Mapping, features video.FeatureSettings) {
	w := p.w
	defer close(p.done)
	log, err := p.openLog(instance)
	if err != nil {
		w.t.Error(err)
		return
	}
	defer log.Close()
	client := w.redis.connect(p.redis)
	defer client.Close() //nolint:errcheck // it is in memory
	shards := shard.NewStore(client, prefix, log.Shards())
	board := health.NewBoard(w.log.With(slog.Int("slot", p.slot)))

	window, folding := w.window, w.stats
	window.AcceptGaps, folding.FeatureSettings = p.acceptGaps, features
	indexing := &indexworker.Worker{
		Settings: indexworker.Defaults(), Log: log, Store: shards, Index: processIndex{w.index, p, index.Schema{Features: features.Features()}.Shape()},
		Counters: counters, Features: features.Features(), Report: board.For(indexworker.Name),
	}
	// In half of the worlds most processes let small moves wait, and at a rate that leaves them to be hurried.
	if w.weighing && p.slot > 0 {
		indexing.Settings.LargeMove, indexing.Settings.MinRate = 0.5, 1
	}
	workers := []func(context.Context) error{
		(&aggregate.Worker{Settings: window, Log: log, Topics: topics, Counters: counters, Features: features.Features(), Report: board.For(aggregate.Name), Now: p.now}).Run,
		(&stats.Worker{Settings: folding, Log: log, Store: shards, LogID: w.logID, Report: board.For(stats.Name), Now: p.now, LargeMove: indexing.Settings.LargeMove}).Run,
		func(ctx context.Context) error { return indexing.Run(context.WithValue(ctx, queue, true)) },
	}
	var running sync.WaitGroup
	defer running.Wait()
	if w.watching {
		kept, report := history.Defaults(), board.For(historyworker.Name)
		service := history.NewService(kept, processArchive{p: p}, historystore.NewStore(kept.Settings, client, client, prefix), log)
		service.Now = p.now
		workers = append(workers, (&historyworker.Worker{Settings: historyworker.Defaults(), Service: service, Log: log, Topics: topics, Counters: counters, Report: report, Now: p.now}).Run)
		p.set(func() { p.service = service })
		running.Go(func() {
			service.Run(ctx, report)
			p.set(func() { p.service = nil })
			p.requests.Wait()
		})
	}
	for _, run := range workers {
		running.Go(func() {
			if err := run(ctx); err != nil {
				w.t.Errorf("a worker in slot %d stopped: %v", p.slot, err)
			}
		})
	}
}
