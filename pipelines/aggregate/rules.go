package aggregate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"freshet/internal/health"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/topics/checkpoints"
	"freshet/sources/events"
)

// The versions of the decoding rules. Version 1 is that of Freshet's first release: one event in a record, and no ids.
const firstRules, rulesFormat = 1, 2

// rules are the part of the configuration that a micro-batch's output depends on.
// They are saved in the checkpoint store under their hash, and each batch records that hash.
type rules struct {
	// Format is the version of the decoding rules.
	Format   int            `json:"format"`
	Mapping  events.Mapping `json:"mapping"`
	Counters video.Counters `json:"counters"`
	Features video.Features `json:"features,omitzero"`
}

// rulesFor returns a topic's rules in the given version, or in the latest if they have a setting that the first lacks.
func (w *Worker) rulesFor(topic string, version int) rules {
	m := w.Topics[topic]
	first, all := rules{Format: firstRules, Mapping: m.Released(), Counters: w.Counters}, rules{firstRules, m, w.Counters, w.Features}
	all.Mapping.Canonical = false
	if version == firstRules && first.key() == all.key() {
		return first
	}
	m.Repeats = m.Repeats.OrDefaults()
	return rules{rulesFormat, m, w.Counters, w.Features}
}

func (r rules) decoder() (*events.Decoder, error) {
	if r.Format == firstRules {
		return events.NewReleasedDecoder(r.Mapping, r.Counters)
	}
	return events.NewDecoder(r.Mapping, r.Counters)
}

func (r rules) encode() []byte {
	data, _ := json.Marshal(r) // strings and maps of them always marshal, in sorted order
	return data
}

func (r rules) key() string {
	sum := sha256.Sum256(r.encode())
	return hex.EncodeToString(sum[:8])
}

// lookBackKey is key without the features. They do not change which events are repeats, so a look-back outlasts a change of them.
func (r rules) lookBackKey() string {
	r.Features = video.Features{}
	return r.key()
}

// rulesOf returns the mapping and counters that an open batch was counted with. The configuration may have changed since.
func (p *partition) rulesOf(ctx context.Context, open checkpoints.Batch) (old rules, err error) {
	for _, version := range []int{rulesFormat, firstRules} {
		if present := p.rulesFor(p.claim.Partition.Topic, version); open.Rules == present.key() {
			return present, nil
		}
	}
	data, err := p.store.Rules(ctx, open.Rules)
	if err != nil {
		return old, err
	}
	err = json.Unmarshal(data, &old)
	if old.Format > rulesFormat {
		err = wire.CheckFormat("the events mapping of an unfinished micro-batch", old.Format, rulesFormat)
	} else if err != nil {
		err = health.Stop("%s has an unfinished micro-batch, made with an events mapping that is missing from %s: "+
			"run aggregate once with the earlier mapping", p.claim.Partition, p.Log.Topics.Checkpoints)
	}
	return old, err
}
