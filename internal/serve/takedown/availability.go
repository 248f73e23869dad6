package takedown

import (
	"context"
	"slices"
	"time"

	"freshet/internal/video"
)

// never is the availability of a video that is deleted or disabled.
var never = video.Availability{From: 1, Until: 1}

// distantAfter is how many retention times ahead an end is distant. While the index keeps up, a distant end
// is forgotten within three of them, and so before promoteEnds would take it in the last one.
const distantAfter = 5

// distantEnds stands for some records of a shard that gave videos an end far ahead. The index has such an end long before
// it comes. Listing them would fill the list, and have every answer checked again, in a catalogue whose videos all have one.
type distantEnds struct {
	// end is the offset after the last of the records, and first the earliest of their ends in epoch milliseconds.
	end, first int64
	// opened is the shard's indexedAt when the first of the records was read.
	opened time.Time
}

// intersect returns the span that lies in both a and b.
func intersect(a, b video.Availability) video.Availability {
	if a.From == 0 || b.From != 0 && b.From > a.From {
		a.From = b.From
	}
	if a.Until == 0 || b.Until != 0 && b.Until < a.Until {
		a.Until = b.Until
	}
	return a
}

// remaining returns when a video may be served from now on, leaving out a start that has passed. v is nil if it is deleted.
func (l *List) remaining(v *video.Video) video.Availability {
	if v == nil || !v.Enabled {
		return never
	}
	span := v.Availability()
	if span.From != 0 && span.From <= l.Now().UnixMilli() {
		span.From = 0
	}
	return span
}

// limit notes the span, from remaining, that the record at offset leaves to a video.
func (l *List) limit(p *shardList, id string, span video.Availability, offset int64) {
	if span.From != 0 || span.Until < l.Now().Add(distantAfter*l.retention()).UnixMilli() {
		l.add(p, id, span, offset)
	} else if last := len(p.distant) - 1; last >= 0 && p.distant[last].opened.Equal(p.indexedAt) {
		p.distant[last].end, p.distant[last].first = offset+1, min(p.distant[last].first, span.Until)
	} else {
		p.distant = append(p.distant, distantEnds{end: offset + 1, first: span.Until, opened: p.indexedAt})
	}
}

// promoteEnds makes unlisted take-downs of the distant ends that have come near while the index lacked them. It does so
// a retention time ahead, so that every answer that can still be served at the end has been given the end.
func (l *List) promoteEnds(context.Context) {
	if !l.anyShard(func(p *shardList) bool { return len(p.distant) > 0 }) {
		return
	}
	near := l.Now().Add(l.retention()).UnixMilli()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.shards {
		p.distant = slices.DeleteFunc(p.distant, func(d distantEnds) bool {
			if d.first > near {
				return false
			}
			p.unlisted.minApplied = max(p.unlisted.minApplied, d.end)
			l.addUnlisted(p, d.end)
			return true
		})
	}
}

// SawAvailability reports whether any record that the List has read gave a video a start or an end.
func (l *List) SawAvailability() bool { return l.sawAvailability.Load() }
