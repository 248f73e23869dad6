package simulation

// This file works out every figure from the list of events, one event at a time, and shares no code with the workers.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"freshet/internal/features"
	"freshet/internal/kafka"
)

// act is one event that must be counted.
type act struct {
	video, user, surface, counter string
	at                            time.Time
	playMS                        int64
	// partition and offset say where its record is.
	partition kafka.Partition
	offset    int64
	// early is set if a process without the features may have read it, and doubtful if retention may have deleted it unread.
	early, doubtful bool
}

type horizon struct {
	name string
	unit time.Duration
	// span counts units, the present one included. It is 0 for all time.
	span int
}

var weekHorizons = []horizon{{"1h", time.Minute, 60}, {"24h", time.Hour, 24}, {"7d", time.Hour, 168}}

func (o options) horizons() []horizon {
	list := slices.Clone(weekHorizons)
	if o.month {
		list = append(list, horizon{"30d", day, 30})
	}
	if o.allTime {
		list = append(list, horizon{name: "all"})
	}
	return list
}

func (o options) longest() horizon { return o.horizons()[len(o.horizons())-1] }

// start returns the earliest time in the horizon.
func (h horizon) start(now time.Time) time.Time {
	if h.span == 0 {
		return time.Time{}
	}
	return now.Truncate(h.unit).Add(-time.Duration(h.span-1) * h.unit)
}

// The weight of each type of event in a profile, and how many pairs of a minute and a video a profile is made from.
var weights = map[string]float64{"click": 1, "play": 1, "like": 3}

const profilePairs = 200

// figures are those of one video, author or user, by names such as "24h click", "surface:home 7d play" and "tag food".
type figures map[string]float64

func (f figures) add(prefix string, a act) {
	f[prefix+" "+a.counter]++
	f[prefix+" play_ms"] += float64(a.playMS)
}

// expectation is what the figures must be at one time.
type expectation struct {
	*model
	now time.Time
	// counted reports whether an event is in the figures that depend on an option.
	counted func(a act, option string) bool
	// strays are plays that may have left a viewer behind, and nothing else.
	strays []act
}

// in yields the events in a horizon that belong to a subject, and were counted under an option if one is given.
func (e expectation) in(h horizon, option string, acts []act, belongs func(act) bool) (found []act) {
	for _, a := range acts {
		// A longer horizon has at least what the week has.
		longer := h.name
		if !a.at.Before(weekHorizons[2].start(e.now)) {
			longer = ""
		}
		if belongs(a) && !a.at.Before(h.start(e.now)) && e.counted(a, option) && e.counted(a, longer) {
			found = append(found, a)
		}
	}
	return found
}

func (e expectation) video(id string) figures {
	f, belongs := figures{}, func(a act) bool { return a.video == id }
	for _, h := range e.w.horizons() {
		for _, a := range e.in(h, "", e.acts, belongs) {
			f.add(h.name, a)
		}
		for _, a := range e.in(h, "by:surface", e.acts, belongs) {
			if !slices.Contains(listedSurfaces, a.surface) {
				a.surface = "other"
			}
			if e.w.surfaces {
				f.add("surface:"+a.surface+" "+h.name, a)
			}
		}
		seen := map[string]bool{"": true}
		for _, a := range e.in(h, "viewers", slices.Concat(e.acts, e.strays), belongs) {
			if e.w.viewers && a.counter == "play" && !seen[a.user] {
				seen[a.user] = true
				f[h.name+" viewers"]++
			}
		}
	}
	return f
}

func (e expectation) author(id string) figures {
	f := figures{}
	for _, h := range e.w.horizons() {
		for _, a := range e.in(h, "", e.acts, func(a act) bool { return e.w.authors && e.catalogue[a.video].AuthorID == id }) {
			f.add(h.name, a)
		}
	}
	return f
}

func (e expectation) user(id string) figures {
	f, belongs := figures{}, func(a act) bool { return e.w.users && a.user == id && a.at.After(e.erased[id]) }
	for _, h := range e.w.horizons() {
		for _, a := range e.in(h, "users", e.acts, belongs) {
			f.add(h.name, a)
		}
	}
	liked := e.in(e.w.longest(), "users", e.acts, func(a act) bool { return belongs(a) && a.counter != "exposure" })
	slices.SortFunc(liked, func(a, b act) int {
		return cmp.Or(b.at.Truncate(time.Minute).Compare(a.at.Truncate(time.Minute)), strings.Compare(b.video, a.video))
	})
	pairs := map[string]bool{}
	for _, a := range liked {
		pairs[fmt.Sprint(a.at.Unix()/60, " ", a.video)] = true
		if len(pairs) > profilePairs {
			e.w.tally.add(forgot)
			break
		}
		if v, present := e.catalogue[a.video]; present {
			f["author "+v.AuthorID] += weights[a.counter]
			for _, tag := range v.Tags {
				f["tag "+tag] += weights[a.counter]
			}
		}
	}
	return f
}

