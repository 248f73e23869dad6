package doctor

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sources/events"
)

// This file judges an event's two lengths of time, its position and its play time, by their values as they were sent.

var (
	inSeconds = regexp.MustCompile(`(?:[_.](?i:s|secs?|seconds?)|[a-z](?:S|Secs?|Seconds?))$`)
	inMillis  = regexp.MustCompile(`(?:[_.](?i:ms|msec|millis|milliseconds)|[a-z](?:Ms|MS|Msec|Millis|Milliseconds))$`)
)

// maxSlot is the highest number that is taken for a slot in a list.
const maxSlot = 200

// inList reports whether an event happened in a list of videos, and not in a player.
func (s *sighting) inList() bool {
	return (s.Type == video.Exposure || s.Type == video.Click) && s.Counts[video.Play] == 0
}

// Slots returns the types whose positions look like slots in a list.
func (v *Evidence) Slots() (types []string) {
	field, small := v.mapping.Names().PositionMS, map[string]poll{}
	for i := range v.events {
		s := &v.events[i]
		if n := s.fields.Number(field); n > 0 && s.inList() {
			p := small[v.typeName(s)]
			p.add(n <= maxSlot && n == math.Trunc(n))
			small[v.typeName(s)] = p
		}
	}
	maps.DeleteFunc(small, func(_ string, p poll) bool { return !p.agrees(1) })
	return slices.Sorted(maps.Keys(small))
}

// Unit returns the unit that the position's or the play time's field seems to have, s or ms, and why. It returns "" if
// the sample does not show it. durations has what the catalogue knows of the videos, in milliseconds.
func (v *Evidence) Unit(field string, durations map[string]int64) (unit, why string) {
	names := v.mapping.Names()
	var values, playTimes []float64
	// Each poll counts the values that show one sign of being seconds.
	var fractions, withinDuration, belowPlayTime, followsClock poll
	last := map[view]*sighting{}
	for i := range v.events {
		s := &v.events[i]
		n := s.fields.Number(field)
		if n == 0 || field == names.PositionMS && s.inList() {
			continue
		}
		values = append(values, n)
		fractions.add(n != math.Trunc(n))
		if ms := durations[string(s.VideoID)]; ms > 0 {
			withinDuration.add(n <= 2*float64(ms)/1000)
		}
		if field == names.PlayMS {
			continue
		}
		if played := s.fields.Number(names.PlayMS); played > 0 {
			playTimes = append(playTimes, played)
			belowPlayTime.add(100*n < played)
		}
		if old := last[s.view()]; old != nil && len(s.UserID) > 0 && s.TS-old.TS >= 1000 && s.TS-old.TS <= 120_000 && n > old.fields.Number(field) {
			followsClock.add(100*(n-old.fields.Number(field)) < float64(s.TS-old.TS))
		}
		last[s.view()] = s
	}
	namedMillis := slices.ContainsFunc(events.Paths(field), inMillis.MatchString)
	switch {
	case len(values) == 0:
	case slices.ContainsFunc(events.Paths(field), inSeconds.MatchString) && !namedMillis:
		return "s", "its name says so"
	case withinDuration.agrees(5):
		return "s", "as milliseconds, its values would all be within the first moments of the catalogue's videos"
	case belowPlayTime.agrees(5) && quantile(playTimes, 0.5) >= 1000:
		return "s", "its values are hundreds of times smaller than the play times"
	case followsClock.agrees(5):
		return "s", "it advances by about one for each second of the events' time"
	case withinDuration.all >= 5 && 2*withinDuration.passed < withinDuration.all:
		return "ms", "as seconds, most of its values would be far beyond the end of the catalogue's videos"
	case followsClock.all >= 5 && 2*followsClock.passed < followsClock.all:
		return "ms", "it advances by hundreds for each second of the events' time"
	case 5*fractions.passed >= fractions.all && quantile(values, 0.5) < 7200 && !namedMillis:
		return "s", "its values have fractions"
	case len(values) >= 10 && quantile(values, 0.9) < 1000:
		return "s", "as milliseconds, nearly all its values would be under a second"
	}
	return "", ""
}

// PlayTime is what a sample shows of its play times.
type PlayTime struct {
	// Types are those whose events carry one. A record that counts as a play by a flag is a play.
	Types []string
	// Running is set if a progress event's play time is the total of its view so far.
	Running bool
	// Totals are the values of the type field whose play time sums up that of a view's other events, and TotalTypes their types.
	Totals, TotalTypes []string
}

// PlayTime looks at the play times, whether the mapping adds them or not.
func (v *Evidence) PlayTime() (p PlayTime) {
	names, views, seen := v.mapping.Names(), map[view][]*sighting{}, map[identity]bool{}
	played := func(s *sighting) float64 { return s.fields.Number(names.PlayMS) }
	for i := range v.events {
		s := &v.events[i]
		if played(s) == 0 || len(s.ID) > 0 && seen[s.identity()] {
			continue
		}
		seen[s.identity()] = true
		if s.Counts[video.Play] > 0 {
			p.Types = append(p.Types, v.counters[video.Play])
		} else {
			p.Types = append(p.Types, v.typeName(s))
		}
		if len(s.UserID) > 0 {
			views[s.view()] = append(views[s.view()], s)
		}
	}
	// grows polls whether a progress event's play time exceeds that of the one before. sumsUp polls, for each value of the type
	// field, whether its play time is at least the sum of those before it in the view.
	type kind struct{ value, typ string }
	var grows poll
	sumsUp := map[kind]poll{}
	for _, all := range views {
		slices.SortStableFunc(all, func(a, b *sighting) int { return cmp.Compare(a.TS, b.TS) })
		sum := 0.0
		for i, s := range all[1:] {
			old, value := all[i], s.fields.Text(names.Type)
			sum += played(old)
			if value != old.fields.Text(names.Type) {
				key := kind{value, v.typeName(s)}
				total := sumsUp[key]
				total.add(played(s) >= sum)
				sumsUp[key] = total
			} else if s.Type < 0 && s.TS > old.TS {
				grows.add(played(s) > played(old))
			}
		}
	}
	for key, total := range sumsUp {
		if total.agrees(3) {
			p.Totals, p.TotalTypes = append(p.Totals, key.value), append(p.TotalTypes, key.typ)
		}
	}
	slices.Sort(p.Totals)
	p.Types, p.Running = slices.Compact(slices.Sorted(slices.Values(p.Types))), grows.agrees(5)
	return p
}

