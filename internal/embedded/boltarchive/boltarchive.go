// Package boltarchive is the embedded archive of watch history: one bbolt file, and a way for the data
// directory's other processes to reach it.
package boltarchive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/archive"
)

const (
	format = 1
	// pageCells is how many cells a scan reads in one transaction. A long transaction would keep the
	// file from growing, and so stall every writer behind a slow export.
	pageCells = 4096
)

var (
	metaBucket  = []byte("meta")
	cellsBucket = []byte("cells")
	formatKey   = []byte("format")
)

// Archive is an archive.Archive in a file, which one process at a time may have open.
// A cell's key is the user's length in two bytes, the user, and the video.
type Archive struct {
	db *bolt.DB
}

// Open opens the file, or creates it.
func Open(path string) (*Archive, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("open the embedded archive %s: %w", path, err)
	}
	db.MaxBatchDelay = time.Millisecond // writers that arrive this close together share one sync
	if err := db.Update(install); err != nil {
		return nil, errors.Join(fmt.Errorf("open the embedded archive %s: %w", path, err), db.Close())
	}
	return &Archive{db: db}, nil
}

func install(tx *bolt.Tx) error {
	if meta := tx.Bucket(metaBucket); meta != nil {
		found, _ := strconv.Atoi(string(meta.Get(formatKey)))
		return wire.CheckFormat("the file", found, format)
	}
	if _, err := tx.CreateBucket(cellsBucket); err != nil {
		return err
	}
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	return meta.Put(formatKey, []byte(strconv.Itoa(format)))
}

func cellKey(user, videoID string) []byte {
	key := binary.BigEndian.AppendUint16(make([]byte, 0, 2+len(user)+len(videoID)), uint16(len(user)))
	return append(append(key, user...), videoID...)
}

func splitKey(key []byte) (user, videoID string) {
	end := 2 + int(binary.BigEndian.Uint16(key))
	return string(key[2:end]), string(key[end:])
}