// bounds returns the least and the most that may have been counted. They are the same unless the features were turned on
// midway, retention overtook the workers, or a recount had to take viewers out. since is what Freshet says of each option.
func (m *model) bounds(now time.Time, since map[string]int64) (least, most expectation) {
	sure := func(a act, option string) bool {
		from, optional := since[option]
		return !a.doubtful && (!a.early || !optional || !a.at.Add(-m.w.slack()).Before(time.Unix(60*from, 0)))
	}
	return expectation{m, now, sure, nil}, expectation{m, now, func(act, string) bool { return true }, m.miscounted}
}

func between(what string, got, least, most figures) error {
	for _, name := range slices.Sorted(func(yield func(string) bool) { maps.Keys(got)(yield); maps.Keys(most)(yield) }) {
		if got[name] < least[name] || got[name] > most[name] {
			return fmt.Errorf("%s has %s %v, want from %v to %v", what, name, got[name], least[name], most[name])
		}
	}
	return nil
}

// shown is the part of a document, or of an answer of the API, that has figures.
type shown struct {
	Stats map[string]map[string]float64
	By    map[string]map[string]map[string]map[string]float64
}

func (s shown) figures() figures {
	f := figures{}
	add := func(prefix string, stats map[string]map[string]float64) {
		for horizon, counts := range stats {
			for counter, n := range counts {
				f[prefix+horizon+" "+counter] = n
			}
		}
	}
	add("", s.Stats)
	for dimension, values := range s.By {
		for value, stats := range values {
			add(dimension+":"+value+" ", stats)
		}
	}
	return f
}

// compareFeatures checks each video, author and user. It asks for one at a time, since the answer's "since" must hold for any request.
func (m *model) compareFeatures() error {
	settings, now := m.w.settings(), m.w.now()
	reader := features.Reader{Source: m.store, Counters: counters, Features: settings.Features(), Weights: settings.WeightsOf(counters)}
	for _, s := range m.subjects() {
		q := map[string]features.Request{
			"video": {Videos: []string{s.id}}, "author": {Authors: []string{s.id}}, "user": {Users: []string{s.id}, Profiles: true},
		}[s.kind]
		answer, err := reader.Read(m.w.t.Context(), q, now.Unix()/60)
		if err != nil {
			return err
		}
		if err := m.compareSubject(s, answer, now); err != nil {
			return fmt.Errorf("%w, at minute %d and counted since %v", err, now.Unix()/60, answer.Since)
		}
	}
	return nil
}

func (m *model) compareSubject(s subject, answer features.Answer, now time.Time) error {
	var found features.Subject
	var want func(expectation, string) figures
	profile := figures{}
	switch s.kind {
	case "video":
		if _, present := m.catalogue[s.id]; present != (answer.Videos[0] != nil) {
			return fmt.Errorf("%v is %+v, and the catalogue is %v", s, answer.Videos[0], m.catalogue)
		} else if !present {
			return nil
		}
		found, want = answer.Videos[0].Subject, expectation.video
	case "author":
		found, want = answer.Authors[0], expectation.author
	case "user":
		found, want = answer.Users[0].Subject, expectation.user
		for prefix, list := range map[string][]features.Weighted{"tag ": answer.Users[0].Tags, "author ": answer.Users[0].Authors} {
			for _, item := range list {
				profile[prefix+item.Name] = item.Weight
			}
		}
	}
	var got struct {
		shown
		Features map[string]int
	}
	text := fmt.Sprintf(`{"stats":%s,"by":%s,"features":%s}`, found.Stats.AppendJSON(nil), found.Stats.AppendByJSON(nil), cmp.Or(string(found.Imported), "null"))
	check(m.w.t, json.Unmarshal([]byte(text), &got))
	if !maps.Equal(got.Features, m.imported[s]) {
		return fmt.Errorf("%v has the imported features %v, want %v", s, got.Features, m.imported[s])
	}
	maps.Copy(profile, got.figures())
	least, most := m.bounds(now, answer.Since)
	m.since[s] = answer.Since
	return between(fmt.Sprint(s), profile, want(least, s.id), want(most, s.id))
}
