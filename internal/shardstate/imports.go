package shardstate

import (
	"errors"
	"fmt"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
	"freshet/sinks/topics/deadletter"
	"freshet/window"
)

// importing is the panes, in order, that set or erase one value of imported features.
type importing struct {
	key   string
	panes []window.Pane
}

func (m *merger) mergeImports() error {
	if len(m.imports) == 0 {
		return nil
	}
	keys := make([]string, len(m.imports))
	for i := range keys {
		keys[i] = m.imports[i].key
	}
	_, stored, err := m.read(nil, keys)
	if err != nil {
		return err
	}
	for i, imp := range m.imports {
		var value []byte
		if stored[i] != "" {
			value = []byte(stored[i])
		}
		for _, pane := range imp.panes {
			if value, err = m.setImported(value, video.ParseKey(pane.Key)); err != nil {
				return shard.Unreadable(imp.key, err)
			}
		}
		m.put(Update{Key: imp.key, Had: stored[i] != "", Data: value})
	}
	return nil
}

// setImported applies one pane. One that would make the value too large becomes a dead letter.
func (m *merger) setImported(value []byte, key video.Key) ([]byte, error) {
	if key.Kind == video.EraseKind {
		return nil, nil
	}
	_, members := key.Stamp()
	next, err := video.SetImported(value, members)
	if errors.Is(err, video.ErrTooManyFeatures) {
		reason := fmt.Sprintf("the features of %q were not imported: %v", key.ID, err)
		if key.Kind == video.ImportedUserKind { // by this name the letter is hidden if the user is erased
			members = fmt.Appendf(wire.AppendJSONBytes([]byte(`{"user_id":`), key.ID), `,"features":%s}`, members)
		}
		m.Letters = append(m.Letters, deadletter.Letter{Origin: m.originOf(key), Reason: reason, Value: members})
		return value, nil
	}
	return next, err
}
