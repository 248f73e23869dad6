// Package export writes the archive of watch history out as JSON Lines or CSV, for batch reports.
package export

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"freshet/internal/video"
	"freshet/sinks/archive"
)

// The formats.
const (
	JSONLines = "jsonl"
	CSV       = "csv"
)

const maxReaders = 256

// Options say how to export.
type Options struct {
	Format string
	// Readers is how many token ranges are read at once.
	Readers int
	// Erasures asks for the erased users, in place of the entries.
	Erasures bool
	// Progress, if set, is called now and then with the number of entries so far.
	Progress func(entries int64)
}

// Validate reports the first option that is wrong.
func (o Options) Validate() error {
	if o.Format != JSONLines && o.Format != CSV {
		return fmt.Errorf("the format is %q; use %s or %s", o.Format, JSONLines, CSV)
	}
	if o.Erasures && o.Format == CSV {
		return errors.New("erasures are exported as JSON Lines, since a restore must read each id exactly")
	}
	if o.Readers < 1 || o.Readers > maxReaders {
		return fmt.Errorf("readers is %d; it must be from 1 to %d", o.Readers, maxReaders)
	}
	return nil
}

// Write exports every entry, and returns how many. After an error the output is incomplete.
func Write(ctx context.Context, from archive.Archive, to io.Writer, o Options) (entries int64, err error) {
	if err := o.Validate(); err != nil {
		return 0, err
	}
	out := bufio.NewWriterSize(to, 256<<10)
	encode := jsonLines(out, o.Erasures)
	if o.Format == CSV {
		encode = csvRows(out)
	}
	write := func(e archive.Entry) error {
		entries++
		if entries%4096 == 0 && o.Progress != nil {
			o.Progress(entries)
		}
		return encode(e)
	}
	scan := scanPositions
	if o.Erasures {
		scan = scanErasures
	}
	if err := scan(ctx, from, o.Readers, write); err != nil {
		return entries, err
	}
	return entries, out.Flush()
}

// scanPositions visits the latest position of each user in each video.
func scanPositions(ctx context.Context, from archive.Archive, readers int, visit func(archive.Entry) error) error {
	var last archive.Entry
	var viewing video.Viewing
	flush := func() error {
		w, ok := viewing.Latest()
		viewing = video.Viewing{}
		if !ok {
			return nil
		}
		return visit(archive.Entry{User: last.User, Watch: w})
	}
	err := from.Scan(ctx, readers, func(e archive.Entry) (err error) {
		if !e.SameVideo(last) {
			err = flush()
		}
		last = e
		viewing.Add(e.Watch)
		return err
	})
	if err != nil {
		return err
	}
	return flush()
}

func scanErasures(ctx context.Context, from archive.Archive, readers int, visit func(archive.Entry) error) error {
	return from.Scan(ctx, readers, func(e archive.Entry) error {
		if !e.IsErasure() {
			return nil
		}
		return visit(e)
	})
}

func jsonLines(out *bufio.Writer, erasures bool) func(archive.Entry) error {
	type line struct {
		User       string `json:"user_id"`
		VideoID    string `json:"video_id,omitempty"`
		PositionMS *int64 `json:"position_ms,omitempty"`
		TS         int64  `json:"ts"`
	}
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if erasures {
		return func(e archive.Entry) error { return encoder.Encode(line{User: e.User, TS: e.TS}) }
	}
	return func(e archive.Entry) error { return encoder.Encode(line{e.User, e.VideoID, &e.PositionMS, e.TS}) }
}

func csvRows(out *bufio.Writer) func(archive.Entry) error {
	_, _ = out.WriteString("user_id,video_id,position_ms,ts\n") // the writer repeats an error on every later call
	return func(e archive.Entry) error {
		_, err := fmt.Fprintf(out, "%s,%s,%d,%d\n", Cell(e.User), Cell(e.VideoID), e.PositionMS, e.TS)
		return err
	}
}

// Cell formats an id for CSV. It always quotes, because encoding/csv would leave a semicolon or a tab unquoted, and a
// spreadsheet may start a new cell there. An id that a spreadsheet could run as a formula gets an apostrophe before it. So
// does an id that starts with an apostrophe, so that dropping one leading apostrophe always gives the id back.
func Cell(id string) string {
	if needsApostrophe(id) {
		id = "'" + id
	}
	return `"` + strings.ReplaceAll(id, `"`, `""`) + `"`
}

func needsApostrophe(id string) bool {
	first, _ := utf8.DecodeRuneInString(id)
	return strings.ContainsRune("=+-@＝＋－＠'", first) || unicode.IsSpace(first) || unicode.IsControl(first)
}

// ID returns the id in a cell's text, without the apostrophe that Cell may have put before it. Any other apostrophe stays.
func ID(text string) string {
	if id, found := strings.CutPrefix(text, "'"); found && needsApostrophe(id) {
		return id
	}
	return text
}

// FormatOf returns the format that a file's name suggests.
func FormatOf(path string) string {
	if strings.HasSuffix(strings.TrimSuffix(strings.ToLower(path), ".gz"), ".csv") {
		return CSV
	}
	return JSONLines
}

// WriteFile is Write to a file, as Replace makes one.
func WriteFile(ctx context.Context, from archive.Archive, path string, o Options) (entries int64, err error) {
	err = Replace(path, func(to io.Writer) (err error) {
		entries, err = Write(ctx, from, to, o)
		return err
	})
	if err != nil {
		return 0, err
	}
	return entries, nil
}

// Replace has write fill a file that only its owner can read, gzipped if its name ends in .gz. The file appears, or is
// replaced, only once it is complete.
func Replace(path string, write func(io.Writer) error) error {
	if stat, err := os.Lstat(path); err == nil && !stat.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name one", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("create %s: %w", path, errors.Unwrap(err))
	}
	if strings.HasSuffix(strings.ToLower(path), ".gz") {
		zipped := gzip.NewWriter(f)
		if err = write(zipped); err == nil {
			err = zipped.Close()
		}
	} else {
		err = write(f)
	}
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
