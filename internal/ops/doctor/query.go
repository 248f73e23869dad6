package doctor

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sources/mysql"
)

// checkFollowed lists the tables whose changes reach the index. It has nothing to say of a table that stands alone.
func (e *mysqlExam) checkFollowed(ctx context.Context, tables []mysql.Table) {
	followed, err := e.source.Followed(ctx)
	if e.failed(err, "followed", "work out which tables to follow") {
		return
	}
	for _, f := range followed {
		if tables[0].Joined() || !slices.ContainsFunc(tables, func(t mysql.Table) bool { return t.String() == f.Table }) {
			e.ok("followed", "follows %s: %s", f.Table, f.Via)
		}
	}
}

// checkUnread names the columns of a query that fill nothing. Whoever selected one surely meant it to be read.
func (e *mysqlExam) checkUnread(t mysql.Table) {
	required, optional := e.Mapping.ByName().Sources()
	for _, column := range t.Columns {
		isRead := slices.ContainsFunc(slices.Concat(required, optional), func(source string) bool {
			head, _, _ := strings.Cut(source, ".")
			return strings.EqualFold(source, column) || strings.EqualFold(head, column)
		})
		if !isRead {
			e.add(Warning, "unread_column", "Name it in videos.fields or videos.attrs, and in videos.filterable to filter by it; or else stop selecting it.",
				"nothing reads the column %s of %s", column, e.catalogueName(t))
		}
	}
}

// catalogueName returns what the user calls the source of a table's videos.
func (e *mysqlExam) catalogueName(t mysql.Table) string {
	switch {
	case e.Settings.Query != "":
		return "mysql.query"
	case t.Joined():
		return "the view " + e.Settings.Tables[0]
	}
	return t.String()
}

// reportQuery shows what a query gave. One id with two rows is an error, since it shows that a join is wrong.
func (e *mysqlExam) reportQuery(t mysql.Table, trial Trial) {
	if len(trial.Duplicates) > 0 {
		e.add(Error, "duplicate_id", "A join multiplies the rows. Read that table in a correlated subquery, with JSON_ARRAYAGG for a list.",
			"%s gives several rows for %s: %s", e.catalogueName(t), count(len(trial.Duplicates), "id"), listSome(trial.Duplicates))
	}
	if len(trial.Videos) == 0 {
		return
	}
	hidden := 0
	var fullest []byte
	for _, v := range trial.Videos {
		if !v.Enabled {
			hidden++
		} else if text, _ := json.Marshal(v); len(text) > len(fullest) { // a valid video always marshals
			fullest = text
		}
	}
	e.ok("example", "of the %s read, %d are not enabled, and %d have a start or an end of availability", count(len(trial.Videos), "video"), hidden,
		len(slices.DeleteFunc(slices.Clone(trial.Videos), func(v video.Video) bool { return v.AvailableFrom.IsZero() && v.AvailableUntil.IsZero() })))
	if fullest != nil {
		e.ok("example", "one is %.600s", fullest)
	}
}
