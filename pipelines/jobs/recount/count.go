package recount

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"freshet/internal/kafka"
	"freshet/internal/repeats"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/rekeyed"
	"freshet/sources/events"
	"freshet/window"
)

// mergeEvery is how many records a counter reads before it adds its panes to the pass's, and reports progress.
const mergeEvery = 1 << 14

// readNew counts the events before the cut under the present mapping.
//
// It reads all that the topics hold, because a record's timestamp does not bound its events' times: senders
// set it as they like, and an event that came too early is counted once its time has come.
func (p *pass) readNew(ctx context.Context) error {
	own := p.Log.Topics.Events
	starts, err := p.Log.Starts(ctx, slices.Collect(maps.Keys(p.partitions()))...)
	if err != nil {
		return err
	}
	for partition, at := range p.cut.Checkpoints {
		p.toRead += max(0, at.Offset-starts[partition])
	}
	// Freshet's own topic is read first, since it has events that belong with those of the re-keyed topics.
	p.late, p.readable, p.firstBad = map[uint64]*lateEvent{}, map[string]bool{}, map[string]error{}
	for _, isOwn := range []bool{true, false} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(runtime.GOMAXPROCS(0))
		for topic, partitions := range p.partitions() {
			if (topic == own) != isOwn {
				continue
			}
			for together := range behaviour.Groups(p.Topics[topic], partitions) {
				group.Go(func() error { return p.count(ctx, topic, together) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	p.addLate()
	maps.DeleteFunc(p.targets, func(_ int, t *target) bool { return t.postponed })
	return p.checkReadable()
}

// checkReadable refuses a mapping that can read nothing in a topic from which events were counted. That is far
// more likely a mistake, such as a missing registry, than a wish to remove all of the topic's counts.
func (p *pass) checkReadable() error {
	for partition, at := range p.cut.Checkpoints {
		topic := partition.Topic
		if reason := p.firstBad[topic]; reason != nil && !p.readable[topic] && topic != p.Log.Topics.Events && (at.Tally.Counted > 0 || at.Forwards) {
			return fmt.Errorf("no event in %s can be read, though some were counted, so nothing was corrected: "+
				"give the recount the workers' configuration. One reason is: %w", topic, reason)
		}
	}
	return nil
}

// partitions returns the cut's partitions by topic, in order.
func (p *pass) partitions() map[string][]kafka.Partition {
	byTopic := map[string][]kafka.Partition{}
	for _, partition := range slices.SortedFunc(maps.Keys(p.cut.Checkpoints), func(a, b kafka.Partition) int { return cmp.Compare(a.Number, b.Number) }) {
		byTopic[partition.Topic] = append(byTopic[partition.Topic], partition)
	}
	return byTopic
}

// counter counts the records among which repeats are dropped.
type counter struct {
	*pass
	topic   string
	decoder *behaviour.Decoder
	// splitter passes each event's panes to Add, and key is where that builds a user's key.
	splitter *video.Splitter
	key      []byte

	// These hold what has not been merged into the pass yet.
	panes        *window.Panes
	records, bad int64
	anyGood      bool
	reason       error
}

func (p *pass) newCounter() *counter {
	return &counter{pass: p, splitter: video.NewSplitter(p.counted()), panes: window.New(len(p.Counters))}
}

func (c *counter) noteBad(reason error) {
	c.bad, c.reason = c.bad+1, cmp.Or(c.reason, reason)
}

// count counts some partitions of a topic up to the cut, in the order of their records' timestamps.
func (p *pass) count(ctx context.Context, topic string, partitions []kafka.Partition) error {
	decoder, err := behaviour.NewDecoder(behaviour.Topic{
		Name: topic, Mapping: p.Topics[topic], Registry: p.Registry, Counters: p.Counters, OwnPartitions: len(p.partitions()[p.Log.Topics.Events]),
	})
	if err != nil {
		return err
	}
	c := p.newCounter()
	c.topic, c.decoder = topic, decoder
	from, to := kafka.Positions{}, kafka.Positions{}
	for _, partition := range partitions {
		// Records go on being deleted while other partitions are read, so the check is made again.
		start, lost, err := p.retained(ctx, partition)
		if err := cmp.Or(err, p.refuse(lost)); err != nil {
			return err
		}
		from[partition], to[partition] = start, p.cut.Checkpoints[partition].Offset
	}
	if err := p.Log.ScanByTime(ctx, from, to, func(record *kgo.Record) error { return c.add(ctx, record) }); err != nil {
		return fmt.Errorf("read %s: %w", topic, err)
	}
	c.merge()
	return p.checkSameTopic(ctx, partitions[0])
}

func (c *counter) add(ctx context.Context, record *kgo.Record) error {
	if c.records >= mergeEvery {
		c.merge()
	}
	c.records++
	if c.topic == c.Log.Topics.Events && rekeyed.Is(record) {
		return c.keepLate(record)
	}
	items, err := c.decoder.Events(ctx, record, c.now)
	if err != nil {
		return err
	}
	for i := range items {
		item := &items[i]
		key, identified := repeats.KeyOf(c.topic, item, c.Counters)
		if identified && c.topic != c.Log.Topics.Events && c.late[key] != nil {
			c.late[key].hasCopy.Store(true)
		}
		switch {
		case errors.Is(item.Err, behaviour.ErrRepeat), errors.Is(item.Err, events.ErrIgnored):
		case item.Err != nil:
			c.noteBad(item.Err)
			continue
		default:
			c.addEvent(&item.Event)
		}
		c.anyGood = true
	}
	return nil
}

func (c *counter) addEvent(e *video.Event) {
	if c.covers(e) && e.Counted() {
		c.splitter.Add(c, e)
	}
}

// Add implements video.Panes. It keeps the panes of the pass's shards, and puts counts at the start of their bucket.
func (c *counter) Add(key []byte, ts int64, counts []int64) {
	k := video.ParseKey(key)
	t := c.targetOf(k.ID)
	if t == nil {
		return
	}
	if k.Kind == video.UserKind || k.Kind == video.TasteKind {
		if ts <= cmp.Or(t.erased[string(k.ID)], c.early.at[string(k.ID)]) {
			return
		}
		_, videoID := k.Stamp()
		c.key = t.userKey(c.key[:0], k.Kind, k.ID, videoID)
		key = c.key
	}
	if k.Kind != video.TasteKind && k.Kind != video.ViewersKind {
		ts = c.bucket(window.Minute(ts), c.clock) * 60_000
	}
	c.panes.Add(key, ts, counts)
}

// lateEvent is a re-keyed event that is before the cut of Freshet's own topic, but came from beyond the cut of its
// source. It is in the old counts, so it must be in the new. All other re-keyed events are read from their sources.
type lateEvent struct {
	rekeyed.Event
	// hasCopy is set if the source has a copy before its cut, which is counted instead.
	hasCopy atomic.Bool
}

// keepLate keeps the events of a forwarded record, if they are late.
func (c *counter) keepLate(record *kgo.Record) error {
	forwarded, err := rekeyed.Decode(slices.Clone(record.Value))
	if errors.Is(err, wire.ErrMalformed) {
		return nil
	} else if err != nil || !c.cut.Excludes(forwarded.Source, forwarded.SequenceID) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range forwarded.Events {
		counts := make([]int64, len(c.Counters))
		video.AddNamed(counts, c.Counters, e.Counts, forwarded.Counters)
		e.Counts = counts
		if c.late[e.Key] == nil {
			c.late[e.Key] = &lateEvent{Event: e}
		}
	}
	return nil
}

// addLate counts the late events of which the topics had no copy.
func (p *pass) addLate() {
	c := p.newCounter()
	for _, e := range p.late {
		if !e.hasCopy.Load() {
			c.addEvent(&e.Event.Event)
		}
	}
	c.merge()
}

// merge moves the counter's panes into the pass's targets, as new counts.
func (c *counter) merge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.takeNew(c.panes)
	c.read, c.unreadable = c.read+c.records, c.unreadable+c.bad
	c.readable[c.topic], c.firstBad[c.topic] = c.readable[c.topic] || c.anyGood, cmp.Or(c.firstBad[c.topic], c.reason)
	c.Progress("counting the events again", c.read, c.toRead)
	c.panes.Reset()
	c.records, c.bad = 0, 0
}

// checkSameTopic fails if a topic was recreated since the cut. A reader finds its topic by name, and would not notice.
func (p *pass) checkSameTopic(ctx context.Context, partition kafka.Partition) error {
	topics, err := p.Log.Describe(ctx, partition.Topic)
	if err == nil && topics[partition.Topic].ID.String() != p.cut.Checkpoints[partition].TopicID {
		err = fmt.Errorf("%w: %s was deleted during the recount", ErrNotWhole, partition.Topic)
	}
	return err
}
