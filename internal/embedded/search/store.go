package search

import (
	"errors"
	"fmt"
	"sync"

	"github.com/blevesearch/bleve/v2"
	api "github.com/blevesearch/bleve_index_api"

	"freshet/sinks/index"
)

// store is one bleve index.
type store struct {
	bleve  bleve.Index
	layout index.Layout
	// writing makes comparing versions and writing one step.
	writing sync.Mutex
}

// batchSize bounds the documents that are held analysed in memory at once.
const batchSize = 1000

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

func (s *store) write(writes []index.Write, outcomes []index.Outcome) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	batch := s.bleve.NewBatch()
	err := s.read(func(r api.IndexReader) error { return s.fill(batch, r, writes, outcomes) })
	if err != nil || batch.Size() == 0 {
		return err
	}
	return s.bleve.Batch(batch)
}

// fill adds to batch the writes that are valid and not superseded, by the index or by an earlier one of the writes.
func (s *store) fill(batch *bleve.Batch, r api.IndexReader, writes []index.Write, outcomes []index.Outcome) error {
	versions := make(map[string]int64, len(writes))
	for i, w := range writes {
		doc, err := newDocument(w, s.layout)
		if err != nil {
			outcomes[i] = index.Outcome{Verdict: index.Rejected, Reason: err.Error()}
			continue
		}
		held, ok := versions[w.ID]
		if !ok {
			stored, err := load(r, w.ID)
			if err != nil {
				return err
			}
			held = stored.Version
		}
		if held > w.Version {
			outcomes[i].Verdict = index.Superseded
			continue
		}
		versions[w.ID] = w.Version
		if err := batch.IndexAdvanced(doc); err != nil {
			return err
		}
	}
	return nil
}

// pageBytes is the size of the documents at which a page of a scan ends.
const pageBytes = 1 << 20

// read runs fn on a snapshot of the store.
func (s *store) read(fn func(api.IndexReader) error) error {
	advanced, err := s.bleve.Advanced()
	if err != nil {
		return err
	}
	r, err := advanced.Reader()
	if err != nil {
		return err
	}
	return errors.Join(fn(r), r.Close())
}

func (d *directory) fetch(t index.Target, keys []index.Key) (found []index.Stored, err error) {
	defer index.Wrap(&err, "fetch from index", t.Name)
	s, err := d.store(t)
	if err != nil {
		return nil, err
	}
	found = make([]index.Stored, len(keys))
	return found, s.read(func(r api.IndexReader) (err error) {
		for i := 0; i < len(keys) && err == nil; i++ {
			found[i], err = load(r, keys[i].ID)
		}
		return err
	})
}

// page returns the documents whose ids come next after the given one; none at the end.
func (d *directory) page(t index.Target, after string) (page []index.Stored, err error) {
	defer index.Wrap(&err, "scan index", t.Name)
	s, err := d.store(t)
	if err != nil {
		return nil, err
	}
	err = s.read(func(r api.IndexReader) error {
		// No UTF-8 holds the byte 0xff, so it is above every id.
		ids, err := r.FieldDictRange("_id", []byte(after), []byte{0xff})
		if err != nil {
			return err
		}
		page, err = readPage(r, ids, after)
		return errors.Join(err, ids.Close())
	})
	return page, err
}

func readPage(r api.IndexReader, ids api.FieldDict, after string) ([]index.Stored, error) {
	var page []index.Stored
	for size := 0; size < pageBytes; {
		id, err := ids.Next()
		if err != nil || id == nil {
			return page, err
		}
		stored, err := load(r, id.Term)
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

// load returns what is stored under id, or the zero Stored.
func load(r api.IndexReader, id string) (index.Stored, error) {
	doc, err := r.Document(id)
	if err != nil || doc == nil {
		return index.Stored{}, err
	}
	var record []byte
	doc.VisitFields(func(f api.Field) {
		if f.Name() == fieldRecord {
			record = f.Value()
		}
	})
	return decodeRecord(id, record)
}
