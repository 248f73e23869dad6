package shardstate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
	"freshet/window"
)

func (f *Fold) addDelta(record *kgo.Record) error {
	d, counts, err := deltas.DecodeInto(record.Value, f.decoded, f.counts)
	f.decoded, f.counts = d.Panes, counts
	if err != nil {
		return err
	}
	if slices.ContainsFunc(d.Panes, func(pane window.Pane) bool { return !validKey(&d.Header, pane.Key) }) {
		return fmt.Errorf("the key of a delta's pane: %w", wire.ErrMalformed)
	}
	if !d.IsCommand() {
		if f.SequenceIDs == nil {
			f.SequenceIDs = maps.Clone(f.before)
		}
		last := f.SequenceIDs[d.Source]
		if !d.SequenceID.Follows(last.SequenceID) {
			return nil
		}
		f.SequenceIDs[d.Source] = last.Next(d.SequenceID, deltas.SpanOf(record), d.Clock, f.Head.Features.Reach())
	}
	if err := f.addHeader(&d.Header); err != nil {
		return err
	}
	aligned := slices.Equal(d.Counters, f.Head.Counters[:min(len(d.Counters), len(f.Head.Counters))])
	for _, pane := range d.Panes {
		if !aligned {
			counts := make([]int64, len(f.Head.Counters))
			video.AddNamed(counts, f.Head.Counters, pane.Counts, d.Counters)
			pane.Counts = counts
		}
		f.addPane(pane)
		if d.IsCommand() {
			f.noteOrigin(pane.Key, record)
		}
	}
	return nil
}

// validKey reports whether a pane's key is one that a delta with this header can have.
func validKey(h *deltas.Header, encoded []byte) bool {
	if video.KindOf(encoded) == video.VideoKind {
		return !h.IsCommand()
	}
	key := video.ParseKey(encoded)
	at, rest := key.Stamp()
	if !h.HasFeatures() || len(key.ID) == 0 || video.KindOf(key.ID) != video.VideoKind {
		return false
	}
	switch key.Kind {
	case video.SegmentKind, video.UserKind, video.TasteKind:
		return !h.IsCommand()
	case video.ViewersKind, video.SketchKind:
		return viewers.Valid(key)
	case video.EraseKind, video.MissedKind:
		return at > 0
	case video.ImportedVideoKind, video.ImportedAuthorKind, video.ImportedUserKind:
		return h.IsCommand() && json.Valid(rest) && rest[0] == '{'
	}
	return false
}

// addHeader applies a delta's clock, counters and options.
func (f *Fold) addHeader(h *deltas.Header) error {
	f.Head.Clock = max(f.Head.Clock, h.Clock)
	f.Head.Saved.Changed = true
	kept, options := &f.Head.Features, h.Options
	if h.IsCommand() { // it counts nothing, so no option misses anything
		options = slices.AppendSeq(slices.Clip(options), maps.Keys(kept.Since))
	}
	if h.HasFeatures() && !kept.Used || len(options) != len(kept.Since) || !kept.Counts(options) {
		reach := kept.Reach()
		*kept = kept.With(options, h.Clock, f.Head.Clock)
		f.Head.Saved.Urgent = f.Head.Saved.Urgent || kept.Reach() != reach
	}
	if h.Filled != 0 {
		*kept = kept.Filled(h.Options, h.Filled)
	}
	return f.addCounters(h.Counters)
}

// addPane lists a pane under the key of the first stored value that it changes.
func (f *Fold) addPane(pane window.Pane) {
	f.size++
	f.subtracts = f.subtracts || slices.Min(pane.Counts) < 0
	first := pane.Key
	switch key := video.ParseKey(pane.Key); key.Kind {
	case video.VideoKind:
	case video.MissedKind: // it changes only the head
		before, _ := key.Stamp()
		f.Head.Features = f.Head.Features.Missed(string(key.ID), before)
		return
	case video.SegmentKind, video.ViewersKind, video.SketchKind:
		first = key.ID
	case video.ImportedVideoKind, video.ImportedAuthorKind:
		first = pane.Key[:len(pane.Key)-len(key.Detail)]
	default: // all that concerns a user passes their statistics, which know of their erasure
		first = video.Key{Kind: video.UserKind, ID: key.ID}.Append(nil)
	}
	f.panes.add(first, pane)
}

func (f *Fold) noteOrigin(key []byte, record *kgo.Record) {
	if f.origins == nil {
		f.origins = map[string]*kgo.Record{}
	}
	f.origins[string(key)] = record
}

// originOf names the record that a pane of imported features came in, and the id within it.
func (f *Fold) originOf(key video.Key) string {
	return deadletter.OriginIn(f.origins[string(key.Append(nil))], fmt.Sprintf("#%x", key.ID), "").String()
}
