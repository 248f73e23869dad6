package importer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"freshet/sources/dates"
	"freshet/sources/files"
)

// input is a file that can be read more than once. Every pass stops at the size that the file had when
// it was opened, so a log that is still growing gives each the same rows.
type input struct {
	name     string
	file     *os.File
	size     int64
	tempLeft bool // file is a temporary copy that close must remove
	format   files.Options
	progress func(done, total int64)
	// passes is how often the import reads it, and pass how often it has begun to.
	passes, pass int64
	// modified is when the file was last written, or zero for a pipe.
	modified time.Time
}

func openInput(ctx context.Context, opts Options, format files.Options) (*input, error) {
	format.DecimalMark = opts.DecimalMark
	in := &input{name: opts.Path, progress: opts.Progress, format: format, passes: 2}
	if opts.Path == "-" {
		in.name = "standard input"
		stdin := io.NopCloser(os.Stdin)
		return in, in.spool(ctx, func() (io.ReadCloser, error) { return stdin, nil })
	}
	info, err := os.Stat(opts.Path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name a file in it", opts.Path)
	case !info.Mode().IsRegular():
		return in, in.spool(ctx, func() (io.ReadCloser, error) { return os.Open(opts.Path) })
	}
	in.size, in.modified = info.Size(), info.ModTime()
	in.file, err = os.Open(opts.Path)
	return in, err
}

// spool copies a pipe to a temporary file.
func (in *input) spool(ctx context.Context, open func() (io.ReadCloser, error)) (err error) {
	if in.file, err = os.CreateTemp("", "freshet-import-"); err != nil {
		return fmt.Errorf("copy %s to a temporary file: %w", in.name, err)
	}
	// Where an open file can be removed, doing so now leaves nothing behind even after a kill.
	in.tempLeft = os.Remove(in.file.Name()) != nil

	// Opening or reading a pipe can block forever, and nothing interrupts that. After a cancellation
	// the goroutine ends at its next write, to a closed file.
	done := make(chan error, 1)
	go func() {
		pipe, err := open()
		if err == nil {
			in.size, err = io.Copy(in.file, pipe)
			err = errors.Join(err, pipe.Close())
		}
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		in.close()
		return fmt.Errorf("copy %s to a temporary file: %w", in.name, err)
	}
	return nil
}

// close has no error to report: all that was needed from the file has been read.
func (in *input) close() {
	_ = in.file.Close()
	if in.tempLeft {
		_ = os.Remove(in.file.Name())
	}
}

// scan makes one pass, and stops at the first error of visit.
func (in *input) scan(ctx context.Context, visit func(files.Record) error) (files.Layout, error) {
	src := &progressReader{ctx: ctx, in: in, src: io.NewSectionReader(in.file, 0, in.size), done: in.pass * in.size}
	in.pass++
	reader, err := files.NewReader(src, in.format)
	if err != nil {
		return files.Layout{}, in.fault(err)
	}
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF) && src.done < in.pass*in.size:
			return files.Layout{}, in.fault(errors.New("the file shrank while it was being read"))
		case errors.Is(err, io.EOF):
			return reader.Layout(), nil
		case err != nil:
			return files.Layout{}, in.fault(err)
		}
		if err := visit(record); err != nil {
			return files.Layout{}, err
		}
	}
}

// digest returns a hash of the file's first bytes.
func (in *input) digest(ctx context.Context, size int64) (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, &progressReader{ctx: ctx, in: &input{}, src: io.NewSectionReader(in.file, 0, size)}); err != nil {
		return "", in.fault(err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// fault adds the file's name to an error and, if there is one, the flag that resolves it.
func (in *input) fault(err error) error {
	switch {
	case errors.Is(err, dates.ErrAmbiguous):
		err = fmt.Errorf("%w (see --date-order)", err)
	case errors.Is(err, files.ErrAmbiguous):
		err = fmt.Errorf("%w (see --decimal-mark)", err)
	case errors.Is(err, files.ErrNoHeader) && in.format.Rest:
		err = fmt.Errorf("%w (see --id-column)", err)
	}
	return fmt.Errorf("%s: %w", in.name, err)
}

// progressReader reports the progress of a pass, and fails the read once the context is cancelled.
type progressReader struct {
	ctx  context.Context
	in   *input
	src  io.Reader
	done int64
}

func (r *progressReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.src.Read(p)
	r.done += int64(n)
	if n > 0 && r.in.progress != nil {
		r.in.progress(r.done/r.in.passes, r.in.size)
	}
	return n, err
}

// columns lists a mapping's sources for the file reader. Those without a kind are text.
func columns(required, optional []string, kinds map[string]files.Kind) []files.Column {
	var list []files.Column
	for i, name := range slices.Concat(required, optional) {
		list = append(list, files.Column{Name: name, Kind: kinds[name], Required: i < len(required)})
	}
	return list
}
