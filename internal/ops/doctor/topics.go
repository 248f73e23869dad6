package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"freshet/internal/kafka"
)

const (
	// minRetention is the shortest outage that an input topic or the binlog should cover.
	minRetention = 24 * time.Hour
	// largestBatch is the size of the largest record batch that the Kafka client sends.
	largestBatch = 1_000_012
)

// topic describes an existing topic. Its config is empty if the user may not read it.
type topic struct {
	kadm.TopicDetail
	config
}

func (t topic) alter(setting string) string {
	return "kafka-configs.sh --bootstrap-server BROKER --alter --topic " + t.Topic + " --add-config " + setting
}

// checkTopic checks what matters for every topic, the user's permissions and the partitions' health, and returns the topic.
// found and missing are both false if the brokers would not describe it.
func (e *kafkaExam) checkTopic(ctx context.Context, name, resource string, needs ...kadm.ACLOperation) (t topic, found, missing bool) {
	// Ask for one topic at a time, because one forbidden topic fails the whole request.
	cluster, err := e.admin.Metadata(kadm.WithAuthorizedOps(ctx), name)
	t.TopicDetail = cluster.Topics[name]
	err = errors.Join(err, t.Err)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return t, false, true
	case isDenied(err):
		e.add(Error, "permissions", aclFix(lacking([]kadm.ACLOperation{kadm.OpDescribe}, needs...), resource), "this user may not see the topic %s", name)
		return t, false, false
	case e.failed(err, "topics", "describe the topic "+name):
		return t, false, false
	}
	if lacks := lacking(t.AuthorizedOperations, needs...); len(lacks) > 0 {
		e.add(Error, "permissions", aclFix(lacks, resource), "this user lacks %s on the topic %s", listSome(lacks), name)
	}
	if t.config, err = configOf(e.admin.DescribeTopicConfigs(ctx, name)); err != nil {
		e.add(Note, "topic_settings", aclFix([]string{"DescribeConfigs"}, resource), "the settings of %s were not checked: %v", name, err)
	}

	copies, inSync, leaderless := e.brokerCount, e.brokerCount, 0
	for _, p := range t.Partitions {
		copies, inSync = min(copies, len(p.Replicas)), min(inSync, len(p.ISR))
		if p.Leader < 0 {
			leaderless++
		}
	}
	const revive = "Start the brokers that are down, and see kafka-topics.sh --describe --under-replicated-partitions."
	switch needed := int(t.number("min.insync.replicas", 1)); {
	case leaderless > 0:
		e.add(Error, "offline", revive, "%s has %s with no leader", name, count(leaderless, "partition"))
	case inSync < needed && inSync < len(t.Partitions[0].Replicas):
		e.add(Error, "offline", revive, "%s has a partition with %d in-sync replicas and needs %d, so writes are refused", name, inSync, needed)
	case needed > len(t.Partitions[0].Replicas):
		e.add(Error, "min_insync", t.alter(fmt.Sprint("min.insync.replicas=", kafka.MinInSync(copies))),
			"%s has min.insync.replicas=%d but %s, so that many never confirm a write", name, needed, count(copies, "replica"))
	case inSync < copies:
		e.add(Warning, "offline", revive, "%s has a partition with %d of %d replicas in sync", name, inSync, copies)
	case copies == 1 && e.brokerCount > 1:
		e.add(Warning, "replication", "Add replicas with kafka-reassign-partitions.sh.", "%s has one replica, though there are %d brokers", name, e.brokerCount)
	case copies > 1 && needed == copies:
		e.add(Warning, "min_insync", "Add replicas with kafka-reassign-partitions.sh, or run "+t.alter(fmt.Sprint("min.insync.replicas=", kafka.MinInSync(copies))),
			"%s needs all of its %d replicas for a write, so it stops whenever one of their brokers does", name, copies)
	case copies >= 3 && needed == 1 && len(t.config) > 0:
		e.add(Warning, "min_insync", t.alter("min.insync.replicas=2"), "%s has min.insync.replicas=1, so an acknowledged record may be on one broker alone", name)
	}
	if t.config["unclean.leader.election.enable"] == "true" {
		e.add(Warning, "unclean_election", t.alter("unclean.leader.election.enable=false"),
			"%s allows unclean leader election, which can take back records that were counted", name)
	}
	return t, true, false
}

func (e *kafkaExam) ownTopics(ctx context.Context) {
	resource := "--resource-pattern-type prefixed --topic " + e.Settings.Prefix + "."
	var absent []kafka.Own
	present := 0
	for _, own := range e.log.Own() {
		needs := []kadm.ACLOperation{kadm.OpRead, kadm.OpWrite}
		if own.Sharded {
			needs = append(needs, kadm.OpDelete) // Freshet deletes the records that a snapshot covers
		}
		switch t, found, missing := e.checkTopic(ctx, own.Name, resource, needs...); {
		case found:
			present++
			e.ownTopic(own, t)
		case missing:
			absent = append(absent, own)
		case ctx.Err() != nil:
			return
		}
	}
	if present > 0 {
		e.ok("own_topics", "%s of %s.* found", count(present, "topic"), e.Settings.Prefix)
	}
	if len(absent) == 0 {
		return
	}
	if e.Settings.Replicas > e.brokerCount {
		e.add(Error, "replicas", fmt.Sprintf("Set kafka.replicas to %d or less, or start the other brokers.", e.brokerCount),
			"kafka.replicas is %d, but the cluster has %s", e.Settings.Replicas, count(e.brokerCount, "broker"))
		return
	}
	e.checkCreation(ctx, absent, resource)
}

