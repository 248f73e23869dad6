package setup

import (
	"maps"
	"slices"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/internal/video"
	"freshet/sources/events"
)

// A field may have maxTypeValues distinct values and still be taken for the event's type. If its name says that it is
// one, it may have maxNamedTypeValues, since an app's SDK reports much else besides videos.
const maxTypeValues, maxNamedTypeValues = 64, 256

func hasTypeWords(f *field, most int) bool {
	values := f.distinct()
	return !f.listed && len(values) <= most && slices.ContainsFunc(values, func(v string) bool { return typeOf(v) != "" || isView(v) })
}

// typeFields returns the fields whose values are like event types, the likeliest first. The values count for more than
// the name, since a field called type may be the video's type or the device's.
func (g *guess) typeFields() []*field {
	named := typeNames.among(g.free, func(f *field) bool { return 5*len(f.values) > g.shape.records && hasTypeWords(f, maxNamedTypeValues) })
	if common := slices.DeleteFunc(slices.Clone(named), func(f *field) bool { return !g.inMostRecords(f) }); len(common) > 0 {
		return common
	} else if len(named) > 0 {
		return named
	}
	return slices.DeleteFunc(slices.Clone(g.free), func(f *field) bool {
		return !g.inMostRecords(f) || len(f.distinct()) < 2 || !hasTypeWords(f, maxTypeValues)
	})
}

func (g *guess) guessType(topic string, m *events.Mapping, types *[]string) {
	if m.Type != "" {
		g.record("type", m.Type, Given, "")
		return
	}
	candidates := g.typeFields()
	if len(candidates) == 0 && m.Fields.Type == "" && (g.guessFlags(m) || g.typeFromTopic(topic, m)) {
		return
	}
	if len(candidates) == 0 {
		candidates = typeNames.among(g.free, func(f *field) bool { return g.inMostRecords(f) && !f.listed && len(f.distinct()) <= maxTypeValues })
	}
	if f := g.pick("type", &m.Fields.Type, Needed, candidates); f != nil {
		g.guessIgnored(f, m)
		g.guessTypeValues(f, m, types)
	}
}

// guessIgnored finds the values of the type field whose events are not to be counted: those that name no video, and those
// about advertisements. If a counter would stay at 0 because its events' video is not read, the user is told to settle that.
func (g *guess) guessIgnored(typ *field, m *events.Mapping) {
	chosen, given := m.Fields.VideoID, m.IgnoreTypes
	if len(given) > 0 {
		g.record("ignore_types", listValues(given), Given, "")
	}
	if g.shape.read(chosen) == nil {
		return
	}
	byValue := map[string][]doctor.Fields{}
	for _, event := range g.shape.events {
		byValue[event.Text(typ.name)] = append(byValue[event.Text(typ.name)], event)
	}
	have := func(value, name string) (n int) {
		for _, event := range byValue[value] {
			if event.Value(name) != nil {
				n++
			}
		}
		return n
	}
	// If more than a few of a value's events have the video, the rest are bad records, which should be seen as dead letters.
	readable := func(value string) bool { return 10*have(value, chosen) > len(byValue[value]) }
	// covered has the types for which some value is readable.
	values, covered := typ.distinct(), map[string]bool{}
	values = values[:min(len(values), maxNamedTypeValues)]
	for _, value := range values {
		covered[typeIn(m, value)] = covered[typeIn(m, value)] || readable(value)
	}
	others := g.likeVideoIDs((*field).namesVideos)
	var noVideo, aside, lost []string
	certainty := Guessed
	for _, value := range values {
		t := typeIn(m, value)
		other := slices.IndexFunc(others, func(f *field) bool { return 2*have(value, f.name) > len(byValue[value]) })
		uncounted := t != "" && t != video.Progress && !covered[t]
		switch {
		case slices.Contains(given, value):
		case m.TypeValues[value] == "" && asideWords.matchValue(value):
			aside = append(aside, value)
		case readable(value):
		case uncounted && other >= 0:
			lost = append(lost, listValues([]string{value})+" seems to have its video in "+listFields(others[other:other+1]))
		case uncounted && (t == "exposure" || t == "play"):
			lost = append(lost, listValues([]string{value})+" has no video there")
		case m.TypeValues[value] != "":
		default:
			noVideo = append(noVideo, value)
			if other >= 0 {
				certainty = Doubtful
			}
		}
	}
	if len(lost) > 0 {
		g.record("fields.video_id", chosen, Needed, `%s; such events are dead-lettered until an alternative, as in "a | b", reads an id or a list of ids, or ignore_types has them`,
			strings.Join(lost, ", and "))
	}
	var reasons []string
	if len(noVideo) > 0 {
		reasons = append(reasons, "fields.video_id finds no video in "+listValues(noVideo))
	}
	if len(aside) > 0 {
		certainty, reasons = Doubtful, append(reasons, "an advertisement or the player's own state seems to be the subject of "+listValues(aside))
	}
	ignored := slices.Concat(noVideo, aside)
	// A record with neither a type nor a time is no event, and should be seen as a dead letter.
	timed := slices.ContainsFunc(byValue[""], func(event doctor.Fields) bool { return event.Value(m.Fields.TS) != nil })
	if timed && !readable("") && !slices.Contains(given, "*") {
		ignored = append(ignored, "*")
		certainty, reasons = Doubtful, append(reasons, `some events have no type, which takes "*", and that also passes over any type that the sample lacks`)
	}
	if len(ignored) > 0 {
		m.IgnoreTypes = slices.Concat(given, ignored)
		g.record("ignore_types", count(len(m.IgnoreTypes), "value"), certainty, "%s", strings.Join(reasons, "; "))
	}
}

