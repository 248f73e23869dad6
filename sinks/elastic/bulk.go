package elastic

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"freshet/internal/wire"
	"freshet/sinks/index"
)

const (
	// maxBulkBytes is about the most that one request carries; a larger batch takes several.
	maxBulkBytes = 5 << 20
	// shardWait is how long the server waits for a shard that has no primary. It is less than nodeTimeout.
	shardWait = 10 * time.Second
	// itemiseFor is how long after a failed write the server is asked for the status of every write.
	itemiseFor = time.Minute
)

var (
	briefPaths    = []string{"errors"}
	itemisedPaths = []string{"errors", "items.*.status", "items.*.error.type", "items.*.error.reason", "items.*.error.caused_by.reason"}
)

// bulkReply has Items only if they were asked for.
type bulkReply struct {
	Errors *bool `json:"errors"`
	Items  []struct {
		Index refusal `json:"index"`
	} `json:"items"`
}

func (r *bulkReply) allWritten() bool { return r.Errors != nil && !*r.Errors }

// Bulk returns one outcome for each write, in order. It adds the search fields of t's layout to each document. It never
// creates an index. An error means
// that no proper reply came: any of the writes may have been applied, and all can be sent again.
func (x *Index) Bulk(ctx context.Context, t index.Target, writes []index.Write) ([]index.Outcome, error) {
	if t.Foreign {
		return index.BlockAll(len(writes), index.ForeignReason(t.Name)), nil
	}
	if err := x.ensureMapped(ctx, t); err != nil {
		return index.BlockAll(len(writes), err.Error()), nil
	}
	d, exists, err := x.described(ctx, t)
	if r, wasRefused := errors.AsType[*refusal](err); wasRefused {
		return slices.Repeat([]index.Outcome{failureOutcome(r, x.writeAlias(t.Name))}, len(writes)), nil
	} else if err != nil {
		return nil, fmt.Errorf("write to index %s: %w", t.Name, err)
	} else if !exists {
		return index.BlockAll(len(writes), "index "+t.Name+" no longer exists"), nil
	}
	outcomes := make([]index.Outcome, len(writes))
	for start := 0; start < len(writes); {
		end := start + index.Fit(writes[start:], maxBulkBytes)
		if err := x.send(ctx, d, writes[start:end], outcomes[start:end]); err != nil {
			return nil, fmt.Errorf("write to index %s: %w", t.Name, err)
		}
		start = end
	}
	return outcomes, nil
}

// send makes one request of the writes, or more if the server finds it too large.
func (x *Index) send(ctx context.Context, d description, writes []index.Write, outcomes []index.Outcome) error {
	alias := x.writeAlias(d.Name)
	body := buffers.Get().(*bytes.Buffer)
	sent := make([]int, 0, len(writes))
	for i, w := range writes {
		item, err := appendItem(body.AvailableBuffer(), w, d.layout)
		if err != nil {
			outcomes[i] = index.Outcome{Verdict: index.Rejected, Reason: err.Error()}
			continue
		}
		body.Write(item)
		sent = append(sent, i)
	}
	if len(sent) == 0 {
		release(body)
		return nil
	}

	reply, err := x.post(ctx, alias, body.Bytes())
	r, wasRefused := errors.AsType[*refusal](err)
	switch {
	case wasRefused && r.Status == http.StatusRequestEntityTooLarge && len(sent) > 1:
		half := sent[len(sent)/2]
		if err := x.send(ctx, d, writes[:half], outcomes[:half]); err != nil {
			return err
		}
		return x.send(ctx, d, writes[half:], outcomes[half:])
	case wasRefused:
		outcome := failureOutcome(r, alias)
		for _, i := range sent {
			outcomes[i] = outcome
		}
		return nil
	case err != nil:
		return err
	case !reply.allWritten() && len(reply.Items) != len(sent):
		return fmt.Errorf("the reply has %d items for %d writes", len(reply.Items), len(sent))
	}
	// Only a full reply shows that the body was sent. After an early one net/http may still be reading it.
	release(body)
	for n, i := range sent {
		outcomes[i] = index.Outcome{Verdict: index.Written}
		if !reply.allWritten() {
			outcomes[i] = itemOutcome(&reply.Items[n].Index, alias)
		}
	}
	return nil
}

