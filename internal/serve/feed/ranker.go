package feed

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

const maxRankerReply = 1 << 20

func rankerClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute},
		// Redirects are not followed, so a user's history goes only to the configured address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// fine sorts the items by the external ranker's scores, and drops those whose score is null. If the ranker fails or is late, they keep their coarse order.
func (r *run) fine(ctx context.Context, items []*Item) []*Item {
	r.feed.Trace.Order = "coarse"
	if r.settings.Ranker.URL == "" || len(items) == 0 {
		return items
	}
	if r.rankerFeatures {
		r.readDetails(ctx, items, (needVideos|needAuthors)&^r.score.needs)
	}
	scores, err := r.askRanker(ctx, items)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %v", r.settings.Ranker.Timeout)
	}
	if err != nil {
		r.degrade("ranker", err)
		return items
	}
	for i, item := range items {
		item.fine, item.gone = scores[i], scores[i] == nil // as gone, it does not come back as a new video
	}
	items = slices.DeleteFunc(items, func(item *Item) bool { return item.gone })
	slices.SortStableFunc(items, func(a, b *Item) int { return cmp.Compare(*b.fine, *a.fine) })
	r.feed.Trace.Order, r.feed.Trace.Dropped = "fine", len(scores)-len(items)
	return items
}

// askRanker returns a score, or nil, for each item.
func (r *run) askRanker(ctx context.Context, items []*Item) ([]*float64, error) {
	body := r.question(items)
	ctx, cancel := context.WithTimeout(ctx, r.settings.Ranker.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.settings.Ranker.URL, bytes.NewReader(body))
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // the wrapper quotes the URL, which can hold a secret
	}
	request.Header.Set("Content-Type", "application/json")
	if token := r.settings.Ranker.Token; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // as above
	}
	defer response.Body.Close() //nolint:errcheck // it is only read
	data, err := io.ReadAll(io.LimitReader(response.Body, maxRankerReply+1))
	var reply struct {
		Scores []*float64 `json:"scores"`
	}
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	case err != nil:
		return nil, err
	case len(data) > maxRankerReply:
		return nil, fmt.Errorf("its answer is over the limit of %d bytes", maxRankerReply)
	case json.Unmarshal(data, &reply) != nil:
		return nil, errors.New(`its answer is not {"scores": [numbers]}`)
	case len(reply.Scores) != len(items):
		return nil, fmt.Errorf("it gave %d scores for %d items", len(reply.Scores), len(items))
	}
	return reply.Scores, nil
}
