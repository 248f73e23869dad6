package takedown_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"freshet/internal/serve/takedown"
	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
)

func ending(c catalog.Change, until time.Time) catalog.Change {
	c.Video.AvailableUntil = until
	return c
}

// sendAndAwait returns once the list has read the changes. It leaves one more video listed.
func (r *rig) sendAndAwait(l *takedown.List, changes ...catalog.Change) {
	r.t.Helper()
	last := "after-" + strconv.FormatInt(r.send(changes...), 10)
	r.send(remove(last))
	r.awaitGone(l, r.found(last), last)
}

func TestTheShardDecidesOnIgnoredAndUndoneEnds(t *testing.T) {
	r := newRig(t)
	l := r.start(1000)
	soon, later := r.now().Add(time.Minute), r.now().Add(2*time.Minute)
	mark := r.send(put("lifted"), put("postponed"), put("kept"), put("spared"), catalog.Change{Kind: catalog.Mark})
	r.apply()
	r.sendAndAwait(l,
		ending(put("lifted"), soon), put("lifted"),
		ending(put("postponed"), soon), ending(put("postponed"), later),
		ending(put("kept"), soon), ending(row(catalog.Dumped, "kept", true, mark), later),
		put("spared"), ending(row(catalog.Dumped, "spared", true, mark), soon),
	)
	const all = "kept lifted postponed spared"
	r.awaitGone(l, r.found(all), "")
	r.advanceClock(time.Minute)
	r.awaitGone(l, r.found(all), all)
	r.apply()
	r.awaitGone(l, r.found(all), "kept")
	r.advanceClock(time.Minute)
	r.awaitGone(l, r.found(all), "kept postponed")
}

func TestADistantEndIsNotListedAndStillHoldsIfTheIndexNeverGetsIt(t *testing.T) {
	r := newRig(t)
	r.send(put("a"), put("b"))
	r.apply()
	r.index()
	l := r.start(1000)
	r.await("", func() string { return r.gone(l, r.found("a b"), true) })
	before, started := l.Version(), put("b")
	started.Video.AvailableFrom = r.now()
	r.sendAndAwait(l, ending(put("a"), r.now().Add(10*maxAge)), started)
	if l.Len() != 1 || l.Version() != before+1 {
		t.Fatalf("%d videos are listed, and the version went from %d to %d", l.Len(), before, l.Version())
	}
	r.apply()

	// An answer that could still be served at the end learns of it in advance.
	r.advanceClock(9 * maxAge)
	r.await("true", func() string {
		shortened, _ := l.Check(t.Context(), r.found("a b"), false)
		return strconv.FormatBool(shortened["a"].Until != 0 && shortened["b"] == video.Availability{})
	})
	r.advanceClock(maxAge)
	r.awaitGone(l, r.found("a b"), "a")
}

func TestADistantEndThatTheIndexHasCostsNothing(t *testing.T) {
	r := newRig(t)
	r.send(put("a"))
	r.apply()
	l := r.start(1000)
	r.sendAndAwait(l, ending(put("a"), r.now().Add(1000*maxAge)))
	r.apply()
	r.index()
	r.await("0", func() string { r.advanceClock(maxAge); return strconv.Itoa(l.Len()) })
	before := l.Version()
	r.advanceClock(1000 * maxAge)
	r.awaitExpiryPass()
	if l.Version() != before {
		t.Error("answers must be checked again")
	}
}

func TestAFullListForgetsNoEnd(t *testing.T) {
	r := newRig(t)
	r.apply()
	l := r.start(4)
	for _, id := range strings.Fields("a b c d e f g h") {
		r.send(ending(put(id), r.now().Add(time.Minute)))
	}
	r.apply()
	a := r.found("a b c d e f g h")
	r.awaitGone(l, a, "")
	r.advanceClock(time.Minute)
	r.awaitGone(l, a, "a b c d e f g h")
}
