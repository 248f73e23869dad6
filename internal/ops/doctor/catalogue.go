package doctor

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sources/mysql"
)

// Unread is the source name that makes a mapping leave a field empty. It is needed when the source has an unrelated column
// or key with the field's default name.
const Unread = "-"

// sampledTables bounds how many tables of a sharded catalogue are examined.
const sampledTables = 8

func (e *mysqlExam) checkCatalogue(ctx context.Context, tables []mysql.Table) {
	var names []string
	for _, t := range tables {
		names = append(names, t.String())
	}
	if t := tables[0]; t.Joined() {
		e.ok("table", "the catalogue is %s, with the ids of %s", e.catalogueName(t), listSome(names))
		e.checkUnread(t)
	} else {
		e.ok("table", "the catalogue is %s", listSome(names))
	}
	e.checkFollowed(ctx, tables)
	for _, t := range tables[:min(len(tables), sampledTables)] {
		e.checkColumns(ctx, t)
	}
	trial, err := TryVideos(ctx, e.source, tables)
	if e.failed(err, "sample", "read a sample of rows") {
		return
	}
	trial.report(e.recorder, "rows", func(string) string {
		return "Correct the videos mapping, or the rows. Until then they are dead-lettered, and lack the bad field or are absent from the index."
	})
	if tables[0].Joined() {
		e.reportQuery(tables[0], trial)
	}
	checkVideos(e.recorder, e.Mapping, trial.Videos)
	if len(trial.Videos) > 0 && !slices.ContainsFunc(trial.Videos, func(v video.Video) bool { return v.Enabled }) {
		e.add(Warning, "enabled", "Check videos.fields.enabled and videos.enabled_values, and the query if there is one.", "none of %s sampled is enabled, so recall would find none", count(len(trial.Videos), "video"))
	}
}

// renamedFields returns the source name of each field that a mapping sets, by the field's key.
func renamedFields(fields any) map[string]string {
	sources := map[string]string{}
	for field, value := range reflect.ValueOf(fields).Fields() {
		if source := value.String(); source != "" && source != Unread {
			sources[field.Tag.Get("koanf")] = source
		}
	}
	return sources
}

func (e *mysqlExam) checkColumns(ctx context.Context, t mysql.Table) {
	columns, err := e.columnsOf(ctx, t)
	if e.failed(err, "table", "describe "+t.String()) {
		return
	}
	// The types of a query's columns are not known, so it is taken to select the DATETIMEs of the table that holds its ids.
	hasDatetime := slices.Contains(slices.Collect(maps.Values(columns)), "datetime")
	mapping, name := e.Mapping, e.catalogueName(t)
	if t.Joined() {
		mapping, columns = mapping.ByName(), map[string]string{}
		for _, column := range t.Columns {
			columns[strings.ToLower(column)] = map[bool]string{true: "datetime", false: "unknown"}[hasDatetime]
		}
	}
	has := func(name string) bool {
		head, _, _ := strings.Cut(strings.ToLower(name), ".")
		return columns[strings.ToLower(name)] != "" || columns[head] != ""
	}
	mapped := map[string]string{}
	for key, column := range renamedFields(e.Mapping.Fields) {
		mapped["videos.fields."+key] = column
	}
	for key, column := range e.Mapping.Attrs {
		mapped["videos.attrs."+key] = cmp.Or(column, key)
	}
	for _, key := range slices.Sorted(maps.Keys(mapped)) {
		if !has(mapped[key]) {
			e.add(Error, "column", "Set "+key+" to one of "+listSome(slices.Sorted(maps.Keys(columns)))+".",
				"%s is %q, which %s lacks, so the field would be empty in every video", key, mapped[key], name)
		}
	}
	for _, attr := range slices.Sorted(maps.Keys(e.Mapping.Filterable)) {
		if _, isMapped := e.Mapping.Attrs[attr]; !isMapped && !has(attr) && !has("attrs") {
			e.add(Warning, "filterable", "Set videos.attrs."+attr+" to the column that has it.", "%s has no column %s, so no video has that filterable attr", name, attr)
		}
	}
	fields := mapping.Fields.WithDefaults()
	if e.Mapping.Fields.Enabled == "" && !has(fields.Enabled) {
		e.add(Note, "enabled", "If a column says which may be shown, set videos.fields.enabled.", "%s has no column enabled, so recall returns every row", name)
	}
	zone := e.variables["time_zone"]
	if zone == "SYSTEM" {
		zone = e.variables["system_time_zone"]
	}
	times := []string{fields.PublishedAt, mapping.Fields.AvailableFrom, mapping.Fields.AvailableUntil}
	i := slices.IndexFunc(times, func(column string) bool { return columns[strings.ToLower(column)] == "datetime" })
	if i >= 0 && e.Mapping.TimeZone == "" && !slices.Contains([]string{"UTC", "GMT", "+00:00", "Etc/UTC"}, zone) {
		e.add(Warning, "time_zone", "Set videos.time_zone to the zone in which the column is written, be it UTC.",
			"%s %s a DATETIME, which is read as UTC, but the server's zone is %s", times[i], map[bool]string{true: "may be", false: "is"}[t.Joined()], zone)
	}
	if !t.HasUniqueID() && !t.Joined() {
		e.add(Note, "id_key", "",
			"%s is not a unique key of %s, so capture looks up the videos that change; of two rows with one id, the last by the primary key is the video", fields.ID, t)
	}
}
