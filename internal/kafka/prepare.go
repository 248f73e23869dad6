package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"freshet/internal/health"
)

// Own describes one of Freshet's own topics, as Prepare would create it.
type Own struct {
	Name       string
	Partitions int
	// Sharded is set if the topic must have exactly that many partitions.
	Sharded bool
	Policy  string
	// Retention is negative if records must never be deleted by age.
	Retention time.Duration
	// Optional is set if Freshet runs without the topic, with a warning, where it may not create it.
	Optional bool
}

// forever is the retention of topics that Freshet trims itself, once a snapshot covers them.
// Kafka must not delete their records by age: a deployment that was off for a week would lose its catalogue.
const forever = -time.Millisecond

// Own lists Freshet's topics, whether they exist or not.
func (l *Log) Own() []Own {
	const day = 24 * time.Hour
	t, s := l.Topics, l.settings
	return []Own{
		{Name: t.Catalog, Partitions: s.Shards, Sharded: true, Policy: "delete", Retention: forever},
		{Name: t.Deltas, Partitions: s.Shards, Sharded: true, Policy: "delete", Retention: forever},
		{Name: t.Snapshots, Partitions: s.Shards, Sharded: true, Policy: "delete", Retention: forever},
		{Name: t.Events, Partitions: s.EventPartitions, Policy: "delete", Retention: s.Retention},
		{Name: t.DeadLetters, Partitions: 1, Policy: "delete", Retention: 30 * day},
		{Name: t.Replays, Partitions: 1, Policy: "delete", Retention: 60 * day}, // outlasts the dead letters that it marks as replayed
		{Name: t.Stale, Partitions: 1, Policy: "delete", Retention: 31 * day},
		{Name: t.Checkpoints, Partitions: 1, Policy: "compact", Retention: forever},
		{Name: t.Meta, Partitions: 1, Policy: "compact", Retention: forever},
		{Name: t.Clock, Partitions: 1, Policy: "delete", Retention: day, Optional: true},
	}
}

func (l *Log) ownNames() (names []string) {
	for _, own := range l.Own() {
		names = append(names, own.Name)
	}
	return names
}

// Prepare creates those of Freshet's topics that are missing and checks the shard count.
// It returns the log id, which changes if the catalog or deltas topic is recreated.
func (l *Log) Prepare(ctx context.Context) (logID string, err error) {
	for {
		topics, err := l.describeOwn(ctx)
		if err != nil {
			return "", err
		}
		created := false
		for _, own := range l.Own() {
			if _, exists := topics[own.Name]; exists {
				continue
			}
			if err := l.create(ctx, own); err == nil {
				created = true
			} else if !own.Optional || !errors.Is(err, ErrRefused) {
				return "", err
			}
		}
		if !created {
			return l.idOf(topics), l.noteIDs(ctx, topics)
		}
		if !health.Sleep(ctx, 20*time.Millisecond) {
			return "", ctx.Err()
		}
	}
}

// ID returns the log id, as Prepare does, but creates no topic. If the catalog or deltas topic
// is missing, the result matches no stored log id.
func (l *Log) ID(ctx context.Context) (string, error) {
	topics, err := l.Describe(ctx, l.Topics.Catalog, l.Topics.Deltas)
	return l.idOf(topics), err
}

func (l *Log) idOf(topics map[string]Topic) string {
	return topics[l.Topics.Catalog].ID.String()[:16] + topics[l.Topics.Deltas].ID.String()[:16]
}

