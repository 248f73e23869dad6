package aggregate

import (
	"context"
	"runtime"
	"time"

	"freshet/window"
)

// waitForTurn is how long a partition waits for a turn before it counts without one. So one that is slow or stuck holds up no other for long.
const waitForTurn = time.Second

// turns holds a set of panes for each core. The partitions of a backlog take turns to fill one, and meanwhile their events
// stay in Kafka. So the memory for a backlog is per core and not per partition, and more of it stays in the CPU's caches.
type turns chan *window.Panes

func newTurns(counters int) turns {
	t := make(turns, runtime.GOMAXPROCS(0))
	for range cap(t) {
		t <- window.New(counters)
	}
	return t
}

// takeTurn borrows a set of panes for a batch that is still empty.
func (b *batcher) takeTurn(ctx context.Context) {
	if b.own != nil {
		return
	}
	select {
	case lent := <-b.turns:
		b.own, b.panes = b.panes, lent
	case <-time.After(waitForTurn):
	case <-ctx.Done():
	}
}

// endTurn gives back the borrowed panes, after moving any that they hold to the batcher's own.
func (b *batcher) endTurn() {
	if b.own == nil {
		return
	}
	lent := b.panes
	b.panes, b.own = b.own, nil
	for pane := range lent.All() {
		b.panes.Add(pane.Key, pane.Minute*time.Minute.Milliseconds(), pane.Counts)
	}
	lent.Reset()
	b.turns <- lent
}
