package importer

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/pipelines/jobs/behaviour"
	"freshet/sources/dates"
	"freshet/sources/events"
	"freshet/sources/files"
)

// farFuture replaces the clock in the first pass. No real event is later, but a time in the wrong unit,
// such as microseconds read as milliseconds, still is.
var farFuture = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// earliestTime is the first time that the workers accept.
var earliestTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

// Events imports a behaviour log, or resumes an import of it that was interrupted. Unless opts.Again is set, it refuses
// events that were imported before, with ErrImported. With an error, the Summary says how far it got.
func Events(ctx context.Context, log Log, opts Options) (Summary, error) {
	r := newEventImport(opts)
	r.log, r.runID = log, rand.Text()
	err := r.read(ctx, r.write)
	return r.summary, err
}

// ReadEvents gives put the canonical lines that an import would write, without the ids that it would add.
// It keeps no receipt, so a file can be read any number of times.
func ReadEvents(ctx context.Context, opts Options, put func([]kafka.Event) error) (Summary, error) {
	r := newEventImport(opts)
	err := r.read(ctx, func(ctx context.Context) error { return r.secondPass(ctx, r.now, put) })
	return r.summary, err
}

// eventImport is the state of one run.
type eventImport struct {
	opts    Options
	now     time.Time
	mapping events.Mapping
	in      *input
	decoder *events.Decoder
	ids     eventIDs
	erased  *behaviour.Erasures
	lines   []byte
	summary Summary
	// key is that of the events' receipt.
	key string

	// The rest is set only in a run that writes to the log.
	log           Log
	runID, digest string
	receipt       *receipt
	stored        bool
	// checked is when the run last knew that the receipt was its own, and unchecked counts the events since.
	checked   time.Time
	unchecked int
	// lineDecoder reads canonical lines. It is set only in a run that resumes.
	lineDecoder *events.Decoder
}

func newEventImport(opts Options) *eventImport {
	if opts.Counters == nil {
		opts.Counters = video.BuiltinCounters()
	}
	return &eventImport{
		opts: opts, now: opts.now(), mapping: opts.eventMapping(), erased: behaviour.NewErasures(opts.Archive),
		summary: Summary{Kind: "events", Events: map[string]int64{}, reach: opts.Reach},
		ids:     eventIDs{types: uint(len(opts.Counters)) + 1, own: map[[16]byte]uint32{}},
	}
}

// read opens the file, makes the first pass and calls then.
func (r *eventImport) read(ctx context.Context, then func(context.Context) error) error {
	if err := r.open(ctx); err != nil {
		return err
	}
	defer r.in.close()
	if err := r.firstPass(ctx); err != nil {
		return err
	}
	return then(ctx)
}

// open makes the decoder and opens the file.
func (r *eventImport) open(ctx context.Context) (err error) {
	if _, err = dates.NewParser(r.opts.TimeZone, r.opts.DateOrder); err != nil {
		return err // a flag is at fault, not the mapping
	}
	if r.decoder, err = events.NewDecoder(r.mapping, r.opts.Counters); err != nil {
		return fmt.Errorf("events mapping: %w", err)
	}
	r.in, err = openInput(ctx, r.opts, eventFormat(r.mapping))
	return err
}

