package setup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/internal/video"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// query drafts mysql.query for a catalogue that is spread over several tables. It starts from the mapping that was guessed
// for the table of videos alone, and gives each column the name of the field that it fills.
type query struct {
	*joined
	// given has the user's own settings, flat the guesses for the one table, and mapping the result.
	given, flat, mapping videos.Mapping
	shape                *shape
	flatChoices          []Choice

	outputs []output
	attrs   video.Filterable
	// taken are the columns that fill a field.
	taken   map[*field]bool
	banEnds []instant
	// zoneless is set once a time that states no zone is selected.
	zoneless bool
	choices  []Choice
}

// output is a column of the query. Only enabled has several terms.
type output struct {
	name  string
	terms []term
	// format puts the terms, joined by AND, into the column's expression.
	format string
}

func (q *query) add(name string, t term) {
	if !q.selects(name) {
		q.outputs = append(q.outputs, output{name, []term{t}, "%s"})
	}
}

func (q *query) selects(name string) bool {
	return slices.ContainsFunc(q.outputs, func(o output) bool { return strings.EqualFold(o.name, name) })
}

// own returns the column of the videos' table that a setting reads, or nil.
func (q *query) own(setting string) *field {
	head, _, _ := strings.Cut(setting, ".")
	for _, name := range []string{setting, head} {
		if found := q.nodes[0].named([]string{name}); len(found) > 0 {
			return found[0]
		}
	}
	return nil
}

// keep selects the column that a setting reads under its own name, so that the setting can stay as it is.
func (q *query) keep(setting string) {
	if f := q.own(setting); f != nil {
		q.taken[f] = true
		head, _, _ := strings.Cut(setting, ".")
		q.add(map[bool]string{true: setting, false: head}[strings.EqualFold(f.name, setting)], term{sql: q.column(q.nodes[0], f)})
	}
}

// draft works out the query. It reports false if the table of videos is all that it would read.
func (q *query) draft(videoTable *table) bool {
	q.mapping, q.attrs, q.taken = q.given, video.Filterable{}, map[*field]bool{}
	q.mapping.TimeUnit = q.flat.TimeUnit
	q.explore(videoTable, q.authorColumn(videoTable))
	lists := q.lists()
	for _, f := range video.Fields {
		setting, guessed := q.mapping.Fields.Setting(f.Name), q.flat.Fields.Setting(f.Name)
		switch {
		case setting == nil:
		case f.Kind == video.KindEnabled:
			q.addEnabled()
		case *setting != "":
			q.keep(*setting)
			q.keepChoice("fields." + f.Name)
		case f.Kind == video.KindTags:
			lists = q.addTags(lists)
		case f.Name == "id":
			q.addID()
		case f.Name == "author_id":
			q.addAuthor()
		case f.Name == "available_from":
			q.addTimes(f.Name, "GREATEST", "hidden until then", q.starts())
		case f.Name == "available_until":
			q.addTimes(f.Name, "LEAST", "hidden from then on", q.expiries())
		case f.Name == "show_id" && q.addShow(), q.addOwn(f.Name, *guessed):
		case f.Name == "season":
			q.addNumber(f.Name, asSeason)
		case f.Name == "episode":
			q.addNumber(f.Name, asEpisode)
		case f.Name != "show_id":
			q.addFurther(f)
		}
	}
	q.addAttrs(lists)
	for _, key := range []string{"duration_unit", "tag_separator"} {
		if certaintyOf(q.flatChoices, key) == Given {
			q.keepChoice(key)
		}
	}
	if q.mapping.TimeUnit != "" && certaintyOf(q.choices, "time_unit") == "" {
		q.keepChoice("time_unit")
	}
	if q.zoneless && q.mapping.TimeZone == "" {
		q.choices = setChoice(q.choices, Choice{"time_zone", "", Absent, "the query's DATETIMEs have no zone, and are read as UTC"})
	}
	return len(q.aliases) > 1
}

// keepChoice carries a choice over from the guess for the one table.
func (q *query) keepChoice(key string) {
	if i := slices.IndexFunc(q.flatChoices, func(c Choice) bool { return c.Key == key }); i >= 0 {
		q.choices = setChoice(q.choices, q.flatChoices[i])
	}
}

// unread lists the flags, statuses and times of a video and its owners whose names init does not know.
func (q *query) unread() (names []string) {
	for _, n := range q.in(asVideo, asOwner) {
		for _, f := range n.columns {
			mayGate := f.isCalendar() || slices.Contains([]string{"tinyint", "bit", "enum"}, f.sqlType)
			if name := n.Name + "." + f.name; mayGate && !q.used[f] && !bookkeepingNames.match(f.path[0]) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// notes returns a choice for each term that has something to say.
func (q *query) notes() (notes []Choice) {
	for _, o := range q.outputs {
		for _, t := range o.terms {
			if t.why != "" {
				notes = append(notes, Choice{o.name, t.sql, cmp.Or(t.certainty, Guessed), t.why})
			}
		}
	}
	return notes
}

// String returns the SELECT. Each comment is on the line before what it is about.
func (q *query) String() string {
	lines := []string{"SELECT"}
	if unread := q.unread(); len(unread) > 0 {
		lines = slices.Insert(lines, 0, sqlComment(Doubtful, "these are not read; add any that says whether or when a video may be shown: "+listValues(unread)))
	}
	for i, o := range q.outputs {
		var body []string
		for n, t := range o.terms {
			if t.why != "" {
				body = append(body, sqlComment(t.certainty, t.why))
			}
			body = append(body, map[bool]string{true: "AND "}[n > 0]+t.sql)
		}
		if o.format != "%s" {
			body = indent("  ", body)
		}
		text := fmt.Sprintf(o.format, strings.Join(body, "\n")) + " AS " + mysql.QuoteName(o.name) + map[bool]string{true: ","}[i < len(q.outputs)-1]
		lines = append(lines, indent("  ", strings.Split(text, "\n"))...)
	}
	return strings.Join(append(lines, q.from()...), "\n") + "\n"
}

// sqlComment is escaped, so sampled data cannot start a new line.
func sqlComment(c Certainty, why string) string { return "-- " + labels[c] + doctor.Printable(why) }
