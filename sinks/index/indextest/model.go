package indextest

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// Model is one index of two shards, in memory, that treats routing and versions as Elasticsearch
// does. It starts no goroutine, so it can run in virtual time.
type Model struct {
	// Schema decides which documents are outdated. Set it before the first call.
	Schema index.Schema

	mu     sync.Mutex
	shards [2]map[string]index.Write
}

// NewModel returns an empty index.
func NewModel() *Model { return &Model{shards: [2]map[string]index.Write{{}, {}}} }

// Install has nothing to do.
func (*Model) Install(context.Context) error { return nil }

// Refresh has nothing to do: a write is searchable at once.
func (*Model) Refresh(context.Context, index.Target) error { return nil }

// Targets returns the one index.
func (*Model) Targets(context.Context) ([]index.Target, error) {
	return []index.Target{{Name: "model", ID: "model", Serving: true}}, nil
}

// Bulk applies each write unless its routing key's shard has a greater version of that id.
func (m *Model) Bulk(_ context.Context, _ index.Target, writes []index.Write) ([]index.Outcome, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	outcomes := make([]index.Outcome, len(writes))
	for i, w := range writes {
		if shard := m.shards[video.Shard(w.Routing, len(m.shards))]; shard[w.ID].Version > w.Version {
			outcomes[i].Verdict = index.Superseded
		} else {
			w.Body = bytes.Clone(w.Body)
			shard[w.ID] = w
		}
	}
	return outcomes, nil
}

// Search returns every enabled document, whatever the query. Unlike a real engine's, it hides no duplicate.
func (m *Model) Search(context.Context, index.Query) (result index.Result, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, shard := range m.shards {
		for _, w := range shard {
			var doc struct{ Enabled bool }
			if err := json.Unmarshal(w.Body, &doc); err != nil {
				return result, err
			}
			if doc.Enabled {
				result.Hits = append(result.Hits, index.Hit{ID: w.ID, Source: w.Body})
			}
		}
	}
	return result, nil
}

// Outdated visits the enabled documents whose shape is not that of Schema.
func (m *Model) Outdated(ctx context.Context, _ index.Target, visit func(id string) error) error {
	all, err := m.Search(ctx, index.Query{})
	shape := m.Schema.Shape()
	for i := 0; i < len(all.Hits) && err == nil; i++ {
		var doc struct{ Shape string }
		if err = json.Unmarshal(all.Hits[i].Source, &doc); err == nil && doc.Shape != shape {
			err = visit(all.Hits[i].ID)
		}
	}
	return err
}