// checkLengths looks for units and positions that the mapping reads without an error, and wrongly.
func (e Events) checkLengths(rec *recorder, v *Evidence, durations map[string]int64) {
	m, names := e.Mapping, e.Mapping.Names()
	for _, length := range [][3]string{{"position_unit", m.PositionUnit, names.PositionMS}, {"play_unit", m.PlayUnit, names.PlayMS}} {
		setting, unit, field := length[0], length[1], length[2]
		if seen, why := v.Unit(field, durations); seen == "s" && unit == "" {
			rec.add(Warning, setting, "Set "+setting+" to s"+e.where()+", or to ms if that is right.", "%s of %s is read as milliseconds, but looks like seconds: %s", field, e.Topic, why)
		}
	}
	if slots := v.Slots(); len(slots) > 0 && len(m.PositionTypes) == 0 {
		rec.add(Warning, "position_types", "Set position_types to [play, progress]"+e.where()+".",
			"in the %s events of %s, %s looks like a slot in a list, and would replace the user's watch position", strings.Join(slots, " and "), e.Topic, names.PositionMS)
	}
}

// playTimeNames match the bareName of a play time.
var playTimeNames = regexp.MustCompile(`(^|\.)(watched|played|(watch|watched|play|played)(time|duration)|time(played|watched))(ms|s|secs?|seconds)?$`)

// unreadPlayTime returns a field of the progress events that looks like a play time, or "".
func (v *Evidence) unreadPlayTime() string {
	numbers, positions := map[string]bool{}, events.Paths(v.mapping.Names().PositionMS)
	for _, s := range v.events {
		for _, name := range s.fields.Paths() {
			if s.Type < 0 && s.fields.Number(name) > 0 && !slices.Contains(positions, name) {
				numbers[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		if playTimeNames.MatchString(bareName(name)) {
			return name
		}
	}
	return ""
}

// checkPlayTime looks for play time that is lost, or added many times over.
func (e Events) checkPlayTime(rec *recorder, v *Evidence) {
	m, names := e.Mapping, e.Mapping.Names()
	p, added := v.PlayTime(), slices.Contains(m.PlayTimeTypes, video.Progress)
	othersAdd := slices.ContainsFunc(v.events, func(s sighting) bool { return s.Counts[video.PlayMS] > 0 })
	// A type that ends a view is rare, so the sample may lack the one that adds the play time.
	unsampled := func(t string) bool {
		return t != "play" && !slices.ContainsFunc(v.events, func(s sighting) bool { return v.typeName(&s) == t })
	}
	switch {
	case len(p.Types) == 0 && m.Fields.PlayMS == "":
		if field := v.unreadPlayTime(); field != "" {
			rec.add(Warning, "play_time_types", "Set fields.play_ms to "+field+" and play_time_types to [progress]"+e.where()+`, or fields.play_ms to "-".`,
				"the progress events of %s seem to carry a play time in %s, which nothing adds", e.Topic, field)
		}
	case !slices.Contains(p.Types, video.Progress):
		// A heartbeat may also have been given a counter of its own.
		own := slices.DeleteFunc(p.Types, func(t string) bool { return slices.Index(v.counters, t) < video.Builtin })
		if list := strings.Join(own, ", "); list != "" && !othersAdd && len(m.PlayTimeTypes) == 0 {
			rec.add(Warning, "play_time_types", "Set play_time_types to ["+list+"]"+e.where()+", or to those of them that report time not yet reported.",
				"the events of type %s in %s carry a play time in %s that nothing adds, so play_ms stays 0", list, e.Topic, names.PlayMS)
		}
	case p.Running && added:
		rec.add(Warning, "play_time_types", "Take progress out of play_time_types"+e.where()+", or map fields.play_ms to the time since the last event.",
			"%s in the progress events of %s looks like a running total, so adding them all counts too much", names.PlayMS, e.Topic)
	case added, othersAdd && len(m.PlayTimeTypes) > 0, slices.ContainsFunc(m.PlayTimeTypes, unsampled):
	case p.Running:
		rec.add(Note, "play_time_types", "If an event ends each view, give it a type of its own and list that in play_time_types"+e.where()+".",
			"%s in the progress events of %s is not added, and should not be, since it looks like a running total", names.PlayMS, e.Topic)
	case othersAdd:
		rec.add(Note, "play_time_types", "If the plays' time does not include it, set play_time_types to [play, progress]"+e.where()+".",
			"the progress events of %s carry a play time in %s, but only that of plays is added", e.Topic, names.PlayMS)
	default:
		rec.add(Warning, "play_time_types", "Set play_time_types to [progress]"+e.where()+".",
			"the progress events of %s carry a play time in %s that nothing adds, so play_ms stays 0", e.Topic, names.PlayMS)
	}
}