// write makes the second pass into the log, under a receipt.
func (r *eventImport) write(ctx context.Context) (err error) {
	if r.digest, err = r.in.digest(ctx, r.in.size); err != nil {
		return err
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	// A run that resumes judges times by the clock of the first, so that it accepts the same rows.
	err = r.secondPass(ctx, r.receipt.Started, func(batch []kafka.Event) error {
		if err := r.beforeWrite(ctx, len(batch)); err != nil {
			return err
		}
		if err := r.log.PutEvents(ctx, batch); err != nil {
			return fmt.Errorf("write events: %w", err)
		}
		return nil
	})
	if err == nil {
		err = r.finish(ctx)
	}
	if err != nil && r.stored && !errors.Is(err, errOvertaken) {
		return fmt.Errorf("the import was interrupted, and the same command resumes it: %w", err)
	}
	return err
}

// items returns a row's events, or the reason why it has none.
func (r *eventImport) items(record files.Record, nowMilli int64) []events.Item {
	if record.Err != nil {
		return []events.Item{{Err: record.Err}}
	}
	return r.decoder.Events(record.JSON, nowMilli)
}

// canonical returns an event's lines, which are valid until the next call.
func (r *eventImport) canonical(event *events.Event) []byte {
	r.lines = events.AppendCanonical(r.lines[:0], event, r.opts.Counters)
	return r.lines
}

// firstPass checks the file, and computes its fingerprint and the time shift. It ignores the clock, so that
// a file has the same fingerprint on any day and with any shift.
func (r *eventImport) firstPass(ctx context.Context) error {
	var sum fingerprint
	times := newTimeline(r.now)
	layout, err := r.in.scan(ctx, func(record files.Record) error {
		items := r.items(record, farFuture)
		r.ids.events += uint(len(items))
		for i := range items {
			item := &items[i]
			if errors.Is(item.Err, dates.ErrAmbiguous) {
				return r.in.fault(fmt.Errorf("line %d: %w", record.Line, item.Err))
			}
			if item.Err != nil {
				continue
			}
			if err := r.erased.Note(ctx, item.UserID); err != nil {
				return err
			}
			times.add(item.TS)
			sum.add(r.canonical(&item.Event))
			if len(item.ID) > 0 {
				if err := r.ids.add(&item.Event); err != nil {
					return r.in.fault(err)
				}
			}
		}
		return nil
	})
	if err == nil {
		err = r.erased.Ask(ctx)
	}
	layout.Missing = worthReporting(layout.Missing, r.mapping)
	r.key, r.summary.Layout = sum.key(), layout
	if r.opts.ShiftToNow {
		r.summary.ShiftHours, r.summary.Strays = times.shift()
	}
	return err
}

// secondPass gives put the good events in batches, and accounts for the others.
func (r *eventImport) secondPass(ctx context.Context, clock time.Time, put func([]kafka.Event) error) error {
	out := batch[kafka.Event]{write: func(batch []kafka.Event) error {
		if err := put(batch); err != nil {
			return err
		}
		r.summary.Written += int64(len(batch))
		return nil
	}}
	var position uint
	_, err := r.in.scan(ctx, func(record files.Record) error {
		r.summary.Rows++
		// Setting the clock back by the shift refuses what would be in the future once shifted.
		items := r.items(record, clock.UnixMilli()-r.summary.ShiftHours*hourMillis)
		for i := range items {
			switch lines, err := r.encode(&items[i], position); {
			case errors.Is(err, events.ErrIgnored):
				r.summary.IgnoredEvents++
			case errors.Is(err, errRepeat):
				r.summary.Repeats++
			case err != nil:
				r.summary.reject(record.Line, items[i].Place, err)
			default:
				if err := r.send(&out, &items[i].Event, lines); err != nil {
					return err
				}
			}
			position++
		}
		return nil
	})
	if err != nil {
		return err
	}
	if r.summary.Accepted == 0 {
		return r.in.fault(r.summary.nothingAccepted())
	}
	return out.flush()
}

var (
	errRepeat   = errors.New("the event is a repeat")
	errTooEarly = errors.New("far earlier than the file's other times, so before the year 2000 after the shift")
)

// encode shifts an event, gives it an id, and returns its lines or the reason why it is not written.
func (r *eventImport) encode(item *events.Item, position uint) ([]byte, error) {
	shift := r.summary.ShiftHours * hourMillis
	switch {
	case shift != 0 && errors.Is(item.Err, events.ErrFuture):
		return nil, fmt.Errorf("far later than the file's other times, so after the shift %w", item.Err)
	case item.Err != nil:
		return nil, item.Err
	case item.TS+shift < earliestTime:
		return nil, errTooEarly
	case r.ids.isRepeat(&item.Event):
		return nil, errRepeat
	}
	earliest := min(item.TS, item.TS+shift)
	item.TS += shift
	// A shard may not know of an erasure. One that came after the import began it does know of, and a run that resumes must write the same events.
	if at := r.erased.At(item.UserID); earliest <= at && r.receipt != nil && at <= r.receipt.Started.UnixMilli() {
		item.UserID, item.ID = nil, nil
		r.summary.Erased++
	}
	// A second import of the same events replaces their own ids too, or aggregate might drop them as repeats.
	if r.receipt != nil && (len(item.ID) == 0 || r.receipt.Resume.Twice) {
		item.ID = r.ids.appendID(nil, position)
	}
	return r.canonical(&item.Event), nil
}

// send counts an event, and adds those of its lines to the batch that no earlier run wrote.
func (r *eventImport) send(out *batch[kafka.Event], event *events.Event, lines []byte) error {
	r.count(event)
	minute, now := event.TS/60_000, r.now.Unix()/60
	expired, old := r.opts.Reach.Expired(minute, now), video.Week.Expired(minute, now)
	key := bytes.Clone(event.Key())
	for line := range bytes.Lines(bytes.Clone(lines)) {
		line = line[:len(line)-1]
		if expired {
			r.summary.Expired++
		} else if old {
			r.summary.Old++
		}
		if r.hasLanded(line) {
			r.summary.Resumed++
			r.summary.Written++
		} else if err := out.add(len(line), kafka.Event{Key: key, Line: line}); err != nil {
			return err
		}
	}
	return nil
}

func (r *eventImport) count(event *events.Event) {
	r.summary.accept(time.UnixMilli(event.TS).UTC())
	typed := false
	for c, n := range event.Counts {
		if c == video.PlayMS {
			r.summary.PlayMS += n
		} else if n > 0 {
			r.summary.Events[r.opts.Counters[c]] += n
			typed = true
		}
	}
	if !typed {
		r.summary.Events[video.Progress]++
	}
}
