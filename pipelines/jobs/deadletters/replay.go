package deadletters

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/repeats"
	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/replays"
	"freshet/sources/events"
	"freshet/sources/registry"
	"freshet/window"
)

const (
	// batchBytes keeps a batch, which is one Kafka record, within the size that brokers accept by default.
	batchBytes = 512 << 10
	// maxHeld is how many events wait in memory for one search of the topics for their earlier copies.
	maxHeld = 500_000
	// writeFor is how long the log may take over one batch.
	writeFor = time.Minute
	// shownFailures is how many of the letters that stay bad an Outcome names.
	shownFailures = 10
)

// Replay reads dead-lettered events again, and counts those that now make sense.
//
// Sending the events to their topic again could not be exact, because a crash could fall between sending
// an event and noting that it was sent. Instead, a replay first appends a batch of letters to the replays
// topic, and then sends the batch's deltas, with its offset there as their sequence id. A replay that finds
// an unfinished batch sends the same deltas again, and the shards drop those that they have seen.
type Replay struct {
	Letters
	Features video.Features
	Filter   Filter
	// Covers, if set, picks the events to replay. The others stay as they are, and so do those that the mapping ignores.
	Covers func(deadletter.Origin, *events.Event) bool
	// DryRun reports what would happen, and writes nothing.
	DryRun bool
	Now    func() time.Time
}

// Outcome accounts for every letter that the filter picked, and for each event of a letter that has several.
type Outcome struct {
	DryRun bool `json:"dry_run"`
	// Counted and Expired were replayed now; the expired are older than every horizon.
	Counted int64 `json:"counted"`
	Expired int64 `json:"expired"`
	// Repeats, Ignored and Erased were marked as replayed, and not counted. The last are of users who were erased.
	Repeats int64 `json:"repeats"`
	Ignored int64 `json:"ignored"`
	Erased  int64 `json:"erased,omitempty"`
	// Before counts the letters that an earlier replay took. Resumed counts the letters of the batch that
	// an earlier replay left unfinished, whether or not the filter picks them.
	Before  int64 `json:"replayed_before"`
	Resumed int64 `json:"resumed"`
	// StillBad are events that cannot be read yet, and Failures the first few with today's reason.
	StillBad int64     `json:"still_bad"`
	Failures []Failure `json:"failures,omitempty"`
	// NotEvents counts the letters of other workers, by worker. Those are videos, and must be corrected at their source.
	NotEvents map[string]int64 `json:"not_events,omitempty"`

	// reach says what is too old.
	reach video.Reach
}

// Failure is a letter that still cannot be decoded.
type Failure struct {
	Origin string `json:"origin"`
	Reason string `json:"reason"`
}

// Lease is a replay that has read the replays topic. Once another replay or recount has written
// to that topic, it can write nothing more, and fails with replays.ErrOvertaken.
type Lease struct {
	Replay
	now     int64 // epoch milliseconds
	readers *readers
	// erasures has the users of the letters that were written before checked, in epoch milliseconds.
	erasures *behaviour.Erasures
	checked  int64
	replayed *replays.Replays
	taken    origins
	// sent has the running totals of the batches before the open one.
	sent    deltas.Sent
	outcome Outcome

	// held has the entries that are not yet written, and heldKeys says whether any has a key.
	held     []heldEntry
	heldKeys bool
}

// heldEntry is an entry with the position of its event in a behaviour topic.
type heldEntry struct {
	replays.Entry
	partition kafka.Partition
	position
}

// Run replays the letters that the topic holds now. With an error, the Outcome says how far it got.
func (r Replay) Run(ctx context.Context) (Outcome, error) {
	lease, err := r.Begin(ctx)
	if err != nil {
		return lease.outcome, err
	}
	return lease.TakeAll(ctx)
}

// Begin reads what earlier replays have done, and finishes one that was cut short.
func (r Replay) Begin(ctx context.Context) (*Lease, error) {
	l := &Lease{Replay: r, erasures: behaviour.NewErasures(r.Archive), outcome: Outcome{DryRun: r.DryRun, NotEvents: map[string]int64{}, reach: r.Features.Reach()}}
	// The clock is checked because it decides which events have expired, and the deltas move the shards' clocks forward to it for good.
	now, err := r.Log.ReadClock(ctx, r.Now)
	if err != nil {
		return l, err
	}
	l.now = now.UnixMilli()
	if l.readers, err = r.newReaders(); err != nil {
		return l, err
	}
	if l.replayed, l.taken, l.sent, err = readTotals(ctx, r.Log); err != nil || l.replayed.Open == nil {
		return l, err
	}
	open := l.replayed.Open
	if err := l.write(ctx, nil); err != nil {
		return l, err
	}
	for _, entry := range open.Entries {
		if len(entry.Event.VideoID) > 0 {
			l.outcome.Resumed++
		}
	}
	return l, nil
}

// Clock returns the reading, in epoch milliseconds, by which the replay decides whether an event is too new.
func (r *Lease) Clock() int64 { return r.now }

// TakeAll replays the letters that the topic holds now.
func (r *Lease) TakeAll(ctx context.Context) (Outcome, error) {
	if err := r.findErased(ctx); err != nil {
		return r.outcome, err
	}
	missing := slices.Clone(r.Filter.Origins)
	err := scan(ctx, r.Log, r.Filter, func(l deadletter.Letter, written time.Time) error {
		missing = slices.DeleteFunc(missing, func(origin string) bool { return names(origin, l) })
		if err := r.take(ctx, l, written); err != nil || len(r.held) < maxHeld && (r.heldKeys || len(r.held) < maxHeld/100) {
			return err
		}
		return r.flush(ctx)
	})
	if err == nil {
		err = r.flush(ctx)
	}
	if err == nil && len(missing) > 0 {
		err = errNoLetter(missing[0])
	}
	return r.outcome, err
}

