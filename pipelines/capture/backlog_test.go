package capture

import (
	"testing"

	"freshet/sources/mysql"
)

// If each search waited for a reload of its own, a steady mix of the two would leave the checkpoint ever further behind.
func TestCascadesBetweenReloadsWaitOnlyForTheOneThatHasBegun(t *testing.T) {
	const begun, last = 1, 5
	var b backlog
	for reloads := int64(begun + 1); reloads <= last; reloads++ {
		b.add(mysql.Position{Reloads: begun}, mysql.Position{Reloads: reloads}, &mysql.Rereads{})
		b.entries[len(b.entries)-1].unsearched = true
	}
	if all := b.startSearching(begun - 1); all != nil {
		t.Fatalf("%d searches start beside a reload that may have read their videos", len(all))
	}
	if all := b.startSearching(begun); len(all) != last-begun {
		t.Fatalf("%d of %d searches start after that reload", len(all), last-begun)
	}
	b.finishSearching()
	if position, _ := b.release(); position.Reloads != last {
		t.Errorf("the checkpoint asks for %d reloads, want %d", position.Reloads, last)
	}
}
