package setup

import (
	"slices"

	"freshet/internal/ops/doctor"
	"freshet/sources/events"
)

// inMostRecords reports whether over half the records have a field. Only such a field can fill a required setting.
func (g *guess) inMostRecords(f *field) bool { return 2*len(f.values) > g.shape.records }

// videoIDs returns the fields that could name an event's video. The likeliest is the one that the most kinds of event have,
// since a mapping reads one field for all of them, and then the one with the best name.
func (g *guess) videoIDs() []*field {
	whole := func(f *field) bool { return f.namesVideos() && !g.shape.hasTwin(f) }
	found := videoNames.among(g.free, whole)
	if len(found) == 0 {
		found = vagueVideoNames.among(g.free, whole)
	}
	if len(found) < 2 {
		return found
	}
	kinds := map[*field]int{}
	if types := g.typeFields(); len(types) > 0 {
		typeOfValue := map[string]string{}
		for _, value := range types[0].distinct() {
			typeOfValue[value] = typeOf(value)
		}
		for _, f := range found {
			seen := map[string]bool{}
			for _, event := range g.shape.events {
				if t := typeOfValue[event.Text(types[0].name)]; t != "" && event[f.name] != nil {
					seen[t] = true
				}
			}
			for t := range seen {
				kinds[f] += map[bool]int{true: 3, false: 2}[t == "play"]
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *field) int { return kinds[b] - kinds[a] })
	return found
}

func (g *guess) isTime(f *field) bool {
	return g.inMostRecords(f) && (f.epochUnit() != "" || f.mostValues(isInstant))
}

func (g *guess) times() []*field { return timeNames.among(g.free, g.isTime) }

// guessEvents fills in what the given mapping leaves unset. It appends any new event types that it proposes to types.
func guessEvents(topic string, s *shape, m events.Mapping, types *[]string) (events.Mapping, []Choice) {
	g, f := newGuess(s), &m.Fields
	g.recordEnvelope(&m.Each)
	times := g.times()
	byValue := len(times) == 0 && f.TS == ""
	if byValue {
		times = slices.DeleteFunc(slices.Clone(g.free), func(f *field) bool {
			return !g.isTime(f) || userNames.distance(f.path) < noMatch || videoNames.distance(f.path) < noMatch
		})
	}
	if ts := g.pick("ts", &f.TS, Needed, times); ts != nil {
		if byValue {
			g.record("fields.ts", ts.name, Doubtful, "by its values alone, %s", example(ts))
		}
		if unit := ts.epochUnit(); unit != "" {
			g.recordUnit("time_unit", &m.TimeUnit, unit, Guessed, "by the size of the numbers")
		}
	}
	g.pick("user_id", &f.UserID, Absent, userNames.among(g.free, (*field).isID))
	g.pick("video_id", &f.VideoID, Needed, g.videoIDs())
	g.guessLength("play_ms", &f.PlayMS, playTimeNames, &m)
	g.guessType(topic, &m, types)
	g.guessLength("position_ms", &f.PositionMS, positionNames, &m)
	return m, g.choices
}

// guessLength picks a play time or a position. Source.refine guesses its unit.
func (g *guess) guessLength(key string, setting *string, spellings names, m *events.Mapping) {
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
	guessed := *setting == ""
	f := g.pick(key, setting, Absent, slices.Concat(played, listed))
	if guessed && f == nil && len(inMinutes) > 0 {
		g.leaveEmpty(key, setting, "%s is in minutes; only seconds and milliseconds are read", listFields(inMinutes))
	}
	for _, other := range played {
		if guessed && slices.ContainsFunc(g.shape.events, func(event doctor.Fields) bool { return event[other.name] != nil && event[f.name] == nil }) {
			g.record("fields."+key, f.name, Doubtful, "a mapping reads one field for all types, so it misses the events that have only %q", other.name)
			break
		}
	}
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
