package formats_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/video"
	"freshet/pipelines/jobs/backup"
	"freshet/sinks/archive"
	"freshet/sinks/backupdir"
	"freshet/sinks/shard"
	"freshet/sinks/topics/checkpoints"
)

// contents is all that a backup holds.
type contents struct {
	Manifest backupdir.Manifest
	Row      video.Row
	Plays    int64
	Entries  []archive.Entry
	Events   []kgo.Record
}

func TestBackups(t *testing.T) {
	minute, counted := int64(millis/60_000), checkpoints.Checkpoint{TopicID: "ab", Offset: 1}.Commit()
	want := contents{
		Manifest: backupdir.Manifest{
			Format: 1, ID: "id", Began: time.UnixMilli(millis).UTC(), LogID: "log", Shards: 4, Clock: minute, Counters: video.BuiltinCounters(),
			Sizes:  backupdir.Sizes{Rows: 1, Values: 1, Entries: 7, Erasures: 1, Events: 1},
			Events: []backupdir.EventsPartition{{Checkpoint: counted.Metadata, History: 1}},
			Topics: []backupdir.Topic{{Name: "app", ID: "ab", Positions: []backupdir.Position{{
				Worker: "aggregate", Offset: 1, Metadata: counted.Metadata, Last: &backupdir.Witness{Written: time.UnixMilli(millis).UTC(), SHA256: "cd"},
			}}}},
			Binlog: []byte(`{"format":1,"epoch":3}`),
		},
		Row: video.Row{Video: &video.Video{ID: "5239", AuthorID: "88", Enabled: true}}, Plays: 3,
		Entries: []archive.Entry{archive.Erasure("7", millis), {User: "712", Watch: watched[0]}, {User: "712", Watch: watched[1]}},
		Events:  []kgo.Record{{Timestamp: time.UnixMilli(millis), Key: []byte("712"), Value: []byte("{}"), Headers: []kgo.RecordHeader{{Key: "restored"}}}},
	}
	for _, mark := range []video.Mark{video.Restarted, video.Completed, video.Seen, video.Hidden, video.Unhidden} {
		want.Entries = append(want.Entries, archive.Entry{User: "712", Watch: mark.At("5239", millis)})
	}
	Format{
		Name: "backup", Version: 1, Varies: true, Want: want,
		Later: []Later{{Old: `{"format":1,"id"`, New: `{"format":99,"id"`, Called: "the backup"}},
		Write: func(t *testing.T) (s Sample) {
			dir, manifest := t.TempDir(), want.Manifest
			var stats video.Stats
			_, _ = stats.Decode(nil, video.Builtin)
			stats.Add(minute, []int64{video.Play: want.Plays})
			w, err := backupdir.Create(dir)
			check(t, err)
			for _, e := range want.Entries {
				check(t, w.AddEntry(e))
			}
			check(t, errors.Join(w.AddValue(shard.RowsPart, "5239", want.Row.Append(nil)), w.AddValue(shard.StatsPart, "5239", stats.Append(nil, 0)),
				w.AddEvent(&want.Events[0]), w.Finish(&manifest)))
			files, _ := os.ReadDir(dir)
			for _, file := range files {
				data, err := os.ReadFile(filepath.Join(dir, file.Name()))
				check(t, err)
				s = append(s, []string{file.Name(), string(data)})
			}
			return s
		},
		Read: func(t *testing.T, s Sample) (any, error) {
			dir := t.TempDir()
			for _, file := range s {
				check(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600))
				if strings.Contains(file[1], `"format":99`) { // a later release would have written its checksum
					check(t, os.WriteFile(filepath.Join(dir, "SHA256SUMS"), fmt.Appendf(nil, "%x  %s\n", sha256.Sum256([]byte(file[1])), file[0]), 0o600))
				}
			}
			r, err := backup.Open(t.Context(), dir, func(string, int64, int64) {})
			if err != nil {
				return nil, err
			}
			got := contents{Manifest: r.Manifest}
			err = errors.Join(
				r.Values(shard.RowsPart, func(id string, data []byte) (err error) { got.Row, err = video.DecodeRow(id, data); return err }),
				r.Values(shard.StatsPart, func(_ string, data []byte) error {
					var stats video.Stats
					_, err := stats.Decode(data, video.Builtin)
					got.Plays = stats.Events()
					return err
				}),
				r.Entries(func(e archive.Entry) error { got.Entries = append(got.Entries, e); return nil }),
				r.Events(func(e *kgo.Record) error { got.Events = append(got.Events, *e); return nil }))
			return got, err
		},
	}.Check(t)
}
