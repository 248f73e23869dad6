package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"freshet/internal/embedded/rpc"
	"freshet/sinks/index"
)

const (
	// maxCallBytes bounds the encoded size of one call.
	maxCallBytes = 64 << 20
	// callTimeout bounds one call, in case the other process is frozen.
	callTimeout = 20 * time.Second
)

// Handler serves x to each client that has the same token. Listen on loopback only.
func Handler(x *Index, token string) http.Handler {
	return rpc.Handler(token, maxCallBytes, func(ctx context.Context, c call) reply {
		r, err := x.answer(ctx, c)
		if err != nil {
			return reply{Error: err.Error(), NoIndex: errors.Is(err, index.ErrNoIndex), NeedsReindex: errors.Is(err, index.ErrNeedsReindex)}
		}
		return r
	})
}

// NewClient returns the Index that a Handler serves at a host:port. The log id is that process's, and not the schema's. It does no I/O.
func NewClient(addr, token string, schema index.Schema) *Index {
	c := client{rpc.NewClient[call, reply](addr, token), schema}
	return &Index{close: c.remote.Close, answer: c.answer}
}

type client struct {
	remote *rpc.Client[call, reply]
	schema index.Schema
}

func (cl client) answer(ctx context.Context, c call) (reply, error) {
	c.Schema = &cl.schema
	r, err := cl.send(ctx, c)
	if failure, ok := errors.AsType[remoteError](err); !ok || failure.text != `unknown method "`+c.Method+`"` {
		return r, err
	}
	switch c.Method {
	case methodFind:
		r.Result, err = cl.searchFirstRelease(ctx, c.Query)
	case methodOutdated: // it is asked again once a later release hosts the index
		err = nil
	}
	return r, err
}

func (cl client) send(ctx context.Context, c call) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r, err := cl.remote.Do(ctx, c)
	if err != nil {
		return reply{}, fmt.Errorf("%s on the embedded index: %w", c.Method, err)
	}
	if r.Error != "" {
		return reply{}, remoteError{r.Error, r.NoIndex, r.NeedsReindex}
	}
	return r, nil
}

// searchFirstRelease searches an index that the first release hosts. Availability and Exclude
// are checked here, among the first index.MaxLimit videos of the order, which is all that it can return.
func (cl client) searchFirstRelease(ctx context.Context, q index.Query) (index.Result, error) {
	if err := q.Normalize(cl.schema); err != nil {
		return index.Result{}, err
	}
	plan, err := index.Layout{Format: 1}.Plan(q, cl.schema)
	if err != nil || q.Filter != nil || q.Cursor != "" || plan.Lacking != nil {
		return index.Result{}, fmt.Errorf("an earlier release hosts the data directory, and cannot answer this query: upgrade that process, and then %w", index.ErrNeedsReindex)
	}
	first := index.Query{Tags: q.Tags, Authors: q.Authors, Text: q.Text, PublishedAfter: q.PublishedAfter, Sort: q.Sort}
	return plan.Run(func(_ *index.Position, size int) (found []index.Candidate, _ bool, _ error) {
		seen := first.Limit
		first.Limit = min(seen+size, index.MaxLimit)
		r, err := cl.send(ctx, call{Method: methodFirstSearch, Query: first})
		for _, hit := range r.Result.Hits[min(seen, len(r.Result.Hits)):] {
			found = append(found, index.Candidate{Position: index.Position{ID: hit.ID}, Document: hit.Source})
		}
		return found, false, err
	})
}

// remoteError is an error that the Index returned in the other process. errors.Is still
// finds index.ErrNoIndex and index.ErrNeedsReindex in it.
type remoteError struct {
	text                  string
	noIndex, needsReindex bool
}

func (e remoteError) Error() string { return e.text }

func (e remoteError) Is(target error) bool {
	return e.noIndex && target == index.ErrNoIndex || e.needsReindex && target == index.ErrNeedsReindex
}