// Put implements archive.Archive.
func (a *Archive) Put(ctx context.Context, entries []archive.Entry) error {
	if err := errors.Join(archive.CheckEntries(entries), ctx.Err()); err != nil || len(entries) == 0 {
		return err
	}
	// Insert in the order of the keys. bbolt splits a page only at the commit, so any other order takes quadratic time.
	sorted := slices.Clone(entries)
	slices.SortFunc(sorted, func(x, y archive.Entry) int {
		return cmp.Or(len(x.User)-len(y.User), strings.Compare(x.User, y.User), strings.Compare(x.VideoID, y.VideoID))
	})
	return a.write(func(cells *bolt.Bucket) error {
		var user string
		var erased []byte
		for _, e := range sorted {
			if e.User != user {
				user, erased = e.User, cells.Get(cellKey(e.User, archive.ErasureKey))
			}
			key, cell := cellKey(e.User, e.VideoID), archive.Cell(e.Watch)
			if bytes.Compare(cell, erased) > 0 && bytes.Compare(cell, cells.Get(key)) > 0 {
				if err := cells.Put(key, cell); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Erase implements archive.Archive.
func (a *Archive) Erase(ctx context.Context, user string, at int64) error {
	if err := errors.Join(archive.CheckErasure(user, at), ctx.Err()); err != nil {
		return err
	}
	first, erased := cellKey(user, archive.ErasureKey), archive.ErasureCell(at)
	return a.write(func(cells *bolt.Bucket) error {
		if bytes.Compare(erased, cells.Get(first)) <= 0 {
			return nil
		}
		var hidden [][]byte
		c := cells.Cursor()
		for key, cell := c.Seek(first); bytes.HasPrefix(key, first); key, cell = c.Next() {
			if bytes.Compare(cell, erased) <= 0 {
				hidden = append(hidden, key)
			}
		}
		for _, key := range hidden {
			if err := cells.Delete(key); err != nil {
				return err
			}
		}
		return cells.Put(first, erased)
	})
}

// write commits a change in a transaction that it may share with others. bbolt may run the change more than once.
func (a *Archive) write(change func(cells *bolt.Bucket) error) error {
	if err := a.db.Batch(func(tx *bolt.Tx) error { return change(tx.Bucket(cellsBucket)) }); err != nil {
		return fmt.Errorf("write to the embedded archive: %w", err)
	}
	return nil
}

func (a *Archive) read(ctx context.Context, look func(cells *bolt.Bucket) error) error {
	err := ctx.Err()
	if err == nil {
		err = a.db.View(func(tx *bolt.Tx) error { return look(tx.Bucket(cellsBucket)) })
	}
	if err != nil {
		return fmt.Errorf("read the embedded archive: %w", err)
	}
	return nil
}

// Load implements archive.Archive.
func (a *Archive) Load(ctx context.Context, user string, list video.List, limit int) (archive.History, error) {
	return a.collect(ctx, user, archive.Collector{List: list, Limit: limit}, func(cells *bolt.Bucket, all *archive.Collector) (err error) {
		first, c := cellKey(user, archive.ErasureKey), cells.Cursor()
		for key, cell := c.Seek(first); err == nil && bytes.HasPrefix(key, first); key, cell = c.Next() {
			err = all.Add(string(key[len(first):]), cell)
		}
		return err
	})
}

// Get implements archive.Archive.
func (a *Archive) Get(ctx context.Context, user, videoID string) (archive.History, error) {
	return a.collect(ctx, user, archive.Collector{List: video.Everything}, func(cells *bolt.Bucket, all *archive.Collector) (err error) {
		for _, key := range append([]string{archive.ErasureKey}, video.Keys(videoID)...) {
			if cell := cells.Get(cellKey(user, key)); err == nil && cell != nil {
				err = all.Add(key, cell)
			}
		}
		return err
	})
}

// collect returns the history that is made of the cells that add gives to the collector.
func (a *Archive) collect(ctx context.Context, user string, all archive.Collector, add func(*bolt.Bucket, *archive.Collector) error) (archive.History, error) {
	if err := a.read(ctx, func(cells *bolt.Bucket) error { return add(cells, &all) }); err != nil {
		return archive.History{}, fmt.Errorf("user %q: %w", user, err)
	}
	return all.History(), nil
}

// Scan implements archive.Archive, with one reader.
func (a *Archive) Scan(ctx context.Context, _ int, visit func(archive.Entry) error) error {
	return scan(func(from []byte) (page, error) { return a.page(ctx, from) }, visit)
}

// page is part of a scan's result. Next is the key at which the following page starts, if there is one.
type page struct {
	Entries []archive.Entry
	Next    []byte
}

// page reads from a key on. It need not know the erasures on earlier pages, because Put and Erase leave no erased entry in
// the file.
func (a *Archive) page(ctx context.Context, from []byte) (p page, err error) {
	err = a.read(ctx, func(cells *bolt.Bucket) error {
		var sieve archive.Sieve
		c := cells.Cursor()
		key, cell := c.Seek(from)
		for n := 0; key != nil && n < pageCells; n++ {
			user, videoID := splitKey(key)
			if e, ok, err := sieve.Pass(user, videoID, cell); err != nil {
				return err
			} else if ok {
				p.Entries = append(p.Entries, e)
			}
			key, cell = c.Next()
		}
		p.Next = bytes.Clone(key)
		return nil
	})
	return p, err
}

func scan(fetch func(from []byte) (page, error), visit func(archive.Entry) error) error {
	for from := []byte(nil); ; {
		p, err := fetch(from)
		if err != nil {
			return err
		}
		for _, e := range p.Entries {
			if err := visit(e); err != nil {
				return err
			}
		}
		if len(p.Next) == 0 {
			return nil
		}
		from = p.Next
	}
}

// Close closes the file.
func (a *Archive) Close() error { return a.db.Close() }
