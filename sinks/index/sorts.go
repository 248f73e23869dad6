package index

import (
	"math"
	"slices"
	"strings"

	"freshet/internal/video"
)

// DefaultSort is the order of a Query that names none: newest first, undated videos last.
const DefaultSort = "published_at"

// sortFields are the indices of the sortable entries of video.Fields.
var sortFields = func() (indices []int) {
	for i, f := range video.Fields {
		if f.Sortable {
			indices = append(indices, i)
		}
	}
	return indices
}()

// SortKeys returns what a Query can be sorted by: the sortable fields, and then each counter, each rate
// and the viewers over each horizon that is on, as in click_7d, ctr_all and viewers_24h.
func SortKeys(counters video.Counters, f video.Features) (keys []string) {
	for _, i := range sortFields {
		keys = append(keys, video.Fields[i].Name)
	}
	names := slices.Concat(counters, video.RateNames[:])
	if f.Viewers {
		names = append(names, video.ViewersName)
	}
	for _, name := range names {
		for _, h := range f.Horizons() {
			keys = append(keys, name+"_"+video.HorizonNames[h])
		}
	}
	return keys
}

// splitKey splits a key such as click_7d. The horizon is -1 if the key does not end with one.
func splitKey(key string) (name string, horizon int) {
	last := strings.LastIndexByte(key, '_')
	if last < 0 {
		return key, -1
	}
	return key[:last], slices.Index(video.HorizonNames[:], key[last+1:])
}

// isCounterOrRate reports whether a name without its horizon is one of those.
func (s Schema) isCounterOrRate(name string) bool {
	return slices.Contains(s.Counters, name) || slices.Contains(video.RateNames[:], name)
}

// isSortKey reports whether SortKeys has key. It runs for every search, so it does not build that list.
func (s Schema) isSortKey(key string) bool {
	if name, h := splitKey(key); h >= 0 {
		return slices.Contains(s.Features.Horizons(), h) && (s.isCounterOrRate(name) || s.Features.Viewers && name == video.ViewersName)
	}
	return slices.ContainsFunc(sortFields, func(i int) bool { return video.Fields[i].Name == key })
}

// settingsFor says which settings would make a key one of SortKeys, or returns "" if none would.
func (s Schema) settingsFor(key string) string {
	name, h := splitKey(key)
	if h < 0 || !s.isCounterOrRate(name) && name != video.ViewersName {
		return ""
	}
	var settings []string
	if !slices.Contains(s.Features.Horizons(), h) {
		settings = append(settings, video.HorizonNames[h]+" in stats.horizons")
	}
	if !s.isCounterOrRate(name) && !s.Features.Viewers {
		settings = append(settings, "stats.viewers")
	}
	return strings.Join(settings, " and ")
}

// sortField returns the field behind a Query's Sort and By. Every title that is found has all the words of the query, so the most
// relevant is the one with the fewest others. That needs no statistics of terms, which differ between engines and shards.
func sortField(sort, by string) Field {
	if sort == Relevance {
		return titleWordsField
	} else if by != "" {
		return segmentField(sort, by)
	}
	return fieldNamed(sort)
}

// SortValues returns a video's value for each of SortKeys, under the counters and features that t was made with.
// A time is in epoch milliseconds, and a field with no value is less than all others. For the values that
// a Query with By sorts by, pass InSegment(t, by).
func SortValues(v *video.Video, t video.Totals, p Priors) []float64 {
	on := video.Features{Month: t.Counts[video.LastMonth] != nil, AllTime: t.Counts[video.AllTime] != nil}.Horizons()
	names := len(t.Counters) + len(video.RateNames)
	if t.Viewers != nil {
		names++
	}
	values := make([]float64, len(sortFields)+names*len(on))
	for at, i := range sortFields {
		n, ok := video.Number(v.Pointers()[i])
		if !ok {
			n = math.MinInt64
		}
		values[at] = float64(n)
	}
	stats := values[len(sortFields):]
	for at, h := range on {
		for i, n := range t.Counts[h] {
			stats[i*len(on)+at] = float64(n)
		}
		for i, rate := range p.Rates(t.Counts[h], v.DurationMS) {
			stats[(len(t.Counters)+i)*len(on)+at] = rate
		}
		if t.Viewers != nil {
			stats[(names-1)*len(on)+at] = float64(t.Viewers[h])
		}
	}
	return values
}

// SortPath returns where a document holds one of SortKeys: click_7d is at stats.7d.click.
func SortPath(key string) string {
	last := strings.LastIndexByte(key, '_')
	if last < 0 || slices.Contains(fieldNames, key) {
		return key
	}
	name, horizon := key[:last], key[last+1:]
	if slices.Contains(video.RateNames[:], name) {
		return "rates." + horizon + "." + name
	}
	return "stats." + horizon + "." + name
}
