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

// SortKeys returns what a Query can be sorted by: the sortable fields, and then each counter and
// rate over each horizon, as in click_7d and ctr_24h.
func SortKeys(counters video.Counters) (keys []string) {
	for _, i := range sortFields {
		keys = append(keys, video.Fields[i].Name)
	}
	for _, name := range slices.Concat(counters, video.RateNames[:]) {
		for _, horizon := range video.HorizonNames[:video.BuiltinHorizons] {
			keys = append(keys, name+"_"+horizon)
		}
	}
	return keys
}

// isSortKey reports whether SortKeys has key. It runs for every search, so it does not build that list.
func isSortKey(key string, counters video.Counters) bool {
	last := strings.LastIndexByte(key, '_')
	if last >= 0 && slices.Contains(video.HorizonNames[:video.BuiltinHorizons], key[last+1:]) {
		return slices.Contains(counters, key[:last]) || slices.Contains(video.RateNames[:], key[:last])
	}
	return slices.ContainsFunc(sortFields, func(i int) bool { return video.Fields[i].Name == key })
}

// sortField returns the field behind a Query's Sort. Every title that is found has all the words of the query, so the most
// relevant is the one with the fewest others. That needs no statistics of terms, which differ between engines and shards.
func sortField(sort string) Field {
	if sort == Relevance {
		return titleWordsField
	}
	return fieldNamed(sort)
}

// SortValues returns a video's value for each of SortKeys(t.Counters). A time is in epoch
// milliseconds, and a field with no value is less than all others.
func SortValues(v *video.Video, t video.Totals, p Priors) []float64 {
	values := make([]float64, len(sortFields)+(len(t.Counters)+len(video.RateNames))*video.BuiltinHorizons)
	for at, i := range sortFields {
		n, ok := video.Number(v.Pointers()[i])
		if !ok {
			n = math.MinInt64
		}
		values[at] = float64(n)
	}
	stats := values[len(sortFields):]
	for h, counts := range t.Counts[:video.BuiltinHorizons] {
		for i, n := range counts {
			stats[i*video.BuiltinHorizons+h] = float64(n)
		}
		for i, rate := range p.rates(counts, v.DurationMS) {
			stats[(len(counts)+i)*video.BuiltinHorizons+h] = rate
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
