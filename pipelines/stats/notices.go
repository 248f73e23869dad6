package stats

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"freshet/internal/health"
)

// notices makes one warning of what many shards have to say on one subject.
type notices struct {
	report health.Reporter

	mu        sync.Mutex
	bySubject map[string]map[int32]error
}

func newNotices(report health.Reporter) *notices {
	return &notices{report: report, bySubject: map[string]map[int32]error{}}
}

// set replaces what a shard says on a subject. Nil takes it back.
func (n *notices) set(subject string, shard int32, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setLocked(subject, shard, err)
}

// clear takes back all that a shard has said.
func (n *notices) clear(shard int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for subject := range n.bySubject {
		n.setLocked(subject, shard, nil)
	}
}

func (n *notices) setLocked(subject string, shard int32, err error) {
	said := n.bySubject[subject]
	if err == nil && said[shard] == nil {
		return
	}
	if said == nil {
		said = map[int32]error{}
		n.bySubject[subject] = said
	}
	said[shard] = err
	if err == nil {
		delete(said, shard)
	}
	var warning error
	if len(said) > 0 {
		first := slices.Min(slices.Collect(maps.Keys(said)))
		warning = fmt.Errorf("shard %d: %w", first, said[first])
		if len(said) > 1 {
			warning = fmt.Errorf("shard %d and %d more: %w", first, len(said)-1, said[first])
		}
	}
	n.report.About(subject).Warn(warning)
}
