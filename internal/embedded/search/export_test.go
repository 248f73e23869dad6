package search

import "testing"

// FlushAfter makes the stores flush after n writes until the test ends, so that a few documents are enough to reach bleve.
func FlushAfter(t testing.TB, n int) {
	usual := flushAfter
	flushAfter = n
	t.Cleanup(func() { flushAfter = usual })
}