// describeOwn returns those of Freshet's topics that exist, unless one of them cannot be used.
func (l *Log) describeOwn(ctx context.Context) (map[string]Topic, error) {
	resp, err := l.ownMetadata(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := topicsOf(resp)
	if err != nil {
		return nil, err
	}
	for _, own := range l.Own() {
		switch t, exists := topics[own.Name]; {
		case exists && t.ID == TopicID{}:
			return nil, health.Stop("the brokers give the topic %s no id, so Freshet could not tell if a topic were deleted and created again: "+
				"use Kafka 2.8 or later, with inter.broker.protocol.version at 2.8 or later", own.Name)
		case exists && own.Sharded && t.Partitions != own.Partitions:
			return nil, health.Stop("kafka.shards is %d but the topic %s has %d partitions: set it back. "+
				"To change the shard count, take a `freshet backup`, and `freshet restore` it under another kafka.prefix", l.Shards(), own.Name, t.Partitions)
		}
	}
	return topics, nil
}

// ErrRefused means that the brokers will not create a topic, by their policy or for want of permission.
var ErrRefused = errors.New("the brokers refuse to create the topic")

// Plan is how a topic would be created.
type Plan struct {
	Replicas int
	Configs  map[string]*string
	// Omitted names the settings that the brokers refuse and that Freshet can do without.
	Omitted []string
}

// MinInSync is the min.insync.replicas of a topic with so many replicas. It is a majority, unless
// that would be all of them: two copies with a minimum of two would stop at every restart of a broker.
func MinInSync(replicas int) int { return max(1, min(replicas/2+1, replicas-1)) }

// optionalConfig is a topic setting that Freshet can do without, with its values from best to worst.
type optionalConfig struct {
	key    string
	values []int64
}

func (l *Log) optionalConfigs(own Own, replicas int) []optionalConfig {
	optional := []optionalConfig{
		// Only a closed segment is trimmed or compacted, so small ones are best. Managed services set a minimum.
		{"segment.bytes", []int64{32 << 20, 64 << 20, 128 << 20}},
		{"max.message.bytes", []int64{2 << 20}},
		{"min.insync.replicas", []int64{int64(MinInSync(replicas))}},
		{"retention.bytes", []int64{-1}},
	}
	if own.Name == l.Topics.Catalog || own.Name == l.Topics.Deltas {
		// These records move a shard's clock, which never goes back. From Kafka 3.6 on, the broker
		// can turn away a writer whose own clock is far ahead.
		optional = append(optional, optionalConfig{"message.timestamp.after.max.ms", []int64{(10 * time.Minute).Milliseconds()}})
	}
	return optional
}

// Plan asks the brokers which settings they would accept for a topic. It creates nothing.
func (l *Log) Plan(ctx context.Context, own Own) (Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	plan := Plan{Replicas: l.settings.Replicas, Configs: map[string]*string{
		"cleanup.policy": &own.Policy, "retention.ms": number(own.Retention.Milliseconds()),
	}}
	if own.Name == l.Topics.Clock {
		plan.Configs["message.timestamp.type"] = new("LogAppendTime")
	}
	if plan.Replicas == 0 {
		brokers, err := l.admin.ListBrokers(ctx)
		if err != nil {
			return plan, l.unreachable(err)
		}
		plan.Replicas = min(3, len(brokers))
	}
	validate := func(configs map[string]*string) error {
		replies, err := l.admin.ValidateCreateTopics(ctx, int32(own.Partitions), int16(plan.Replicas), configs, own.Name)
		return creationError(own.Name, replies, err)
	}

	optional, best := l.optionalConfigs(own, plan.Replicas), maps.Clone(plan.Configs)
	for _, w := range optional {
		best[w.key] = number(w.values[0])
	}
	err := validate(best)
	if !errors.Is(err, ErrRefused) {
		plan.Configs = best
		return plan, err
	}
	if err := validate(plan.Configs); err != nil {
		return plan, err
	}
	for _, w := range optional {
		for _, value := range w.values {
			plan.Configs[w.key] = number(value)
			if err = validate(plan.Configs); !errors.Is(err, ErrRefused) {
				break
			}
		}
		if errors.Is(err, ErrRefused) {
			delete(plan.Configs, w.key)
			plan.Omitted = append(plan.Omitted, w.key)
		} else if err != nil {
			return plan, err
		}
	}
	return plan, nil
}

func number(n int64) *string { return new(strconv.FormatInt(n, 10)) }

func (l *Log) create(ctx context.Context, own Own) error {
	plan, err := l.Plan(ctx, own)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callFor)
	defer cancel()
	replies, err := l.admin.CreateTopics(ctx, int32(own.Partitions), int16(plan.Replicas), plan.Configs, own.Name)
	return creationError(own.Name, replies, err)
}

// creationError includes the broker's message, since only that says which policy refused the topic.
func creationError(topic string, replies kadm.CreateTopicResponses, err error) error {
	reply := replies[topic]
	switch {
	case err != nil:
		return fmt.Errorf("kafka: create the topic %s: %w", topic, err)
	case reply.Err == nil, errors.Is(reply.Err, kerr.TopicAlreadyExists):
		return nil
	case kerr.IsRetriable(reply.Err):
		return fmt.Errorf("kafka: create the topic %s: %w", topic, reply.Err)
	}
	return fmt.Errorf("%w %s: %w %s", ErrRefused, topic, reply.Err, reply.ErrMessage)
}
