package migrate

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"freshet/internal/embedded/logstore"
	"freshet/internal/wire"
)

// This file finds the offsets that Freshet's own records speak of. It decodes them by itself, since
// it must read exactly what was written with a log of format 1, whatever those formats become.

// place is how far aggregate had counted.
type place struct {
	TopicID string `json:"topic_id"`
	Offset  int64
	Open    struct{ End int64 }
	Tally   struct{ Read, Gaps int64 }
}

// seePlace returns the place that a text holds. It is zero if it is in an earlier topic of the same name.
func (p *partition) seePlace(text []byte, time int64) (at place, isPlace bool) {
	if json.Unmarshal(text, &at) != nil || at.TopicID != hex.EncodeToString(p.id.Topic[:]) {
		return place{}, at.TopicID != ""
	}
	p.sightings = append(p.sightings, sighting{max(at.Offset, at.Open.End), time, true})
	return at, true
}

func (p *partition) seeCommit(e groupEntry) {
	at, isPlace := p.seePlace([]byte(e.Metadata), e.Time)
	if at.Tally.Read > 0 && at.Tally.Gaps == 0 {
		p.counted = at.Offset
	}
	id, isBookmark := strings.CutPrefix(e.Metadata, "freshet 1 ")
	if !isPlace && (!isBookmark || id == hex.EncodeToString(p.id.Topic[:])) {
		// The workers that keep a bookmark come to no harm by reading a record again.
		p.sightings = append(p.sightings, sighting{e.Offset, e.Time, !isBookmark})
	}
}

// checkCopies finds a cuts topic that has lost its end. Aggregate copies a range to it before it counts the range.
func (l *oldLog) checkCopies() {
	behind := slices.ContainsFunc(l.partitions, func(p *partition) bool { return p.copied < p.counted })
	for _, p := range l.partitions {
		p.torn = p.torn || behind && strings.HasSuffix(p.topic.Name, ".cuts")
	}
}

// witness returns what takes the sightings from a partition's records, or nil if they have none.
// Records that were trimmed count too, for as long as their file remains.
func (l *oldLog) witness(p *partition) func(logstore.Record) {
	if strings.HasSuffix(p.topic.Name, ".cuts") {
		return func(r logstore.Record) {
			// The key is place/TOPIC/PARTITION/SLOT.
			if key := strings.Split(string(r.Key), "/"); len(key) == 4 && key[0] == "place" {
				if seen := l.named[key[1]+"/"+key[2]]; seen != nil {
					at, _ := seen.seePlace(r.Value, r.Time)
					seen.copied = max(seen.copied, at.Offset, at.Open.End)
				}
			}
		}
	}
	prefix, ok := strings.CutSuffix(p.topic.Name, ".snapshots")
	catalog, deltas := l.named[partitionName(prefix+".catalog", p.id.Number)], l.named[partitionName(prefix+".deltas", p.id.Number)]
	if !ok || catalog == nil || deltas == nil {
		return nil
	}
	lineage := hex.EncodeToString(catalog.id.Topic[:8]) + hex.EncodeToString(deltas.id.Topic[:8])
	return func(r logstore.Record) {
		var manifest struct {
			Head struct {
				Lineage string
				Offsets struct{ Catalog, Deltas int64 }
			}
		}
		value := wire.Open("a snapshot", r.Value, 1)
		if kind, _ := value.Uint(), value.Uint(); kind == 0 && json.Unmarshal(value.Bytes(), &manifest) == nil && manifest.Head.Lineage == lineage {
			catalog.sightings = append(catalog.sightings, sighting{manifest.Head.Offsets.Catalog, r.Time, true})
			deltas.sightings = append(deltas.sightings, sighting{manifest.Head.Offsets.Deltas, r.Time, true})
		}
	}
}
