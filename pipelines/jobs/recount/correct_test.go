package recount

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"freshet/internal/video"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

func TestDeltasAreBoundedAndSplitOnlyWhatCannotFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var k packer
	var fits []bool
	for id := range int64(60) {
		pane := window.Pane{Key: bytes.Repeat([]byte("k"), []int{8, 600, 4200}[random.IntN(3)]), Minute: id, Counts: slices.Repeat([]int64{-1}, video.Builtin)}
		group := slices.Repeat([]window.Pane{pane}, 1+random.IntN(270))
		fits = append(fits, len(group)*paneBytes(pane) <= deltaBytes)
		k.add(group)
	}
	last := int64(-1)
	for _, panes := range k.deltas {
		if size := len(deltas.Correction("", 0, deltas.Header{Counters: video.BuiltinCounters()}, panes).Value); size > deltaBytes {
			t.Errorf("a delta has %d bytes", size)
		}
		if id := panes[0].Minute; id < last || id == last && fits[id] {
			t.Errorf("the corrections of video %d are split or out of order", id)
		}
		last = panes[len(panes)-1].Minute
	}
	if !slices.Contains(fits, false) {
		t.Error("no video was too large for a delta")
	}
}
