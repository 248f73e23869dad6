package shardstate

// An author's videos lie in many shards. Each shard keeps the sum of its own, in the same write as the videos themselves,
// and a reader adds up the shards' sums. A video's statistics name the author whose sum includes them. When that
// is not the author in its row, they move, so the sums come out the same whether a row or a count arrives first.

import (
	"errors"
	"maps"
	"slices"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// author returns what is to be added to the author with the given key.
func (m *merger) author(key string) *video.Stats {
	change := m.authors[key]
	if change == nil {
		change = new(video.Stats)
		_, _ = change.Decode(nil, len(m.Head.Counters)) // no data cannot fail
		m.authors[key] = change
	}
	return change
}

// needsRow reports whether a video's author may be another than its statistics name.
func (m *merger) needsRow(id string, stats *video.Stats) bool {
	kept := &m.Head.Features
	return kept.Authors && (!kept.Summed || stats.Author == "" || m.changes[id] != nil)
}

// creditWaiting moves the counts of the waiting videos to the authors that they have after the batch.
func (m *merger) creditWaiting() error {
	var ids []string
	var videos []*waiting
	for _, w := range m.waiting {
		if m.needsRow(w.Key, &w.stats) {
			ids, videos = append(ids, w.Key), append(videos, w)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	rows, _, err := m.read(ids, nil)
	if err != nil {
		return err
	}
	var moves []move
	for i, w := range videos {
		row, err := video.DecodeRow(w.Key, []byte(rows[i]))
		if err != nil {
			return shard.Unreadable(w.Key, err)
		}
		m.MergeRow(w.Key, &row)
		author := ""
		if row.Video != nil {
			author = row.Video.AuthorID
		}
		if author != w.stats.Author {
			moves = append(moves, move{w, author})
		}
	}
	return m.moveCounts(moves)
}

// move is a video whose counts belong to another author than they are summed under.
type move struct {
	*waiting
	author string
}

func (m *merger) moveCounts(moves []move) error {
	if err := m.openAll(moves); err != nil {
		return err
	}
	for _, w := range moves {
		m.subtracts = true
		if w.stats.Author != "" {
			m.author(video.KeyOf(video.AuthorKind, w.stats.Author)).AddSeries(&w.stats.Series, -1)
		}
		if w.author != "" {
			m.author(video.KeyOf(video.AuthorKind, w.author)).AddSeries(&w.stats.Series, 1)
		}
		w.stats.Author, w.changed = w.author, true
	}
	return nil
}

// openAll opens the statistics of some videos, and reads the closed hours that this takes.
func (m *merger) openAll(moves []move) error {
	var ids []string
	var lacking []*video.Stats
	for _, w := range moves {
		if err := w.stats.Open(); errors.Is(err, video.ErrNeedsClosed) && m.readClosed != nil {
			ids, lacking = append(ids, w.Key), append(lacking, &w.stats)
		} else if err != nil {
			return shard.Unreadable(w.Key, err)
		}
	}
	if ids == nil {
		return nil
	}
	closed, err := m.readClosed(ids)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = shard.Unreadable(ids[i], errors.Join(lacking[i].SetClosedHours(view(closed[i])), lacking[i].Open()))
	}
	return err
}

func (m *merger) mergeAuthors() error {
	if len(m.authors) == 0 {
		return nil
	}
	keys := slices.Collect(maps.Keys(m.authors))
	_, stored, err := m.read(nil, keys)
	if err != nil {
		return err
	}
	return m.each(keys, stored, m.mergeAuthor)
}

func (m *merger) mergeAuthor(key, stored string) error {
	u, err := m.decode(&m.stats, key, stored)
	if err != nil {
		return err
	}
	m.stats.AddSeries(&m.authors[key].Series, 1)
	if err := m.stats.OpenIfCrowded(); err != nil {
		return err
	}
	return m.store(u, &m.stats)
}
