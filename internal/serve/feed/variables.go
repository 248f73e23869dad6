package feed

import (
	"math/bits"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// undatedAge is the age_hours of a video with no time of publication: ten years.
const undatedAge = 10 * 365 * 24.0

// needs is a set of what a feed reads only on demand.
type needs uint8

const (
	needSegment needs = 1 << iota // the candidates' counts in the request's segment
	needVideos                    // the candidates' attrs and imported features
	needAuthors
	needUser
)

// variable is a name that a score can use.
type variable struct {
	name  string
	needs needs
	value func(item *Item, f *Feed) any
}

// computed are the variables other than a video's fields, statistics and objects.
var computed = []variable{
	{"tag_affinity", 0, func(item *Item, _ *Feed) any { return item.tagAffinity }},
	{"author_affinity", 0, func(item *Item, _ *Feed) any { return item.authorAffinity }},
	{"age_hours", 0, func(item *Item, f *Feed) any {
		if item.PublishedAt.IsZero() {
			return undatedAge
		}
		return max(0, f.now.Sub(item.PublishedAt).Hours())
	}},
	{"channel_count", 0, func(item *Item, _ *Feed) any { return float64(bits.OnesCount16(item.channels)) }},
}

// objects are the variables whose members users name themselves, as in features.quality.
var objects = []variable{
	{"attrs", needVideos, func(item *Item, _ *Feed) any { return item.details.attrs() }},
	{"features", needVideos, func(item *Item, _ *Feed) any { return item.details.imported() }},
	{"author_features", needAuthors, func(item *Item, _ *Feed) any { return item.author.imported() }},
	{"user_features", needUser, func(_ *Item, f *Feed) any { return f.userDetails.imported() }},
}

func isObject(name string) bool {
	return slices.ContainsFunc(objects, func(v variable) bool { return v.name == name })
}

// scope is a set of counts other than the video's own. Its variables start with its prefix, as in author_click_24h.
type scope struct {
	prefix string
	// setting is what turns it on.
	setting string
	on      func(video.Features) bool
	needs   needs
	// rates are those of video.RateNames that it has. Completion is relative to one video's duration.
	rates []string
	// counts returns nil if there are none.
	counts func(item *Item, f *Feed) *video.Counts
}

var scopes = []scope{
	{
		"by_", "stats.dimensions", func(f video.Features) bool { return len(f.Dimensions) > 0 }, needSegment, video.RateNames[:],
		func(item *Item, _ *Feed) *video.Counts { return item.segment },
	},
	{
		"author_", "author in stats.of", func(f video.Features) bool { return f.Authors }, needAuthors, video.RateNames[:2],
		func(item *Item, _ *Feed) *video.Counts { return item.author.counts() },
	},
	{
		"user_", "user in stats.of", func(f video.Features) bool { return f.Users }, needUser, video.RateNames[:2],
		func(_ *Item, f *Feed) *video.Counts { return f.userDetails.counts() },
	},
}

// variables returns the scope's counters and then its rates, over each horizon that is on.
func (s scope) variables(schema index.Schema) (all []variable) {
	none := make([]int64, len(schema.Counters))
	for i, name := range slices.Concat(schema.Counters, s.rates) {
		for _, h := range schema.Features.Horizons() {
			all = append(all, variable{s.prefix + name + "_" + video.HorizonNames[h], s.needs, func(item *Item, f *Feed) any {
				counts := none
				if found := s.counts(item, f); found != nil {
					counts = found[h]
				}
				if i < len(counts) {
					return float64(counts[i])
				}
				return f.funnel.priors.Rates(counts, item.DurationMS)[i-len(counts)]
			}})
		}
	}
	return all
}

// fieldVariable returns the variable for video.Fields[i]. A time is in epoch milliseconds, and a missing number is 0.
func fieldVariable(i int, foldTags bool) variable {
	return variable{video.Fields[i].Name, 0, func(item *Item, _ *Feed) any {
		switch p := item.Pointers()[i].(type) {
		case *string:
			return *p
		case *[]string:
			if p == &item.Tags {
				return item.matchableTags(foldTags)
			}
			return *p
		default:
			if n, ok := video.Number(p); ok {
				return float64(n)
			}
			return 0.0
		}
	}}
}

// variables returns all that a score can use. An added event type may be called author_click, and then
// author_click_24h is the video's own count of that type.
func variables(schema index.Schema) []variable {
	all, keys := slices.Clone(computed), index.SortKeys(schema.Counters, schema.Features)
	for i, f := range video.Fields {
		if f.InScore {
			all = append(all, fieldVariable(i, schema.FoldTags))
		}
	}
	fields := index.FieldNames()
	for i, key := range keys {
		if !slices.Contains(fields, key) {
			all = append(all, variable{key, 0, func(item *Item, _ *Feed) any { return item.Values[i] }})
		}
	}
	for _, s := range scopes {
		if s.on(schema.Features) {
			all = append(all, slices.DeleteFunc(s.variables(schema), func(v variable) bool { return slices.Contains(keys, v.name) })...)
		}
	}
	return append(all, objects...)
}

// settingsFor returns the settings that would make a name one of the variables, or none if no setting would.
func settingsFor(name string, schema index.Schema) (settings []string) {
	last, on := strings.LastIndexByte(name, '_'), schema.Features
	h := slices.Index(video.HorizonNames[:], name[last+1:])
	if last < 0 || h < 0 {
		return nil
	}
	if !slices.Contains(on.Horizons(), h) {
		settings = append(settings, video.HorizonNames[h]+" in stats.horizons")
	}
	switch name = name[:last]; {
	case slices.Contains(schema.Counters, name), slices.Contains(video.RateNames[:], name), name == video.ViewersName && on.Viewers:
		return settings
	case name == video.ViewersName:
		return append(settings, "stats.viewers")
	}
	for _, s := range scopes {
		if rest, ok := strings.CutPrefix(name, s.prefix); ok && slices.Contains(slices.Concat(schema.Counters, s.rates), rest) {
			if !s.on(on) {
				settings = append(settings, s.setting)
			}
			return settings
		}
	}
	return nil
}
