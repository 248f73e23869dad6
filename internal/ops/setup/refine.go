package setup

import (
	"slices"
	"strconv"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/internal/video"
	"freshet/sources/events"
)

// refine guesses the settings that show only once the fields are mapped: it decodes the sample with m, and goes by the
// evidence that doctor warns from. durations returns what the catalogue knows of some videos.
func (s *Source) refine(m *events.Mapping, counters video.Counters, durations func(ids []string) map[string]int64) {
	trial, err := doctor.TryEvents(s.records, *m, counters)
	if err != nil {
		return // Draft.try reports it
	}
	g, v := &guess{shape: s.shape, choices: s.Choices}, trial.Evidence
	g.guessZone(m, v.Zone())
	g.guessPositionTypes(m, v.Slots(), counters)
	known := durations(v.VideoIDs())
	g.guessUnit("position_unit", &m.PositionUnit, m.Fields.PositionMS, m, v, known)
	g.guessUnit("play_unit", &m.PlayUnit, m.Fields.PlayMS, m, v, known)
	g.guessEventID(m, v)
	g.explainPaths()
	// Decode again, now that the event's id can keep repeats out of the evidence.
	if trial, err = doctor.TryEvents(s.records, *m, counters); err == nil && len(v.VideoIDs()) > 0 {
		g.guessPlayTimeTypes(m, trial.Evidence.PlayTime())
		g.guessRekey(m, trial.Evidence.Keying(s.partitions))
	}
	s.Choices = g.choices
}

func (g *guess) guessZone(m *events.Mapping, z doctor.Zone) {
	switch {
	case m.TimeZone != "" || g.given("time_zone"):
		g.record("time_zone", m.TimeZone, Given, "")
	case !z.Unstated:
	case !z.Known:
		g.recordUnit("time_zone", &m.TimeZone, "UTC", Doubtful, "only a guess: the times state no zone, and the records' own timestamps do not show one")
	case z.Ahead == 0:
		g.recordUnit("time_zone", &m.TimeZone, "UTC", Guessed, "the times state no zone, and agree with the records' own timestamps")
	default:
		g.recordUnit("time_zone", &m.TimeZone, z.Offset(), Doubtful, "the times state no zone, and differ from the records' own timestamps by this; if the zone has summer time, give its name")
	}
}

func (g *guess) guessPositionTypes(m *events.Mapping, slots []string, counters video.Counters) {
	f := g.shape.read(m.Fields.PositionMS)
	switch {
	case len(m.PositionTypes) > 0 || g.given("position_types"):
		g.record("position_types", strings.Join(m.PositionTypes, ", "), Given, "")
	case len(slots) == 0 || f == nil:
	case !g.given("fields.position_ms") && (m.Type != "" || len(g.inPlayer(f, m).values) == 0):
		g.leaveEmpty("position_ms", &m.Fields.PositionMS, "%q looks like a slot in a list", f.name)
	default:
		m.PositionTypes = []string{"play", video.Progress}
		for _, t := range counters[video.Builtin:] {
			if endWords.match(t) {
				m.PositionTypes = append(m.PositionTypes, t)
			}
		}
		g.record("position_types", strings.Join(m.PositionTypes, ", "), Guessed, "in %s events, %q looks like a slot in a list", strings.Join(slots, " and "), f.name)
	}
}

// guessUnit guesses the unit of a position or a play time. It sets none if the name says milliseconds, which is the default.
func (g *guess) guessUnit(key string, setting *string, name string, m *events.Mapping, v *doctor.Evidence, durations map[string]int64) {
	f := g.shape.read(name)
	if *setting != "" {
		g.record(key, *setting, Given, "")
		return
	} else if f == nil {
		return
	}
	if key == "position_unit" {
		f = g.inPlayer(f, m)
	}
	unit, why := v.Unit(name, durations)
	certainty := Guessed
	switch named, stated := f.lengthUnit(1000); {
	case stated && named == "ms" && unit == "s":
		unit, certainty, why = "ms", Doubtful, "its name says so, but it looks like seconds: "+why
	case stated && named == "ms":
		return
	case stated && named == "s":
		unit, why = "s", "its name says so"
	case unit == "":
		unit, certainty, why = "ms", Doubtful, "by the size of the numbers alone; it is s or ms"
		if f.median() > 0 && (named == "s" || len(f.values) >= 20 && f.count(isUnder10000) == len(f.values)) {
			unit = "s"
		}
	}
	g.recordUnit(key, setting, unit, certainty, why)
}

func (g *guess) guessEventID(m *events.Mapping, v *doctor.Evidence) {
	const key = "fields.event_id"
	if m.Fields.EventID != "" || g.given(key) {
		g.record(key, m.Fields.EventID, Given, "")
		return
	}
	var repeats int
	if m.Fields.EventID, repeats = v.EventID(); m.Fields.EventID == "" {
		g.record(key, "", Absent, "no field is seen to differ for each event and to have an id's name, so an event that is sent twice counts twice")
	} else {
		g.record(key, m.Fields.EventID, Guessed, "it differs for each event, and shows %s in the sample", count(repeats, "repeat"))
	}
}

func (g *guess) guessPlayTimeTypes(m *events.Mapping, p doctor.PlayTime) {
	const key = "play_time_types"
	// Only progress and the end of a view can stand in for the play. A share, say, reports the time watched so far.
	adding := slices.DeleteFunc(slices.Clone(p.Types), func(t string) bool {
		return t == video.Progress && p.Running || t != video.Progress && !endWords.match(t)
	})
	carriers := strings.Join(adding, " and ")
	switch {
	case len(m.PlayTimeTypes) > 0 || g.given(key):
		g.record(key, strings.Join(m.PlayTimeTypes, ", "), Given, "")
	case p.Running && len(adding) > 0:
		m.PlayTimeTypes = adding
		g.record(key, strings.Join(adding, ", "), Doubtful, "the play time is a running total, which only the end of a view can add, so a view that does not reach its end adds none")
	case p.Running:
		g.record(key, "", Doubtful, "progress events add no play time, since theirs is a running total; if an event ends each view, give it a type of its own and list that here")
	case len(adding) == 0:
	case slices.Contains(p.Types, "play"):
		g.record(key, "", Doubtful, "only plays add their play time; %s events carry one too, and would count it twice if it is the same time", carriers)
	case slices.Contains(p.TotalTypes, video.Progress):
		g.record(key, "", Doubtful, "no play time is added: that of %s seems to sum up the other progress events, and a type's events all add or none does; give it a type of its own and list one of the two here", listValues(p.Totals))
	default:
		if slices.Contains(adding, video.Progress) {
			adding = slices.DeleteFunc(adding, func(t string) bool { return slices.Contains(p.TotalTypes, t) })
		}
		m.PlayTimeTypes = adding
		g.record(key, strings.Join(adding, ", "), Doubtful, "plays carry no play time, and %s events do; each that is listed adds its own, so it must not be a running total", carriers)
	}
}

func (g *guess) guessRekey(m *events.Mapping, k doctor.Keying) {
	const key = "repeats.rekey"
	switch {
	case m.Repeats.Rekey || g.given(key):
		g.record(key, strconv.FormatBool(m.Repeats.Rekey), Given, "")
	case !m.HasIDs():
	case k.Together:
		g.record(key, "", Absent, "the topic needs none, since %s", k.Why)
	default:
		// In doubt, re-key: the counts are right either way, and a needless re-keying only costs Kafka writes.
		m.Repeats.Rekey = true
		g.record(key, "true", map[bool]Certainty{true: Guessed, false: Doubtful}[k.Apart], "a repeat may land in another partition, since %s", k.Why)
	}
}
