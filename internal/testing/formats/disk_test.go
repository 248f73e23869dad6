package formats_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/embedded"
	"freshet/internal/kafka"
	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/internal/video"
	"freshet/sinks/archive"
	"freshet/sinks/index"
	"freshet/sinks/topics/catalog"
)

var (
	schema   = index.Schema{Counters: counters, LogID: "sample"}
	archived = archive.History{ErasedAt: millis - 3, Watches: watched}
	// found is what searchIndex gives.
	found = []any{`{"id":"5239","title":"Night market 夜市"}`, index.Superseded}
)

func fillArchive(t testing.TB, a archive.Archive) {
	check(t, a.Erase(t.Context(), "712", millis-3))
	for _, w := range watched {
		check(t, a.Put(t.Context(), []archive.Entry{{User: "712", Watch: w}}))
	}
}

// indexed is the document of market, at a version.
func indexed(version int64) []index.Write {
	totals := video.NewTotals(counters)
	totals.Counts[video.LastWeek] = counts
	return []index.Write{{ID: market.ID, Routing: market.AuthorID, Version: version, Body: index.AppendDocument(nil, market, totals, index.DefaultPriors())}}
}

func fillIndex(t *testing.T, x index.Engine) index.Target {
	check(t, x.Install(t.Context()))
	targets, err := x.Targets(t.Context())
	check(t, err)
	_, err = x.Bulk(t.Context(), targets[0], indexed(9))
	check(t, errors.Join(err, x.Refresh(t.Context(), targets[0])))
	return targets[0]
}

// searchIndex finds the video by every kind of field, and then tries to write an older version of it.
func searchIndex(t *testing.T, x index.Engine) (got []any, err error) {
	if err := x.Install(t.Context()); err != nil {
		return nil, err
	}
	result, err := x.Search(t.Context(), index.Query{
		Tags: []string{"food"}, Authors: []string{"88"}, Text: "night", PublishedAfter: then.AddDate(0, 0, -1), Sort: "share_7d", Limit: 5, Fields: []string{"id", "title"},
	})
	check(t, err)
	for _, hit := range result.Hits {
		got = append(got, string(hit.Source))
	}
	targets, err := x.Targets(t.Context())
	check(t, err)
	outcomes, err := x.Bulk(t.Context(), targets[0], indexed(8))
	check(t, err)
	return append(got, outcomes[0].Verdict), nil
}

// withDir opens a data directory and its three durable backends.
func withDir(t *testing.T, path string, use func(*kafka.Log, index.Engine, archive.Archive) error) (err error) {
	dir, err := embedded.Open(t.Context(), path, embedded.Brief)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	s := kafka.Defaults()
	s.Shards, s.EventPartitions = 1, 1
	if err := dir.Kafka(&s); err != nil {
		return err
	}
	log, err := kafka.Open(s)
	check(t, err)
	defer log.Close()
	x, err := dir.Search(schema)
	if err != nil {
		return err
	}
	defer x.Close()
	a, err := dir.Archive()
	check(t, err)
	defer a.Close()
	return use(log, x, a)
}

// filesOf has a row for each file: its path and its content, gzipped and in base 64 unless it is JSON.
func filesOf(t *testing.T, root string) (s Sample) {
	check(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(root, name))
		if !strings.HasSuffix(name, ".json") {
			var packed bytes.Buffer
			z := gzip.NewWriter(&packed)
			_, _ = z.Write(data) // Close reports any error
			data, err = nil, errors.Join(err, z.Close())
			data = base64.StdEncoding.AppendEncode(data, packed.Bytes())
		}
		s = append(s, []string{name, string(data)})
		return err
	}))
	return s
}

func dirWith(t *testing.T, s Sample) string {
	root := t.TempDir()
	for _, row := range s {
		path, data := filepath.Join(root, row[0]), []byte(row[1])
		if !strings.HasSuffix(path, ".json") {
			z, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(row[1])))
			check(t, err)
			data, err = io.ReadAll(z)
			check(t, err)
		}
		check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
	}
	return root
}

// The index and the archive are in the formats of libraries, so this also guards their upgrades. The version is the log's.
var diskFormats = []Format{{
	Name: "data-directory", Version: 2, Varies: true, Want: []any{changes[0], found, archived},
	Later: []Later{
		{Old: `{"format":1,"secret"`, New: `{"format":99,"addrs":[],"secret"`, Called: "the data directory"},
		{Old: `{"version":1,"cluster_id"`, New: `{"state":[],"version":99,"cluster_id"`, Called: "the embedded log"},
		{Old: `"format":1,"lineage"`, New: `"format":99,"lineage"`, Called: "index "},
	},
	Write: func(t *testing.T) Sample {
		root := t.TempDir()
		check(t, withDir(t, root, func(log *kafka.Log, x index.Engine, a archive.Archive) error {
			fillIndex(t, x)
			fillArchive(t, a)
			_, err := log.Prepare(t.Context())
			return errors.Join(err, log.Produce(t.Context(), changes[0].Record(log)))
		}))
		// The second start moves the change into a segment, and leaves one more record in the journal.
		check(t, withDir(t, root, func(log *kafka.Log, _ index.Engine, _ archive.Archive) error {
			return log.Table(log.Topics.Meta).Put(t.Context(), "sample", []byte("journalled"))
		}))
		s := filesOf(t, root)
		// The secret means nothing outside the test, but should not look as if it did.
		for _, row := range s {
			if _, rest, ok := strings.Cut(row[1], `"secret":"`); ok {
				return s.Replace(rest[:strings.IndexByte(rest, '"')], "sample")
			}
		}
		return s
	},
	Read: func(t *testing.T, s Sample) (any, error) {
		var got []any
		err := withDir(t, dirWith(t, s), func(log *kafka.Log, x index.Engine, a archive.Archive) error {
			logErr := log.Scan(t.Context(), kafka.Partition{Topic: log.Topics.Catalog}, func(r *kgo.Record) error {
				c, err := catalog.Decode(r)
				got = append(got, c)
				return err
			})
			hits, indexErr := searchIndex(t, x)
			h, err := a.Load(t.Context(), "712", video.Everything, 0)
			got = append(got, hits, h)
			return errors.Join(logErr, indexErr, err)
		})
		return got, err
	},
}}
