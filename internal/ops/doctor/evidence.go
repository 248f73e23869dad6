package doctor

import (
	"errors"
	"slices"
	"time"

	"freshet/internal/video"
	"freshet/sources/events"
)

// maxSampledEvents bounds the events of a sample, whose records may each hold thousands.
const maxSampledEvents = 50_000

// Record is a Kafka record converted to JSON, or the error of that conversion.
type Record struct {
	JSON []byte
	Err  error

	Partition int32
	Key       []byte
	Time      time.Time
}

// Evidence is a sample of events, each both as a mapping decodes it and as it was sent. Both doctor's warnings and
// init's guesses are drawn from it, so that they agree.
type Evidence struct {
	mapping  events.Mapping
	counters video.Counters
	records  []Record
	// events has those that the mapping reads, and those that it refuses only because they are ahead of the clock.
	events []sighting
}

// sighting is one decoded event, with where it came from and its fields as they were sent.
type sighting struct {
	events.Event
	// record is an index of Evidence.records.
	record int
	place  events.Place
	fields Fields
}

// view is a user's events on one video.
type view struct{ user, video string }

func (s *sighting) view() view { return view{string(s.UserID), string(s.VideoID)} }

// identity is what the copies of an event have in common.
type identity struct {
	view
	id  string
	typ int
}

func (s *sighting) identity() identity { return identity{s.view(), string(s.ID), s.Type} }

// TryEvents decodes records as the aggregate worker would.
func TryEvents(records []Record, m events.Mapping, counters video.Counters) (Trial, error) {
	v := &Evidence{mapping: m, counters: counters}
	trial := Trial{Evidence: v}
	decoder, err := events.NewDecoder(m, counters)
	if err != nil {
		return trial, err
	}
	now, seen := time.Now().UnixMilli(), map[identity]bool{}
	for i, record := range records {
		if trial.Tried >= maxSampledEvents {
			break
		}
		v.records = records[:i+1]
		items := []events.Item{{Err: record.Err}}
		if record.Err == nil {
			items = decoder.Events(record.JSON, now)
		}
		var elements []Fields
		for _, item := range items {
			s := sighting{Event: item.Event, record: i, place: item.Place}
			if item.Err == nil || errors.Is(item.Err, events.ErrFuture) {
				s.VideoID, s.UserID, s.ID = slices.Clone(s.VideoID), slices.Clone(s.UserID), slices.Clone(s.ID)
				s.Counts, s.Attrs = slices.Clone(s.Counts), slices.Clone(s.Attrs)
				if elements == nil {
					elements = Unfold(record.JSON, m.Each)
				}
				if n := max(0, item.Place.Element-1); n < len(elements) {
					s.fields = elements[n]
				}
				v.events = append(v.events, s)
			}
			trial.Tried++
			switch {
			case errors.Is(item.Err, events.ErrIgnored):
				trial.Ignored++
			case item.Err != nil:
				trial.refuse(item.Err)
			case len(s.ID) > 0 && seen[s.identity()]:
				trial.Repeats++
			default:
				seen[s.identity()], trial.Events = true, append(trial.Events, s.Event)
			}
		}
	}
	return trial, nil
}

// VideoIDs returns the events' videos. Those of events in a player come first, since their durations show a position's unit.
func (v *Evidence) VideoIDs() []string {
	var played, listed []string
	for _, s := range v.events {
		if s.inList() {
			listed = append(listed, string(s.VideoID))
		} else {
			played = append(played, string(s.VideoID))
		}
	}
	return append(played, listed...)
}

// typeName returns the name of an event's own type.
func (v *Evidence) typeName(s *sighting) string {
	if s.Type < 0 {
		return video.Progress
	}
	return v.counters[s.Type]
}

// quantile returns the value that the given share of the values does not exceed, or 0 if there are none.
func quantile(values []float64, share float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(share*float64(len(values)))]
}

// poll counts how many cases pass a test.
type poll struct{ passed, all int }

func (p *poll) add(passed bool) {
	p.all++
	if passed {
		p.passed++
	}
}

// agrees reports whether there are at least so many cases, and nine in ten of them pass.
func (p poll) agrees(least int) bool { return p.all >= least && 10*p.passed >= 9*p.all }
