package elastic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"freshet/sinks/index"
)

const (
	// scanPage is the size of a page of documents, and idsPage that of a page of ids alone.
	scanPage, idsPage = 500, 5000
	// scanKeepAlive is how long a scan's callback may take over one page.
	scanKeepAlive = 5 * time.Minute
)

var errGone = fmt.Errorf("it no longer exists: %w", index.ErrNoIndex)

// Scan calls fn with every document and tombstone written before the call, until fn returns an
// error. An id that is on several shards comes once for each. A scan that missed any is an error.
func (x *Index) Scan(ctx context.Context, t index.Target, fn func(index.Stored) error) (err error) {
	defer index.Wrap(&err, "scan index", t.Name)
	d, exists, err := x.lookUp(ctx, time.Now(), func(d description) bool { return d.ID == t.ID })
	if err != nil {
		return err
	} else if !exists {
		return errGone
	}
	if err := x.Refresh(ctx, t); err != nil {
		return err
	}
	return x.scroll(ctx, t, object{"size": scanPage, "version": true}, func(h hit) error {
		stored, err := h.stored(d.layout)
		if err != nil {
			return err
		}
		return fn(stored)
	})
}

// Outdated calls fn with the id of each searchable document that was written under other stats settings, until fn returns an error.
func (x *Index) Outdated(ctx context.Context, t index.Target, fn func(id string) error) (err error) {
	defer index.Wrap(&err, "search index", t.Name)
	if t.Name == "" {
		return index.ErrNoIndex // no name would mean every index of the cluster
	}
	query := object{"bool": object{"filter": []object{liveFilter, clause(x.schema.Outdated())}}}
	return x.scroll(ctx, t, object{"size": idsPage, "_source": false, "query": query}, func(h hit) error { return fn(h.ID) })
}

// scroll calls fn with every hit of a search. It uses the scroll API, because the point-in-time APIs of Elasticsearch and OpenSearch differ.
func (x *Index) scroll(ctx context.Context, t index.Target, search object, fn func(hit) error) error {
	search["sort"] = []string{"_doc"}
	var scrollID string
	defer func() { x.clearScroll(ctx, scrollID) }()
	var request esapi.Request = esapi.SearchRequest{
		Index: []string{t.Name}, Scroll: scanKeepAlive, AllowPartialSearchResults: new(false),
		Body: reader(search),
	}
	for seen := 0; ; {
		var reply searchReply
		if err := x.do(ctx, request, &reply); err != nil {
			return err
		}
		scrollID = reply.ScrollID
		if reply.partial() {
			return errors.New("a shard failed or timed out")
		}
		for _, h := range reply.Hits.Hits {
			if err := fn(h); err != nil {
				return err
			}
		}
		// The count catches a page lost to a request that was tried again on another node.
		total := reply.Hits.Total.Value
		seen += len(reply.Hits.Hits)
		if seen >= total {
			return nil
		}
		if len(reply.Hits.Hits) == 0 {
			return fmt.Errorf("it ended after %d of %d documents", seen, total)
		}
		request = esapi.ScrollRequest{Scroll: scanKeepAlive, Body: reader(object{"scroll_id": scrollID})}
	}
}

func (h hit) stored(l index.Layout) (index.Stored, error) {
	var source struct {
		Enabled bool `json:"enabled"`
	}
	if err := json.Unmarshal(h.Source, &source); err != nil {
		return index.Stored{}, fmt.Errorf("document %q: %w", h.ID, err)
	}
	body := index.CutSearchFields(bytes.Clone(h.Source))
	whole, err := l.AppendSearchable(nil, body)
	return index.Stored{
		Write: index.Write{ID: h.ID, Routing: h.Routing, Version: h.Version, Body: body},
		Live:  source.Enabled, Unsearchable: err != nil || !bytes.Equal(whole, h.Source),
	}, nil
}

// clearScroll frees a scroll, even if ctx is done. If that fails, the scroll expires by itself.
func (x *Index) clearScroll(ctx context.Context, id string) {
	if id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = x.do(ctx, esapi.ClearScrollRequest{Body: reader(object{"scroll_id": []string{id}})}, nil)
}

// Fetch returns what the index holds now under each key, refreshed or not, or the zero Stored.
// A copy's own Routing may differ from its key's, if both lead to one shard.
func (x *Index) Fetch(ctx context.Context, t index.Target, keys []index.Key) (_ []index.Stored, err error) {
	defer index.Wrap(&err, "fetch from index", t.Name)
	if len(keys) == 0 {
		return nil, nil
	}
	d, exists, err := x.described(ctx, t)
	if err != nil {
		return nil, err
	} else if !exists {
		return nil, errGone
	}
	docs := make([]object, len(keys))
	for i, key := range keys {
		docs[i] = object{"_id": key.ID, "routing": key.Routing}
	}
	var reply struct {
		Docs []struct {
			hit
			Found bool            `json:"found"`
			Error json.RawMessage `json:"error"`
		} `json:"docs"`
	}
	if err := x.do(ctx, esapi.MgetRequest{Index: t.Name, Body: reader(object{"docs": docs})}, &reply); err != nil {
		return nil, err
	}
	if len(reply.Docs) != len(keys) {
		return nil, fmt.Errorf("the reply has %d documents for %d keys", len(reply.Docs), len(keys))
	}
	found := make([]index.Stored, len(keys))
	for i, doc := range reply.Docs {
		if doc.Error != nil {
			return nil, fmt.Errorf("document %q: %.300s", doc.ID, doc.Error)
		}
		if !doc.Found {
			continue
		}
		if found[i], err = doc.stored(d.layout); err != nil {
			return nil, err
		}
	}
	return found, nil
}
