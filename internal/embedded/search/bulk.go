package search

import (
	"context"
	"errors"
	"fmt"

	"freshet/sinks/index"
)

const (
	// batchSize bounds the writes that are parsed at once.
	batchSize = 1000
	// pageBytes is the size of the documents at which a page of a scan ends.
	pageBytes = 1 << 20
)

func (d *directory) bulk(t index.Target, writes []index.Write) []index.Outcome {
	now, ok := index.Find(d.targets(d.schema), t)
	if !ok {
		return index.BlockAll(len(writes), "index "+t.Name+" no longer exists")
	} else if now.Foreign {
		return index.BlockAll(len(writes), index.ForeignReason(t.Name))
	}
	outcomes := make([]index.Outcome, len(writes))
	for start := 0; start < len(writes); start += batchSize {
		end := min(start+batchSize, len(writes))
		if err := d.stores[t.ID].write(writes[start:end], outcomes[start:end]); err != nil {
			return append(outcomes[:start], index.BlockAll(len(writes)-start, fmt.Sprintf("write index %s in %s: %v", t.Name, d.path, err))...)
		}
	}
	return outcomes
}

func (d *directory) fetch(ctx context.Context, t index.Target, keys []index.Key) (found []index.Stored, err error) {
	defer index.Wrap(&err, "fetch from index", t.Name)
	s, err := d.store(t)
	if err != nil {
		return nil, err
	}
	found = make([]index.Stored, len(keys))
	return found, s.read(ctx, func(view *snapshot) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			found[i], err = view.load(keys[i].ID)
		}
		return err
	})
}

// page returns the documents whose ids come next after the given one; none at the end.
func (d *directory) page(ctx context.Context, t index.Target, after string) (page []index.Stored, err error) {
	defer index.Wrap(&err, "scan index", t.Name)
	s, err := d.store(t)
	if err != nil {
		return nil, err
	}
	// A scan follows bleve's dictionary of ids, so bleve must have every document that was written before it began.
	if after == "" {
		s.writing.Lock()
		err = s.flush(*s.recent.Load())
		s.writing.Unlock()
	}
	if err != nil {
		return nil, err
	}
	err = s.read(ctx, func(view *snapshot) (err error) {
		page, err = view.page(after)
		return err
	})
	return page, err
}

func (s *snapshot) page(after string) (page []index.Stored, err error) {
	// No UTF-8 holds the byte 0xff, so it is above every id.
	ids, err := s.reader.FieldDictRange("_id", []byte(after), []byte{0xff})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, ids.Close()) }()
	for size := 0; size < pageBytes; {
		id, err := ids.Next()
		if err != nil || id == nil {
			return page, err
		}
		stored, err := s.load(id.Term)
		if err != nil {
			return nil, err
		}
		if stored.ID != "" && stored.ID != after {
			page = append(page, stored)
			size += len(stored.Body)
		}
	}
	return page, nil
}
