package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/files"
)

// shownRejections is how many rejections a Summary keeps.
const shownRejections = 10

// Summary is the result of an import.
type Summary struct {
	// Kind is "videos", "events", "features" or "entries".
	Kind string `json:"kind"`
	// Rows leaves out blank rows, title rows and headers.
	Rows int64 `json:"rows"`
	// These four add up to Rows, except that an array or a list counts once for each of its events.
	Accepted      int64 `json:"accepted"`
	Rejected      int64 `json:"rejected"`
	IgnoredEvents int64 `json:"ignored,omitempty"`
	Repeats       int64 `json:"repeats,omitempty"`
	// Written counts the videos, events or rows of features that the log acknowledged. One row can be several events.
	Written int64 `json:"written"`
	// Resumed counts those of Written that an earlier run had written.
	Resumed int64 `json:"resumed,omitempty"`
	// Events counts the events of the accepted rows by type, and PlayMS adds up their play time.
	Events map[string]int64 `json:"events,omitempty"`
	PlayMS int64            `json:"play_ms,omitempty"`
	// Expired counts the events that are older than the retention. They are written, and count in no horizon.
	Expired int64 `json:"expired"`
	// Erased counts the events that were imported without their user, or the rows of features that were left out, because the user was erased.
	Erased int64 `json:"erased,omitempty"`
	// Old counts the other events that are older than 7 days. They count only in the longer horizons.
	Old int64 `json:"old,omitempty"`
	// Features has the types of each name's values. Values counts those that are set, and Removals the empty ones.
	Features map[string][]string `json:"features,omitempty"`
	Values   int64               `json:"values,omitempty"`
	Removals int64               `json:"removals,omitempty"`
	// DryRun is set if nothing was to be written.
	DryRun bool `json:"dry_run,omitempty"`
	// ShiftHours was added to every time. Strays counts the rows that were too far after the rest to affect the shift.
	ShiftHours int64 `json:"shift_hours"`
	Strays     int64 `json:"strays,omitempty"`
	// First and Last bound the accepted times, after the shift.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	files.Layout
	// Warnings say what the user should check in the mapping.
	Warnings []string `json:"warnings,omitempty"`
	// Rejections holds the first few bad rows.
	Rejections []Rejection `json:"rejections,omitempty"`

	reach video.Reach
}

// Rejection is a bad row, or a bad event in a row.
type Rejection struct {
	Line int `json:"line"`
	// Element and Video are positions, from 1, in the row's array of events and in the event's list of videos.
	Element int    `json:"element,omitempty"`
	Video   int    `json:"video,omitempty"`
	Error   string `json:"error"`
}

func (r Rejection) String() string {
	place := fmt.Sprint("line ", r.Line)
	if r.Element > 0 {
		place += fmt.Sprint(", element ", r.Element)
	}
	if r.Video > 0 {
		place += fmt.Sprint(", video ", r.Video)
	}
	return place + ": " + r.Error
}

// accept counts a video or an event, whose time may be zero.
func (s *Summary) accept(t time.Time) {
	s.Accepted++
	if t.IsZero() {
		return
	}
	if s.First.IsZero() || t.Before(s.First) {
		s.First = t
	}
	if t.After(s.Last) {
		s.Last = t
	}
}

func (s *Summary) reject(line int, place events.Place, reason error) {
	s.Rejected++
	if len(s.Rejections) < shownRejections {
		s.Rejections = append(s.Rejections, Rejection{Line: line, Element: place.Element, Video: place.Video, Error: reason.Error()})
	}
}

func (s *Summary) nothingAccepted() error {
	switch {
	case s.Rejected > 0:
		return fmt.Errorf("no row was accepted, of %d; %s", s.Rows, s.Rejections[0])
	case s.IgnoredEvents > 0:
		return fmt.Errorf("no row was accepted, of %d: the mapping ignores all their events", s.Rows)
	}
	return errors.New("the file has a header and no rows")
}

