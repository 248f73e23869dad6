package checkpoints

import (
	"slices"
	"strings"
	"testing"

	"freshet/sinks/topics/deltas"
)

func TestACheckpointFitsACommit(t *testing.T) {
	p := Checkpoint{
		TopicID: strings.Repeat("a", 32), Offset: 1 << 40, Tally: Tally{1 << 40, 1 << 40, 1 << 30, 1 << 30, 1 << 30, 1 << 30, 9},
		Open:   &Batch{End: 1 << 41, Records: 1 << 20, Began: 1 << 41, Closed: 1 << 41, Rules: strings.Repeat("r", 16)},
		Recent: Recent{At: 1 << 41, Read: 1, Dead: 1, Reason: strings.Repeat("<", 2000), ForReason: 1},
		Sent:   deltas.Sent{Totals: slices.Repeat(deltas.Totals{1 << 40}, 64)},
	}
	for _, c := range []struct {
		schemas, gap   int
		recent, totals bool
	}{{0, 0, true, true}, {160, 400, false, true}, {160, 900, false, false}} {
		p.Open.Schemas, p.LastGap = strings.Repeat("s", 16*c.schemas), strings.Repeat("g", c.gap)
		metadata := p.Commit().Metadata
		got, _, err := Parse(metadata)
		if err != nil || len(metadata) > maxMetadata || *got.Open != *p.Open || (got.Recent.At > 0) != c.recent || got.Sent.Kept() != c.totals {
			t.Errorf("%+v gave %d bytes: %s (%v)", c, len(metadata), metadata, err)
		}
	}
}
