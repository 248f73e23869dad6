package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"freshet/internal/serve/cache"
)

// Limits on POST /v1/recall.
const (
	maxBatchBytes   = 1 << 20
	maxBatchQueries = 100
	// maxBatchItems bounds the sum of the queries' limits, and so the memory of a reply.
	maxBatchItems = 50_000
	// batchConcurrency is how many of a request's queries run at once. It leaves searches for other requests.
	batchConcurrency = 16
)

// post answers several queries, or none of them.
func (rc *Recall) post(w http.ResponseWriter, r *http.Request) error {
	objects, err := readBatch(w, r)
	if err != nil {
		return err
	}
	queries, items := make([]parsedQuery, len(objects)), 0
	for i, object := range objects {
		queries[i], err = rc.query(queryText{string(object), true}, func() (url.Values, error) { return paramsOfJSON(object) })
		if err != nil {
			return refuse(http.StatusBadRequest, "queries[%d]: %v", i, err)
		}
		items += queries[i].limit
	}
	if items > maxBatchItems {
		return refuse(http.StatusBadRequest, "the queries ask for %d videos in all; the limit is %d", items, maxBatchItems)
	}

	answers := make([]cache.Answer, len(queries))
	running, ctx := errgroup.WithContext(searchContext(r))
	running.SetLimit(batchConcurrency)
	for i, q := range queries {
		running.Go(func() (err error) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if answers[i], err = rc.answer(ctx, r, q); err != nil {
				return fmt.Errorf("queries[%d]: %w", i, err)
			}
			return nil
		})
	}
	if err := running.Wait(); err != nil {
		return err
	}
	cache.WriteAll(w, answers)
	return nil
}

// readBatch returns the JSON of each query in a request's body.
func readBatch(w http.ResponseWriter, r *http.Request) ([]json.RawMessage, error) {
	if r.URL.RawQuery != "" {
		return nil, refuse(http.StatusBadRequest, "POST /v1/recall takes no parameters in its address; put them in each query")
	}
	const shape = `send {"queries": [{"tag": ["food"], "limit": 50}]}`
	members, err := readMembers(w, r, maxBatchBytes, shape)
	if err != nil {
		return nil, err
	}
	var queries []json.RawMessage
	for name := range members {
		if name != "queries" {
			return nil, refuse(http.StatusBadRequest, "unknown member %.64q; %s", name, shape)
		}
	}
	if json.Unmarshal(members["queries"], &queries) != nil || queries == nil {
		return nil, refuse(http.StatusBadRequest, "the body has no list of queries; %s", shape)
	} else if len(queries) > maxBatchQueries {
		return nil, refuse(http.StatusBadRequest, "the body has %d queries; the limit is %d", len(queries), maxBatchQueries)
	}
	return queries, nil
}

// paramsOfJSON reads a query's members as the parameters of the same names. The object is valid JSON. It is read
// member by member, so that one which is given twice counts twice, as in an address.
func paramsOfJSON(object json.RawMessage) (url.Values, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.UseNumber()
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, errors.New("a query must be an object")
	}
	values := url.Values{}
	for decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		var value any
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		} else if !slices.Contains(recallParams, name) {
			return nil, fmt.Errorf("unknown parameter %.64q; allowed: %s", name, strings.Join(recallParams, ", "))
		} else if value == nil {
			continue
		}
		items, isList := value.([]any)
		if !isList || !slices.Contains(repeatable, name) {
			items = []any{value}
		}
		for _, item := range items {
			text, ok := item.(string)
			if number, isNumber := item.(json.Number); isNumber {
				text, ok = number.String(), !strings.ContainsAny(number.String(), ".eE")
			}
			if !ok {
				return nil, fmt.Errorf("a value of %s must be a string or an integer; only %s take lists", name, strings.Join(repeatable, ", "))
			}
			values.Add(name, text)
		}
	}
	return values, nil
}
