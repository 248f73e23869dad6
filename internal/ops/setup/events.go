package setup

import (
	"slices"

	"freshet/sources/events"
)

// inMostRecords reports whether over half the records have a field. Only such a field can fill a required setting.
func (g *guess) inMostRecords(f *field) bool { return 2*len(f.values) > g.shape.records }

// videoIDs returns the fields that could name an event's video. The likeliest is the one that the most types of event have,
// and then the one with the best name.
func (g *guess) videoIDs() []*field {
	found := videoNames.among(g.free, g.holdsVideos)
	if len(found) == 0 {
		found = vagueVideoNames.among(g.free, g.holdsVideos)
	}
	if len(found) < 2 {
		return found
	}
	scores, kinds := map[*field]int{}, g.kinds(&events.Mapping{})
	for _, f := range found {
		weights := map[string]int{}
		for i, event := range g.shape.events {
			if t := kinds[i].typ; t != "" && event.Value(f.name) != nil && !isQueue(event.Value(f.name), t) {
				weights[t] = map[bool]int{true: 3, false: 2}[t == "play"] // a play breaks a tie
			}
		}
		for _, weight := range weights {
			scores[f] += weight
		}
	}
	slices.SortStableFunc(found, func(a, b *field) int { return scores[b] - scores[a] })
	return found
}

// likeVideoIDs returns all the fields that are named like a video's id, however vaguely, and pass a test.
func (g *guess) likeVideoIDs(fits func(*field) bool) []*field {
	return slices.Concat(videoNames.among(g.free, fits), vagueVideoNames.among(g.free, fits))
}

// holdsVideos reports whether a field could give all the videos of the events that have it.
func (g *guess) holdsVideos(f *field) bool { return f.namesVideos() && !g.shape.hasTwin(f) }

func (f *field) holdsTimes() bool { return f.epochUnit() != "" || f.mostValues(isInstant) }

// times returns the fields that are named like an event's time, and that most events have, alone or else between them.
func (g *guess) times() []*field {
	named, total := timeNames.among(g.free, (*field).holdsTimes), 0
	for _, f := range named {
		total += len(f.values)
	}
	if slices.ContainsFunc(named, g.inMostRecords) || 2*total <= g.shape.records {
		return slices.DeleteFunc(named, func(f *field) bool { return !g.inMostRecords(f) })
	}
	return named
}

// guessEvents fills in what the given mapping leaves unset. It appends any new event types that it proposes to types.
func (g *guess) guessEvents(topic string, m events.Mapping, types *[]string) (events.Mapping, []Choice) {
	f := &m.Fields
	g.recordEnvelope(&m.Each)
	times := g.times()
	byValue := len(times) == 0 && f.TS == ""
	if byValue {
		times = slices.DeleteFunc(slices.Clone(g.free), func(f *field) bool {
			return !g.inMostRecords(f) || !f.holdsTimes() || userNames.distance(f.path) < noMatch || videoNames.distance(f.path) < noMatch
		})
	}
	ts := g.pick("ts", &f.TS, Needed, times)
	if ts != nil {
		if byValue {
			g.record("fields.ts", ts.name, Doubtful, "by its values alone, %s", example(ts))
		}
		if unit := ts.epochUnit(); unit != "" {
			g.recordUnit("time_unit", &m.TimeUnit, unit, Guessed, "by the size of the numbers")
		}
	}
	g.pick("user_id", &f.UserID, Absent, userNames.among(g.free, (*field).isID))
	g.guessVideo(&m)
	if ts != nil && !byValue {
		// One time_unit and one time_zone apply to all the alternatives.
		g.addAlternatives("ts", &f.TS, f.VideoID, timeNames.among(g.free, func(other *field) bool {
			return other.holdsTimes() && other.epochUnit() == ts.epochUnit() && other.mostValues(endsInZone) == ts.mostValues(endsInZone)
		}))
	}
	g.addAlternatives("user_id", &f.UserID, f.VideoID, otherUserNames.among(g.free, (*field).isID))
	g.guessLength("play_ms", &f.PlayMS, playTimeNames, &m)
	g.guessType(topic, &m, types)
	g.guessLength("position_ms", &f.PositionMS, positionNames, &m)
	return m, g.choices
}

// guessLength picks a play time or a position. Source.refine guesses its unit.
func (g *guess) guessLength(key string, setting *string, spellings names, m *events.Mapping) {
	// played have values in a player's events, and listed only in exposures and clicks.
	var played, listed, inMinutes []*field
	// A player may send -1 for a position that it does not know.
	isLength := func(f *field) bool { return len(f.values) > 0 && f.mostValues(isSigned) && f.epochUnit() == "" }
	for _, f := range spellings.among(g.free, isLength) {
		if unit, _ := f.lengthUnit(1000); unit == "minutes" {
			inMinutes = append(inMinutes, f)
		} else if len(g.inPlayer(f, m).values) > 0 {
			played = append(played, f)
		} else {
			listed = append(listed, f)
		}
	}
	f := g.pick(key, setting, Absent, slices.Concat(played, listed))
	if f == nil && !g.given("fields."+key) && len(inMinutes) > 0 {
		g.leaveEmpty(key, setting, "%s is in minutes; only seconds and milliseconds are read", listFields(inMinutes))
	}
	if f == nil || g.given("fields."+key) {
		return
	}
	g.addAlternatives(key, setting, m.Fields.VideoID, slices.DeleteFunc(slices.Clone(played), func(other *field) bool { return !sameUnit(f, other) }))
	for _, other := range played {
		if g.fills(*setting, other.name, m.Fields.VideoID) {
			g.record("fields."+key, *setting, Doubtful, "some events have only %q; if its unit is the same, write %q", other.name, orElse(*setting, other.name))
			break
		}
	}
}

// sameUnit reports whether the names of two lengths show that they have one unit: both state it, or they end alike.
func sameUnit(a, b *field) bool {
	unitA, statedA := a.lengthUnit(1000)
	unitB, statedB := b.lengthUnit(1000)
	return statedA && statedB && unitA == unitB || a.path[len(a.path)-1] == b.path[len(b.path)-1]
}

// inPlayer returns f without the values that it has in exposures and clicks, which happen in a list.
func (g *guess) inPlayer(f *field, m *events.Mapping) *field {
	rest := &field{name: f.name, path: f.path}
	for _, event := range g.shape.events {
		if t := m.TypeValues[event.Text(m.Fields.Type)]; t != "exposure" && t != "click" && event.Text(f.name) != "" {
			rest.values = append(rest.values, event.Text(f.name))
		}
	}
	return rest
}