// Fence proves that nothing else was replayed since Begin. It returns the name of the replays as a source
// of deltas, and a number that is above the offset of every batch so far and below that of every later one.
func (r *Lease) Fence(ctx context.Context) (source string, token int64, err error) {
	batch := &replays.Batch{Clock: window.Minute(r.now), Counters: r.Counters, Offset: r.replayed.Finished()}
	err = r.write(ctx, batch)
	return r.replayed.Source, batch.Offset, err
}

// take holds a letter's events for the next flush, or counts in the outcome why it leaves them out.
// It fails if the schema registry is unavailable.
func (r *Lease) take(ctx context.Context, l deadletter.Letter, written time.Time) error {
	if l.Worker != checkpoints.Worker {
		r.outcome.NotEvents[l.Worker]++
		return nil
	}
	if r.taken.has(l.Origin) {
		r.outcome.Before++
		return nil
	}
	owners, err := r.readers.owners(ctx, l, written, r.now, false)
	if err == nil && written.UnixMilli() >= r.checked {
		err = lookUp(ctx, r.erasures, owners)
	}
	if err != nil {
		return err
	}
	origin, _ := deadletter.ParseOrigin(l.Origin)
	var items []events.Item
	if reader := r.readers.byTopic[origin.Topic]; reader != nil {
		items, err = reader.letter(ctx, l, origin, r.now)
	} else {
		err = fmt.Errorf("events.topics does not list %s, so its mapping is unknown", origin.Topic)
	}
	switch {
	case errors.Is(err, registry.ErrUnavailable):
		return err
	case len(items) <= 1 && anyErased(r.erasures, owners): // takeItem judges each of several by itself
		r.held = append(r.held, heldEntry{Entry: replays.Entry{Origin: l.Origin}})
		r.outcome.Erased++
		return nil
	case err != nil:
		r.stillBad(l.Origin, err)
		return nil
	}
	// Each event is marked by its own origin, so that the good ones count now even if others are still bad.
	whole := true
	for i := range items {
		whole = r.takeItem(origin, &items[i], written) && whole
	}
	if n := len(r.held); whole && (n == 0 || r.held[n-1].Origin != l.Origin) {
		r.held = append(r.held, heldEntry{Entry: replays.Entry{Origin: l.Origin}})
	}
	return nil
}

// takeItem is take for one event of the letter with the given origin. It reports false if the event must wait for a later replay.
func (r *Lease) takeItem(origin deadletter.Origin, item *events.Item, written time.Time) bool {
	element := origin
	element.Place = events.Place{Element: item.Place.Element}.String()
	if place := item.Place.String(); len(place) > len(origin.Place) {
		origin.Place = place
	}
	entry := heldEntry{Entry: replays.Entry{Origin: origin.String()}, partition: origin.Partition, position: position{origin.Offset, item.Place}}
	switch {
	case r.taken.has(entry.Origin), item.Place.Video > 0 && r.taken.has(element.String()):
		r.outcome.Before++
		return true
	case anyErased(r.erasures, []owner{ownerOf(&item.Event, written)}):
		r.outcome.Erased++
	case errors.Is(item.Err, events.ErrIgnored):
		if r.Covers != nil {
			return false
		}
		r.outcome.Ignored++
	case item.Err != nil:
		r.stillBad(entry.Origin, item.Err)
		return false
	case r.Covers != nil && !r.Covers(origin, &item.Event):
		return false
	default:
		entry.Key, _ = repeats.KeyOf(origin.Topic, item, r.Counters)
		_, attrs := r.Features.Needs(&item.Event)
		entry.Event = video.Event{
			TS: item.TS, VideoID: bytes.Clone(item.VideoID), UserID: bytes.Clone(item.UserID), Counts: slices.Clone(item.Counts),
			PositionMS: item.PositionMS, HasPosition: item.HasPosition, Attrs: bytes.Clone(attrs),
		}
	}
	r.held, r.heldKeys = append(r.held, entry), r.heldKeys || entry.Key != 0
	return true
}

func (r *Lease) stillBad(origin string, reason error) {
	r.outcome.StillBad++
	if len(r.outcome.Failures) < shownFailures {
		r.outcome.Failures = append(r.outcome.Failures, Failure{origin, reason.Error()})
	}
}

// flush drops the repeats among the held entries, and writes them all in batches.
func (r *Lease) flush(ctx context.Context) error {
	if r.heldKeys {
		if err := r.dropRepeats(ctx); err != nil {
			return err
		}
	}
	for held := r.held; len(held) > 0; {
		batch, after := &replays.Batch{Clock: window.Minute(r.now), Counters: r.Counters, Features: r.Features}, r.outcome
		for size := 0; len(held) > 0 && size < batchBytes; held = held[1:] {
			entry := held[0].Entry
			batch.Entries = append(batch.Entries, entry)
			size += len(entry.Origin) + len(entry.Event.VideoID) + len(entry.Event.UserID) + len(entry.Event.Attrs) + 64
			switch {
			case len(entry.Event.VideoID) == 0:
			case r.Features.Reach().Expired(window.Minute(entry.Event.TS), batch.Clock):
				after.Expired++
			default:
				after.Counted++
			}
		}
		if err := r.write(ctx, batch); err != nil {
			return err
		}
		r.outcome = after
	}
	r.held, r.heldKeys = nil, false
	return nil
}
