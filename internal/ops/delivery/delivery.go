// Package delivery checks that the counts which were sent to the shards are the counts that they received.
//
// Each source of deltas keeps a running total of counts per shard, and each delta carries that total before and after
// it. So when a later delta arrives, the shard itself notices that one is missing. If none has arrived since,
// the loss shows here: the shard has applied all of its log, yet has not reached the source's total.
//
// The check reads no record and takes a few requests, however large the deployment is.
package delivery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

// Source is what one sender of deltas had sent when it had read up to an offset.
type Source struct {
	Name   string
	Offset int64
	Sent   deltas.Sent
}

// Goal is what the sources had sent at one moment, and where each shard's partition of the deltas topic ended just after.
type Goal struct {
	sources []Source
	logID   string
	topic   string
	ends    kafka.Positions
}

// Now returns the goal for all that the aggregate worker has committed, and for further sources that were read before the call.
func Now(ctx context.Context, log *kafka.Log, further ...Source) (*Goal, error) {
	committed, err := checkpoints.Committed(ctx, log)
	if err != nil {
		return nil, err
	}
	return From(ctx, log, committed, further...)
}

// From is Now for a caller that has already read checkpoints.Committed.
func From(ctx context.Context, log *kafka.Log, committed map[kafka.Partition]checkpoints.Checkpoint, further ...Source) (g *Goal, err error) {
	g = &Goal{sources: slices.Clone(further), topic: log.Topics.Deltas}
	for partition, c := range committed {
		if c.Tally.Counted > 0 {
			g.sources = append(g.sources, Source{c.Source(partition), c.Offset, c.Sent})
		}
	}
	slices.SortFunc(g.sources, func(a, b Source) int { return strings.Compare(a.Name, b.Name) })
	// A source commits only after the brokers have its deltas, so ends that are read after the commits cover them all.
	if g.ends, err = log.Ends(ctx, g.topic); err != nil {
		return nil, err
	}
	g.logID, err = log.ID(ctx)
	return g, err
}

// Loss is what one shard lacks from one source.
type Loss struct {
	Shard  int    `json:"shard"`
	Source string `json:"source"`
	// Counts is the number of events; an event of several types counts once for each. With more than 64 shards it
	// is an upper bound, since shards then share totals.
	Counts int64 `json:"counts"`
	// The events lie between the source's offsets Start and End, and were sent no later than By.
	Start int64     `json:"start"`
	End   int64     `json:"end"`
	By    time.Time `json:"by"`
}

func (l Loss) String() string {
	return fmt.Sprintf("%d counts from offsets %d to %d of %s never arrived", l.Counts, l.Start, l.End, l.Source)
}

// Report is the result of a check. It leaves out what is older than every horizon.
type Report struct {
	// Lost is the sum of the Losses, which are those of the last 7 days.
	Lost   int64  `json:"lost"`
	Losses []Loss `json:"losses,omitempty"`
	// Older are the earlier losses that a longer horizon still lacks. They are no error, since all time would never be rid of one.
	Older []Loss `json:"older,omitempty"`
	// Since, if set, is the time before which a loss could have gone unnoticed, because a release that
	// keeps no totals was at work until then.
	Since time.Time `json:"since,omitzero"`
	// Unchecked lists the sources whose latest counts were sent or received by a release that keeps no totals.
	Unchecked []string `json:"unchecked,omitempty"`
	// Behind is how many shards have yet to reach the goal. Their latest losses are not yet known.
	Behind int `json:"behind,omitempty"`
}

// Err describes the losses with the remedy, or returns nil if there are none.
func (r Report) Err() error {
	if r.Lost == 0 {
		return nil
	}
	latest := slices.MaxFunc(r.Losses, func(a, b Loss) int { return a.By.Compare(b.By) })
	return fmt.Errorf("%d counts that were sent never reached the shards, the latest by %s, so totals are too low for up to 7 days, and longer in 30d and all. "+
		"Kafka has lost records of the deltas topic: look for an unclean leader election or a lost disk. "+
		"`freshet verify` lists the offsets of the events, and `freshet backfill --recount` restores those that the topics still hold",
		r.Lost, latest.By.Format(time.RFC3339))
}

// Check reads the shards' states and compares them with the goal.
func (g *Goal) Check(ctx context.Context, store *shard.Store, now time.Time) (Report, error) {
	states, err := store.States(ctx)
	if err != nil {
		return Report{}, err
	}
	return g.Compare(states, now), nil
}

// Compare returns what the shards lack of the goal, as of the given time.
func (g *Goal) Compare(states shard.States, now time.Time) Report {
	c := check{now: window.Minute(now.UnixMilli()), unchecked: map[string]bool{}}
	for n, state := range states {
		if state.Head.LogID != g.logID {
			c.Behind++
			continue
		}
		c.reach = max(c.reach, state.Head.Features.Reach())
		for _, name := range slices.Sorted(maps.Keys(state.SequenceIDs)) {
			account := state.SequenceIDs[name].Account
			c.addLoss(n, name, account.Lost)
			if account.Unchecked > 0 {
				c.uncheckedUntil(minuteEnd(account.Unchecked))
			}
		}
		if state.Head.Offsets.Deltas < g.ends[kafka.Partition{Topic: g.topic, Number: int32(n)}] {
			c.Behind++
			continue
		}
		for _, source := range g.sources {
			c.checkTail(n, source, state.SequenceIDs[source.Name])
		}
	}
	for _, source := range g.sources {
		if !source.Sent.Kept() {
			c.unchecked[source.Name] = true
		} else if source.Sent.Since > 0 {
			c.uncheckedUntil(time.UnixMilli(source.Sent.Since).UTC())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.unchecked)) {
		c.Unchecked = append(c.Unchecked, partitionOf(name))
	}
	return c.Report
}

// check collects a Report.
type check struct {
	Report
	now       int64
	reach     video.Reach
	unchecked map[string]bool
}

// checkTail looks for a loss after the last delta that a shard received.
func (c *check) checkTail(shard int, source Source, received video.Received) {
	if !source.Sent.Kept() || received.End > source.Offset { // a delta newer than the goal has arrived, so the shard itself has noted any loss
		return
	}
	lacks, known := received.Lacks(source.Sent.From, source.Sent.To(shard))
	if !known {
		c.unchecked[source.Name] = true
	}
	c.addLoss(shard, source.Name, video.Loss{Counts: lacks, Start: max(source.Sent.From, received.End), End: source.Offset, Clock: source.Sent.Clock})
}

func (c *check) addLoss(shard int, source string, loss video.Loss) {
	switch l := (Loss{shard, partitionOf(source), loss.Counts, loss.Start, loss.End, minuteEnd(loss.Clock)}); {
	case loss.Counts <= 0 || c.reach.Expired(loss.Clock, c.now):
	case video.Week.Expired(loss.Clock, c.now):
		c.Older = append(c.Older, l)
	default:
		c.Lost, c.Losses = c.Lost+loss.Counts, append(c.Losses, l)
	}
}

// uncheckedUntil notes that a loss before the given time could have gone unnoticed.
func (c *check) uncheckedUntil(at time.Time) {
	if at.After(c.Since) && !c.reach.Expired(window.Minute(at.UnixMilli()), c.now) {
		c.Since = at
	}
}

func minuteEnd(minute int64) time.Time { return time.Unix(60*(minute+1), 0).UTC() }

// partitionOf leaves the topic's id out of a source's name.
func partitionOf(source string) string {
	partition, _, _ := strings.Cut(source, "@")
	return partition
}
