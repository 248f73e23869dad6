package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/topics/deadletter"
	"freshet/sources/events"
	"freshet/sources/mysql"
)

// SampleSize is about how many records or rows a mapping is guessed from, and how many of a topic it is tried on.
const SampleSize = 500

// Trial is the result of decoding a sample with a mapping.
type Trial struct {
	// Tried counts rows or events. A record or an element that gives no event counts as one.
	Tried int
	// Refusals are grouped by kind of error, the most frequent first.
	Refusals []Refusal

	Videos []video.Video
	// Duplicates are the ids for which a query gave several rows. They are among the refused.
	Duplicates []string
	// Events are those that would be counted. Repeats and Ignored are the numbers of the others that are not refused.
	Events           []events.Event
	Repeats, Ignored int
	Evidence         *Evidence
}

// Refusal is one kind of error, with the message of the first record that had it.
type Refusal struct {
	Reason string
	Count  int
	kind   string
}

func (t *Trial) addVideo(v *video.Video, err error) {
	t.Tried++
	if err != nil {
		t.refuse(err)
	} else {
		t.Videos = append(t.Videos, *v)
	}
}

func (t *Trial) refuse(err error) {
	kind := deadletter.KindOf(err.Error())
	i := slices.IndexFunc(t.Refusals, func(r Refusal) bool { return r.kind == kind })
	if i < 0 {
		i, t.Refusals = len(t.Refusals), append(t.Refusals, Refusal{Reason: err.Error(), kind: kind})
	}
	t.Refusals[i].Count++
	slices.SortStableFunc(t.Refusals, func(a, b Refusal) int { return cmp.Compare(b.Count, a.Count) })
}

// Read returns the number of rows or events that were neither refused nor ignored.
func (t *Trial) Read() int { return len(t.Videos) + len(t.Events) + t.Repeats }

// Refused returns the number that would be dead letters.
func (t *Trial) Refused() int { return t.Tried - t.Read() - t.Ignored }

// Fails reports whether at least half of what is not ignored is refused, which means that the mapping is wrong rather than
// a few records.
func (t *Trial) Fails() bool { return t.Refused() > 0 && t.Refused() >= t.Read() }

// Account says what became of the sample, as in "90 of 100 events". what names the sample.
func (t *Trial) Account(what string) string {
	text := fmt.Sprintf("%d of %d %s", t.Read(), t.Tried, what)
	if t.Repeats+t.Ignored > 0 {
		text += fmt.Sprintf(" (%d counted, %s, %d ignored, %d refused)", len(t.Events), count(t.Repeats, "repeat"), t.Ignored, t.Refused())
	}
	return text
}

// Worst returns the few most frequent refusals.
func (t *Trial) Worst() []Refusal { return t.Refusals[:min(len(t.Refusals), 3)] }

// report records the trial's findings. what names the sample, and fix returns the remedy for an error message.
func (t *Trial) report(rec *recorder, what string, fix func(reason string) string) {
	level := errorIf(t.Fails())
	for _, r := range t.Worst() {
		rec.add(level, "mapping", fix(r.Reason), "%d of %d %s are refused, as in: %s", r.Count, t.Tried, what, r.Reason)
	}
	if rest := t.Refusals[len(t.Worst()):]; len(rest) > 0 {
		rec.add(Note, "mapping", "", "in all, %d of %d %s are refused, for %d reasons", t.Refused(), t.Tried, what, len(t.Refusals))
	}
	if t.Tried == 0 {
		rec.add(Note, "sample", "", "there are no %s yet on which to try the mapping", what)
	} else if !t.Fails() {
		rec.ok("sample", "the mapping reads %s", t.Account(what))
	} else if t.Ignored > 0 {
		rec.add(Note, "sample", "", "the mapping reads %s", t.Account(what))
	}
}

// LookUp finds the distinct ids among the first 100 in the catalogue. It returns the duration of each video that is
// there, in milliseconds or 0, and how many it looked up.
func LookUp(ctx context.Context, catalogue MySQL, ids []string) (durations map[string]int64, asked int, err error) {
	const most = 100
	ids = slices.Compact(slices.Sorted(slices.Values(ids[:min(len(ids), most)])))
	source, err := mysql.Open(catalogue.Settings, catalogue.Mapping)
	if err != nil {
		return nil, 0, err
	}
	defer source.Close()
	rows, err := source.Lookup(ctx, ids)
	durations = map[string]int64{}
	for id, row := range rows {
		durations[id] = 0
		if row.Video != nil {
			durations[id] = row.Video.DurationMS
		}
	}
	return durations, len(ids), err
}
