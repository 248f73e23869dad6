package recount

import (
	"fmt"
	"maps"
	"slices"

	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/window"
)

const (
	// panesPerDelta ends a delta after the present video or user.
	panesPerDelta = 512
	// deltaBytes keeps a delta within the size that brokers accept by default.
	deltaBytes = 512 << 10
)

// correct returns the panes that take a shard from its old figures to its new ones, split into deltas. It notes them in the report.
func (p *pass) correct(t *target) ([][]window.Pane, error) {
	t.closeTastes(len(p.Counters))
	videos, users := map[string][]window.Pane{}, map[string][]window.Pane{}
	for id := range t.viewers {
		videos[id] = nil
	}
	for pane := range t.panes.All() {
		key, owners := video.ParseKey(pane.Key), videos
		if key.Kind == video.UserKind || key.Kind == video.TasteKind {
			owners = users
		}
		owners[string(key.ID)] = append(owners[string(key.ID)], pane)
	}
	var all packer
	for _, id := range slices.Sorted(maps.Keys(videos)) {
		corrections, err := p.correctVideo(t, id, videos[id])
		if err != nil {
			return nil, fmt.Errorf("correct the viewers of video %q: %w", id, err)
		}
		all.add(corrections)
	}
	for _, id := range slices.Sorted(maps.Keys(users)) {
		all.add(p.correctUser(users[id]))
	}
	return all.deltas, nil
}

// correctVideo returns the corrections of a video's counts, of its segments and of its sketches. The sketches
// must come after the counts, since a shard removes those of a video that has no counts.
func (p *pass) correctVideo(t *target, id string, panes []window.Pane) ([]window.Pane, error) {
	var counts, segments, sketches []window.Pane
	width := len(p.Counters)
	sums := make([]int64, 2*width)
	for _, pane := range panes {
		if video.KindOf(pane.Key) == video.SegmentKind {
			segments = appendDifference(segments, pane)
			continue
		}
		counts = appendDifference(counts, pane)
		for c, n := range pane.Counts {
			sums[c] += n
		}
	}
	if recounted := t.viewers[id]; recounted != nil {
		old, err := viewers.Decode(id, []byte(t.sketches[video.KeyOf(video.ViewersKind, id)]))
		if err != nil {
			return nil, err
		}
		err = recounted.Corrections(old, t.sketches, p.span.from, p.span.to, func(key []byte, minute int64) {
			sketches = append(sketches, window.Pane{Key: key, Minute: minute})
		})
		if err != nil {
			return nil, err
		}
	}
	if counts != nil {
		p.report.noteChange(id, p.Counters, sums[:width], sums[width:])
	}
	p.report.noteVideo(counts != nil, segments != nil, sketches != nil)
	return slices.Concat(counts, segments, sketches), nil
}

// correctUser returns the corrections of a user's counts and taste. The entries that go come
// first, or the new ones would push others out of a taste that has room for them.
func (p *pass) correctUser(panes []window.Pane) []window.Pane {
	var removals, rest []window.Pane
	for _, pane := range panes {
		if slices.ContainsFunc(pane.Counts[len(p.Counters):], func(n int64) bool { return n != 0 }) {
			rest = appendDifference(rest, pane)
		} else {
			removals = appendDifference(removals, pane)
		}
	}
	if removals != nil || rest != nil {
		p.report.Users++
	}
	return append(removals, rest...)
}

// appendDifference appends a pane's new counts minus its old ones, unless they are the same.
func appendDifference(corrections []window.Pane, pane window.Pane) []window.Pane {
	width := len(pane.Counts) / 2
	if slices.Equal(pane.Counts[:width], pane.Counts[width:]) {
		return corrections
	}
	difference := make([]int64, width)
	for c := range difference {
		difference[c] = pane.Counts[width+c] - pane.Counts[c]
	}
	return append(corrections, window.Pane{Key: pane.Key, Minute: pane.Minute, Counts: difference})
}

// packer splits corrections into deltas.
type packer struct {
	deltas [][]window.Pane
	// bytes bounds the size of the last delta.
	bytes int
}

// add puts the corrections of one video or user in one delta, so that no reader sees only some. Only a video's
// segments and sketches can be too many for that. Its own counts come first, and always fit.
func (k *packer) add(corrections []window.Pane) {
	total := 0
	for _, pane := range corrections {
		total += paneBytes(pane)
	}
	for i, pane := range corrections {
		last := len(k.deltas) - 1
		if last < 0 || k.bytes+paneBytes(pane) > deltaBytes || i == 0 && (len(k.deltas[last]) >= panesPerDelta || k.bytes+total > deltaBytes) {
			k.deltas, k.bytes, last = append(k.deltas, nil), 0, last+1
		}
		k.deltas[last], k.bytes = append(k.deltas[last], pane), k.bytes+paneBytes(pane)
	}
}

// paneBytes bounds the size of an encoded pane.
func paneBytes(pane window.Pane) int { return len(pane.Key) + 16 + 10*len(pane.Counts) }
