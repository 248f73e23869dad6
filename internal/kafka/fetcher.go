package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A fetch takes about fetchBytes, compressed, from each partition, and responseBytes in all.
// A record batch that is larger still comes in one piece.
const fetchBytes, responseBytes = 256 << 10, 2 << 20

// A broker answers the requests on a connection in order, and a fetch that is waiting for records cannot be
// changed. So each broker gets three connections, called lanes, which differ in how long their fetches wait.
const (
	// backlogLane never waits. It serves the partitions that probably have records to fetch.
	backlogLane = iota
	// idleLane waits for new records in the partitions that have been read to their end.
	idleLane
	// joinLane serves the partitions that reach their end while idleLane is waiting, until that lane can take them.
	joinLane
)

var laneWaits = [...]time.Duration{backlogLane: 0, idleLane: time.Second, joinLane: 25 * time.Millisecond}

// fetcher fetches record batches for all the readers of a Log, over connections that they share.
//
// It fetches a partition once each time that a reader asks, and hands the batches over undecoded. So a
// reader that has stalled is simply left out of later fetches, and holds up no other.
type fetcher struct {
	log     *Log
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// brokers are keyed by address.
	brokers map[string]*broker
	// leaderless are the cursors that wait for findLeaders. finding is set while it runs.
	leaderless []*cursor
	finding    bool
}

// broker holds the lanes to one broker, and the cursors that wait for a lane, oldest first.
type broker struct {
	clients          [len(laneWaits)]*kgo.Client
	busy             [len(laneWaits)]bool
	behind, caughtUp []*cursor
}

// cursor is one reader's position in one partition. It passes back and forth between
// the reader and the fetcher, and only the one that has it may touch its fields.
type cursor struct {
	Partition
	reader *Reader
	position
	// lastEpoch is the leader epoch of the record before offset, or -1 if that is not known.
	lastEpoch int32
	leader    *broker
	// batchBytes is the size of the latest record batch, or 0.
	batchBytes int
	// missing counts the lookups in a row that did not find the topic with its id.
	missing int
}

// position is what a fetch request says about a partition.
type position struct {
	offset      int64
	topicID     TopicID
	leaderEpoch int32
	// checkEpoch is lastEpoch after a change of leader, until the new leader has confirmed
	// that it has the records already read. Otherwise it is -1.
	checkEpoch int32
}

// fetched returns a cursor to its reader, with either record batches or an error.
type fetched struct {
	cursor *cursor
	kmsg.FetchResponseTopicPartition
	err error
}

func (c *cursor) fail(err error) { c.reader.fetched <- fetched{cursor: c, err: err} }

// fetchAgain asks for the next batches of a cursor that has been fetched before.
func (f *fetcher) fetchAgain(c *cursor, behind bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if b := c.leader; behind {
		b.behind = append(b.behind, c)
	} else {
		b.caughtUp = append(b.caughtUp, c)
	}
	f.dispatch(c.leader)
}

// dispatch starts fetches on a broker's free lanes. The caller holds mu.
func (f *fetcher) dispatch(b *broker) {
	f.start(b, backlogLane, &b.behind)
	// While joinLane is busy, idleLane waits for it, so that its next fetch covers the partitions of both.
	if !b.busy[joinLane] {
		f.start(b, idleLane, &b.caughtUp)
		f.start(b, joinLane, &b.caughtUp)
	}
}

// start takes cursors from a queue and fetches them on a lane, if the lane is free.
func (f *fetcher) start(b *broker, lane int, queue *[]*cursor) {
	if b.busy[lane] || f.ctx.Err() != nil {
		return
	}
	// A request can name a partition only once. Readers at one position share the answer, and others take turns.
	var taken []*cursor
	req, named := newFetchRequest(laneWaits[lane]), map[Partition]*cursor{}
	*queue = slices.DeleteFunc(*queue, func(c *cursor) bool {
		if c.reader.closed.Load() {
			return true
		}
		if first := named[c.Partition]; first == nil {
			named[c.Partition] = c
			c.addTo(req)
		} else if first.position != c.position {
			return false
		}
		taken = append(taken, c)
		return true
	})
	if len(taken) == 0 {
		return
	}
	b.busy[lane] = true
	f.running.Go(func() {
		resp, err := req.RequestWith(f.ctx, b.clients[lane].SeedBrokers()[0])
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil {
			f.retry(err, slices.Concat(taken, b.behind, b.caughtUp)...)
			b.behind, b.caughtUp = nil, nil
		} else {
			f.deliver(b, taken, resp)
		}
		b.busy[lane] = false
		f.dispatch(b)
	})
}

