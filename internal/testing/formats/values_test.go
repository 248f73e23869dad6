package formats_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/kafka"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/testing/testbed"
	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

var check = testbed.Check

func TestSamples(t *testing.T) {
	for _, f := range slices.Concat(valueFormats, logFormats, redisFormats, servingFormats, diskFormats, featureFormats) {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			f.Check(t)
		})
	}
}

// Every stored shard depends on where ids fall. These are XXH64's published results.
func TestIDsKeepTheirShards(t *testing.T) {
	for id, hash := range map[string]uint64{"a": 0xd24ec4f1a98c6e5b, "abc": 0x44bc2cf5ad770999} {
		for _, n := range []int{7, 64, 1000} {
			if want := int(hash % uint64(n)); video.Shard(id, n) != want || video.ShardOf([]byte(id), n) != want {
				t.Errorf("%q is no longer in shard %d of %d", id, want, n)
			}
		}
	}
}

// What the samples hold.
const (
	millis = 1650812741436
	minute = millis / 60_000
)

var (
	then     = time.UnixMilli(millis).UTC()
	counters = append(video.BuiltinCounters(), "share")
	counts   = []int64{300, 20, 0, 4, 0, 1 << 40, 7}
	market   = &video.Video{
		ID: "5239", AuthorID: "88", Title: "Night market 夜市", Tags: []string{"food", "travel"}, Enabled: true, PublishedAt: then,
		DurationMS: 49866, ShowID: "s1", Season: new(int32(0)), Episode: new(int32(3)), Attrs: json.RawMessage(`{"lang":"zh"}`),
	}
	embargoed  = &video.Video{ID: "1", AuthorID: "88", AvailableFrom: then}
	expiring   = &video.Video{ID: "2", AuthorID: "88", AvailableUntil: then}
	row        = video.Row{Video: market, AsOf: 1<<53 + 1, Formers: []video.Former{{AuthorID: "87", Left: 12}}}
	sequenceID = video.SequenceID{Start: 1000, End: 2000}
	topicID    = kafka.TopicID{1, 2, 3}
	watched    = []video.Watch{{VideoID: "5239", PositionMS: 49866, TS: millis}, {VideoID: "gone", TS: millis - 1, Deleted: true}, {VideoID: "7", TS: millis - 2}}
	changes    = []catalog.Change{
		{Kind: catalog.Put, ID: "5239", Video: market, Token: video.FencingToken{Epoch: 3, Seq: 200}}, {Kind: catalog.Delete, ID: "7"},
		{Kind: catalog.Tick, At: minute}, {Kind: catalog.Mark}, {Kind: catalog.Dumped, ID: "8", At: 40, Video: &video.Video{ID: "8", AuthorID: "9"}},
		{Kind: catalog.Prune, At: 40}, {Kind: catalog.Touch, ID: "7", Routing: "87"}, {Kind: catalog.Absent, ID: "6", At: 40},
		{Kind: catalog.Refill, Target: "t1", IDs: []string{"7", "8"}},
	}
	delta = deltas.Delta{
		Header: deltas.Header{Source: "events/0@0102", SequenceID: sequenceID, Clock: minute, Counters: counters},
		Panes:  []window.Pane{{Key: []byte("5239"), Minute: minute - 90, Counts: counts}, {Key: []byte("7"), Minute: minute + 2, Counts: counts}},
	}
	checkpointWithIDs = checkpoints.Checkpoint{
		Format: 2, TopicID: topicID.String(), Offset: 1000, Tally: checkpoints.Tally{Read: 1000, Counted: 990, Repeats: 7, Ignored: 3},
		Open:     &checkpoints.Batch{End: 2000, Records: 999, Began: millis, Closed: millis + 10_000, Rules: "0a1b", Repeats: 5, Rekey: 4},
		LookBack: checkpoints.LookBack{Rules: "0a1b", Offsets: 800, WithinMS: 60_000, CoveredMS: 50_000}, Forwards: true, Receives: true,
	}
	checkpoint = checkpoints.Checkpoint{
		Format: 1, TopicID: topicID.String(), Offset: 1000, Tally: checkpoints.Tally{Read: 1000, Counted: 990, Expired: 7, DeadLettered: 3, Gaps: 1},
		Open: &checkpoints.Batch{End: 2000, Records: 999, Began: millis, Closed: millis + 10_000, Rules: "0a1b"}, LastGap: "a gap",
	}
	letter = deadletter.Letter{Worker: "aggregate", Origin: "events/0/17@0102", Reason: "ts is missing", Value: []byte("{}\xff"), Size: 900_000}
	// totals are those of statistics().
	totals = fmt.Sprint(counts, []int64{600, 40, 0, 8, 0, 2 << 40, 14}, []int64{900, 60, 0, 12, 0, 3 << 40, 21})
)

