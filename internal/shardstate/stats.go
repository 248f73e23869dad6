package shardstate

import (
	"errors"
	"slices"
	"unsafe"

	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// Read returns the stored rows of some videos and the stored values of some keys among the statistics. "" stands for none.
type Read func(rowIDs, keys []string) (rows, values []string, err error)

// ReadClosed returns the closed hours of some statistics that Read gave without them.
type ReadClosed func(keys []string) ([]string, error)

// Update is a change to one value among a shard's statistics.
type Update struct {
	Key string
	// Had is set if the key had a value. For a sketch it is always set.
	Had bool
	// Data is nil if the value is to be deleted. It stays valid until the fold is released.
	Data []byte
	// Stats are what Data encodes, if that is a video.Stats. They are valid only during the call.
	Stats *video.Stats
	// ClosedHours follow Data in the whole value. They are nil if there are none, or if they were not read and so have not changed.
	ClosedHours []byte
	// Reopened is set if the value had closed hours and has none now.
	Reopened bool
	// Expiry is the next minute at which the passing of time alone changes a video.Stats, and OldExpiry the one that was stored.
	Expiry, OldExpiry int64
}

// StatsKeys returns the keys whose values the batch changes first. MergeStats reads the others that follow from those.
func (f *Fold) StatsKeys() []string {
	keys := slices.Clone(f.panes.keys)
	for id := range f.changes {
		if _, listed := f.panes.numbers[id]; !listed && f.Head.Features.Authors {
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
	read       Read
	readClosed ReadClosed
	put        func(Update)
	// stats is reused for each key.
	stats video.Stats

	// waiting are the videos that need their row or their sketches before they can be stored.
	waiting []*waiting
	// authors has what is to be added to each author's statistics, by key.
	authors map[string]*video.Stats
	imports []importing
}

// MergeStats applies the batch to the stored values of some distinct keys, and expires their old counts. The keys are those
// of StatsKeys, or any whose values are a video.Stats. It calls put once for each value that changes, and never reads a key after that.
// readClosed may be nil if the values are whole.
func (f *Fold) MergeStats(keys, stored []string, read Read, readClosed ReadClosed, put func(Update)) error {
	m := &merger{Fold: f, read: read, readClosed: readClosed, put: put, authors: map[string]*video.Stats{}}
	f.panes.group()
	if err := m.each(keys, stored, m.mergeFirst); err != nil {
		return err
	}
	for _, step := range [...]func() error{m.creditWaiting, m.countViewers, m.mergeAuthors, m.mergeImports} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// each calls merge with each key and its stored value. If that needs its closed hours, merge must have changed nothing.
// It is then called again with the whole value, once all such hours have been read together.
func (m *merger) each(keys, stored []string, merge func(key, stored string) error) error {
	var again, starts []string
	for i, key := range keys {
		if err := merge(key, stored[i]); errors.Is(err, video.ErrNeedsClosed) && m.readClosed != nil {
			again, starts = append(again, key), append(starts, stored[i])
		} else if err != nil {
			return shard.Unreadable(key, err)
		}
	}
	if again == nil {
		return nil
	}
	closed, err := m.readClosed(again)
	for i := 0; i < len(again) && err == nil; i++ {
		err = shard.Unreadable(again[i], merge(again[i], starts[i]+closed[i]))
	}
	return err
}

// mergeFirst merges one of the keys that MergeStats was given.
func (m *merger) mergeFirst(key, stored string) error {
	switch video.KindOf(key) {
	case video.VideoKind:
		return m.mergeVideo(key, stored)
	case video.UserKind:
		return m.mergeUser(key, stored)
	case video.AuthorKind:
		m.author(key) // it is merged with the others
	default:
		panes, _ := m.panes.of(key)
		m.imports = append(m.imports, importing{key, panes})
	}
	return nil
}

// view returns a stored value's bytes without a copy, for a decoder that does not change them.
func view(value string) []byte { return unsafe.Slice(unsafe.StringData(value), len(value)) }

// decode reads a stored value into stats, and returns the Update that would leave it as it is, without its Data.
func (m *merger) decode(stats *video.Stats, key, stored string) (Update, error) {
	expiry, err := stats.DecodeAt(view(stored), len(m.Head.Counters), m.Head.Clock, &m.Head.Features)
	if err == nil && m.subtracts {
		err = stats.Open()
	}
	return Update{Key: key, Had: stored != "", OldExpiry: expiry}, err
}

// store expires old counts, closes the buckets that are worth it, and puts the result.
func (m *merger) store(u Update, stats *video.Stats) (err error) {
	stats.Trim(m.Head.Clock)
	if m.closes {
		if u.ClosedHours, err = stats.Close(); err != nil {
			return err
		}
	}
	u.Expiry, u.Reopened = stats.NextChange(m.Head.Clock), stats.Reopened()
	if !stats.Empty() {
		if cap(m.encoded)-len(m.encoded) < encodedRoom { // growing it would copy all the earlier results
			m.encoded = make([]byte, 0, min(2*cap(m.encoded)+2*encodedRoom, 4<<20))
		}
		start := len(m.encoded)
		m.encoded = stats.Append(m.encoded, u.Expiry)
		u.Data, u.Stats = slices.Clip(m.encoded[start:]), stats
	}
	m.put(u)
	return nil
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
	panes []window.Pane
	// changed is set if the statistics must be stored even if the video's author is the same.
	changed bool
}

func (m *merger) mergeVideo(id, stored string) error {
	stats := &m.stats
	u, err := m.decode(stats, id, stored)
	if err != nil {
		return err
	}
	panes, listed := m.panes.of(id)
	if !listed && stored == "" && m.changes[id] != nil {
		return nil
	}
	m.addCounts(id, panes, stats, true)
	if err := stats.OpenIfCrowded(); err != nil {
		return err
	}
	if stats.Author != "" && listed {
		m.addCounts(id, panes, m.author(video.KeyOf(video.AuthorKind, stats.Author)), false)
	}
	changed := listed || u.OldExpiry <= m.Head.Clock
	if !m.needsRow(id, stats) && !m.needsSketches(panes, stats) {
		return m.store(u, stats)
	}
	m.waiting = append(m.waiting, &waiting{u, m.stats, panes, changed})
	m.stats = video.Stats{}
	return nil
}

// addCounts applies a video's panes of counts and its drops to stats, with or without their segments.
func (m *merger) addCounts(id string, panes []window.Pane, stats *video.Stats, segments bool) {
	for _, pane := range panes {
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
