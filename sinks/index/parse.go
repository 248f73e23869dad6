package index

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index/filter"
)

// ParseFilter reads the filter parameter. It returns nil for a text that is empty or passes every video. With FoldTags,
// the tags in the result are folded. Its errors are written for the user who sent the text.
func (s Schema) ParseFilter(text string) (*filter.Node, error) {
	if text == "" {
		return nil, nil
	}
	return filter.Parse(text, s.filterNames(), s.hint)
}

// hint says which setting would let a filter have a name, or returns "".
func (s Schema) hint(name string) string {
	if strings.HasPrefix(name, filter.AttrPrefix) {
		return "an attr must be listed in videos.filterable"
	} else if settings := s.settingsFor(name); settings != "" {
		return "it needs " + settings
	}
	return ""
}

// filterNames returns all that a filter may name: the fields, the filterable attrs, and the counters, rates and viewers.
func (s Schema) filterNames() (names []filter.Name) {
	for _, f := range video.Fields {
		name := filter.Name{Name: f.Name, Type: video.Keyword}
		switch f.Kind {
		case video.KindText, video.KindAttrs:
			continue
		case video.KindTags:
			if s.FoldTags {
				name.Fold = FoldTag
			}
		case video.KindTime:
			name.Type = video.Time
		case video.KindDuration, video.KindInteger:
			name.Type = video.Numeric
		case video.KindEnabled:
			name.Type, name.Always = video.Boolean, &video.Value{Number: 1} // no other video is ever served
		}
		names = append(names, name)
	}
	for _, attr := range slices.Sorted(maps.Keys(s.Filterable)) {
		names = append(names, filter.Name{Name: filter.AttrPrefix + attr, Type: s.Filterable[attr]})
	}
	for _, key := range SortKeys(s.Counters, s.Features) {
		if !slices.Contains(fieldNames, key) {
			names = append(names, filter.Name{Name: key, Type: video.Numeric})
		}
	}
	return names
}

// Matches reports whether a video's document would pass a filter from ParseFilter. A nil filter passes all.
// A video with an attr that does not fit its type passes no filter that names an attr. Availability is not checked.
func (s Schema) Matches(n *filter.Node, v *video.Video, t video.Totals, p Priors) bool {
	if n == nil {
		return true
	}
	var attrs map[string][]video.Value
	if namesAnAttr(n) {
		var err error
		if attrs, err = s.Filterable.Values(v.Attrs); err != nil {
			return false
		}
	}
	return n.Holds(func(name string) []video.Value {
		if attr, ok := strings.CutPrefix(name, filter.AttrPrefix); ok {
			return attrs[attr]
		} else if i := slices.Index(fieldNames[:len(video.Fields)], name); i >= 0 {
			return s.valuesOfField(v.Pointers()[i])
		}
		return []video.Value{{Number: valueOfStatistic(name, t, v.DurationMS, p)}}
	})
}

func namesAnAttr(n *filter.Node) bool {
	return strings.HasPrefix(n.Name, filter.AttrPrefix) || slices.ContainsFunc(n.Children, namesAnAttr)
}

// valuesOfField returns the values behind one of a video's Pointers.
func (s Schema) valuesOfField(pointer any) (values []video.Value) {
	switch field := pointer.(type) {
	case *string:
		if *field != "" {
			values = append(values, video.Value{Text: *field})
		}
	case *[]string:
		for _, tag := range *field {
			if s.FoldTags {
				tag = FoldTag(tag)
			}
			values = append(values, video.Value{Text: tag})
		}
	default:
		if n, ok := video.Number(pointer); ok {
			values = append(values, video.Value{Number: float64(n)})
		}
	}
	return values
}

// valueOfStatistic returns a counter, a rate or the viewers over a horizon, such as ctr_24h, as a document has it.
// Totals that are unset count as zeros.
func valueOfStatistic(key string, t video.Totals, durationMS int64, p Priors) float64 {
	name, h := splitKey(key)
	counts := t.Counts[h]
	if len(counts) == 0 {
		counts = make([]int64, video.Builtin)
	}
	if i := slices.Index(video.RateNames[:], name); i >= 0 {
		rate, _ := strconv.ParseFloat(string(appendRate(nil, p.Rates(counts, durationMS)[i])), 64)
		return rate
	} else if i := slices.Index(t.Counters, name); i >= 0 && i < len(counts) {
		return float64(counts[i])
	} else if name == video.ViewersName && t.Viewers != nil {
		return float64(t.Viewers[h])
	}
	return 0
}
