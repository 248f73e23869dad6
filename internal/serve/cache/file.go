package cache

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/s2"

	"freshet/internal/wire"
)

// The file is a header followed by a compressed stream with checksums. The stream is a series of length-prefixed frames: the
// cache's scope, each key with its entry (most used first), and an empty frame that marks the end.
const fileFormat = 1

func (c *Cache) saveOrWarn() {
	if !c.unsaved.Swap(false) {
		return
	}
	if err := c.save(); err != nil {
		c.unsaved.Store(true)
		c.Report.Log().Warn("could not save the recall cache", "file", c.File, "error", err)
	}
}

// save replaces the file atomically. It does not sync, since a file that a power cut has damaged is simply ignored.
func (c *Cache) save() error {
	if err := os.MkdirAll(filepath.Dir(c.File), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(c.File+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(c.writeTo(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), c.File)
}

func (c *Cache) writeTo(f io.Writer) error {
	if _, err := f.Write(wire.AppendHeader(nil, fileFormat)); err != nil {
		return err
	}
	w := s2.NewWriter(f, s2.WriterConcurrency(1))
	frame := func(b []byte) { // the writer keeps its first error for Close
		_, _ = w.Write(wire.AppendUint(nil, len(b)))
		_, _ = w.Write(b)
	}
	frame([]byte(c.scope))
	var b []byte
	now := c.now()
	for _, item := range slices.Collect(c.local.Hottest()) { // ranging over it directly would hold up eviction
		if !c.tooOld(item.Value, now) {
			b = item.Value.append(append(b[:0], item.Key[:]...))
			frame(b)
		}
	}
	frame(nil)
	return w.Close()
}

// restore loads the file, or nothing if it is damaged. Entries that have expired meanwhile are served as stale while they
// are refreshed, so that a restart does not make many requests wait for the index at once.
func (c *Cache) restore() error {
	f, err := os.Open(c.File)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()               //nolint:errcheck // it is only read
	entries, err := c.readFrom(f) // after an error there are no entries
	for k, e := range entries {
		c.allowStale(e, e.generation, c.Settings.TTL)
		c.local.Set(k, e)
	}
	return err
}

func (c *Cache) readFrom(f io.Reader) (map[key]*entry, error) {
	header := wire.AppendHeader(nil, fileFormat)
	if _, err := io.ReadFull(f, header); err != nil {
		return nil, fmt.Errorf("it is cut short: %w", err)
	}
	if r := wire.Open("the saved recall cache", header, fileFormat); r.Close() != nil {
		return nil, r.Close()
	}
	r := bufio.NewReader(s2.NewReader(f))
	frame := func() ([]byte, error) {
		size, err := binary.ReadUvarint(r)
		if err != nil {
			return nil, fmt.Errorf("it is damaged or cut short: %w", err)
		}
		// ReadAll allocates only for the bytes that exist, so a damaged size cannot cause a huge allocation.
		b, err := io.ReadAll(io.LimitReader(r, int64(size)))
		if err == nil && uint64(len(b)) != size {
			err = io.ErrUnexpectedEOF
		}
		return b, err
	}
	if scope, err := frame(); err != nil {
		return nil, err
	} else if string(scope) != c.scope {
		return nil, errors.New("it was saved for another log, index or set of event types and statistics")
	}
	entries, now := map[key]*entry{}, c.now()
	for room := int64(c.Settings.LocalBytes); ; {
		b, err := frame()
		switch {
		case err != nil:
			return nil, err
		case len(b) == 0:
			return entries, nil
		case len(b) < len(key{}):
			return nil, wire.ErrMalformed
		}
		e, err := decodeEntry(b[len(key{}):])
		if err != nil {
			return nil, err
		}
		if c.tooOld(e, now) || e.searched > now { // if the clock was set back, the entry's age is unknown
			continue
		}
		room -= int64(e.weight)
		if room < 0 {
			return entries, nil
		}
		entries[key(b)] = e
	}
}