// post sends a bulk request. A status for each write is work for both sides, so while all goes well it asks only
// whether any failed. If one did, it sends the request again to learn which, and the versions make that harmless.
func (x *Index) post(ctx context.Context, alias string, body []byte) (reply bulkReply, err error) {
	paths := briefPaths
	if at := x.writeFailed.Load(); at != nil && time.Since(*at) < itemiseFor {
		paths = itemisedPaths
	}
	request := esapi.BulkRequest{Index: alias, Body: bytes.NewReader(body), RequireAlias: new(true), Timeout: shardWait, FilterPath: paths}
	if err := x.do(ctx, request, &reply); err != nil || reply.Errors == nil || reply.allWritten() {
		return reply, err
	}
	x.writeFailed.Store(new(time.Now()))
	if reply.Items == nil {
		request.Body, request.FilterPath = bytes.NewReader(body), itemisedPaths
		err = x.do(ctx, request, &reply)
	}
	return reply, err
}

func appendItem(b []byte, w index.Write, l index.Layout) ([]byte, error) {
	if err := w.Check(); err != nil {
		return nil, err
	}
	b = wire.AppendJSONString(append(b, `{"index":{"_id":`...), w.ID)
	b = wire.AppendJSONString(append(b, `,"routing":`...), w.Routing)
	b = strconv.AppendInt(append(b, `,"version_type":"external_gte","version":`...), w.Version, 10)
	b, err := l.AppendWrite(append(b, "}}\n"...), w)
	return append(b, '\n'), err
}

// itemOutcome reads the status of one write.
func itemOutcome(r *refusal, alias string) index.Outcome {
	switch {
	case r.Status == http.StatusOK || r.Status == http.StatusCreated:
		return index.Outcome{Verdict: index.Written}
	case r.Status == http.StatusConflict:
		return index.Outcome{Verdict: index.Superseded}
	case r.Status == http.StatusBadRequest && !aboutIndex(r.Cause):
		return index.Outcome{Verdict: index.Rejected, Reason: r.Error()}
	}
	return failureOutcome(r, alias)
}

// aboutIndex reports whether a 400 is about the index, so that any other document would get it too.
func aboutIndex(c cause) bool {
	return c.Type == typeClosed || c.Type == typeArgument && strings.Contains(c.Reason, "alias")
}

// failureOutcome classifies a failure that is not a document's fault, or a single document that is too
// large. An unknown failure is Blocked, because waiting loses nothing and a dead letter might.
func failureOutcome(r *refusal, alias string) index.Outcome {
	outcome := index.Outcome{Verdict: index.Blocked, Reason: r.Error()}
	switch {
	case r.Cause.Type == typeBlock:
		// A full disk comes as a 429, but slowing down does not cure it.
	case r.Cause.Type == typeNoIndex:
		outcome.Reason = "the write alias " + alias + " is missing: add it to its index again, or rebuild the index"
	case r.Status == http.StatusRequestEntityTooLarge:
		outcome = index.Outcome{Verdict: index.Rejected, Reason: "the document alone is too large: " + r.Error()}
	case r.Status == http.StatusTooManyRequests || r.Status == http.StatusRequestTimeout || r.Status >= 500:
		outcome.Verdict = index.Throttled
	}
	return outcome
}

// Refresh makes all that was written to t searchable.
func (x *Index) Refresh(ctx context.Context, t index.Target) (err error) {
	defer index.Wrap(&err, "refresh index", t.Name)
	if t.Name == "" {
		return index.ErrNoIndex // no name would mean every index of the cluster
	}
	var reply struct {
		Shards shards `json:"_shards"`
	}
	err = x.do(ctx, esapi.IndicesRefreshRequest{Index: []string{t.Name}, FilterPath: []string{"_shards.failed"}}, &reply)
	switch {
	case refused(err, typeNoIndex):
		return errGone
	case err == nil && reply.Shards.Failed > 0:
		return fmt.Errorf("%d shards failed", reply.Shards.Failed)
	}
	return err
}
