// Package index defines what Freshet keeps in a search index and asks of it, whichever engine holds it.
package index

import (
	"context"
	"encoding/json"
	"errors"

	"freshet/internal/video"
)

// Schema is what every engine needs to know about the documents.
type Schema struct {
	Counters video.Counters
	Features video.Features
	// Filterable and FoldTags are the settings videos.filterable and videos.fold_tags.
	Filterable video.Filterable
	FoldTags   bool
	// LogID identifies the log whose offsets the documents' versions are made of. An index
	// with another log id holds versions that mean nothing here, so it is never written.
	LogID string
}

// Target is one concrete index. During a rebuild, and until the old one is dropped, there are several.
type Target struct {
	Name string `json:"name"`
	// ID differs between two indices that had the same name. It holds only [A-Za-z0-9_-].
	ID string `json:"id"`
	// Serving is set on the one that searches read.
	Serving bool `json:"serving"`
	// Foreign is set on an index whose log id is not the Schema's.
	Foreign bool `json:"foreign,omitempty"`
	// Lacks lists what a new index would have under the Schema and this one has not. If it is set, a reindex is due.
	Lacks string `json:"lacks,omitempty"`
	// Unshaped is set if the engine knows that no document has ever had a ShapeField.
	Unshaped bool `json:"-"`
}

// Write puts one whole document, or a tombstone, under a routing key. It takes effect
// unless the index holds a greater version for that id on that routing key's shard.
type Write struct {
	ID      string
	Routing string
	Version int64
	// Body is made by AppendDocument or AppendTombstone.
	Body []byte
	// source, if set, is the video that Body was made of.
	source *video.Video
}

// Of returns w with the video that its Body was made of, which spares an engine the parsing of Body.
func (w Write) Of(v *video.Video) Write {
	w.source = v
	return w
}

// Verdict is what became of one Write.
type Verdict uint8

// The verdicts.
const (
	Written    Verdict = iota // it is in the index
	Superseded                // the index holds a greater version
	Throttled                 // the index is overloaded: send it again, more slowly
	Blocked                   // the index takes no writes for now (disk full, alias missing): wait, then send it again
	Rejected                  // it can never be written: a dead letter
)

// Outcome is a Verdict with the engine's reason for it, in words an operator can act on.
type Outcome struct {
	Verdict Verdict
	Reason  string
}

// Hit is one video found.
type Hit struct {
	ID string
	// Source is the video as users see it: a JSON object with the requested fields.
	Source json.RawMessage
	// Availability is the video's, whichever fields were requested.
	Availability video.Availability
}

// Result is the answer to a Query. It never holds one id twice.
type Result struct {
	Hits []Hit
	// Partial is set if a shard failed or timed out, so that videos may be missing.
	Partial bool
	// Stale is set by a cache that answered with an expired entry.
	Stale bool
	// NextCursor is the Cursor of the next page. It is set if the query had a Cursor and this page is full.
	NextCursor string
}

// Stored is one document or tombstone, as a scan finds it.
type Stored struct {
	// The Body of Write is without the search fields.
	Write
	Live bool
	// Unsearchable is set if the search fields are not those that the index's Layout derives from the Body.
	Unsearchable bool
}

// Key names the copy of a video on the index shard that Routing leads to.
type Key struct{ ID, Routing string }

// ErrOnlyServing means that the engine refused to list all indices. The targets returned with it are the serving one alone.
var ErrOnlyServing = errors.New("only the serving index can be listed")

// IgnoreOnlyServing returns nil for ErrOnlyServing, and otherwise err. It is for callers that need only the serving index.
func IgnoreOnlyServing(err error) error {
	if errors.Is(err, ErrOnlyServing) {
		return nil
	}
	return err
}

// ErrNeedsReindex means that the serving index, or one of its documents, lacks a field that the query needs. It is
// wrapped in an error that names the field and the remedy, in words for the user who sent the query.
var ErrNeedsReindex = errors.New("run freshet reindex")

// ErrNoIndex means that the alias names no index.
var ErrNoIndex = errors.New("the index alias is missing")

// Engine is a search index: Elasticsearch, OpenSearch or the embedded one.
type Engine interface {
	Install(ctx context.Context) error
	Targets(ctx context.Context) ([]Target, error)
	Bulk(ctx context.Context, t Target, writes []Write) ([]Outcome, error)
	Refresh(ctx context.Context, t Target) error
	Search(ctx context.Context, q Query) (Result, error)
	Create(ctx context.Context, name string) (Target, error)
	Swap(ctx context.Context, from, to Target) error
	Drop(ctx context.Context, t Target) error
	Scan(ctx context.Context, t Target, visit func(Stored) error) error
	// Outdated calls visit with the id of each searchable document that passes Schema.Outdated, until that returns an error.
	Outdated(ctx context.Context, t Target, visit func(id string) error) error
	Fetch(ctx context.Context, t Target, keys []Key) ([]Stored, error)
	Close() error
}
