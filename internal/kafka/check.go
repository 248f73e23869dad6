package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"freshet/internal/health"
)

const (
	// checkFor is how long the brokers have to answer a check, and checkEvery how long their answer is reused.
	checkFor, checkEvery = 3 * time.Second, 500 * time.Millisecond
	// minimumsEvery is how often the topics' min.insync.replicas are read while all replicas are in sync.
	minimumsEvery = time.Minute
)

// Condition is what the brokers say of Freshet's own topics.
type Condition struct {
	// Warnings are risks that stop nothing yet.
	Warnings []error

	// general is a problem with every topic, and byTopic has those with one.
	general error
	byTopic map[string]error
}

// Problem returns why a write to one of Freshet's topics would fail now.
func (c Condition) Problem() error { return c.ProblemWith(slices.Sorted(maps.Keys(c.byTopic))...) }

// ProblemWith is Problem for some of the topics.
func (c Condition) ProblemWith(topics ...string) error {
	err := c.general
	for _, topic := range topics {
		err = cmp.Or(err, c.byTopic[topic])
	}
	return err
}

// checked is the state of Check.
type checked struct {
	// lock guards the other fields. Unlike a mutex, it lets a caller stop waiting.
	lock   *semaphore.Weighted
	at     time.Time
	latest Condition
	// ids are those of the topics that the producers write to.
	ids map[string]TopicID
	// minimums has the min.insync.replicas of each topic whose settings this user may read.
	minimums   map[string]int
	minimumsAt time.Time
}

// Check asks the brokers whether Freshet's topics can be written. If one of them has been deleted
// and created again, writes go to the new one from then on.
func (l *Log) Check(ctx context.Context) Condition {
	c := &l.checked
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return Condition{general: err}
	}
	defer c.lock.Release(1)
	if time.Since(c.at) >= checkEvery {
		// The answer is shared, so the first caller's deadline must not cut it short.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkFor)
		defer cancel()
		c.latest = l.check(ctx)
		c.at = time.Now()
	}
	return c.latest
}

// ownMetadata describes Freshet's own topics. It leaves out the optional clock topic if this user may not see it.
func (l *Log) ownMetadata(ctx context.Context) (*kmsg.MetadataResponse, error) {
	resp, err := l.metadata(ctx, l.ownNames()...)
	if err == nil {
		resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool {
			return *t.Topic == l.Topics.Clock && t.ErrorCode == kerr.TopicAuthorizationFailed.Code
		})
	}
	return resp, err
}

func (l *Log) check(ctx context.Context) Condition {
	resp, err := l.ownMetadata(ctx)
	if err != nil {
		return Condition{general: err}
	}
	c := Condition{byTopic: map[string]error{}}
	topics, err := topicsOf(resp)
	if err == nil {
		err = l.noteIDsLocked(topics)
	}
	if err != nil {
		return Condition{general: err}
	}
	for _, own := range l.Own() {
		if _, exists := topics[own.Name]; !exists && own.Optional {
			c.Warnings = append(c.Warnings, fmt.Errorf("the topic %s does not exist, so a host with a wrong clock is not noticed: "+
				"let Freshet create it, or create it with message.timestamp.type=LogAppendTime", own.Name))
		} else if !exists {
			c.byTopic[own.Name] = fmt.Errorf("the topic %s has been deleted: create it again, or restart Freshet, which does that", own.Name)
		}
	}
	l.readMinimums(ctx, resp)
	var fragile, degraded error
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			name, copies := Partition{*t.Topic, p.Partition}, len(p.Replicas)
			needed, known := l.checked.minimums[*t.Topic]
			if !known {
				needed = MinInSync(copies)
			}
			switch {
			case *t.Topic == l.Topics.Clock:
			case p.Leader < 0:
				c.byTopic[name.Topic] = fmt.Errorf("%s has no leader: start the brokers that are down", name)
			case len(p.ISR) < min(needed, copies):
				c.byTopic[name.Topic] = fmt.Errorf("%s has %d of %d replicas in sync and min.insync.replicas is %d, so Kafka refuses writes: "+
					"start the brokers that are down", name, len(p.ISR), copies, needed)
			case len(p.ISR) < copies:
				degraded = errors.New("some of Kafka's replicas are not in sync, so the loss of another broker may stop writes: start the brokers that are down")
			case needed >= copies && len(resp.Brokers) > 1 && fragile == nil:
				fragile = fmt.Errorf("the loss of one broker would stop Freshet, because %s has a replication factor of %d and min.insync.replicas=%d: "+
					"give Freshet's topics three replicas with kafka-reassign-partitions.sh", *t.Topic, copies, needed)
			}
		}
	}
	c.Warnings = slices.DeleteFunc(append(c.Warnings, fragile, degraded), func(err error) bool { return err == nil })
	return c
}

// readMinimums brings the minimums up to date if they are old, or if they may decide whether a write succeeds.
func (l *Log) readMinimums(ctx context.Context, metadata *kmsg.MetadataResponse) {
	c, due := &l.checked, time.Since(l.checked.minimumsAt) >= minimumsEvery
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, t := range metadata.Topics {
		due = due || slices.ContainsFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(p.Replicas) })
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: *t.Topic, ConfigNames: []string{"min.insync.replicas"},
		})
	}
	if !due {
		return
	}
	resp, err := req.RequestWith(ctx, l.client)
	if err != nil {
		return // the previous values are kept
	}
	c.minimums, c.minimumsAt = map[string]int{}, time.Now()
	for _, resource := range resp.Resources {
		for _, config := range resource.Configs {
			if config.Name != "min.insync.replicas" || config.Value == nil {
				continue
			}
			if n, err := strconv.Atoi(*config.Value); err == nil {
				c.minimums[resource.ResourceName] = n
			}
		}
	}
}

// noteIDs records the ids of Freshet's topics, and renews the producer of each topic whose id has changed.
func (l *Log) noteIDs(ctx context.Context, topics map[string]Topic) error {
	if err := l.checked.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.checked.lock.Release(1)
	l.checked.at = time.Time{}
	return l.noteIDsLocked(topics)
}

func (l *Log) noteIDsLocked(topics map[string]Topic) error {
	c := &l.checked
	if c.ids == nil {
		c.ids = map[string]TopicID{}
	}
	for name, t := range topics {
		if old, known := c.ids[name]; known && old != t.ID {
			if name == l.Topics.Catalog || name == l.Topics.Deltas {
				return health.Stop("the topic %s was deleted and created again, so the shards in Redis and the index no longer match it: "+
					"load the latest backup with `freshet restore`, under another kafka.prefix and redis.prefix", name)
			}
			if err := l.renewProducer(name); err != nil {
				return err
			}
		}
		c.ids[name] = t.ID
	}
	return nil
}
