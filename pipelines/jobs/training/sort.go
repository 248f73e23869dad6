package training

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"freshet/internal/wire"
)

const (
	// defaultSortBytes is how many bytes of records a sorter holds before it writes them to a file.
	defaultSortBytes = 4 << 20
	// fanIn is how many files of one size are merged into one. It bounds the open files and their buffers.
	fanIn = 64
	// fileBuffer is the size of each file's buffer.
	fileBuffer = 32 << 10
)

// sorter sorts any number of records by their bytes, in bounded memory. The zero value is ready, and must be closed.
type sorter struct {
	// sortBytes, if set, replaces defaultSortBytes.
	sortBytes int
	// held has the records that are in no file yet, end to end, and spans says where each is.
	held  []byte
	spans []span
	// files are each sorted, and go from the highest level to the lowest.
	files []*sortedFile
}

type span struct{ start, end uint32 }

// add takes a copy of a record.
func (s *sorter) add(ctx context.Context, record []byte) error {
	s.spans = append(s.spans, span{uint32(len(s.held)), uint32(len(s.held) + len(record))})
	s.held = append(s.held, record...)
	if len(s.held) < cmp.Or(s.sortBytes, defaultSortBytes) {
		return nil
	}
	return s.spill(ctx)
}

// spill moves the held records to a file of level 0. Whenever a level has fanIn files, they become one file of the next.
func (s *sorter) spill(ctx context.Context) error {
	slices.SortFunc(s.spans, func(a, b span) int { return bytes.Compare(s.held[a.start:a.end], s.held[b.start:b.end]) })
	f, err := writeFile(0, func(put func([]byte) error) (err error) {
		for i := 0; i < len(s.spans) && err == nil; i++ {
			err = put(s.held[s.spans[i].start:s.spans[i].end])
		}
		return err
	})
	s.held, s.spans = s.held[:0], s.spans[:0]
	for err == nil {
		s.files = append(s.files, f)
		first := len(s.files) - fanIn
		if first < 0 || s.files[first].level != f.level {
			return nil
		}
		f, err = writeFile(f.level+1, func(put func([]byte) error) error { return merge(ctx, s.files[first:], put) })
		s.closeFrom(first)
	}
	return fmt.Errorf("sort in %s, which TMPDIR can change: %w", os.TempDir(), err)
}

// each calls visit with every record in order, and stops at its first error. A record is valid during the call.
func (s *sorter) each(ctx context.Context, visit func([]byte) error) error {
	if len(s.spans) > 0 {
		if err := s.spill(ctx); err != nil {
			return err
		}
	}
	s.held, s.spans = nil, nil
	return merge(ctx, s.files, visit)
}

func (s *sorter) close() { s.closeFrom(0) }

func (s *sorter) closeFrom(first int) {
	for _, f := range s.files[first:] {
		f.close()
	}
	s.files = s.files[:first]
}

// sortedFile is a temporary file of records, each after its length.
type sortedFile struct {
	file  *os.File
	level int
	// named is set if the file could not be removed while it was open.
	named bool
}

// writeFile makes a file of the records that fill puts.
func writeFile(level int, fill func(put func([]byte) error) error) (*sortedFile, error) {
	file, err := os.CreateTemp("", "freshet-training-")
	if err != nil {
		return nil, err
	}
	// Where an open file can be removed, doing so now leaves nothing behind even after a kill.
	f := &sortedFile{file, level, os.Remove(file.Name()) != nil}
	out := bufio.NewWriterSize(file, fileBuffer)
	err = fill(func(record []byte) error {
		_, err := out.Write(wire.AppendBytes(out.AvailableBuffer(), record))
		return err
	})
	if err := cmp.Or(err, out.Flush()); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// close has no error to report, since nothing in the file is needed any more.
func (f *sortedFile) close() {
	_ = f.file.Close()
	if f.named {
		_ = os.Remove(f.file.Name())
	}
}

// cursor is the next record of one file in a merge.
type cursor struct {
	in     *bufio.Reader
	record []byte
}

// next reports false at the end of the file.
func (c *cursor) next() (bool, error) {
	size, err := binary.ReadUvarint(c.in)
	if errors.Is(err, io.EOF) {
		return false, nil
	} else if err == nil {
		c.record = slices.Grow(c.record[:0], int(size))[:size]
		_, err = io.ReadFull(c.in, c.record)
	}
	return err == nil, err
}

// merge calls visit with the records of some files, in order.
func merge(ctx context.Context, files []*sortedFile, visit func([]byte) error) error {
	// queue has the files that have a record left, the one whose turn it is last.
	var queue []*cursor
	enqueue := func(c *cursor) error {
		more, err := c.next()
		if more {
			i, _ := slices.BinarySearchFunc(queue, c, func(a, b *cursor) int { return bytes.Compare(b.record, a.record) })
			queue = slices.Insert(queue, i, c)
		}
		return err
	}
	for _, f := range files {
		if _, err := f.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if err := enqueue(&cursor{in: bufio.NewReaderSize(f.file, fileBuffer)}); err != nil {
			return err
		}
	}
	for len(queue) > 0 && ctx.Err() == nil {
		c := queue[len(queue)-1]
		queue = queue[:len(queue)-1]
		if err := visit(c.record); err != nil {
			return err
		}
		if err := enqueue(c); err != nil {
			return err
		}
	}
	return ctx.Err()
}
