package video

import (
	"bytes"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/wire"
)

// Panes is what a Splitter adds to, such as a *window.Panes. It must copy what it keeps.
type Panes interface {
	Add(key []byte, unixMilli int64, counts []int64)
}

// Splitter turns an event into a pane for its video, and one for each of the Features that it counts in. It is not safe for concurrent use.
type Splitter struct {
	features Features
	matchers []matcher
	key      []byte
	counts   []int64
}

// matcher finds an event's segment of one dimension.
type matcher struct {
	// member is the dimension's name in JSON, with the colon after it.
	member []byte
	// segments has each listed value's segment by the value's JSON text, with and without quotes, since a number has none.
	segments map[string]string
	other    string
}

// NewSplitter returns the splitter of the given features.
func NewSplitter(f Features) *Splitter {
	s := &Splitter{features: f}
	for _, d := range f.Dimensions {
		m := matcher{append(wire.AppendJSONString(nil, d.Name), ':'), map[string]string{}, d.Name + ":" + Other}
		for _, value := range d.Values {
			m.segments[string(wire.AppendJSONString(nil, value))] = d.Name + ":" + value
			if value[0] != '"' {
				m.segments[value] = d.Name + ":" + value
			}
		}
		s.matchers = append(s.matchers, m)
	}
	return s
}

// Needs returns an event's user and attrs, or nil for each that its panes do not depend on.
func (f *Features) Needs(e *Event) (user, attrs []byte) {
	if f.Users || f.Viewers {
		user = e.UserID
	}
	if len(f.Dimensions) > 0 {
		attrs = e.Attrs
	}
	return user, attrs
}

// Segment returns the name of the segment, in one of the dimensions, of an event that has these attrs.
func (s *Splitter) Segment(dimension int, attrs []byte) string {
	m := &s.matchers[dimension]
	// Attrs are compact and flat, and a quote within a string is escaped. So after "{" or "," the name can only be a key.
	for rest := attrs; ; {
		i := bytes.Index(rest, m.member)
		if i < 0 {
			return m.other
		}
		isKey := i > 0 && (rest[i-1] == '{' || rest[i-1] == ',')
		rest = rest[i+len(m.member):]
		if !isKey {
			continue
		}
		if segment, listed := m.segments[string(rest[:plainValueLen(rest)])]; listed {
			return segment
		}
		return m.other
	}
}

// plainValueLen returns the length of the JSON string, number or boolean that text starts with.
func plainValueLen(text []byte) int {
	if len(text) == 0 || text[0] != '"' {
		return max(0, bytes.IndexAny(text, ",}"))
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

// Add adds an event's panes, always in the same order. The event must be Counted.
func (s *Splitter) Add(panes Panes, e *Event) {
	panes.Add(e.VideoID, e.TS, e.Counts)
	for d := range s.matchers {
		s.key = append(Key{Kind: SegmentKind, ID: e.VideoID}.Append(s.key[:0]), s.Segment(d, e.Attrs)...)
		panes.Add(s.key, e.TS, e.Counts)
	}
	if len(e.UserID) == 0 {
		return
	}
	if s.features.Viewers && e.Counts[Play] > 0 {
		s.key = binary.LittleEndian.AppendUint64(Key{Kind: ViewersKind, ID: e.VideoID}.Append(s.key[:0]), xxhash.Sum64(e.UserID))
		panes.Add(s.key, e.TS, noCounts[:len(e.Counts)])
	}
	if !s.features.Users {
		return
	}
	s.key = AppendStamp(Key{Kind: UserKind, ID: e.UserID}.Append(s.key[:0]), e.TS)
	panes.Add(s.key, e.TS, e.Counts)
	s.counts = append(s.counts[:0], e.Counts...)
	s.counts[Exposure], s.counts[PlayMS] = 0, 0
	if Events(s.counts) > 0 {
		s.key = append(AppendStamp(Key{Kind: TasteKind, ID: e.UserID}.Append(s.key[:0]), e.TS), e.VideoID...)
		panes.Add(s.key, e.TS, s.counts)
	}
}
