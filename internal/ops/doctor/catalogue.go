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
	e.ok("table", "the catalogue is %s", listSome(names))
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
	if len(trial.Videos) > 0 && !slices.ContainsFunc(trial.Videos, func(v video.Video) bool { return v.Enabled }) {
		e.add(Warning, "enabled", "Check videos.fields.enabled and videos.enabled_values.", "none of %s sampled is enabled, so recall would find none", count(len(trial.Videos), "video"))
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
				"%s is %q, which %s lacks, so the field would be empty in every video", key, mapped[key], t)
		}
	}
	fields := e.Mapping.Fields.WithDefaults()
	if e.Mapping.Fields.Enabled == "" && !has(fields.Enabled) {
		e.add(Note, "enabled", "If a column says which may be shown, set videos.fields.enabled.", "%s has no column enabled, so recall returns every row", t)
	}
	zone := e.variables["time_zone"]
	if zone == "SYSTEM" {
		zone = e.variables["system_time_zone"]
	}
	if columns[strings.ToLower(fields.PublishedAt)] == "datetime" && e.Mapping.TimeZone == "" && !slices.Contains([]string{"UTC", "GMT", "+00:00", "Etc/UTC"}, zone) {
		e.add(Warning, "time_zone", "Set videos.time_zone to the zone in which the column is written, be it UTC.",
			"%s is a DATETIME, which is read as UTC, but the server's zone is %s", fields.PublishedAt, zone)
	}
	if !t.HasUniqueID() {
		e.add(Note, "id_key", "",
			"%s is not a unique key of %s, so capture looks up the videos that change; of two rows with one id, the last by the primary key is the video", fields.ID, t)
	}
}
