package simulation

import (
	"time"

	"freshet/internal/kafka"
	"freshet/pipelines/aggregate"
	historyworker "freshet/pipelines/history"
	indexworker "freshet/pipelines/index"
	"freshet/pipelines/stats"
)

// keptFor is how long the brokers keep events, and the offsets of a group that has no members.
const keptFor = 8 * day

// What retention did, for the tally.
const (
	trimmedEvents action = "events were trimmed"
	trimmedShards action = "the shards' logs were trimmed"
	forfeited     action = "retention overtook the workers"
)

// expire is retention at its most eager, short of overtaking a worker: it deletes every event that
// the workers have committed, and compacts the checkpoint store. Events with ids stay, since a new owner reads them again.
func (w *world) expire() {
	w.brokers.Compact()
	if w.repeats {
		return
	}
	done := w.committed(aggregate.Name)
	if w.watching {
		stored := w.committed(historyworker.Name)
		for p := range done {
			done[p] = min(done[p], stored[p])
		}
	}
	w.dropEvents(done)
}

// committed returns where a worker's group stands in the events.
func (w *world) committed(worker string) kafka.Positions {
	commits, err := w.client.Committed(w.t.Context(), worker)
	check(w.t, err)
	at := kafka.Positions{}
	for p, commit := range commits {
		if p.Topic == w.client.Topics.Events && commit.Offset > 0 {
			at[p] = commit.Offset
		}
	}
	return at
}

func (w *world) dropEvents(before kafka.Positions) {
	for p, offset := range before {
		check(w.t, w.client.Drop(w.t.Context(), p, offset))
	}
}

// outage stops every process for a long time. If that outlasts retention, the brokers delete all
// events, read or not, and the groups' offsets, and the operator starts again with --accept-gaps.
func (w *world) outage(d time.Duration) {
	w.end()
	time.Sleep(2 * sessionTimeout) // so that the groups are empty
	w.pass(d)
	// The model cannot tell which positions a gap takes from a history. And a partition that was
	// never counted is like a new deployment's, which starts where the topic does.
	var forfeit int64
	if d >= keptFor && !w.watching && !w.repeats && len(w.committed(aggregate.Name)) == w.kafka.EventPartitions {
		ends, err := w.client.Ends(w.t.Context(), w.client.Topics.Events)
		check(w.t, err)
		forfeit = w.sent
		w.doubt(w.committed(aggregate.Name))
		w.dropEvents(ends)
		w.brokers.Compact()
		deleted, err := w.client.Admin().DeleteGroups(w.t.Context(), w.client.Group(aggregate.Name), w.client.Group(stats.Name), w.client.Group(indexworker.Name))
		check(w.t, err)
		w.log.Info("retention deleted all events, and the groups", "ends", ends, "refused", deleted.Error())
		w.tally.add(forfeited)
	}
	w.locked(func() {
		w.off, w.forfeit, w.slots[2] = false, forfeit, nil
		w.start(0)
		w.start(1)
	})
}

// noteTrimming adds to the tally what has been trimmed in this world.
func (w *world) noteTrimming() {
	for what, topic := range map[action]string{trimmedEvents: w.client.Topics.Events, trimmedShards: w.client.Topics.Deltas} {
		starts, err := w.client.Starts(w.t.Context(), topic)
		check(w.t, err)
		if starts[kafka.Partition{Topic: topic}] > 0 {
			w.tally.add(what)
		}
	}
}
