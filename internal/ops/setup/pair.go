package setup

import (
	"slices"

	"freshet/configs"
)

// matchRate returns the fraction of ids that a column of the table holds.
type matchRate func(column string, ids []string) float64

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

		t.shape = shapeOf(t.records, m.Each)

		var paired *field
		if d.Table != nil {
			paired, column = pair(d.Table.shape, t.shape, column, m.Fields.VideoID, matches)
		}
		guessed := m.Fields.VideoID == ""
		if paired != nil {
			m.Fields.VideoID = paired.name
		}
		topic.Mapping, t.Choices = guessEvents(t.Name, t.shape, m, &c.Events.Types)
		c.Events.Topics = append(c.Events.Topics, topic)
		if certaintyOf(t.Choices, "fields.video_id") == Needed {
			continue
		}
		if source := topic.Fields.VideoID; paired != nil && guessed {
			t.Choices = setChoice(t.Choices, Choice{"fields.video_id", source, Guessed, "the table has these ids"})
		} else if paired == nil && source != "" && d.Table != nil && d.Table.shape.records > 0 && t.shape.records > 0 {
			t.Choices = setChoice(t.Choices, Choice{"fields.video_id", source, Doubtful, "the table has few of these ids, or none"})
		}
	}
	if d.Table != nil {
		c.Videos.Fields.ID = column
		c.Videos, d.Table.Choices = guessVideos(d.Table.shape, c.Videos)
		if column != given.Videos.Fields.ID {
			d.Table.Choices = setChoice(d.Table.Choices, Choice{"fields.id", column, Guessed, "the events have these ids"})
		}
	}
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
	if source != "" {
		fields = slices.DeleteFunc(topic.sorted(), func(f *field) bool { return f.name != source })
	}
	for _, f := range fields[:min(len(fields), pairedFields)] {
		for _, candidate := range columns[:min(len(columns), pairedColumns)] {
			if matches(candidate, f.ids()) >= 0.5 {
				return f, candidate
			}
		}
	}
	return nil, column
}