// typeIn returns the type that a mapping gives a value, or else the one that the word stands for.
func typeIn(m *events.Mapping, value string) string {
	if t := m.TypeValues[value]; t != "" {
		return t
	}
	return typeOf(value)
}

// guessFlags recognises a log with one record per exposure, and fields that say what else happened.
func (g *guess) guessFlags(m *events.Mapping) bool {
	flags := map[string]string{}
	for _, f := range g.free {
		name := strings.TrimPrefix(strings.TrimPrefix(f.path[len(f.path)-1], "is_"), "has_")
		if t := typeOf(name); t != "" && t != video.Progress && t != "exposure" && f.mostValues(func(v string) bool { return v == "0" || v == "1" || v == "true" || v == "false" }) {
			flags[t] = f.name
		}
	}
	if len(flags) == 0 || g.given("flags") {
		return false
	}
	if flags["play"] == "" && g.shape.read(m.Fields.PlayMS) != nil {
		flags["play"] = m.Fields.PlayMS
	}
	maps.Copy(flags, m.Flags)
	m.Type, m.Flags = "exposure", flags
	g.record("type", m.Type, Doubtful, "no field holds a type, so each record is taken for an exposure, with flags for the rest")
	for _, t := range slices.Sorted(maps.Keys(flags)) {
		g.record("flags."+t, flags[t], Guessed, "")
	}
	return true
}

func (g *guess) typeFromTopic(topic string, m *events.Mapping) bool {
	for _, word := range slices.Backward(strings.Split(words(topic), "_")) {
		if t := typeOf(word); t != "" {
			m.Type = t
			g.record("type", m.Type, Doubtful, "no field holds a type, so all take it from the topic's name")
			return true
		}
	}
	return false
}

// isView matches "view", which means an exposure on some platforms and a play on others.
func isView(value string) bool {
	return slices.Contains([]string{"view", "views", "viewed"}, withoutAffixes(value))
}

func (g *guess) guessTypeValues(f *field, m *events.Mapping, types *[]string) {
	values, given := f.distinct(), m.TypeValues
	values = slices.DeleteFunc(values[:min(len(values), maxNamedTypeValues)], func(v string) bool { return slices.Contains(m.IgnoreTypes, v) })
	m.TypeValues = map[string]string{}
	maps.Copy(m.TypeValues, given)
	taken := func(t string) bool { return slices.Contains(slices.Collect(maps.Values(m.TypeValues)), t) }
	set := func(value, t string, c Certainty, why string) {
		m.TypeValues[value] = t
		g.record("type_values."+value, t, c, "%s", why)
	}
	var rest, unknown []string
	for _, value := range values {
		switch t := typeOf(value); {
		case given[value] != "":
			set(value, given[value], Given, "")
		case t == "":
			rest = append(rest, value)
		case t == "play" && playbackStart.matchValue(value) && slices.ContainsFunc(values, contentStart.matchValue):
			set(value, video.Progress, Guessed, "the start of the content counts as the play")
		case t == "play" && slices.ContainsFunc(values, pauseWords.matchValue) && !slices.ContainsFunc(values, resumeWords.matchValue):
			set(value, t, Doubtful, "there are pauses but no resumes, so a resume may count as another play")
		case taken(t) && t != video.Progress:
			set(value, t, Doubtful, "another value counts as this too")
		default:
			set(value, t, Guessed, "")
		}
	}
	for _, value := range rest {
		name := withoutAffixes(value)
		_, refused := video.NewCounters(append(slices.Clone(*types), name))
		switch {
		case isView(value) && !taken("play"):
			set(value, "play", Doubtful, "a view may also mean an exposure")
		case isView(value) && !taken("exposure"):
			set(value, "exposure", Doubtful, "a view may also mean a play")
		case refused != nil && !slices.Contains(*types, name):
			unknown = append(unknown, value)
		default:
			if refused == nil {
				*types = append(*types, name)
			}
			set(value, name, Doubtful, "like no built-in type, so it gets a counter of its own")
		}
	}
	if len(unknown) > 0 {
		refused := f.count(func(v string) bool { return m.TypeValues[v] == "" && !slices.Contains(m.IgnoreTypes, v) })
		// Rare unknown values are probably bad records. Above 5% they are probably real types, which the user must map.
		certainty := map[bool]Certainty{true: Needed, false: Doubtful}[20*refused > len(f.values)]
		fate := map[bool]string{true: "ignored", false: "dead-lettered"}[slices.Contains(m.IgnoreTypes, "*")]
		g.record("type_values", "", certainty, "cannot guess the types of %s; such events are %s", listValues(unknown), fate)
	}
}
