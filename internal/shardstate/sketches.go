package shardstate

import (
	"slices"

	"freshet/internal/shardstate/viewers"
	"freshet/internal/video"
	"freshet/sinks/shard"
	"freshet/window"
)

// sketchesAtOnce is about how many large sketches are read in one call, which bounds the memory.
const sketchesAtOnce = 2048

func isForSketches(pane window.Pane) bool {
	kind := video.KindOf(pane.Key)
	return kind == video.ViewersKind || kind == video.SketchKind
}

// needsSketches reports whether a video's viewers may change. They go when its counts do, as after a drop.
func (m *merger) needsSketches(panes []window.Pane, stats *video.Stats) bool {
	if !m.Head.Features.Used {
		return false
	}
	stats.Trim(m.Head.Clock)
	return stats.Viewers.Due(m.Head.Clock) || stats.Viewers.Until != 0 && !stats.HasCounts() || slices.ContainsFunc(panes, isForSketches)
}

// countViewers updates the sketches of the waiting videos that need it, and then stores all those videos.
func (m *merger) countViewers() error {
	var keys []string
	var videos []*waiting
	for _, w := range m.waiting {
		if m.needsSketches(w.panes, &w.stats) {
			keys, videos = append(keys, video.KeyOf(video.ViewersKind, w.Key)), append(videos, w)
		} else if !w.changed {
			continue
		} else if err := m.store(w.Update, &w.stats); err != nil {
			return shard.Unreadable(w.Key, err)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	_, stored, err := m.read(nil, keys)
	if err != nil {
		return err
	}
	var group []sketching
	var needs []string
	for i, w := range videos {
		set, err := viewers.Decode(w.Key, []byte(stored[i]))
		if err != nil {
			return shard.Unreadable(w.Key, err)
		}
		update := set.Update(m.Head.Clock, m.Head.Features.Reach())
		for _, pane := range w.panes {
			if isForSketches(pane) {
				update.Add(video.ParseKey(pane.Key), pane.Minute)
			}
		}
		group, needs = append(group, sketching{w, set, update}), append(needs, update.Needs()...)
		if len(needs) >= sketchesAtOnce || i == len(videos)-1 {
			if err := m.applySketches(group, needs); err != nil {
				return err
			}
			group, needs = group[:0], needs[:0]
		}
	}
	return nil
}

// sketching is a video whose sketches are being updated.
type sketching struct {
	*waiting
	set    *viewers.Set
	update *viewers.Update
}

func (m *merger) applySketches(group []sketching, needs []string) error {
	_, values, err := m.read(nil, needs)
	if err != nil {
		return err
	}
	stored := make(map[string]string, len(needs))
	for i, key := range needs {
		stored[key] = values[i]
	}
	for _, s := range group {
		if !s.stats.HasCounts() {
			s.set.Clear()
		} else if err := s.update.Apply(stored); err != nil {
			return shard.Unreadable(s.Key, err)
		}
		s.set.Store(func(key string, data []byte) { m.put(Update{Key: key, Had: true, Data: data}) })
		s.stats.Viewers = s.set.Viewers()
		if err := m.store(s.Update, &s.stats); err != nil {
			return shard.Unreadable(s.Key, err)
		}
	}
	return nil
}
