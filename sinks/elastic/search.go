package elastic

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"freshet/sinks/index"
)

const (
	// searchTimeout is when shards give up and the result is Partial.
	searchTimeout = "5s"
	// maxRoutingBytes keeps the request line under the server's limit of 4 kB.
	maxRoutingBytes = 3000
)

var searchPaths = []string{
	"timed_out", "_shards.failed", "aggregations", "hits.hits._index", "hits.hits._id", "hits.hits.sort", "hits.hits._version", "hits.hits._source",
}

type hit struct {
	Index   string            `json:"_index"`
	Sort    []json.RawMessage `json:"sort"`
	ID      string            `json:"_id"`
	Routing string            `json:"_routing"`
	Version int64             `json:"_version"`
	Source  json.RawMessage   `json:"_source"`
}

type searchReply struct {
	ScrollID string `json:"_scroll_id"`
	TimedOut bool   `json:"timed_out"`
	Shards   shards `json:"_shards"`
	Hits     struct {
		Total struct {
			Value int `json:"value"`
		} `json:"total"`
		Hits []hit `json:"hits"`
	} `json:"hits"`
	Aggregations struct {
		Lacking struct {
			Count int `json:"doc_count"`
		} `json:"lacking"`
	} `json:"aggregations"`
}

func (r *searchReply) partial() bool { return r.TimedOut || r.Shards.Failed > 0 }

// errSwapped means that the alias names another index than the one that a search was planned for.
var errSwapped = errors.New("the alias has moved to another index during the search")

// Search answers q through the alias, or returns index.ErrNoIndex.
func (x *Index) Search(ctx context.Context, q index.Query) (result index.Result, err error) {
	if err := q.Normalize(x.schema); err != nil {
		return index.Result{}, err
	}
	if q.DependsOnLayout(x.schema) {
		result, err = x.searchServing(ctx, q)
	} else {
		result, err = x.search(ctx, q, description{layout: x.layout})
	}
	if !errors.Is(err, index.ErrNeedsReindex) { // that error is written for the user
		index.Wrap(&err, "search", x.settings.Alias)
	}
	return result, err
}

// searchServing plans q for the index that served when the server was last asked. If that
// fails in a way that a swap could explain, it asks again, and tries the index that serves now.
func (x *Index) searchServing(ctx context.Context, q index.Query) (result index.Result, err error) {
	var since time.Time
	var tried string
	for range 3 {
		d, lookUpErr := x.serving(ctx, since)
		if lookUpErr != nil {
			return index.Result{}, lookUpErr
		} else if d.ID == tried && !errors.Is(err, errSwapped) {
			break
		}
		result, err = x.search(ctx, q, d)
		if !errors.Is(err, errSwapped) && !errors.Is(err, index.ErrNeedsReindex) && Status(err) != http.StatusBadRequest {
			break
		}
		since, tried = time.Now(), d.ID
	}
	return result, err
}

// search plans q for an index's layout. If the index has a name, the search is answered by that index or fails with errSwapped.
func (x *Index) search(ctx context.Context, q index.Query, d description) (index.Result, error) {
	plan, err := d.layout.Plan(q, x.schema)
	if err != nil {
		return index.Result{}, err
	}
	request := esapi.SearchRequest{Index: []string{x.settings.Alias}, Routing: routing(q.Authors)}
	body := searchBody(plan, d.Name)
	// To filter a source or a reply, the server parses it and writes it again, with every decimal
	// number as a double. So a source that must come back unchanged is filtered here instead.
	verbatim := plan.SourceFields() == nil
	if !verbatim {
		body["_source"], request.FilterPath = plan.SourceFields(), searchPaths
	}
	return plan.Run(func(after *index.Position, size int) (found []index.Candidate, partial bool, err error) {
		body["size"] = size
		if after != nil {
			body["search_after"] = sortValues(plan.Sort, after)
		}
		var reply searchReply
		request.Body = reader(body)
		if err := x.do(ctx, request, &reply); refused(err, typeNoIndex) {
			return nil, false, index.ErrNoIndex
		} else if err != nil {
			return nil, false, err
		}
		found = make([]index.Candidate, len(reply.Hits.Hits))
		for i, h := range reply.Hits.Hits {
			if d.Name != "" && h.Index != d.Name {
				return nil, false, errSwapped
			}
			found[i] = index.Candidate{Version: h.Version, Document: h.Source, Projected: !verbatim}
			if verbatim {
				found[i].Document = index.CutSearchFields(h.Source)
			}
			if found[i].Position, err = h.position(plan.Sort); err != nil {
				return nil, false, err
			}
		}
		if reply.Aggregations.Lacking.Count > 0 {
			return nil, false, plan.ErrIncomplete()
		}
		return found, reply.partial(), nil
	})
}

func searchBody(p *index.Plan, indexName string) object {
	// The alias hides tombstones too, but an alias that an operator has restored by hand may lack its filter.
	query := object{"bool": object{"filter": append(clauses(p.Where), liveFilter)}}
	if indexName != "" {
		// Any other index answers with whatever it has, so that a swap shows even where the query would find
		// nothing. Each shard decides this clause once, and not for each document.
		other := object{"bool": object{"must_not": object{"term": object{"_index": indexName}}}}
		query = object{"constant_score": object{"filter": anyOf([]object{query, other})}}
	}
	body := object{"query": query, "sort": order(p), "version": true, "track_total_hits": false, "timeout": searchTimeout}
	if p.Lacking != nil {
		body["aggs"] = object{"lacking": object{"filter": clause(*p.Lacking)}}
	}
	return body
}

// routing returns the keys that confine a search to its authors' shards. It returns none, which means
// all shards, if they are too long or one has a comma: the parameter is split at commas and has no escape.
func routing(authors []string) []string {
	size := 0
	for _, author := range authors {
		size += len(url.QueryEscape(author + ","))
		if strings.Contains(author, ",") || size > maxRoutingBytes {
			return nil
		}
	}
	return authors
}
