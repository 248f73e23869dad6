package elastic

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"freshet/sinks/index"
)

const (
	// recheckEvery is how often searches ask which index serves. A search notices a swap by itself, so this
	// matters only if an index was deleted and another was created under its name.
	recheckEvery = 5 * time.Second
	// recheckTimeout keeps a cluster that has no master, and can still search, from holding up a search for long.
	recheckTimeout = 500 * time.Millisecond
)

// known is what the server said of our indices when it was last asked. An index's layout never changes.
type known struct {
	latest atomic.Pointer[listing]
	// asking lets one search ask the server for all that wait.
	asking chan struct{}
	// rechecked is when a search last asked although it had an answer.
	mu        sync.Mutex
	rechecked time.Time
}

type listing struct {
	asked   time.Time
	indices []description
}

// remember keeps a listing, unless one that was asked for later has overtaken it.
func (k *known) remember(l *listing) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.latest.Load(); old == nil || !old.asked.After(l.asked) {
		k.latest.Store(l)
		k.rechecked = l.asked
	}
}

// recheckIsDue tells one caller in each recheckEvery to ask the server.
func (k *known) recheckIsDue() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	due := time.Since(k.rechecked) >= recheckEvery
	if due {
		k.rechecked = time.Now()
	}
	return due
}

func (l *listing) find(is func(description) bool) (description, bool) {
	if l == nil {
		return description{}, false
	}
	if i := slices.IndexFunc(l.indices, is); i >= 0 {
		return l.indices[i], true
	}
	return description{}, false
}

// others returns the indices besides the one that serves now.
func (l *listing) others(serving description) (others []description) {
	for i := 0; l != nil && i < len(l.indices); i++ {
		if d := l.indices[i]; d.ID != serving.ID {
			d.Serving = false
			others = append(others, d)
		}
	}
	return others
}

// lookUp returns the index that passes a test, in a listing that was asked for after since. It asks
// the server if there is no such listing, or if since is zero and the latest has no such index.
func (x *Index) lookUp(ctx context.Context, since time.Time, is func(description) bool) (d description, exists bool, err error) {
	if since.IsZero() {
		if d, ok := x.known.latest.Load().find(is); ok {
			return d, true, nil
		}
		since = time.Now()
	}
	// The limit is a little above that of one call, so that the caller who asks gets the call's own error.
	ctx, cancel := context.WithTimeout(ctx, callTimeout+time.Second)
	defer cancel()
	select {
	case x.known.asking <- struct{}{}:
		defer func() { <-x.known.asking }()
	case <-ctx.Done():
		return d, false, fmt.Errorf("wait for the cluster to list its indices: %w", ctx.Err())
	}
	if l := x.known.latest.Load(); l == nil || !l.asked.After(since) {
		_, err = x.describe(ctx)
	}
	d, exists = x.known.latest.Load().find(is)
	if exists {
		err = index.IgnoreOnlyServing(err)
	}
	return d, exists, err
}

// serving returns the serving index as it was at some time after since, or as last seen if since is zero.
func (x *Index) serving(ctx context.Context, since time.Time) (description, error) {
	if since.IsZero() && x.known.recheckIsDue() {
		soon, cancel := context.WithTimeout(ctx, recheckTimeout)
		_, _ = x.describe(soon) // if this fails, the last answer stands
		cancel()
	}
	d, exists, err := x.lookUp(ctx, since, func(d description) bool { return d.Serving })
	if err == nil && !exists {
		err = index.ErrNoIndex
	}
	return d, err
}

// described returns one of our indices, and whether it exists or did so recently.
func (x *Index) described(ctx context.Context, t index.Target) (description, bool, error) {
	return x.lookUp(ctx, time.Time{}, func(d description) bool { return d.ID == t.ID })
}
