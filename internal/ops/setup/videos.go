package setup

import (
	"cmp"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sources/videos"
)

// ids returns the columns that could hold a video's id, the likeliest first.
func (g *guess) ids() []*field {
	found := columnNames["id"].among(g.free, func(f *field) bool { return f.unique && f.isID() })
	for _, f := range g.free {
		if f.unique && !slices.Contains(found, f) {
			found = append(found, f)
		}
	}
	if len(found) == 0 { // the table's key has several columns, so none is unique alone
		found = columnNames["id"].among(g.free, func(f *field) bool { return f.sqlType != "" && f.isID() })
	}
	return found
}

// guessVideos fills in what the given mapping leaves unset.
func guessVideos(s *shape, m videos.Mapping) (videos.Mapping, []Choice) {
	g := newGuess(s)
	for _, f := range video.Fields {
		g.guessField(&m, f)
	}
	if unused := slices.DeleteFunc(g.free, func(f *field) bool { return f.name == "attrs" || strings.HasPrefix(f.name, "attrs.") }); len(unused) > 0 && m.Attrs == nil {
		g.record("attrs", "", Absent, "further fields for recall to return, as {name: column}; not read now: %s", listFields(unused))
	}
	return m, g.choices
}

// guessField maps one field to the free column that has a name like it and values of its kind.
func (g *guess) guessField(m *videos.Mapping, target video.Field) {
	like, ok := columnNames[target.Name]
	if !ok {
		like = patternsOf(target.Name)
	}
	setting, otherwise := m.Fields.Setting(target.Name), Absent
	if target.Required {
		otherwise = Needed
	}
	pick := func(fits func(*field) bool) *field {
		return g.pick(target.Name, setting, otherwise, like.among(g.free, fits))
	}
	switch target.Kind {
	case video.KindID:
		if target.Name == "id" {
			g.pick("id", setting, Needed, g.ids())
		} else {
			pick((*field).isID)
		}
	case video.KindText:
		pick(func(f *field) bool { return !f.listed })
	case video.KindTags:
		g.guessSeparator(m, pick(func(*field) bool { return true }))
	case video.KindInteger:
		pick(func(f *field) bool { return f.mostValues(isWhole) })
	case video.KindEnabled:
		g.guessEnabled(m)
	case video.KindTime:
		// One time_unit serves all of a video's times.
		fits := func(f *field) bool {
			if unit := f.epochUnit(); unit != "" {
				return unit == m.TimeUnit || certaintyOf(g.choices, "time_unit") == ""
			}
			return f.isTime() && f.timeUnit() == ""
		}
		var f *field
		if target.OnlyIfMapped {
			f = g.guessAvailability(target.Name, setting, fits)
		} else {
			f = pick(fits)
		}
		if f != nil && f.epochUnit() != "" {
			if certaintyOf(g.choices, "time_unit") == "" {
				g.recordUnit("time_unit", &m.TimeUnit, f.epochUnit(), Guessed, "by the size of the numbers")
			}
		} else if f != nil && f.sqlType == "datetime" && m.TimeZone == "" {
			g.record("time_zone", "", Absent, "%q has no zone, and is read as UTC", f.name)
		}
	case video.KindDuration:
		f := pick((*field).isNumeric)
		if f == nil {
			return
		}
		// A median of 10,000 or more is taken for milliseconds, since few videos are shorter than 10 s or longer than 10,000 s.
		switch unit, stated := f.lengthUnit(10_000); {
		case unit != "ms" && unit != "s":
			g.leaveEmpty(target.Name, setting, "%q is in %s; map a generated column in seconds", f.name, unit)
		case stated:
			g.recordUnit("duration_unit", &m.DurationUnit, unit, Guessed, "by its name")
		default:
			g.recordUnit("duration_unit", &m.DurationUnit, unit, Doubtful, "its name does not say; it is s or ms")
		}
	}
}

