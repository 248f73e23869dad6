package stats

import (
	"freshet/internal/shardstate"
	"freshet/internal/video"
	"freshet/sinks/shard"
)

// merger applies a fold to values read from Redis, and collects the results in a batch to write back.
type merger struct {
	fold  *shardstate.Fold
	class shard.Class
	batch shard.Batch

	// weighs is set if first events and large moves go ahead. The videos that have more counts than before are then
	// collected in moves, and not yet queued for the index.
	weighs bool
	moves  shard.Moves

	// newRows are the videos that get their first row.
	newRows []string
	// gained and lost are the videos that had no statistics and now have some, and the reverse.
	// They are not yet queued for the index, because they may have no row: recountUnknown decides.
	gained, lost []string
}

// mergeRow applies the fold to a video's stored row, which is "" if it has none.
func (m *merger) mergeRow(id, stored string) error {
	row, err := video.DecodeRow(id, []byte(stored))
	if err != nil {
		return err
	}
	old := row
	due := m.fold.MergeRow(id, &row)
	if !due && row.AsOf == old.AsOf || stored == "" && row.Video == nil && row.AsOf == 0 && len(row.Formers) == 0 {
		return nil // the row is unchanged, or still empty
	}
	m.batch.ReplaceRow(id, old.Video, &row)
	// A change to many videos at once must not hold up the changes to single ones.
	if due && stored != "" && m.fold.OnlyDumped(id) {
		m.batch.Due(id, shard.Fill)
	} else if due {
		m.batch.Due(id, shard.Catalog)
	}
	if stored == "" {
		m.newRows = append(m.newRows, id)
	}
	return nil
}

// put adds a change of the statistics to the batch.
func (m *merger) put(u shardstate.Update) {
	kind, has := video.KindOf(u.Key), u.Data != nil
	switch {
	case kind != video.VideoKind: // only a video's own statistics are in its document
	case u.Had && has && m.weighs && m.class == shard.Stats:
		m.moves.Add(u.Key, u.Stats, &m.fold.Head)
	case u.Had == has:
		m.batch.Due(u.Key, m.class)
	case has:
		m.gained = append(m.gained, u.Key)
	default:
		m.lost = append(m.lost, u.Key)
	}
	if !has {
		m.batch.DropStats(u.Key)
		return
	}
	m.batch.PutStats(u.Key, u.Data)
	if kind.HoldsStats() && (u.Expiry != u.OldExpiry || m.class == shard.Decay) {
		m.batch.SetNextExpiry(u.Key, u.Expiry)
	}
}
