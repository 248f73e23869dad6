package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
)

func (l *Log) newProducer() (*kgo.Client, error) {
	return l.NewClient(
		kgo.RecordPartitioner(partitioner{l.Topics.Events}),
		kgo.ProducerLinger(2*time.Millisecond),
		kgo.MaxBufferedRecords(1<<16),
		kgo.MaxBufferedBytes(32<<20),
	)
}

// Produce writes records in order and returns once the brokers hold them all, with each Offset set.
// A record goes to the Partition it names, except in the events topic. There the key decides, or any
// partition will do if there is none, unless the record has a header.
// After an error some may still arrive, so the caller must not touch the records again.
func (l *Log) Produce(ctx context.Context, records ...*kgo.Record) error {
	return l.Send(ctx, records...).Wait(ctx)
}

// Event is a record of Freshet's own behaviour topic.
type Event struct {
	// Key sends the copies of an event with an id to one partition. Line is canonical JSON, without a line ending.
	Key, Line []byte
}

// PutEvents is PutKeyedEvents for events that have no ids.
func (l *Log) PutEvents(ctx context.Context, lines [][]byte) error {
	events := make([]Event, len(lines))
	for i, line := range lines {
		events[i].Line = line
	}
	return l.PutKeyedEvents(ctx, events)
}

// PutKeyedEvents appends events to Freshet's own behaviour topic, and returns once they are durable.
func (l *Log) PutKeyedEvents(ctx context.Context, events []Event) error {
	all, records := make([]kgo.Record, len(events)), make([]*kgo.Record, len(events))
	for i, event := range events {
		all[i].Topic, all[i].Key, all[i].Value = l.Topics.Events, event.Key, event.Line
		records[i] = &all[i]
	}
	return l.Produce(ctx, records...)
}

// Receipt stands for records on their way to the brokers.
type Receipt struct {
	log       *Log
	done      chan struct{}
	confirmed atomic.Int64

	mu      sync.Mutex
	pending int
	err     error
}

var errUnconfirmed = errors.New("kafka did not confirm a write in time")

// Send is Produce without the wait. It blocks only while the producer's buffer is full.
func (l *Log) Send(ctx context.Context, records ...*kgo.Record) *Receipt {
	receipt := &Receipt{log: l, done: make(chan struct{}), pending: len(records)}
	if len(records) == 0 {
		close(receipt.done)
		return receipt
	}
	room, cancel := receipt.untilOverdue(ctx)
	defer cancel()
	// The client fails a whole partition's buffer when its first record's context ends, and the
	// buffer is shared: one caller who gives up must not fail the others. So the context that the
	// client gets can end only during this call.
	shared, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(room, abandon)()
	settle, topic, client := receipt.settle, "", l.client
	for _, r := range records {
		if room.Err() != nil { // a record must not overtake one that found no room
			settle(r, fmt.Errorf("%w: %w", errUnconfirmed, context.Cause(room)))
			continue
		}
		if r.Topic != topic {
			topic, client = r.Topic, l.producerOf(r.Topic)
		}
		r.Context = context.Background()
		client.Produce(shared, r, settle)
	}
	return receipt
}

func (r *Receipt) settle(record *kgo.Record, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("produce to %s: %w", record.Topic, err)
	}
	if err == nil {
		r.confirmed.Add(1)
		r.log.producers.confirmed.Add(1)
	}
	if r.pending--; r.pending == 0 {
		close(r.done)
	}
}

// Wait returns once the brokers hold all the records, or one has failed, or they are overdue.
func (r *Receipt) Wait(ctx context.Context) error {
	waiting, cancel := r.untilOverdue(ctx)
	defer cancel()
	select {
	case <-r.done:
		return r.log.explain(ctx, r.err)
	case <-waiting.Done():
		return r.log.explain(ctx, fmt.Errorf("%w: %w", errUnconfirmed, context.Cause(waiting)))
	}
}

// queueFor is how long records may wait behind other writes that the brokers are confirming.
const queueFor = 2 * time.Minute

// untilOverdue returns a context that ends when the records are overdue, unless ctx has a deadline of its own.
//
// It limits the time without a confirmation, not the whole write. A batch has to be repeated exactly, so one that is too large
// for a slow link would fail a fixed deadline for ever.
func (r *Receipt) untilOverdue(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, limited := ctx.Deadline(); limited {
		return context.WithCancel(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		own, all := silence{of: &r.confirmed}, silence{of: &r.log.producers.confirmed}
		for own.length() < queueFor && all.length() < callFor {
			if !health.Sleep(ctx, time.Second) {
				return
			}
		}
		cancel(context.DeadlineExceeded)
	}()
	return ctx, func() { cancel(nil) }
}

// silence measures how long a counter has stood still.
type silence struct {
	of    *atomic.Int64
	last  int64
	since time.Time
}

func (s *silence) length() time.Duration {
	if n := s.of.Load(); n != s.last || s.since.IsZero() {
		s.last, s.since = n, time.Now()
	}
	return time.Since(s.since)
}

// explain adds to a failed write what the brokers say is wrong. The client retries most of their
// refusals silently, so the write itself knows only that it timed out.
func (l *Log) explain(ctx context.Context, err error) error {
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if cause := l.Check(context.WithoutCancel(ctx)).Problem(); cause != nil {
		return fmt.Errorf("%w (%w)", cause, err)
	}
	return err
}

// producers has a client for each topic that was deleted and created again while the process ran.
//
// A client never writes to a later topic of the same name. Making it forget the topic would restart
// its sequence numbers, and the broker could then take new records for repeats.
type producers struct {
	mu      sync.RWMutex
	byTopic map[string]*kgo.Client
	closed  bool
	// confirmed counts the records that the brokers have confirmed to any of the log's clients.
	confirmed atomic.Int64
}

func (l *Log) producerOf(topic string) *kgo.Client {
	l.producers.mu.RLock()
	defer l.producers.mu.RUnlock()
	if client := l.producers.byTopic[topic]; client != nil {
		return client
	}
	return l.client
}

// renewProducer lets writes reach a topic that has been created again.
func (l *Log) renewProducer(topic string) error {
	p := &l.producers
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return kgo.ErrClientClosed
	}
	client, err := l.newProducer()
	if err != nil {
		return err
	}
	if old := p.byTopic[topic]; old != nil {
		old.Close()
	} else if p.byTopic == nil {
		p.byTopic = map[string]*kgo.Client{}
	}
	p.byTopic[topic] = client
	return nil
}

func (p *producers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, client := range p.byTopic {
		client.Close()
	}
}

type partitioner struct{ events string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.events {
		return eventsPartitioner{kgo.UniformBytesPartitioner(256<<10, false, true, nil).ForTopic(topic).(kgo.TopicBackupPartitioner)}
	}
	return kgo.ManualPartitioner().ForTopic(topic)
}

// eventsPartitioner leaves a record that has a header in the partition that it names. Only re-keyed and restored events have one.
type eventsPartitioner struct{ kgo.TopicBackupPartitioner }

func (p eventsPartitioner) RequiresConsistency(r *kgo.Record) bool {
	return len(r.Headers) > 0 || p.TopicBackupPartitioner.RequiresConsistency(r)
}

func (p eventsPartitioner) PartitionByBackup(r *kgo.Record, n int, backup kgo.TopicBackupIter) int {
	if len(r.Headers) > 0 {
		return int(r.Partition)
	}
	return p.TopicBackupPartitioner.PartitionByBackup(r, n, backup)
}
