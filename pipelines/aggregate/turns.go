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

func (b *batcher) behind() bool { return !b.reader.AtEnd() }

// awaitTurn borrows a set of panes, if the batch is still empty and the partition has a backlog.
// A batcher that has widened its counters cannot use them.
func (b *batcher) awaitTurn(ctx context.Context) {
	if b.own != nil || b.batch.Records > 0 || b.waited || !b.behind() || len(b.rules.Counters) != len(b.Counters) {
		return
	}
	b.waited = true
	select {
	case lent := <-b.turns:
		b.own, b.panes = b.panes, lent
	case <-time.After(waitForTurn):
	case <-ctx.Done():
	}
}

// closesTurn is called between two portions of records, the first of which added some panes. It reports whether a batch that has a turn should close there.
func (b *batcher) closesTurn(added int) bool {
	switch {
	case b.own == nil:
		return false
	case !b.behind() && !b.backlog: // this was a burst of live traffic, and the batch goes on until its time
		b.endTurn()
		return false
	case b.behind() && b.panes.Len()+added < b.maxPanes:
		return false
	}
	// The backlog has ended, or the next portion would not fit. No records are left to hold while the others have their turns.
	b.reader.Release()
	return true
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