// guessAvailability picks the start or the end of a video's availability. The start may be the column that published_at reads too.
func (g *guess) guessAvailability(key string, setting *string, fits func(*field) bool) *field {
	candidates := slices.Concat(expiryNames.among(g.free, fits), endNames.among(g.free, func(f *field) bool { return fits(f) && f.liesAhead() }))
	why := "a video is hidden from then on"
	if key == "available_from" {
		candidates, why = slices.Concat(embargoNames.among(g.free, fits), publicationNames.among(g.shape.sorted(), fits)), "a video is hidden until then"
	}
	if *setting != "" {
		return g.pick(key, setting, Absent, nil)
	} else if len(candidates) == 0 {
		return nil
	}
	f := g.pick(key, setting, Absent, candidates)
	if len(candidates) > 1 {
		g.record("fields."+key, f.name, Doubtful, "%s; only one column is read, so %s will hide no video; mysql.query can combine them", why, listFields(candidates[1:]))
	} else {
		g.record("fields."+key, f.name, Guessed, "%s", why)
	}
	return f
}

func (g *guess) guessSeparator(m *videos.Mapping, tags *field) {
	if m.TagSeparator != "" {
		g.record("tag_separator", m.TagSeparator, Given, "")
	} else if tags != nil {
		if separator, plain := videos.LikelySeparator(tags.values); plain {
			m.TagSeparator = separator
			g.record("tag_separator", separator, Guessed, "it stands between the tags in %q", tags.name)
		} else if separator != "" {
			g.record("tag_separator", "", Doubtful, "a few rows of %q have %q, which is now part of a tag", tags.name, separator)
		}
	}
}

// guessEnabled finds the column that says whether a video may be shown. A wrong guess would serve
// private videos, so if the meaning of the column's values is unclear, the user must set enabled_values.
func (g *guess) guessEnabled(m *videos.Mapping) {
	truth := (*field).isFlag
	scalar := func(f *field) bool { return !f.listed }
	positive, negative := columnNames["enabled"].among(g.free, truth), disabledNames.among(g.free, scalar)
	candidates := slices.Concat(positive, statusNames.among(g.free, scalar), negative)
	guessed := m.Fields.Enabled == ""
	f := g.pick("enabled", &m.Fields.Enabled, Absent, candidates)
	if f == nil {
		if guessed {
			g.leaveEmpty("enabled", &m.Fields.Enabled, "nothing says which videos may be shown, so all are")
		}
		return
	}
	if guessed && len(candidates) > 1 {
		g.record("fields.enabled", f.name, Doubtful, "only one column is read, so %s will hide no video; mysql.query can combine them", listFields(candidates[1:]))
	}
	values := f.members
	if len(values) == 0 {
		values = f.distinct()
	}
	var live, others []string
	for _, v := range values {
		if liveStatuses.match(words(v)) && !strings.Contains(words(v), "_") {
			live = append(live, v)
		} else {
			others = append(others, v)
		}
	}
	set := func(c Certainty, why string, values ...string) {
		m.EnabledValues = values
		g.record("enabled_values", listValues(values), c, "%s", why)
	}
	switch isNegative := slices.Contains(negative, f); {
	case m.EnabledValues != nil:
		set(Given, "", m.EnabledValues...)
	case isNegative && f.sqlType == "timestamp":
		g.record("enabled_values", "", Needed, "%q is a TIMESTAMP, which cannot be read as a flag; map a generated column that says whether it IS NULL", f.name)
	case isNegative:
		set(Guessed, "the column marks the videos that are not shown", "", "0", "false", "f", "no", "n", "off")
	case slices.Contains(positive, f), !guessed && truth(f):
	case len(live) > 0:
		set(Doubtful, "these are not shown: "+cmp.Or(listValues(others), "any other value"), live...)
	default:
		g.record("enabled_values", "", Needed, "cannot guess which values of %q mean that a video is shown; it has %s", f.name, cmp.Or(listValues(values), "none yet"))
	}
}