// checkCreation has the brokers validate the same requests with which `freshet run` would create the topics.
func (e *kafkaExam) checkCreation(ctx context.Context, absent []kafka.Own, resource string) {
	replicas := 0
	for _, own := range absent {
		plan, err := e.log.Plan(ctx, own)
		level := errorIf(!own.Optional)
		switch {
		case isDenied(err):
			e.add(level, "permissions", aclFix([]string{"Create"}, resource), "this user may not create the topic %s", own.Name)
		case errors.Is(err, kafka.ErrRefused):
			e.add(level, "create", "Set kafka.prefix, kafka.shards, kafka.replicas and kafka.retention to what the cluster allows.", "%v", err)
		case e.failed(err, "create", "ask whether topics can be created"):
		case len(plan.Omitted) > 0:
			e.add(Note, "create", "", "the brokers refuse Freshet's value of %s, so their own default will apply", listSome(plan.Omitted))
		}
		if err != nil {
			return
		}
		replicas = plan.Replicas
	}
	e.ok("own_topics", "freshet run will create %s named %s.*, with %s", count(len(absent), "topic"), e.Settings.Prefix, count(replicas, "replica"))
	if replicas == 2 || replicas == 1 && e.brokerCount > 1 {
		e.add(Warning, "replicas", "Start three brokers before the first run, and leave kafka.replicas at 0.",
			"with %s, an acknowledged record can be on one broker alone", count(replicas, "replica"))
	}
}

func (e *kafkaExam) ownTopic(own kafka.Own, t topic) {
	if own.Sharded && len(t.Partitions) != own.Partitions {
		e.add(Error, "partitions", fmt.Sprintf("If the deployment was made with %[1]d shards, set kafka.shards to %[1]d. "+
			"If partitions were added since, restore a backup under another kafka.prefix; that is also how to change the shard count.", len(t.Partitions)),
			"%s has %s, but kafka.shards is %d", own.Name, count(len(t.Partitions), "partition"), own.Partitions)
	}
	policy := cmp.Or(t.config["cleanup.policy"], own.Policy)
	if policy != own.Policy {
		e.add(Error, "cleanup_policy", t.alter("cleanup.policy="+own.Policy), "%s has cleanup.policy=%s; it needs %s alone", own.Name, policy, own.Policy)
	}
	if strings.Contains(policy, "delete") {
		level, loss := Warning, "records go sooner than Freshet expects"
		if own.Retention < 0 {
			level, loss = Error, "Kafka may delete what the shards are rebuilt from"
		}
		wanted := own.Retention.Milliseconds()
		if kept := t.number("retention.ms", -1); kept >= 0 && (wanted < 0 || kept < wanted) {
			e.add(level, "retention", t.alter(fmt.Sprint("retention.ms=", wanted)), "%s has retention.ms=%d, so %s", own.Name, kept, loss)
		}
		if kept := t.number("retention.bytes", -1); kept >= 0 {
			e.add(level, "retention", t.alter("retention.bytes=-1"), "%s has retention.bytes=%d, so %s", own.Name, kept, loss)
		}
	}
	if kind := cmp.Or(t.config["message.timestamp.type"], "LogAppendTime"); own.Name == e.log.Topics.Clock && kind != "LogAppendTime" {
		e.add(Warning, "clock", t.alter("message.timestamp.type=LogAppendTime"), "%s has message.timestamp.type=%s, so a host with a wrong clock is not noticed", own.Name, kind)
	}
	if most := t.number("max.message.bytes", largestBatch); most < largestBatch {
		e.add(Error, "message_size", t.alter("max.message.bytes=2097152"), "%s has max.message.bytes=%d, and would refuse a full batch", own.Name, most)
	}
}

// inputs examines the user's own topics.
func (e *kafkaExam) inputs(ctx context.Context) {
	for _, name := range slices.Concat(e.Behaviour, e.Catalogue) {
		t, found, missing := e.checkTopic(ctx, name, "--topic "+name, kadm.OpRead)
		if missing {
			e.add(Error, "topic_missing", "Create it, or correct its name"+e.suggest(ctx, name)+".", "the topic %s does not exist", name)
		}
		if !found {
			continue
		}
		e.ok("topic", "%s has %s", name, count(len(t.Partitions), "partition"))
		policy := t.config["cleanup.policy"]
		if strings.Contains(policy, "compact") && slices.Contains(e.Behaviour, name) {
			e.add(Error, "compacted", t.alter("cleanup.policy=delete"), "%s is compacted, so an event can be dropped for a later one with its key before it is counted", name)
		}
		if !strings.Contains(policy, "delete") {
			continue
		}
		if kept := t.number("retention.ms", -1); kept >= 0 && kept < minRetention.Milliseconds() {
			e.add(Warning, "retention", t.alter("retention.ms=604800000"), "%s keeps records for %v, so a longer outage loses some", name, time.Duration(kept)*time.Millisecond)
		}
		if kept := t.number("retention.bytes", -1); kept >= 0 {
			e.add(Note, "retention", t.alter("retention.bytes=-1"), "%s keeps %d bytes of each partition, so a burst shortens the outage that it outlasts", name, kept)
		}
	}
}

// suggest returns a clause that names a topic with a similar name, or "" if there is none.
func (e *kafkaExam) suggest(ctx context.Context, name string) string {
	topics, _ := e.admin.ListTopics(ctx) // the fix is still useful without a suggestion
	best, nearest := "", 4
	for _, other := range topics.Names() {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other)); d < nearest {
			best, nearest = "; there is a topic "+other, d
		}
	}
	return best
}
