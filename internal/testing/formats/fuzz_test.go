package formats_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/kafka"
	"freshet/internal/serve"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/archive"
	historystore "freshet/sinks/history"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/checkpoints"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/sinks/topics/replays"
	"freshet/sources/dates"
	"freshet/sources/events"
	"freshet/sources/files"
)

// seed adds every field of some samples, whole and cut in half.
func seed(f *testing.F, names ...string) {
	for _, name := range names {
		for _, field := range slices.Concat(Frozen(f, name, 1)...) {
			f.Add([]byte(field))
			f.Add([]byte(field[:len(field)/2]))
		}
	}
}

// accepted fails the test on an error that workers would neither dead-letter nor stop at, but retry for ever.
func accepted(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && !errors.Is(err, wire.ErrMalformed) && !health.IsPermanent(err) {
		t.Fatalf("an error of no known kind: %v", err)
	}
	return err == nil
}

func same(t *testing.T, got, want any, err error) {
	t.Helper()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v came back as %+v, with the error %v", want, got, err)
	}
}

func FuzzDelta(f *testing.F) {
	seed(f, "delta")
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := deltas.Decode(data)
		if !accepted(t, err) {
			return
		}
		for _, pane := range d.Panes {
			if len(pane.Counts) != len(d.Counters) || len(d.Counters) > video.MaxCounters {
				t.Fatalf("%d counts for %d counters", len(pane.Counts), len(d.Counters))
			}
		}
	})
}

func FuzzCatalog(f *testing.F) {
	seed(f, "catalog")
	f.Fuzz(func(t *testing.T, data []byte) {
		record := &kgo.Record{Key: []byte("7"), Value: data}
		if c, err := catalog.Decode(record); accepted(t, err) {
			again, err := catalog.Decode(&kgo.Record{Key: record.Key, Value: c.Append(nil)})
			same(t, []any{again, catalog.KindOf(record)}, []any{c, c.Kind}, err)
		}
	})
}

func FuzzReplay(f *testing.F) {
	seed(f, "replay")
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, _, err := replays.Decode(data); accepted(t, err) {
			for _, e := range b.Entries {
				same(t, len(e.Event.Counts), len(b.Counters), nil)
			}
		}
	})
}

func FuzzCell(f *testing.F) {
	seed(f, "archive-cell")
	f.Fuzz(func(t *testing.T, data []byte) {
		if w, err := archive.ParseCell("7", data); accepted(t, err) {
			same(t, archive.Cell(w), data, nil)
		}
	})
}

func FuzzCommitMetadata(f *testing.F) {
	seed(f, "cut", "bookmark")
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := kafka.DecodePlain(kafka.Commit{Metadata: string(data)}, topicID)
		accepted(t, err)
		if p, ours, err := checkpoints.Parse(string(data)); accepted(t, err) && ours {
			again, _, err := checkpoints.Parse(p.Commit().Metadata)
			same(t, again, p, err)
		}
	})
}

func FuzzDeadLetter(f *testing.F) {
	f.Add("1", "900000", []byte("{}"))
	f.Fuzz(func(t *testing.T, format, size string, value []byte) {
		l, err := deadletter.Decode(recordsOf(Sample{{"origin", string(value), "format=" + format, "size=" + size}}, "")[0])
		if accepted(t, err) && !bytes.Equal(l.Value, value) {
			t.Fatalf("%q came back as %q", value, l.Value)
		}
	})
}

// FuzzSnapshot puts a record of its own in the midst of a whole snapshot, or after it.
func FuzzSnapshot(f *testing.F) {
	whole, log := Frozen(f, "snapshot", 1), Log(f)
	for at, row := range whole {
		f.Add([]byte(row[1]), uint8(at))
	}
	f.Fuzz(func(t *testing.T, data []byte, at uint8) {
		records := recordsOf(slices.Insert(slices.Clone(whole), int(at)%(len(whole)+1), []string{whole[0][0], string(data)}), log.Topics.Snapshots)
		check(t, log.Produce(t.Context(), records...))
		check(t, log.Drop(t.Context(), kafka.Partition{Topic: log.Topics.Snapshots}, records[0].Offset))
		_, err := readSnapshot(t.Context(), log)
		accepted(t, err)
	})
}

