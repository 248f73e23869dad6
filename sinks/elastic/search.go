package elastic

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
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
	// maxWindow is the server's limit on the hits of one search.
	maxWindow = 10000
)

var searchPaths = []string{"timed_out", "_shards.failed", "hits.hits._id", "hits.hits._version", "hits.hits._source"}

type hit struct {
	ID      string          `json:"_id"`
	Routing string          `json:"_routing"`
	Version int64           `json:"_version"`
	Source  json.RawMessage `json:"_source"`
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
}

func (r *searchReply) partial() bool { return r.TimedOut || r.Shards.Failed > 0 }

// Search answers q through the alias, or returns index.ErrNoIndex.
func (x *Index) Search(ctx context.Context, q index.Query) (_ index.Result, err error) {
	if err := q.Normalize(x.schema); err != nil {
		return index.Result{}, err
	}
	defer index.Wrap(&err, "search", x.settings.Alias)
	request := esapi.SearchRequest{Index: []string{x.settings.Alias}, Routing: routing(q.Authors)}
	body := searchBody(&q)
	// To filter a source or a reply, the server parses it and writes it again, with every decimal
	// number as a double. attrs must come back unchanged, so a query for attrs is filtered here instead.
	verbatim := len(q.Fields) == 0 || slices.Contains(q.Fields, "attrs")
	if !verbatim {
		body["_source"], request.FilterPath = q.Fields, searchPaths
	}

	var reply searchReply
	var hits []hit
	for size := q.Limit; ; {
		body["size"] = size
		request.Body, reply = reader(body), searchReply{}
		if err := x.do(ctx, request, &reply); refused(err, typeNoIndex) {
			return index.Result{}, index.ErrNoIndex
		} else if err != nil {
			return index.Result{}, err
		}
		found := len(reply.Hits.Hits)
		hits = newest(reply.Hits.Hits)
		if len(hits) >= q.Limit || found < size || size == maxWindow {
			break
		}
		size = min(2*size, maxWindow) // duplicates filled part of the page, so ask for more
	}

	result := index.Result{Partial: reply.partial()}
	for _, h := range hits[:min(len(hits), q.Limit)] {
		if verbatim {
			if h.Source, err = index.Project(h.Source, q.Fields); err != nil {
				return index.Result{}, err
			}
		}
		result.Hits = append(result.Hits, index.Hit{ID: h.ID, Source: h.Source})
	}
	return result, nil
}

func searchBody(q *index.Query) object {
	// The alias hides tombstones too, but an alias that an operator has restored by hand may lack its filter.
	filters := []object{liveFilter}
	for _, f := range index.Filters {
		if !f.IsSet(q) {
			continue
		}
		switch value := f.In(q).(type) {
		case *[]string:
			filters = append(filters, object{"terms": object{f.Field: *value}})
		case *string:
			filters = append(filters, object{"match": object{f.Field: object{"query": *value, "operator": "and"}}})
		case *time.Time:
			// "gt" would round a time without a fraction up to the end of its second.
			filters = append(filters, object{"range": object{f.Field: object{"gt": value.Format("2006-01-02T15:04:05.000Z07:00")}}})
		}
	}
	return object{
		"query": object{"bool": object{"filter": filters}},
		"sort": []object{
			{index.SortPath(q.Sort): object{"order": "desc", "missing": "_last", "unmapped_type": "long"}},
			{"id": "asc"},
		},
		"version":          true,
		"track_total_hits": false,
		"timeout":          searchTimeout,
	}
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

// newest keeps the latest copy of each video. While its author changes, a video can be
// searchable on two shards, which refresh at different times.
func newest(hits []hit) []hit {
	versions := make(map[string]int64, len(hits))
	for _, h := range hits {
		versions[h.ID] = max(versions[h.ID], h.Version)
	}
	return slices.DeleteFunc(hits, func(h hit) bool {
		if version, wanted := versions[h.ID]; !wanted || h.Version < version {
			return true
		}
		delete(versions, h.ID)
		return false
	})
}
