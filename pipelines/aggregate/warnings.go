package aggregate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deadletter"
)

const (
	// The dead-letter warning weighs events by how recent they are. An event's weight halves with every halfLifeEvents
	// that follow it in its partition, and with every halfLife between it and the latest event of its topic.
	halfLifeEvents = 1000
	halfLife       = time.Minute
	// The dead-letter warning ends deadLettersFor after a topic's last event, and the warning of a gap ends gapFor after the gap.
	deadLettersFor, gapFor = time.Hour, 24 * time.Hour
	warnEvery              = 2 * time.Second
)

// reason is the weighted count of the dead letters whose reasons differ only in their values, with one of those texts.
type reason struct {
	example string
	weight  float64
}

// reasons is keyed by deadletter.KindOf.
type reasons map[string]reason

func (all reasons) add(text string, weight float64) {
	kind := deadletter.KindOf(text)
	all[kind] = reason{text, all[kind].weight + weight}
}

func (all reasons) commonest() (top reason) {
	for _, kind := range slices.Sorted(maps.Keys(all)) {
		if all[kind].weight > top.weight {
			top = all[kind]
		}
	}
	return top
}

// fading returns the weight that is left to an event after the given milliseconds.
func fading(millis int64) float64 {
	return math.Exp2(-float64(max(0, millis)) / float64(halfLife.Milliseconds()))
}

// recentAfter adds the batch, which closed at the given time, to the weighted counts of a partition's recent events.
func (b *batcher) recentAfter(old checkpoints.Recent, closed int64) checkpoints.Recent {
	read := float64(b.tally.Read) + float64(b.forward.Events)
	weight := fading(closed-old.At) * math.Exp2(-read/halfLifeEvents)
	all := reasons{}
	all.add(old.Reason, float64(old.ForReason)*weight)
	for _, r := range b.reasons {
		all.add(r.example, r.weight)
	}
	now := checkpoints.Recent{
		At:   closed,
		Read: float32(float64(old.Read)*weight + read),
		Dead: float32(float64(old.Dead)*weight + float64(b.tally.DeadLettered)),
	}
	if top := all.commonest(); top.weight >= 0.01 {
		now.Reason, now.ForReason = top.example, float32(top.weight)
	} else {
		now.Dead = 0
	}
	return now
}

// warn keeps the warnings about dead letters, gaps and short look-backs current until ctx ends. It reads the group's commits,
// so it covers other processes' partitions too, and is correct at once after a restart.
func (w *Worker) warn(ctx context.Context) {
	for ok := true; ok; ok = health.Tick(ctx, warnEvery) {
		// The partitions' owners report the errors: that Kafka does not answer, or that a checkpoint is unreadable.
		if committed, _ := checkpoints.Committed(ctx, w.Log); committed != nil {
			w.setWarnings(committed)
		}
	}
	w.setWarnings(nil)
}

func (w *Worker) setWarnings(committed map[kafka.Partition]checkpoints.Checkpoint) {
	byTopic := map[string][]checkpoints.Checkpoint{}
	for _, p := range slices.SortedFunc(maps.Keys(committed), func(a, b kafka.Partition) int { return cmp.Compare(a.Number, b.Number) }) {
		byTopic[p.Topic] = append(byTopic[p.Topic], committed[p])
	}
	for topic := range w.Topics {
		w.Report.About(topic).Warn(deadLetterWarning(topic, byTopic[topic], w.Now()))
		w.Report.About("gap in " + topic).Warn(gapWarning(byTopic[topic], w.Now()))
		w.Report.About("repeats in " + topic).Warn(lookBackWarning(topic, byTopic[topic], w.Now()))
	}
}

// deadLetterWarning returns a warning if most of a topic's recent events were dead-lettered.
func deadLetterWarning(topic string, partitions []checkpoints.Checkpoint, now time.Time) error {
	var latest int64
	for _, p := range partitions {
		latest = max(latest, p.Recent.At)
	}
	var read, dead float64
	all := reasons{}
	for _, p := range partitions {
		weight := fading(latest - p.Recent.At)
		read += float64(p.Recent.Read) * weight
		dead += float64(p.Recent.Dead) * weight
		all.add(p.Recent.Reason, float64(p.Recent.ForReason)*weight)
	}
	if dead <= read/2 || now.Sub(time.UnixMilli(latest)) > deadLettersFor {
		return nil
	}
	return fmt.Errorf("%.0f%% of the recent events in %s were dead-lettered, most often because: %s. "+
		"Correct the events or their mapping, and then run `freshet deadletters replay`",
		100*dead/read, topic, cmp.Or(all.commonest().example, "see `freshet deadletters list`"))
}

func gapWarning(partitions []checkpoints.Checkpoint, now time.Time) error {
	var latest checkpoints.Checkpoint
	for _, p := range partitions {
		if p.GapAt > latest.GapAt {
			latest = p
		}
	}
	at := time.UnixMilli(latest.GapAt)
	if now.Sub(at) > gapFor {
		return nil
	}
	return fmt.Errorf("counts may be too low since %s: %s. Send those events again if you still have them",
		at.UTC().Format(time.RFC3339), latest.LastGap)
}

// lookBackWarning returns a warning if a topic's events come so fast that their ids are forgotten too soon.
func lookBackWarning(topic string, partitions []checkpoints.Checkpoint, now time.Time) error {
	var shortest *checkpoints.LookBack
	for _, p := range partitions {
		l := &p.LookBack
		if l.CoveredMS < l.WithinMS && now.UnixMilli()-p.Recent.At < l.WithinMS && (shortest == nil || l.CoveredMS < shortest.CoveredMS) {
			shortest = l
		}
	}
	if shortest == nil {
		return nil
	}
	return fmt.Errorf("repeats in %s are dropped only within %s, and not the %s of events.repeats.within. "+
		"Raise events.repeats.max_ids, give the topic more partitions, or shorten the span",
		topic, (time.Duration(shortest.CoveredMS) * time.Millisecond).Round(time.Second), time.Duration(shortest.WithinMS)*time.Millisecond)
}
