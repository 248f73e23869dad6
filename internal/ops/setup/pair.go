package setup

import (
	"slices"

	"freshet/configs"
	"freshet/sources/events"
)

// matchRate returns the fraction of ids that a column of the table holds.
type matchRate func(column string, ids []string) float64

func (matches matchRate) mostly(column string, f *field) bool { return matches(column, f.ids()) >= 0.5 }

// These bound the search for the id that the events and the table share, since each pair tried costs a query.
const (
	pairedColumns = 3
	pairedFields  = 8
)

// guess drafts every mapping. Names alone cannot tell whether events hold the table's primary key or a public id, so the
// events' ids are first looked up in the table.
func (d *Draft) guess(matches matchRate) {
	c := &d.config
	given, column := *c, c.Videos.Fields.ID
	c.Events.Topics, c.Events.Types = nil, slices.Clone(c.Events.Types)
	for _, t := range d.Topics {
		topic := configs.Topic{Name: t.Name}
		if i := slices.IndexFunc(given.Events.Topics, func(known configs.Topic) bool { return known.Name == t.Name }); i >= 0 {
			topic = given.Events.Topics[i]
		}
		alone := given
		alone.Events.Topics = []configs.Topic{topic}
		m := alone.EventTopics()[t.Name]

		off := turnedOff(topic)
		if certaintyOf(off, "each") == Given {
			t.shape = unfold(t.records, "")
		} else {
			t.shape = shapeOf(t.records, m.Each)
		}
		g := newGuess(t.shape)
		g.choices = off
		if d.Table != nil {
			g.paired, column = pair(d.Table.shape, t.shape, column, m.Fields.VideoID, matches)
			g.inTable = func(f *field) bool { return matches.mostly(column, f) }
		}
		topic.Mapping, t.Choices = g.guessEvents(t.Name, m, &c.Events.Types)
		c.Events.Topics = append(c.Events.Topics, topic)
		unmatched := g.paired == nil && d.Table != nil && d.Table.shape.records > 0 && t.shape.records > 0
		if unmatched && certaintyOf(t.Choices, "fields.video_id") != Needed {
			t.Choices = setChoice(t.Choices, Choice{"fields.video_id", topic.Fields.VideoID, Doubtful, "the table has few of these ids, or none"})
		}
	}
	if d.Table != nil {
		c.Videos.Fields.ID = column
		c.Videos, d.Table.Choices = guessVideos(d.Table.shape, c.Videos)
		if column != given.Videos.Fields.ID {
			d.Table.Choices = setChoice(d.Table.Choices, pairedChoice(column))
		}
	}
}

func pairedChoice(column string) Choice {
	return Choice{"fields.id", column, Guessed, "the events have these ids"}
}

// turnedOff returns a Given choice for each setting that a topic sets to nothing, as in each: "" or rekey: false.
func turnedOff(topic configs.Topic) (off []Choice) {
	// In the topic's own mapping these look unset, so they are found by what they remove from a default that has them all.
	var c configs.Config
	c.Events.Topics = []configs.Topic{topic}
	c.Events.Mapping = events.Mapping{
		Each: "on", DropIf: "on", TimeZone: "on", DateOrder: "on", Fields: events.Fields{EventID: "on"}, Repeats: events.Repeats{Rekey: true},
		Attrs: map[string]string{"on": ""}, Flags: map[string]string{"on": ""}, PositionTypes: []string{"on"}, PlayTimeTypes: []string{"on"},
	}
	m := c.EventTopics()[topic.Name]
	note := func(key string, isOff bool) {
		if isOff {
			off = append(off, Choice{Key: key, Certainty: Given})
		}
	}
	note("each", m.Each == "")
	note("drop_if", m.DropIf == "")
	note("time_zone", m.TimeZone == "")
	note("date_order", m.DateOrder == "")
	note("fields.event_id", m.Fields.EventID == "")
	note("repeats.rekey", !m.Repeats.Rekey)
	note("attrs", len(m.Attrs) == 0)
	note("flags", len(m.Flags) == 0)
	note("position_types", len(m.PositionTypes) == 0)
	note("play_time_types", len(m.PlayTimeTypes) == 0)
	return off
}

// pair returns the first event field whose values are mostly found in a key column of the table, and that column. If column
// or source (the event field) is already set, no other is tried in its place.
func pair(table, topic *shape, column, source string, matches matchRate) (*field, string) {
	columns := []string{column}
	if column == "" {
		columns = nil
		for _, f := range newGuess(table).ids() {
			columns = append(columns, f.name)
		}
	}
	g := newGuess(topic)
	fields := g.videoIDs()
	for _, f := range g.free {
		// Small numbers match any auto-increment key by chance, so a field whose name is not like an id's is tried only if
		// it holds text.
		if !slices.Contains(fields, f) && g.inMostRecords(f) && f.isID() && !topic.hasTwin(f) && !f.isNumeric() && !f.mostValues(isInstant) && len(f.distinct()) > 1 {
			fields = append(fields, f)
		}
	}
	if f := topic.read(source); f != nil {
		fields = []*field{f}
	} else if source != "" {
		fields = nil
	}
	for _, f := range fields[:min(len(fields), pairedFields)] {
		for _, candidate := range columns[:min(len(columns), pairedColumns)] {
			if matches.mostly(candidate, f) {
				return f, candidate
			}
		}
	}
	return nil, column
}
