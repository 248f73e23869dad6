package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// idNames match the names that SDKs give an event's id, the likeliest first. They apply to a bareName.
var idNames = []*regexp.Regexp{
	regexp.MustCompile(`(^|\.)((event|evt|message|msg|insert|dedupe?|idempotency)\.?(id|uuid|guid|key)|eid)$`),
	regexp.MustCompile(`^((meta|metadata|header|payload|data)\.)?((log|record|unique)id|uuid|guid|id)$`),
}

// inEntry matches a path that leads through an array. An id there is the entry's, and not the event's.
var inEntry = regexp.MustCompile(`\.\d+\.`).MatchString

var notInNames = regexp.MustCompile(`[^a-z.]`)

// bareName returns a path in lower case, with only its letters and dots.
func bareName(name string) string { return notInNames.ReplaceAllString(strings.ToLower(name), "") }

// idUse says how well a field serves as the events' id. An event with a list of videos counts once.
type idUse struct {
	events, missing int
	// Of the events that have the id of an earlier one, repeats are its copies, and clashes are different events.
	repeats, clashes int
}

// unique reports whether at most 1% of the ids clash.
func (u idUse) unique() bool { return 100*u.clashes <= u.events-u.missing }

func (v *Evidence) useOfID(idOf func(*sighting) string) (u idUse) {
	first := map[string]*sighting{}
	for i := range v.events {
		s := &v.events[i]
		if s.place.Video > 1 {
			continue
		}
		u.events++
		id := idOf(s)
		old := first[id]
		switch {
		case id == "":
			u.missing++
		case old == nil:
			first[id] = s
		case old.view() == s.view() && old.Type == s.Type:
			// A collector may stamp each copy with its own time, so a later record's time may differ.
			if old.PositionMS == s.PositionMS && slices.Equal(old.Counts, s.Counts) && (old.TS == s.TS || old.record != s.record) {
				u.repeats++
			} else {
				u.clashes++
			}
		case old.TS != s.TS || old.view().user != s.view().user:
			// At one instant, a user's events may share an id: they are one event that was split by video or by type.
			u.clashes++
		}
	}
	return u
}

// EventID returns the field that seems to hold the events' ids, or "", and how many events it shows to be repeats.
func (v *Evidence) EventID() (field string, repeats int) {
	ranks, mapped := map[string]int{}, slices.Concat(v.mapping.Sources())
	for _, s := range v.events {
		for _, name := range s.fields.Paths() {
			if _, known := ranks[name]; !known {
				bare := bareName(name)
				ranks[name] = slices.IndexFunc(idNames, func(r *regexp.Regexp) bool { return r.MatchString(bare) })
			}
		}
	}
	maps.DeleteFunc(ranks, func(name string, rank int) bool { return rank < 0 || slices.Contains(mapped, name) || inEntry(name) })
	names := slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], len(a)-len(b), cmp.Compare(a, b)) })
	for _, name := range names[:min(len(names), 16)] {
		// An id that the collector gives each copy shows no repeats, so the sender's id wins over it.
		u := v.useOfID(func(s *sighting) string { return s.fields.Text(name) })
		if 2*u.missing < u.events && u.unique() && (field == "" || u.repeats > repeats) {
			field, repeats = name, u.repeats
		}
	}
	return field, repeats
}

// lookalikes counts the events that have the user, video, time and counts of an earlier one.
func (v *Evidence) lookalikes() (n int) {
	seen := map[string]bool{}
	for _, s := range v.events {
		all := fmt.Sprintf("%q %q %d %d %d", s.UserID, s.VideoID, s.TS, s.Counts, s.PositionMS)
		if seen[all] && len(s.UserID) > 0 {
			n++
		}
		seen[all] = true
	}
	return n
}
