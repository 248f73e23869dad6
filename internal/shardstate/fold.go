// Package shardstate holds the rules by which the records of a shard's catalog and deltas partitions
// change the shard. It does no I/O and reads no clock.
//
// The stats worker applies the rules to the videos in Redis, and `freshet verify` to a copy in Memory.
// The videos come out the same however the two partitions are interleaved or split into batches,
// and however often a record is repeated.
package shardstate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
	"freshet/sinks/topics/catalog"
	"freshet/sinks/topics/deadletter"
	"freshet/sinks/topics/deltas"
)

const (
	// BatchVideos ends a fold, so that the script that writes it does not block Redis for long.
	BatchVideos = 4096
	// featuresBatch takes its place in a shard that has features, whose values are larger.
	featuresBatch = 1024
	// batchPanes ends a fold that has few videos but very many panes.
	batchPanes = 32 * BatchVideos
	// recordCost is the fixed cost of replaying one record, expressed in bytes of a snapshot.
	recordCost = 256
)

var errTooManyTypes = health.Stop("more than %d event types have been used over this deployment's life: "+
	"take the latest ones out of the configuration, and `freshet restore` a backup from before them under another kafka.prefix", shard.MaxCounters)

// BatchSize returns how many videos and users one fold of a shard should change.
func BatchSize(head *shard.Head) int {
	if head.Features.Used {
		return featuresBatch
	}
	return BatchVideos
}

// Fold is a batch of one shard's records, grouped by video and by user. The caller reads the values named by RowIDs
// and StatsKeys, passes them through MergeRow and MergeStats, and stores them together with Head.
type Fold struct {
	// Head is the shard's head after the batch.
	Head shard.Head
	// SequenceIDs are the shard's sequence ids after the batch, or nil if the batch has no delta.
	SequenceIDs shard.SequenceIDs
	// Refills are the batch's requests to write videos to an index again.
	Refills []catalog.Change
	// Letters describe the records that were skipped because they do not decode. The caller sets their Worker.
	Letters []deadletter.Letter

	before  shard.SequenceIDs
	changes map[string][]change
	// The scratch's panes are listed under the key of the first stored value that they change.
	*scratch
	// origins has the record of each pane that sets imported features, by the pane's key.
	origins map[string]*kgo.Record
	// drops holds the statistics to subtract from each video. Its ids are also keys of panes.
	drops map[string][]video.Stats
	// subtracts is set if the batch takes any counts away.
	subtracts bool
	// closes is set if the statistics may be stored with closed buckets.
	closes bool
	// size counts the panes and the ids to refill.
	size int
	// prune is a Prune record, which applies to every row and is always alone in its batch.
	prune *change
}

// NewFold returns an empty batch for a shard that has the given head and sequence ids. It never modifies those.
func NewFold(head shard.Head, ids shard.SequenceIDs) *Fold {
	return &Fold{
		Head: head, before: ids, closes: head.Closes,
		changes: map[string][]change{}, scratch: scratches.Get().(*scratch), drops: map[string][]video.Stats{},
	}
}

// Add fills a new batch: it takes records until the batch is full, and returns the rest.
// A record of any topic but catalogTopic is a delta.
func (f *Fold) Add(catalogTopic string, records []*kgo.Record) (rest []*kgo.Record, err error) {
	for i, record := range records {
		full := len(f.changes)+len(f.panes.keys) >= BatchSize(&f.Head) || f.size >= batchPanes || f.prune != nil
		if full || i > 0 && f.mustBeFirst(catalogTopic, record) {
			return records[i:], nil
		}
		offset, add := &f.Head.Offsets.Deltas, f.addDelta
		if record.Topic == catalogTopic {
			offset, add = &f.Head.Offsets.Catalog, f.addChange
		}
		if record.Offset < *offset { // already applied
			continue
		}
		*offset = record.Offset + 1
		f.Head.Saved.Tail += int64(len(record.Value)) + recordCost
		if record.Attrs.IsControl() {
			continue
		}
		if err := add(record); errors.Is(err, wire.ErrMalformed) {
			f.Letters = append(f.Letters, deadletter.Of("", record, "", err))
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", deadletter.OriginOf(record, ""), err)
		}
	}
	return nil, nil
}

// mustBeFirst reports whether a record changes how stored values are read, so that the records before it must be stored first.
func (f *Fold) mustBeFirst(catalogTopic string, record *kgo.Record) bool {
	if record.Topic == catalogTopic {
		return catalog.KindOf(record) == catalog.Prune
	}
	if len(f.panes.keys) == 0 || !deltas.HasFeatures(record.Value) {
		return false
	}
	h, _ := deltas.DecodeHeader(record.Value)
	return !f.Head.Features.Counts(h.Options)
}

func (f *Fold) addChange(record *kgo.Record) error {
	c, err := catalog.Decode(record)
	if err != nil {
		return err
	}
	if c.Token != (video.FencingToken{}) {
		if !c.Token.After(f.Head.Fence) {
			return nil
		}
		f.Head.Fence = c.Token
	}
	// Ignore a row from a dump older than the last finished one. That dump may have found the video
	// gone, and if the shard never had the video, there is no stored row to record that.
	if c.Kind == catalog.Dumped && c.At < f.Head.Pruned {
		return nil
	}
	switch c.Kind {
	case catalog.Tick:
		f.Head.Clock = max(f.Head.Clock, c.At)
		return nil
	case catalog.Mark:
		return f.addDrop(record, c.At)
	case catalog.Refill:
		f.Refills, f.size = append(f.Refills, c), f.size+len(c.IDs)
		return nil
	case catalog.Prune:
		c.At = cmp.Or(c.At, record.Offset)
		f.prune, f.Head.Pruned = &change{c, record.Offset}, max(f.Head.Pruned, c.At)
		f.Head.Features.Summed = false
	default:
		f.changes[c.ID] = append(f.changes[c.ID], change{c, record.Offset})
	}
	f.Head.Saved.Changed = true
	return nil
}

// addCounters appends to the shard's counters the event types that it has not seen before.
func (f *Fold) addCounters(counters video.Counters) error {
	for _, name := range counters[video.Builtin:] {
		if !slices.Contains(f.Head.Counters, name) {
			f.Head.Counters = append(slices.Clip(f.Head.Counters), name)
		}
	}
	if len(f.Head.Counters) > shard.MaxCounters {
		return errTooManyTypes
	}
	return nil
}