// FuzzRedis replaces one field of a shard or a history. Its reader must answer, or ask for a rebuild.
func FuzzRedis(f *testing.F) {
	all := slices.Concat(Frozen(f, "shard", 1), Frozen(f, "history", 1))
	fields := slices.DeleteFunc(slices.Clone(all), func(row []string) bool { return row[0] != "HSET" || strings.HasPrefix(row[2], "n:") })
	for at, row := range fields {
		f.Add([]byte(row[3]), uint8(at))
	}
	r := redisWith(f, all)
	f.Fuzz(func(t *testing.T, data []byte, at uint8) {
		ctx, row := t.Context(), fields[int(at)%len(fields)]
		r.HSet(row[1], row[2], string(data))
		defer r.fill(t, all)
		var errs [3]error
		if strings.Contains(row[1], "{u") {
			_, errs[0] = r.watches().ReadMaster(ctx, "712", historystore.Query{Videos: []string{"5239", "gone", "7"}, Limit: 9}, noReign)
			_, errs[1] = r.watches().ReadMaster(ctx, "712", historystore.Query{Limit: 9}, noReign)
		} else {
			_, _, errs[0] = r.shards().Writer(0).Load(ctx)
			_, errs[1] = r.shards().Read(ctx, "5239")
			_, errs[2] = r.shards().Episodes(ctx, "s1")
		}
		for _, err := range errs {
			if !errors.Is(err, historystore.ErrNotLoaded) && !errors.Is(err, shard.ErrNotReady) && !errors.Is(err, shard.ErrDamaged) {
				accepted(t, err)
			}
		}
	})
}

func answersOrRefuses(t *testing.T, h http.Handler, path, query string) {
	if w := get(h, path, query); w.Code != http.StatusOK && w.Code != http.StatusBadRequest || !json.Valid(w.Body.Bytes()) {
		t.Fatalf("%d %s", w.Code, w.Body)
	}
}

func FuzzCursor(f *testing.F) {
	seed(f, "cursor")
	h := historyRoutes(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		answersOrRefuses(t, h, "/v1/users/712/history", "cursor="+url.QueryEscape(string(data)))
	})
}

func FuzzRecallQuery(f *testing.F) {
	f.Add(recallQuery)
	f.Add("published_after=2026-12-24T08:00:00+08:00&fields=id,stats&tag=a&tag=%ff")
	h := routes(serve.NewRecall(startRecall(f, redisWith(f, nil), document, filepath.Join(f.TempDir(), "cache")).Cache))
	f.Fuzz(func(t *testing.T, query string) { answersOrRefuses(t, h, "/v1/recall", query) })
}

func FuzzPosition(f *testing.F) {
	f.Add([]byte(`{"position_ms":49866,"ts":"2022-04-24T15:05:41Z"}`))
	f.Add([]byte(`{"position_ms":1e3,"ts":1650812741436,"more":[{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := (events.Mapping{}).DecodePosition(data, millis); err == nil {
			position, ts := p.PositionMS, p.TS
			check(t, archive.CheckEntries([]archive.Entry{{User: "u", Watch: video.Watch{VideoID: "7", PositionMS: position, TS: ts}}}))
		}
	})
}

func FuzzDate(f *testing.F) {
	for _, text := range []string{"2026-12-24T08:00:00.5+08:00", "24/12/26 8:00 PM", "Thu, 24 Dec 2026 08:00:00 GMT", "20261224"} {
		f.Add(text)
	}
	parser, err := dates.NewParser("UTC", "dmy")
	check(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parser.Parse(text)
		if year := at.UTC().Year(); err != nil || year < 1 || year > 9999 {
			return
		}
		if again, err := parser.Parse(at.UTC().Format(time.RFC3339Nano)); err != nil || !again.Equal(at) {
			t.Fatalf("%v came back as %v, with the error %v", at, again, err)
		}
	})
}

// FuzzTable reads whole CSV files, from their encoding and header on.
func FuzzTable(f *testing.F) {
	f.Add([]byte("\xef\xbb\xbfa report\r\nid;n;on;title\r\n87433.0;\"1 234,5\";yes;\"two\nlines\"\r\n=\"007\";1e3\r\n"))
	f.Add([]byte("\xff\xfei\x00d\x00\n\x007\x00"))
	options := files.Options{Columns: []files.Column{
		{Name: "id", Kind: files.ID, Required: true}, {Name: "n", Kind: files.Number}, {Name: "on", Kind: files.Flag}, {Name: "title"},
	}}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := files.NewReader(bytes.NewReader(data), options)
		for line := 0; err == nil; {
			var record files.Record
			if record, err = r.Next(); err != nil {
				break
			}
			if record.Line <= line || record.Err == nil && !bytes.Contains(data, []byte("{")) && !json.Valid(record.JSON) {
				t.Fatalf("after line %d, line %d is %q", line, record.Line, record.JSON)
			}
			line = record.Line
		}
	})
}
