// Package search is the embedded index: bleve on local disk, behaving as Elasticsearch does with
// one shard. One process opens it; others reach it through Handler and NewClient.
package search

import (
	"context"

	"freshet/sinks/index"
)

// Index is the set of indices in one directory. Each method makes a call, which is answered by this
// process if the Index came from Open, and by another if it came from NewClient. It is safe for concurrent use.
type Index struct {
	answer func(context.Context, call) (reply, error)
	close  func() error
}

// call and reply travel between processes as gob, which carries documents byte for byte. Each method uses the fields it needs.
type call struct {
	Method       string
	Target, From index.Target
	Name, After  string
	Writes       []index.Write
	Query        index.Query
	Keys         []index.Key
	// Schema is a client's own, under which it searches and creates indices. Its LogID is not used.
	Schema *index.Schema
}

// A search has two names. The first release knows only methodFirstSearch, and would answer it
// without a sign that it has ignored the members of a Query that are new to it.
const (
	methodFind        = "find"
	methodFirstSearch = "search"
)

// methodOutdated is unknown to the first release.
const methodOutdated = "outdated"

type reply struct {
	// Error, NoIndex and NeedsReindex carry an error to another process.
	Error        string
	NoIndex      bool
	NeedsReindex bool
	Target       index.Target
	Targets      []index.Target
	Outcomes     []index.Outcome
	Result       index.Result
	Page         []index.Stored
	IDs          []string
}

// Install creates the first index, serving, if there is none at all.
func (x *Index) Install(ctx context.Context) error {
	_, err := x.answer(ctx, call{Method: "install"})
	return err
}

// Targets returns all the indices, oldest first.
func (x *Index) Targets(ctx context.Context) ([]index.Target, error) {
	r, err := x.answer(ctx, call{Method: "targets"})
	return r.Targets, err
}

// Bulk returns one outcome for each write, in order. What it reports as written is on disk and
// searchable. There is one copy of each id, whatever its routing.
func (x *Index) Bulk(ctx context.Context, t index.Target, writes []index.Write) ([]index.Outcome, error) {
	outcomes := make([]index.Outcome, 0, len(writes))
	for len(writes) > 0 {
		n := index.Fit(writes, maxCallBytes/8)
		r, err := x.answer(ctx, call{Method: "bulk", Target: t, Writes: writes[:n]})
		if err != nil {
			return nil, err
		}
		outcomes, writes = append(outcomes, r.Outcomes...), writes[n:]
	}
	return outcomes, nil
}

// Refresh only checks that t exists: a write is searchable as soon as Bulk returns.
func (x *Index) Refresh(ctx context.Context, t index.Target) error {
	_, err := x.answer(ctx, call{Method: "refresh", Target: t})
	return err
}

// Search answers q from the serving index, or returns index.ErrNoIndex.
func (x *Index) Search(ctx context.Context, q index.Query) (index.Result, error) {
	r, err := x.answer(ctx, call{Method: methodFind, Query: q})
	return r.Result, err
}

// Create adds an empty index that is not serving, named as index.NewName says.
// If one has that name already, Create returns it.
func (x *Index) Create(ctx context.Context, name string) (index.Target, error) {
	r, err := x.answer(ctx, call{Method: "create", Name: name})
	return r.Target, err
}

// Swap moves searches to another index in one step. It fails unless from is the serving one;
// a zero from says that none is.
func (x *Index) Swap(ctx context.Context, from, to index.Target) error {
	_, err := x.answer(ctx, call{Method: "swap", From: from, Target: to})
	return err
}

// Drop deletes an index, unless it is the serving one. Dropping one that is gone does nothing.
func (x *Index) Drop(ctx context.Context, t index.Target) error {
	_, err := x.answer(ctx, call{Method: "drop", Target: t})
	return err
}

// Scan calls fn with every document and tombstone written before the call, until fn returns an
// error. No lock is held while fn runs, so it may use the index.
func (x *Index) Scan(ctx context.Context, t index.Target, fn func(index.Stored) error) error {
	for after := ""; ; {
		r, err := x.answer(ctx, call{Method: "scan", Target: t, After: after})
		if err != nil || len(r.Page) == 0 {
			return err
		}
		for _, stored := range r.Page {
			if err := fn(stored); err != nil {
				return err
			}
			after = stored.ID
		}
	}
}

// Outdated calls fn with the id of each live document that was written under other stats settings, until fn returns an error.
func (x *Index) Outdated(ctx context.Context, t index.Target, fn func(id string) error) error {
	r, err := x.answer(ctx, call{Method: methodOutdated, Target: t})
	for i := 0; i < len(r.IDs) && err == nil; i++ {
		err = fn(r.IDs[i])
	}
	return err
}

// Fetch returns what the index holds now under each key, or the zero Stored.
// There is one copy of each id, whatever its routing.
func (x *Index) Fetch(ctx context.Context, t index.Target, keys []index.Key) ([]index.Stored, error) {
	r, err := x.answer(ctx, call{Method: "fetch", Target: t, Keys: keys})
	return r.Page, err
}

// Close releases the directory once the calls in progress have ended, or for a client only its
// connections. Closing again does nothing.
func (x *Index) Close() error { return x.close() }
