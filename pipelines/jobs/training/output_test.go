package training

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

func TestEveryFormatHasTheSameRows(t *testing.T) {
	t.Parallel()
	ids := []string{"=1+1", `a"b,c;d`, "007", "'x", "line\nbreak", "動画"}
	log := generate(5, 20)
	for i, id := range ids {
		log = append(log, at(int64(i)-hour, id, id, "exposure"))
	}
	j := jobOf(t, settings(t, everything), jsonLines(log...), jsonLines(catalogue...))
	want, _ := exported(t, j)
	wantRows(t, want[:len(ids)], "video_id", ids...)
	write := func(name string) []byte {
		j.Output = filepath.Join(t.TempDir(), name)
		_, err := j.Run(t.Context())
		check(t, err)
		data, err := os.ReadFile(j.Output)
		check(t, err)
		return data
	}

	unzipped, err := gzip.NewReader(bytes.NewReader(write("OUT.CSV.gz")))
	check(t, err)
	records, err := csv.NewReader(unzipped).ReadAll()
	check(t, err)
	var got []row
	for _, record := range records[1:] {
		r := row{}
		for i, name := range records[0] {
			if record[i] == "" {
				r[name] = nil
			} else if strings.HasSuffix(name, "_id") || name == "surface" {
				r[name] = strings.TrimPrefix(record[i], "'")
			} else {
				r[name], err = strconv.ParseFloat(record[i], 64)
				check(t, err)
			}
		}
		got = append(got, r)
	}
	if !reflect.DeepEqual(got, want) || records[1][1] != "'=1+1" {
		t.Errorf("the CSV differs from the JSON Lines, or has a formula: %q", records[1])
	}

	names, got := readParquet(t, write("out.parquet"))
	if !reflect.DeepEqual(got, want) || !slices.Equal(names, records[0]) {
		t.Errorf("the Parquet differs from the JSON Lines, or its columns from the CSV's: %q", names)
	}
}

func readParquet(t *testing.T, data []byte) (names []string, rows []row) {
	reader := parquet.NewReader(bytes.NewReader(data))
	for _, field := range reader.Schema().Fields() {
		names = append(names, field.Name())
	}
	for one := make([]parquet.Row, 1); ; {
		n, err := reader.ReadRows(one)
		if n == 0 && errors.Is(err, io.EOF) {
			return names, rows
		} else if n == 0 {
			t.Fatal(err)
		}
		r := row{}
		for i, value := range one[0] {
			switch {
			case value.IsNull():
				r[names[i]] = nil
			case value.Kind() == parquet.Int64:
				r[names[i]] = float64(value.Int64())
			case value.Kind() == parquet.Double:
				r[names[i]] = value.Double()
			default:
				r[names[i]] = value.String()
			}
		}
		rows = append(rows, r)
	}
}

func TestAFailedExportLeavesNothing(t *testing.T) {
	config, log := settings(t, ""), jsonLines(generate(6, 10)...)
	for want, spoil := range map[string]func(*Job, context.CancelFunc){
		"ends in none of .parquet": func(j *Job, _ context.CancelFunc) { j.Output, j.File.Path = j.Output+".parquet.gz", "missing" },
		"would replace the input":  func(j *Job, _ context.CancelFunc) { j.File.Path = j.Output },
		"no such file":             func(j *Job, _ context.CancelFunc) { j.Videos = "missing" },
		"no exposure to write":     func(j *Job, _ context.CancelFunc) { j.Until = time.UnixMilli(began - 1) },
		"--date-order": func(j *Job, _ context.CancelFunc) {
			j.File.Path = writeTemp(t, "log", log+`{"ts":"01/02/2024 10:00","video_id":"v","type":"play"}`)
		},
		"which TMPDIR can change": func(*Job, context.CancelFunc) { t.Setenv("TMPDIR", filepath.Join(os.TempDir(), "missing")) },
		"the export was stopped": func(j *Job, stop context.CancelFunc) {
			j.Progress = func(step string, _, _ int64) {
				if step == "writing the rows" {
					stop()
				}
			}
		},
	} {
		j := jobOf(t, config, log, "")
		before, folder := j.Output, filepath.Dir(j.Output)
		t.Setenv("TMPDIR", folder)
		check(t, os.WriteFile(before, []byte("yesterday's"), 0o600))
		ctx, stop := context.WithCancel(t.Context())
		spoil(&j, stop)
		_, err := j.Run(ctx)
		stop()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one that says %q", err, want)
		}
		left, _ := os.ReadDir(folder)
		if data, _ := os.ReadFile(before); string(data) != "yesterday's" || len(left) != 1 {
			t.Errorf("after %q, the folder has %v, and the earlier output has %.40q", want, left, data)
		}
	}
}
