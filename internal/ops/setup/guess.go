package setup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/sources/events"
)

// Certainty says how sure init is of a setting.
type Certainty string

const (
	Guessed Certainty = "guessed"
	// Given is a setting that the user had made already.
	Given Certainty = "given"
	// Doubtful is a guess that the user should look at.
	Doubtful Certainty = "doubtful"
	// Absent is an optional setting with no guess.
	Absent Certainty = "absent"
	// Needed is a setting with no guess, without which the results would be missing or wrong.
	Needed Certainty = "needed"
)

// Choice is one setting of a mapping. Its Key is relative to the mapping, such as fields.ts.
type Choice struct {
	Key       string    `json:"key"`
	Value     string    `json:"value,omitempty"`
	Certainty Certainty `json:"certainty"`
	Why       string    `json:"why,omitempty"`
}

// setChoice adds a choice, or replaces the one with the same key.
func setChoice(choices []Choice, c Choice) []Choice {
	if i := slices.IndexFunc(choices, func(old Choice) bool { return old.Key == c.Key }); i >= 0 {
		choices[i] = c
		return choices
	}
	return append(choices, c)
}

// certaintyOf returns that of the choice with a key, or "".
func certaintyOf(choices []Choice, key string) Certainty {
	if i := slices.IndexFunc(choices, func(c Choice) bool { return c.Key == key }); i >= 0 {
		return choices[i].Certainty
	}
	return ""
}

// guess is the state of guessing one mapping.
type guess struct {
	shape *shape
	// free are the fields that no setting uses yet.
	free    []*field
	choices []Choice

	// paired is the event field whose values were found in the table of videos, if any was. inTable then tests other fields.
	paired  *field
	inTable func(*field) bool
}

func newGuess(s *shape) *guess { return &guess{shape: s, free: s.sorted()} }

// record adds a choice, with the reason that the user is shown.
func (g *guess) record(key, value string, c Certainty, format string, args ...any) {
	g.choices = setChoice(g.choices, Choice{key, value, c, fmt.Sprintf(format, args...)})
}

// pick sets a field of the mapping to the first candidate, unless the user has set it, and returns the chosen source field
// or nil. otherwise is Needed for a required field, and Absent for an optional one.
func (g *guess) pick(key string, setting *string, otherwise Certainty, candidates []*field) *field {
	var f *field
	switch {
	case *setting != "":
		f = g.shape.read(*setting)
		g.record("fields."+key, *setting, Given, "")
	case len(candidates) > 1:
		f, *setting = candidates[0], candidates[0].name
		g.record("fields."+key, f.name, Guessed, "rather than %s", listFields(candidates[1:]))
	case len(candidates) == 1:
		f, *setting = candidates[0], candidates[0].name
		g.record("fields."+key, f.name, Guessed, "%s", example(f))
	case otherwise == Needed && len(g.free) > 0:
		g.record("fields."+key, "", Needed, "cannot guess which of %s it is", listFields(g.free))
	case otherwise == Needed:
		g.record("fields."+key, "", Needed, "cannot guess it with nothing to go by")
	default:
		g.leaveEmpty(key, setting, "nothing has a name and values like it")
	}
	g.use(*setting)
	return f
}

// use takes the fields that a setting names out of the free ones.
func (g *guess) use(setting string) {
	paths := append(events.Paths(setting), setting)
	g.free = slices.DeleteFunc(g.free, func(f *field) bool { return slices.Contains(paths, f.name) })
}

// given reports whether the user has made a setting, if only to turn it off.
func (g *guess) given(key string) bool { return certaintyOf(g.choices, key) == Given }

// leaveEmpty leaves a field of the mapping empty. If the source has something under the field's default name, the field is set to
// doctor.Unread so that this is not read either.
func (g *guess) leaveEmpty(key string, setting *string, format string, args ...any) {
	*setting = ""
	for name, f := range g.shape.fields {
		if name == key || f.sqlType != "" && strings.EqualFold(name, key) {
			*setting = doctor.Unread
		}
	}
	g.record("fields."+key, *setting, Absent, format, args...)
}

// examplePrefix introduces a sampled value at the end of a Choice's Why. The value is shown in the terminal, but kept out of
// the file, which may be shared.
const examplePrefix = "as in "

func example(f *field) string {
	values := f.ids()
	if len(values) == 0 {
		return "by its name"
	}
	return fmt.Sprintf("%s%.40q", examplePrefix, values[0])
}

func listFields(fields []*field) string {
	var list []string
	for _, f := range fields {
		list = append(list, f.name)
	}
	return listValues(list)
}

func listValues(values []string) string {
	const most = 20
	var quoted []string
	for _, v := range values[:min(len(values), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", v))
	}
	if len(values) > most {
		quoted = append(quoted, strconv.Itoa(len(values)-most)+" more")
	}
	return strings.Join(quoted, ", ")
}

// count returns "1 noun" or "N nouns".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// complete reports whether none of the choices is still needed.
func complete(choices []Choice) bool {
	return !slices.ContainsFunc(choices, func(c Choice) bool { return c.Certainty == Needed })
}

// recordUnit sets a unit in the mapping and adds that choice. A unit that the user has set is kept.
func (g *guess) recordUnit(key string, setting *string, unit string, c Certainty, why string) {
	if *setting != "" {
		unit, c, why = *setting, Given, ""
	}
	*setting = unit
	g.record(key, unit, c, "%s", why)
}
