package setup

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"freshet/internal/ops/doctor"
	"freshet/internal/video"
	"freshet/sources/events"
)

// This file proposes alternatives, as in "userId | anonymousId", for a field that events keep under several names.

// maxAlternatives bounds the fields that are tried as alternatives, since records may have ids for keys.
const maxAlternatives = 16

// orElse returns the name that reads path where name finds nothing.
func orElse(name, path string) string {
	if name == "" {
		return path
	}
	return name + " | " + path
}

// fills reports whether an event that names a video lacks name and has path.
func (g *guess) fills(name, path, videoID string) bool {
	return slices.ContainsFunc(g.shape.events, func(event doctor.Fields) bool {
		return event.Value(name) == nil && event.Value(path) != nil && event.Value(videoID) != nil
	})
}

// displaces reports whether adding path to name would change a value that name already reads. That happens if an element
// of the each array has path, and only its record has name.
func (g *guess) displaces(name, path string) bool {
	both := orElse(name, path)
	return slices.ContainsFunc(g.shape.events, func(event doctor.Fields) bool {
		old := event.Value(name)
		return old != nil && !reflect.DeepEqual(old, event.Value(both))
	})
}

// addAlternatives extends a guessed field with those of the candidates that further events need.
func (g *guess) addAlternatives(key string, setting *string, videoID string, candidates []*field) {
	if certaintyOf(g.choices, "fields."+key) != Guessed {
		return
	}
	var added []*field
	for _, f := range candidates[:min(len(candidates), maxAlternatives)] {
		if g.fills(*setting, f.name, videoID) && !g.displaces(*setting, f.name) {
			*setting, added = orElse(*setting, f.name), append(added, f)
		}
	}
	if len(added) > 0 {
		g.use(*setting)
		g.record("fields."+key, *setting, Guessed, "some events have only %s", listFields(added))
	}
}

// kind is what can be told of an event's type before type_values and ignore_types are guessed.
type kind struct {
	// value is that of the type field, and typ the type that it stands for, or "".
	value, typ string
	// counted is set if the event is likely to be counted, and passedOver if it will be ignored.
	counted, passedOver bool
}

// kinds returns the kind of each of the sample's events.
func (g *guess) kinds(m *events.Mapping) []kind {
	name := m.Fields.Type
	if found := g.typeFields(); name == "" && m.Type == "" && len(found) > 0 {
		name = found[0].name
	}
	all, byValue := make([]kind, len(g.shape.events)), map[string]kind{}
	if name == "" {
		byValue[""] = kind{typ: m.Type, counted: true}
	}
	for i, event := range g.shape.events {
		value := event.Text(name)
		k, known := byValue[value]
		if !known {
			k = kind{value: value, typ: typeIn(m, value)}
			k.passedOver = value == "" || slices.Contains(m.IgnoreTypes, value) || m.TypeValues[value] == "" && asideWords.matchValue(value)
			k.counted = !k.passedOver && (k.typ != "" || isView(value))
			byValue[value] = k
		}
		all[i] = k
	}
	return all
}

// isQueue reports whether a value lists several videos in an event of a player, which plays only one at a time.
func isQueue(value any, typ string) bool {
	list, _ := value.([]any)
	return len(list) > 1 && (typ == "play" || typ == video.Progress)
}

// guessVideo picks the field that names an event's video, and adds alternatives for the events that lack it.
func (g *guess) guessVideo(m *events.Mapping) {
	const key = "fields.video_id"
	setting, candidates := &m.Fields.VideoID, g.videoIDs()
	if g.paired != nil {
		candidates = []*field{g.paired}
	}
	first := g.pick("video_id", setting, Needed, candidates)
	if first == nil || g.given(key) {
		return
	}
	kinds := g.kinds(m)
	*setting, _ = g.videoPath(first, "", kinds)
	certainty, reasons := Guessed, []string{}
	if g.paired != nil {
		reasons = append(reasons, "the table has these ids")
	}
	others := g.likeVideoIDs(g.holdsVideos)
	for _, f := range others[:min(len(others), maxAlternatives)] {
		path, needing := g.videoPath(f, *setting, kinds)
		if len(needing) == 0 || g.displaces(*setting, path) || g.paired != nil && !g.inTable(f) {
			continue
		}
		which := "some"
		if needing[0] != "" { // it is empty if the events have no type field
			which = listValues(needing)
		}
		reason := which + " events have only " + listValues([]string{f.name})
		if g.paired == nil && !shareAnID(g.shape.read(*setting), f) {
			certainty, reason = Doubtful, reason+", which shares no id with the rest, so it may not name videos"
		}
		*setting, reasons = orElse(*setting, path), append(reasons, reason)
	}
	// A path that is no field of the sample is one to which videoPath added an index.
	if slices.ContainsFunc(events.Paths(*setting), func(path string) bool { return g.shape.fields[path] == nil }) {
		certainty, reasons = Doubtful, append(reasons, "a list in a player's event is taken for a queue, of which only the first video plays")
	}
	if len(reasons) > 0 {
		g.use(*setting)
		g.record(key, *setting, certainty, "%s", strings.Join(reasons, "; "))
	}
}

// videoPath returns the path by which to read f in the events where name finds no video, and the values of the type field
// that need it. The path is that of f's first entry if its lists of several videos are all queues.
func (g *guess) videoPath(f *field, name string, kinds []kind) (path string, needing []string) {
	queues, lists, values := 0, 0, map[string]bool{}
	surelyVideos := plainVideoNames.distance(f.path) < noMatch
	for i, event := range g.shape.events {
		k, value := kinds[i], event.Value(f.name)
		// An event of an unknown type may be about something else, such as a post or a product.
		if value == nil || event.Value(name) != nil || k.passedOver || !k.counted && !surelyVideos {
			continue
		}
		values[k.value] = true
		if list, _ := value.([]any); isQueue(value, k.typ) {
			queues++
		} else if len(list) > 1 {
			lists++
		}
	}
	path = f.name
	if queues > 0 && lists == 0 && len(f.values) == 0 {
		path += ".0"
	}
	return path, slices.Sorted(maps.Keys(values))
}

func shareAnID(a, b *field) bool {
	ids := slices.Sorted(slices.Values(a.ids()))
	return slices.ContainsFunc(b.ids(), func(id string) bool {
		_, found := slices.BinarySearch(ids, id)
		return found
	})
}