func statistics() []byte {
	var s video.Stats
	_, _ = s.Decode(nil, len(counters))
	for _, age := range []int64{0, 90, 3000} {
		s.Add(minute-age, counts)
	}
	s.Trim(minute)
	return s.Append(nil, minute+60)
}

func totalsOf(s *video.Stats) string {
	c := s.Totals(minute, counters, counters, video.Features{}).Counts
	return fmt.Sprint(c[video.LastHour], c[video.LastDay], c[video.LastWeek])
}

// sampleOf has a row for each record: its key, its value, and the name and value of each header.
func sampleOf(records ...*kgo.Record) (s Sample) {
	for _, r := range records {
		row := []string{string(r.Key), string(r.Value)}
		for _, h := range r.Headers {
			row = append(row, h.Key+"="+string(h.Value))
		}
		s = append(s, row)
	}
	return s
}

func recordsOf(s Sample, topic string) (records []*kgo.Record) {
	for _, row := range s {
		r := &kgo.Record{Topic: topic, Key: []byte(row[0]), Value: []byte(row[1])}
		for _, header := range row[2:] {
			key, value, _ := strings.Cut(header, "=")
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		}
		records = append(records, r)
	}
	return records
}

var valueFormats = []Format{{
	Name: "delta", Version: 1, Want: delta, Later: []Later{Binary("a delta")},
	Write: func(*testing.T) Sample {
		panes := window.New(len(counters))
		for _, p := range delta.Panes {
			panes.Add(p.Key, p.Minute*60_000, p.Counts)
		}
		records, _ := deltas.Sent{}.Encode("", 1, delta.Header, panes)
		return Of(records[0].Value)
	},
	Read: func(_ *testing.T, s Sample) (any, error) { return deltas.Decode(s.Bytes()) },
}, {
	Name: "catalog", Version: 1, Want: changes, Later: []Later{Binary("a catalog record")},
	Write: func(*testing.T) (s Sample) {
		for _, c := range changes {
			s = append(s, []string{c.ID, string(c.Append(nil))})
		}
		return s
	},
	Read: func(_ *testing.T, s Sample) (any, error) {
		var got []catalog.Change
		for _, r := range recordsOf(s, "") {
			c, err := catalog.Decode(r)
			if err != nil {
				return nil, err
			}
			got = append(got, c)
		}
		return got, nil
	},
}, {
	Name: "row", Version: 1, Want: row, Later: []Later{Binary("a video's row")},
	Write: func(*testing.T) Sample { return Of(row.Append(nil)) },
	Read:  func(_ *testing.T, s Sample) (any, error) { return video.DecodeRow("5239", s.Bytes()) },
}, {
	Name: "videos-with-availability", Version: 1, Want: []any{embargoed, embargoed, expiring, expiring},
	Later: []Later{{Old: "\xf5\x02", New: "\xf5\x63", Called: "a catalog record"}},
	Write: func(*testing.T) (s Sample) {
		for _, v := range []*video.Video{embargoed, expiring} {
			c := catalog.Change{Kind: catalog.Put, ID: v.ID, Video: v}
			s = append(s, []string{v.ID, string(c.Append(nil)), string((&video.Row{Video: v}).Append(nil))})
		}
		return s
	},
	Read: func(_ *testing.T, s Sample) (any, error) {
		var got []any
		for _, fields := range s {
			c, changeErr := catalog.Decode(&kgo.Record{Key: []byte(fields[0]), Value: []byte(fields[1])})
			stored, rowErr := video.DecodeRow(fields[0], []byte(fields[2]))
			if err := errors.Join(changeErr, rowErr); err != nil {
				return nil, err
			}
			got = append(got, c.Video, stored.Video)
		}
		return got, nil
	},
}, {
	Name: "statistics", Version: 1, Want: []any{int64(minute + 60), totals}, Later: []Later{Binary("a video's statistics")},
	Write: func(*testing.T) Sample { return Of(statistics()) },
	Read: func(_ *testing.T, s Sample) (any, error) {
		var stats video.Stats
		nextExpiry, err := stats.Decode(s.Bytes(), len(counters))
		return []any{nextExpiry, totalsOf(&stats)}, err
	},
}, {
	Name: "cut", Version: 1, Want: []any{checkpoint, true}, Later: []Later{{Old: `"freshet":1`, New: `"freshet":99,"offset":[]`, Called: "commit metadata"}},
	Write: func(*testing.T) Sample { return Of(checkpoint.Commit().Metadata) },
	Read: func(_ *testing.T, s Sample) (any, error) {
		p, ours, err := checkpoints.Parse(s[0][0])
		return []any{p, ours}, err
	},
}, {
	Name: "cut-with-ids", Version: 1, Want: []any{checkpointWithIDs, true}, Later: []Later{{Old: `"freshet":2`, New: `"freshet":99`, Called: "commit metadata"}},
	Write: func(*testing.T) Sample { return Of(checkpointWithIDs.Commit().Metadata) },
	Read: func(_ *testing.T, s Sample) (any, error) {
		p, ours, err := checkpoints.Parse(s[0][0])
		return []any{p, ours}, err
	},
}, {
	Name: "bookmark", Version: 1, Want: []bool{true, false}, Later: []Later{{Old: "freshet 1 ", New: "freshet 99:", Called: "commit metadata"}},
	Write: func(*testing.T) Sample { return Of(kafka.PlainCommit(topicID, 5).Metadata) },
	Read: func(_ *testing.T, s Sample) (any, error) {
		same, err := kafka.DecodePlain(kafka.Commit{Metadata: s[0][0]}, topicID)
		recreated, again := kafka.DecodePlain(kafka.Commit{Metadata: s[0][0]}, kafka.TopicID{9})
		return []bool{!same.Recreated, !recreated.Recreated}, errors.Join(err, again)
	},
}, {
	Name: "dead-letter", Version: 1, Want: letter, Later: []Later{{Old: "format=1", New: "format=99", Called: "a dead letter"}},
	Write: func(*testing.T) Sample { return sampleOf(letter.Record("")) },
	Read:  func(_ *testing.T, s Sample) (any, error) { return deadletter.Decode(recordsOf(s, "")[0]) },
}, {
	Name: "archive-cell", Version: 1, Want: archived, Later: []Later{Binary("an entry of the archive")},
	Write: func(*testing.T) Sample {
		s := Sample{{archive.ErasureKey, string(archive.ErasureCell(millis - 3))}}
		for _, w := range watched {
			s = append(s, []string{w.VideoID, string(archive.Cell(w))})
		}
		return s
	},
	Read: func(_ *testing.T, s Sample) (_ any, err error) {
		var all archive.Collector
		for _, row := range s {
			err = errors.Join(err, all.Add(row[0], []byte(row[1])))
		}
		return all.History(), err
	},
}}