// namesOf lists the first of the features that have values of a type.
func (s Summary) namesOf(kind string) string {
	const shown = 20
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Features)), func(name string) bool { return !slices.Contains(s.Features[name], kind) })
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}

// String returns the summary for people, without a final newline.
func (s Summary) String() string {
	p := message.NewPrinter(language.English) // groups thousands
	verb, count, what := "Imported", s.Written, s.Kind
	if s.Kind == "features" {
		count, what = s.Values, "values"
	}
	if s.DryRun {
		verb = "Would import"
	}
	first := p.Sprintf("%s %d %s from %d rows: %d accepted, %d rejected", verb, count, what, s.Rows, s.Accepted, s.Rejected)
	if s.IgnoredEvents > 0 {
		first += p.Sprintf(", %d ignored", s.IgnoredEvents)
	}
	if s.Repeats > 0 {
		first += p.Sprintf(", %d repeated", s.Repeats)
	}
	lines := []string{first + "."}
	add := func(label, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("  %-9s", label)+p.Sprintf(format, args...))
	}
	if s.Resumed > 0 {
		add("resumed", "%d of the %s had been written by an earlier run", s.Resumed, s.Kind)
	}
	var types []string
	for _, name := range slices.Sorted(maps.Keys(s.Events)) {
		types = append(types, p.Sprintf("%s %d", name, s.Events[name]))
	}
	if len(types) > 0 {
		add("types", "%s", strings.Join(types, ", "))
	}
	for _, kind := range kindNames {
		if names := s.namesOf(kind); names != "" {
			add(kind, "%s", names)
		}
	}
	if s.Removals > 0 {
		add("empty", "%d values, each of which removes any that was imported under its name", s.Removals)
	}
	if !s.First.IsZero() {
		add("times", "%s to %s", s.First.Format(time.RFC3339), s.Last.Format(time.RFC3339))
	}
	if s.ShiftHours != 0 {
		add("shift", "%+d hours", s.ShiftHours)
	}
	if s.Strays > 0 {
		add("strays", "%d, too far after the other rows to decide the shift", s.Strays)
	}
	hint := ""
	if s.ShiftHours == 0 {
		hint = "; --shift-to-now moves an old log to the present"
	}
	if s.Erased > 0 && s.Kind == "features" {
		add("erased", "%d rows were left out, since their users were erased after the file was written", s.Erased)
	} else if s.Erased > 0 {
		add("erased", "%d events count only for their videos, since their users have been erased", s.Erased)
	}
	if s.Expired > 0 && s.Kind == "entries" {
		add("expired", "%d entries are older than cassandra.retention, and were left out", s.Expired)
	} else if s.Expired > 0 {
		days := map[video.Reach]int{video.Week: 7, video.Month: 30}[s.reach]
		add("expired", "%d events are older than the %d-day retention and count in no statistics%s", s.Expired, days, hint)
		hint = ""
	}
	if s.Old > 0 {
		add("old", "%d events are older than 7 days and count only in the longer horizons%s", s.Old, hint)
	}
	if len(s.Ignored) > 0 {
		add("ignored", "columns %s", strings.Join(s.Ignored, ", "))
	}
	if len(s.Missing) > 0 {
		add("missing", "columns %s, which the mapping names", strings.Join(s.Missing, ", "))
	}
	if s.ShortRows > 0 {
		add("short", "%d rows, from line %s, lack their last cells, which were read as empty", s.ShortRows, fmt.Sprint(s.FirstShortLine))
	}
	for _, warning := range s.Warnings {
		add("warning", "%s", warning)
	}
	for _, r := range s.Rejections {
		add("rejected", "%s", r)
	}
	if more := s.Rejected - int64(len(s.Rejections)); more > 0 {
		add("rejected", "%d more", more)
	}
	return strings.Join(lines, "\n")
}