func newFetchRequest(wait time.Duration) *kmsg.FetchRequest {
	const readCommitted = 1
	req := kmsg.NewPtrFetchRequest()
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes, req.IsolationLevel = int32(wait.Milliseconds()), 1, responseBytes, readCommitted
	return req
}

// addTo puts the cursor's partition at the end of a request. The order matters: the broker
// fills its answer from the front, and only the first partition with records may exceed fetchBytes.
func (c *cursor) addTo(req *kmsg.FetchRequest) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = c.Number, c.offset, c.fetchBytes()
	p.CurrentLeaderEpoch, p.LastFetchedEpoch = c.leaderEpoch, c.checkEpoch
	if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != c.Topic || req.Topics[n-1].TopicID != c.topicID {
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: c.Topic, TopicID: c.topicID})
	}
	topic := &req.Topics[len(req.Topics)-1]
	topic.Partitions = append(topic.Partitions, p)
}

// fetchBytes returns how much to ask for. A broker cuts its answer off at that size, and the batch that it cuts must be fetched
// again. A busy producer's batches are all about as large as the latest, so a little more than a multiple of that wastes least.
func (c *cursor) fetchBytes() int32 {
	if c.batchBytes == 0 || c.batchBytes > fetchBytes {
		return fetchBytes
	}
	whole := (fetchBytes + c.batchBytes/2) / c.batchBytes * c.batchBytes
	return int32(whole + whole/32)
}

var (
	errTruncated  = errors.New("a new leader of the partition lacks records that were already read")
	errRedirected = errors.New("the leader sends readers to a follower, and Freshet reads only from leaders: check the brokers' replica.selector.class")
)

// deliver gives each reader its part of a response, and queues again the cursors that got nothing.
func (f *fetcher) deliver(b *broker, cursors []*cursor, resp *kmsg.FetchResponse) {
	// A response names its topics either by id or by name, depending on the protocol's version.
	type key struct {
		id TopicID
		Partition
	}
	answers, total := map[key]*kmsg.FetchResponseTopicPartition{}, 0
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			answers[key{t.TopicID, Partition{t.Topic, p.Partition}}] = &t.Partitions[i]
			total += len(p.RecordBatches)
		}
	}
	var crowdedOut []*cursor
	for _, c := range cursors {
		p := cmp.Or(answers[key{c.topicID, Partition{Number: c.Number}}], answers[key{Partition: c.Partition}])
		if p == nil { // a broker that enforces a quota answers with no partitions
			b.caughtUp = append(b.caughtUp, c)
			continue
		}
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			f.retry(err, c)
			continue
		}
		c.checkEpoch = -1
		switch {
		case p.DivergingEpoch.EndOffset >= 0:
			c.fail(errTruncated)
		case p.PreferredReadReplica >= 0:
			c.fail(errRedirected)
		case len(p.RecordBatches) > 0:
			own := *p
			if 3*len(p.RecordBatches) < total { // otherwise a stalled reader would keep far more than its part in memory
				own.RecordBatches = bytes.Clone(p.RecordBatches)
			}
			c.reader.fetched <- fetched{cursor: c, FetchResponseTopicPartition: own}
		case total > 0 && c.offset < p.LastStableOffset:
			crowdedOut = append(crowdedOut, c)
		default:
			b.caughtUp = append(b.caughtUp, c)
		}
	}
	b.behind = append(crowdedOut, b.behind...)
}

func (f *fetcher) close() {
	f.mu.Lock()
	f.stop()
	f.mu.Unlock()
	f.running.Wait()
	for _, b := range f.brokers {
		for _, client := range b.clients {
			client.Close()
		}
	}
}
