//go:build servers

package mysql_test

import (
	"encoding/json"
	"maps"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// follower keeps a copy of the catalogue from the binlog alone. Each catchUp is a new stream, so
// every test also resumes from a position that went through JSON.
type follower struct {
	t        *testing.T
	source   *mysql.Source
	position mysql.Position
	// videos are JSON by id.
	videos map[string]string
	// rows are those of the last read.
	rows []mysql.Row
	// rereads counts the videos that the stream has left to its caller.
	rereads int
}

func follow(t *testing.T, d *testbed.Database, m videos.Mapping) *follower {
	t.Helper()
	f := &follower{t: t, source: d.Source(m), videos: map[string]string{}}
	var err error
	f.position, err = f.source.Current(t.Context())
	testbed.Check(t, err)
	return f
}

// try returns the rows up to the binlog's present end.
func (f *follower) try() ([]mysql.Row, error) {
	stream, err := f.source.Follow(f.t.Context(), f.position)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	err = f.read(stream)
	return f.rows, err
}

// read follows a stream up to the binlog's present end.
func (f *follower) read(stream *mysql.Stream) error {
	f.rows = nil
	goal, err := f.source.Current(f.t.Context())
	for err == nil && !f.position.Covers(goal) {
		batch, err := stream.Next(f.t.Context())
		if err != nil {
			return err
		}
		f.apply(batch.Rows)
		if batch.Rereads != nil {
			f.reread([]*mysql.Rereads{batch.Rereads})
		}
		f.rows, f.position = append(f.rows, batch.Rows...), mysql.Position{}
		testbed.Check(f.t, json.Unmarshal([]byte(text(batch.Position)), &f.position))
	}
	return err
}

func (f *follower) apply(rows []mysql.Row) {
	for _, row := range rows {
		delete(f.videos, row.ID)
		if row.Video != nil {
			f.videos[row.ID] = text(row.Video)
		}
	}
}

// reread does the work that capture does beside the stream.
func (f *follower) reread(all []*mysql.Rereads) {
	send := func(rows []mysql.Row) error {
		f.apply(rows)
		f.rereads += len(rows)
		return nil
	}
	testbed.Check(f.t, f.source.Reread(f.t.Context(), all, send))
	var lost []string
	accepts := mysql.LostFilter(all)
	for id, held := range f.videos {
		var v video.Video
		testbed.Check(f.t, json.Unmarshal([]byte(held), &v))
		if accepts(&v) {
			lost = append(lost, id)
		}
	}
	testbed.Check(f.t, f.source.RereadLost(f.t.Context(), all, lost, send))
}

func (f *follower) catchUp() []mysql.Row {
	f.t.Helper()
	rows, err := f.try()
	testbed.Check(f.t, err)
	return rows
}

// agrees checks that the binlog's rows, with no reload, lead to what the tables hold, which is that many videos.
func (f *follower) agrees(count int) {
	f.t.Helper()
	before := f.position.Reloads
	f.catchUp()
	want := dumped(f.t, f.source)
	if !maps.Equal(f.videos, want) || len(want) != count || f.position.Reloads != before {
		f.t.Fatalf("the binlog gave %.2000s, and %d reloads (%s)\nthe tables hold %.2000s, which should be %d videos",
			text(f.videos), f.position.Reloads-before, f.position.Cause, text(want), count)
	}
}

// reloads checks that the binlog asks for the tables to be read again.
func (f *follower) reloads() {
	f.t.Helper()
	before := f.position.Reloads
	if f.catchUp(); f.position.Reloads == before {
		f.t.Fatal("no reload was asked for")
	}
	f.videos = dumped(f.t, f.source)
}

// dumped returns the catalogue that a dump leaves, as JSON by id.
func dumped(t *testing.T, source *mysql.Source) map[string]string {
	all := map[string]string{}
	for _, row := range dump(t, source) {
		if row.Video != nil {
			all[row.ID] = text(row.Video)
		}
	}
	return all
}

func text(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func isMaria(d *testbed.Database) (is bool) {
	_ = d.DB.QueryRow("SELECT VERSION() LIKE '%MariaDB%'").Scan(&is)
	return is
}
