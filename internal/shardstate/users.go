package shardstate

import (
	"freshet/internal/video"
	"freshet/window"
)

// mergeUser applies a user's panes in their order, since an erasure removes what came before it.
func (m *merger) mergeUser(key, stored string) error {
	stats := &m.stats
	u, err := m.decode(stats, key, stored)
	if err != nil {
		return err
	}
	var imported []window.Pane
	panes, _ := m.panes.of(key)
	for _, pane := range panes {
		k := video.ParseKey(pane.Key)
		at, videoID := k.Stamp()
		if at <= stats.Erased {
			continue
		}
		switch k.Kind {
		case video.UserKind:
			stats.Add(pane.Minute, pane.Counts)
		case video.TasteKind:
			stats.Taste.Add(pane.Minute, string(videoID), pane.Counts)
		case video.EraseKind:
			stats.Erase(at)
			imported = append(imported[:0], pane)
		default:
			imported = append(imported, pane)
		}
	}
	if err := stats.OpenIfCrowded(); err != nil {
		return err
	}
	if imported != nil {
		m.imports = append(m.imports, importing{video.KeyOf(video.ImportedUserKind, string(video.ParseKey([]byte(key)).ID)), imported})
	}
	return m.store(u, stats)
}
