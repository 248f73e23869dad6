package serve

// Features are encoded without reflection, since one reply can hold over 100,000 numbers. A function whose
// name starts with "open" leaves out the object's closing brace, so that a route for one id can add "since".

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"freshet/internal/features"
	"freshet/internal/wire"
	"freshet/sinks/index"
)

// pieceBytes is how much of a long reply is encoded before it is sent.
const pieceBytes = 256 << 10

// replyMemory is what one POST /v1/features leaves for the next, so that few requests make megabytes of garbage.
type replyMemory struct {
	answer features.Answer
	piece  [pieceBytes + pieceBytes/8]byte
}

var replyMemories = sync.Pool{New: func() any { return new(replyMemory) }}

// writeAll answers POST /v1/features, and encodes into b.
func (f *Features) writeAll(w http.ResponseWriter, q features.Request, a *features.Answer, b []byte) {
	write(w, http.StatusOK, nil)
	b = append(b, `{"videos":{`...)
	startMember := func(i int, id string) {
		if len(b) >= pieceBytes {
			_, _ = w.Write(b) // a failed write means that the client has gone
			b = b[:0]
		}
		if i > 0 {
			b = append(b, ',')
		}
		b = append(wire.AppendJSONString(b, id), ':')
	}
	for i, v := range a.Videos {
		startMember(i, q.Videos[i])
		if v == nil {
			b = append(b, "null"...)
		} else {
			b = append(f.openVideo(b, v), '}')
		}
	}
	b = append(b, `},"authors":{`...)
	for i := range a.Authors {
		startMember(i, a.Authors[i].ID)
		b = append(f.openAuthor(b, &a.Authors[i]), '}')
	}
	b = append(b, `},"user":`...)
	if len(a.Users) == 0 {
		b = append(b, "null"...)
	} else {
		b = append(f.openUser(b, &a.Users[0], q.Profiles), '}')
	}
	_, _ = w.Write(closeAnswer(b, a.Since))
}

func (f *Features) openVideo(b []byte, v *features.Video) []byte {
	b = index.AppendRates(append(openPlainVideo(b, v), `,"rates":`...), v.Stats, v.Row.DurationMS, f.Priors)
	if len(v.Stats.Dimensions) > 0 {
		b = v.Stats.AppendByJSON(append(b, `,"by":`...))
	}
	return appendImported(b, &v.Subject)
}

// openPlainVideo gives only a video's fields and statistics.
func openPlainVideo(b []byte, v *features.Video) []byte {
	return v.Stats.AppendJSON(append(v.Row.AppendOpenJSON(b), `,"stats":`...))
}

func (f *Features) openAuthor(b []byte, author *features.Subject) []byte {
	return openSubject(b, author, "author", f.Reader.Features.Authors)
}

func (f *Features) openUser(b []byte, u *features.User, profile bool) []byte {
	b = openSubject(b, &u.Subject, "user", f.Reader.Features.Users)
	switch {
	case !profile:
		return b
	case !f.Reader.Features.Users:
		return append(b, `,"tags":null,"authors":null`...)
	}
	return appendWeighted(append(appendWeighted(append(b, `,"tags":`...), u.Tags), `,"authors":`...), u.Authors)
}

// openSubject gives null statistics for a kind that is not counted, since zeros would pass for counts.
func openSubject(b []byte, s *features.Subject, kind string, counted bool) []byte {
	b = append(wire.AppendJSONString(append(b, `{"id":`...), s.ID), `,"stats":`...)
	if counted {
		b = s.Stats.AppendJSON(b)
	} else {
		b = append(b, `null,"not_counted":"add `+kind+` to the setting stats.of"`...)
	}
	return appendImported(b, s)
}

func appendImported(b []byte, s *features.Subject) []byte {
	b = append(b, `,"features":`...)
	if len(s.Imported) == 0 {
		return append(b, "{}"...)
	}
	return append(b, s.Imported...)
}

func appendWeighted(b []byte, list []features.Weighted) []byte {
	b = append(b, '[')
	for i, item := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(wire.AppendJSONString(append(b, `{"name":`...), item.Name), `,"weight":`...)
		b = append(strconv.AppendFloat(b, item.Weight, 'f', -1, 64), '}')
	}
	return append(b, ']')
}

// closeAnswer ends a reply with "since", if any option is on. An option that lacks no event has null.
func closeAnswer(b []byte, since map[string]int64) []byte {
	if len(since) == 0 {
		return append(b, "}\n"...)
	}
	b = append(b, `,"since":{`...)
	for _, name := range slices.Sorted(maps.Keys(since)) {
		b = append(wire.AppendJSONString(b, name), ':')
		if minute := since[name]; minute <= 1 {
			b = append(b, "null,"...)
		} else {
			b = append(time.Unix(minute*60, 0).UTC().AppendFormat(append(b, '"'), time.RFC3339), `",`...)
		}
	}
	return append(b[:len(b)-1], "}}\n"...)
}
