package shardstate

import (
	"maps"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// Read returns the stored rows of some videos and the stored values of some keys among the statistics. "" stands for none.
type Read func(rowIDs, keys []string) (rows, values []string, err error)

// Update is a change to one value among a shard's statistics.
type Update struct {
	Key string
	// Had is set if the key had a value. For a sketch it is always set.
	Had bool
	// Data is nil if the value is to be deleted. It stays valid after the call.
	Data []byte
	// Stats are what Data encodes, if that is a video.Stats. They are valid only during the call.
	Stats *video.Stats
	// Expiry is the next minute at which the passing of time alone changes a video.Stats, and OldExpiry the one that was stored.
	Expiry, OldExpiry int64
}

// StatsKeys returns the keys whose values the batch changes first. MergeStats reads the others that follow from those.
func (f *Fold) StatsKeys() []string {
	keys := slices.Collect(maps.Keys(f.panes))
	for id := range f.changes {
		if _, listed := f.panes[id]; !listed && f.Head.Features.Authors {
			keys = append(keys, id)
		}
	}
	return keys
}

// encodedRoom is enough for most encoded statistics.
const encodedRoom = 8 << 10

// merger is the state of one call of MergeStats.
type merger struct {
	*Fold
	read Read
	put  func(Update)
	// stats is reused for each key, and encoded holds the results end to end.
	stats   video.Stats
	encoded []byte

	// waiting are the videos that need their row or their sketches before they can be stored.
	waiting []*waiting
	// authors has what is to be added to each author's statistics, by key.
	authors map[string]*video.Stats
	imports []importing
}

// MergeStats applies the batch to the stored values of some distinct keys, and expires their old counts. The keys are those
// of StatsKeys, or any whose values are a video.Stats. It calls put once for each value that changes, and never reads a key after that.
func (f *Fold) MergeStats(keys, stored []string, read Read, put func(Update)) error {
	m := &merger{Fold: f, read: read, put: put, authors: map[string]*video.Stats{}}
	for i, key := range keys {
		var err error
		switch video.KindOf(key) {
		case video.VideoKind:
			err = m.mergeVideo(key, stored[i])
		case video.UserKind:
			err = m.mergeUser(key, stored[i])
		case video.AuthorKind:
			m.author(key) // it is merged with the others
		default:
			m.imports = append(m.imports, importing{key, f.panes[key]})
		}
		if err != nil {
			return shard.Unreadable(key, err)
		}
	}
	for _, step := range [...]func() error{m.creditWaiting, m.countViewers, m.mergeAuthors, m.mergeImports} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// decode reads a stored value into stats, and returns the Update that would leave it as it is, without its Data.
func (m *merger) decode(stats *video.Stats, key, stored string) (Update, error) {
	expiry, err := stats.DecodeForUpdate([]byte(stored), len(m.Head.Counters), m.Head.Clock, &m.Head.Features)
	if err == nil && m.subtracts {
		err = stats.Open()
	}
	return Update{Key: key, Had: stored != "", OldExpiry: expiry}, err
}

// store expires old counts, and puts the result.
func (m *merger) store(u Update, stats *video.Stats) {
	u.Expiry = Expire(stats, m.Head.Clock)
	if !stats.Empty() {
		if cap(m.encoded)-len(m.encoded) < encodedRoom { // growing it would copy all the earlier results
			m.encoded = make([]byte, 0, min(2*cap(m.encoded)+2*encodedRoom, 1<<20))
		}
		start := len(m.encoded)
		m.encoded = stats.Append(m.encoded, u.Expiry)
		u.Data, u.Stats = slices.Clip(m.encoded[start:]), stats
	}
	m.put(u)
}

// Expire moves on or removes the buckets that are too old at the minute now. It returns the next minute at
// which the passing of time alone changes the statistics, or video.Forever.
func Expire(stats *video.Stats, now int64) (nextExpiry int64) {
	stats.Trim(now)
	return stats.NextChange(now)
}

// waiting is a video whose statistics are stored once its row or its sketches have been read.
type waiting struct {
	Update
	stats video.Stats
	// changed is set if the statistics must be stored even if the video's author is the same.
	changed bool
}

func (m *merger) mergeVideo(id, stored string) error {
	stats := &m.stats
	u, err := m.decode(stats, id, stored)
	if err != nil {
		return err
	}
	panes, listed := m.panes[id]
	if !listed && stored == "" && m.changes[id] != nil {
		return nil
	}
	m.addCounts(id, stats, true)
	if stats.Author != "" && listed {
		m.addCounts(id, m.author(video.KeyOf(video.AuthorKind, stats.Author)), false)
	}
	changed := listed || u.OldExpiry <= m.Head.Clock
	if !m.needsRow(id, stats) && !m.needsSketches(panes, stats) {
		m.store(u, stats)
		return nil
	}
	m.waiting = append(m.waiting, &waiting{u, m.stats, changed})
	m.stats = video.Stats{}
	return nil
}

// addCounts applies a video's panes of counts and its drops to stats, with or without their segments.
func (m *merger) addCounts(id string, stats *video.Stats, segments bool) {
	for _, pane := range m.panes[id] {
		if kind := video.KindOf(pane.Key); kind == video.VideoKind {
			stats.Add(pane.Minute, pane.Counts)
		} else if kind == video.SegmentKind && segments {
			stats.AddToSegment(string(video.ParseKey(pane.Key).Detail), pane.Minute, pane.Counts)
		}
	}
	for i := range m.drops[id] {
		dropped := &m.drops[id][i]
		dropped.Extend(&m.Head.Features)
		if segments {
			stats.Subtract(dropped)
		} else {
			stats.AddSeries(&dropped.Series, -1)
		}
	}
}
