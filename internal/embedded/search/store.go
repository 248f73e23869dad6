package search

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/blevesearch/bleve/v2"
	"github.com/klauspost/compress/s2"

	"freshet/internal/embedded/logstore"
	"freshet/sinks/index"
)

// flushAfter is how many writes a store gathers before it gives them to bleve. It bounds their memory, and the work of a start after a crash.
// Only tests change it.
var flushAfter = 4000

// store is one index. Most of it is in bleve, and its latest documents are in memory and in a journal.
//
// bleve writes a segment file and its list of segments for every batch, and soon merges that file with others. A trickle of small
// batches therefore costs many times what the same documents cost in large ones.
type store struct {
	bleve  bleve.Index
	layout index.Layout
	// recent holds the documents that bleve has not been given. A write replaces it, so readers need no lock.
	recent atomic.Pointer[recent]
	// shaped is set once any document has had an index.ShapeField.
	shaped atomic.Bool

	// writing makes comparing versions and writing one step. It guards the fields below.
	writing sync.Mutex
	journal *logstore.WriteAhead
	// journaled counts the writes in the journal.
	journaled int
}

// recent is documents by id. Each takes the place of any that bleve has with that id.
type recent map[string]*document

// createStore makes an empty store in a folder that does not exist yet.
func createStore(path string, layout index.Layout) (*store, error) {
	// The mapping is never consulted: newDocument lays out every field itself.
	b, err := bleve.New(path, bleve.NewIndexMapping())
	if err != nil {
		return nil, err
	}
	return recoverStore(b, path, layout)
}

func openStore(path string, layout index.Layout) (*store, error) {
	b, err := bleve.Open(path)
	if err != nil {
		return nil, err
	}
	return recoverStore(b, path, layout)
}

// recoverStore replays the journal that a crash has left. bleve may have those writes already, or later ones.
func recoverStore(b bleve.Index, path string, layout index.Layout) (s *store, err error) {
	s = &store{bleve: b, layout: layout}
	s.recent.Store(&recent{})
	fields, err := b.Fields()
	s.shaped.Store(err != nil || slices.Contains(fields, index.ShapeField.Name))
	s.journal, err = logstore.OpenWriteAhead(path, func(entry []byte) error {
		writes, err := decodeWrites(entry)
		if err != nil {
			return err
		}
		next, _, err := s.accept(writes, make([]index.Outcome, len(writes)))
		s.recent.Store(&next)
		s.journaled += len(writes)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return s, nil
}

// close leaves the journal empty, so that a build which has none finds every document. No call may be in progress.
func (s *store) close() error { return errors.Join(s.flush(*s.recent.Load()), s.bleve.Close()) }

// write returns once the writes are on the disk and searchable, except for those that it gives another outcome.
func (s *store) write(writes []index.Write, outcomes []index.Outcome) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	next, accepted, err := s.accept(writes, outcomes)
	if err != nil || len(accepted) == 0 {
		return err
	}
	// If the journal cannot be written, a flush is the way to make it usable again.
	if s.journaled+len(accepted) >= flushAfter || s.journal.Append(encodeWrites(accepted)) != nil {
		return s.flush(next)
	}
	s.journaled += len(accepted)
	s.recent.Store(&next)
	return nil
}

// accept picks the writes that are valid and not superseded, by the store or by an earlier one
// of the writes. It returns them, and a copy of the recent documents with theirs added.
func (s *store) accept(writes []index.Write, outcomes []index.Outcome) (next recent, accepted []index.Write, err error) {
	err = s.read(context.Background(), func(view *snapshot) error {
		next = maps.Clone(view.recent)
		view.recent = next
		for i, w := range writes {
			doc, err := newDocument(w, s.layout)
			if err != nil {
				outcomes[i] = index.Outcome{Verdict: index.Rejected, Reason: err.Error()}
				continue
			}
			if held, err := view.load(w.ID); err != nil {
				return err
			} else if held.Version > w.Version {
				outcomes[i].Verdict = index.Superseded
				continue
			}
			if slices.ContainsFunc(doc.terms, func(t term) bool { return t.field == index.ShapeField.Name }) {
				s.shaped.Store(true)
			}
			next[doc.id], accepted = doc, append(accepted, w)
		}
		return nil
	})
	return next, accepted, err
}

func encodeWrites(writes []index.Write) []byte {
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(writes) // it writes numbers and strings to memory
	return s2.Encode(nil, encoded.Bytes())
}

func decodeWrites(entry []byte) (writes []index.Write, err error) {
	encoded, err := s2.Decode(nil, entry)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&writes)
	}
	return writes, err
}

// flush gives bleve the documents, which include all the recent ones, and empties the journal.
func (s *store) flush(docs recent) error {
	batch := s.bleve.NewBatch()
	for _, doc := range docs {
		if err := batch.IndexAdvanced(doc.forBleve()); err != nil {
			return err
		}
	}
	if batch.Size() > 0 {
		if err := s.bleve.Batch(batch); err != nil {
			return err
		}
	}
	s.recent.Store(&recent{})
	s.journaled = 0
	return s.journal.Clear()
}

// read runs fn on a snapshot of the store.
func (s *store) read(ctx context.Context, fn func(*snapshot) error) error {
	// The recent documents are taken first. In the other order, a flush in between would hide them.
	view := &snapshot{ctx: ctx, recent: *s.recent.Load()}
	advanced, err := s.bleve.Advanced()
	if err != nil {
		return err
	}
	if view.reader, err = advanced.Reader(); err != nil {
		return err
	}
	return errors.Join(fn(view), view.reader.Close())
}
