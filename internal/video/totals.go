package video

import (
	"encoding/json"
	"maps"
	"slices"

	"freshet/internal/wire"
)

// ViewersName is what the estimate of distinct viewers is called beside a horizon's counters.
const ViewersName = "viewers"

// Counts has a list of counts for each horizon, or nil for a horizon that is off.
type Counts [Horizons][]int64

// Totals are counts over each horizon. In JSON they are the "stats" object.
type Totals struct {
	Counters Counters
	Counts   Counts
	// Viewers has an estimate for each horizon, or is nil if viewers are off.
	Viewers []int64
	// Dimensions are those that are on, and Segments has the counts of each of their values in turn.
	Dimensions Dimensions
	Segments   []Counts
}

// NewTotals returns zero totals for the given counters, with no features.
func NewTotals(counters Counters) Totals { return Features{}.NewTotals(counters) }

// NewTotals returns a video's zero totals. For an author or a user, call it on f.OnlyHorizons().
func (f Features) NewTotals(counters Counters) Totals {
	t, n, on := Totals{Counters: counters, Dimensions: f.Dimensions}, len(counters), f.Horizons()
	segments := f.Dimensions.Segments()
	all := make([]int64, (1+segments)*len(on)*n+Horizons)
	fill := func(counts *Counts) {
		for _, h := range on {
			counts[h], all = all[:n:n], all[n:]
		}
	}
	fill(&t.Counts)
	if segments > 0 {
		t.Segments = make([]Counts, segments)
	}
	for i := range t.Segments {
		fill(&t.Segments[i])
	}
	if f.Viewers {
		t.Viewers = all
	}
	return t
}

// Clear sets every count to zero.
func (t *Totals) Clear() {
	clear(t.Viewers)
	for h := range Horizons {
		clear(t.Counts[h])
		for i := range t.Segments {
			clear(t.Segments[i][h])
		}
	}
}

// Totals sums each horizon at the minute now. stored names the counters that s holds, and wanted those of the result.
func (s *Stats) Totals(now int64, stored, wanted Counters, f Features) Totals {
	t := f.NewTotals(wanted)
	t.Add(s, now, stored)
	return t
}

// Add adds the totals of s at the minute now. stored names the counters that s holds.
func (t *Totals) Add(s *Stats, now int64, stored Counters) {
	t.addSeries(&t.Counts, &s.Series, now, stored, s.reach)
	for i := range s.Segments {
		if counts := t.segment(s.Segments[i].Name); counts != nil {
			t.addSeries(counts, &s.Segments[i].Series, now, stored, s.reach)
		}
	}
	t.setViewers(s.Viewers)
}

func (t *Totals) addSeries(counts *Counts, s *Series, now int64, stored Counters, reach Reach) {
	for h := range counts {
		if counts[h] != nil {
			sums := noCounts
			s.sum(min(h, LastWeek+int(reach)), now, sums[:s.width])
			AddNamed(counts[h], t.Counters, sums[:min(s.width, len(stored))], stored)
		}
	}
}

// setViewers takes the estimates. Each viewer has a play, and plays are exact, so no estimate may exceed them.
func (t *Totals) setViewers(v Viewers) {
	for h := range t.Viewers {
		if t.Counts[h] != nil {
			t.Viewers[h] = max(0, min(v.Estimates[h], t.Counts[h][Play]))
		}
	}
}

func (t *Totals) segment(name string) *Counts {
	if i := t.Dimensions.Index(name); i >= 0 {
		return &t.Segments[i]
	}
	return nil
}

// AppendJSON appends the "stats" object. Counter names need no escaping, because NewCounters allows only plain ones.
func (t Totals) AppendJSON(b []byte) []byte { return t.appendHorizons(b, &t.Counts, t.Viewers) }

// AppendByJSON appends the "by" object, which has an object like "stats" for each value of each dimension.
func (t Totals) AppendByJSON(b []byte) []byte {
	b = append(b, '{')
	segments := t.Segments
	for d, dimension := range t.Dimensions {
		if d > 0 {
			b = append(b, ',')
		}
		b = append(wire.AppendJSONString(b, dimension.Name), ":{"...)
		for i, value := range dimension.Values {
			b = append(t.appendHorizons(append(wire.AppendJSONString(b, value), ':'), &segments[i], nil), ',')
		}
		b[len(b)-1], segments = '}', segments[len(dimension.Values):]
	}
	return append(b, '}')
}

func (t *Totals) appendHorizons(b []byte, counts *Counts, viewers []int64) []byte {
	for h := range counts {
		if counts[h] == nil {
			continue
		}
		b = AppendCounts(append(b, horizonStarts[h]...), t.Counters, counts[h])
		if viewers != nil {
			b = appendCount(append(b, `,"`+ViewersName+`":`...), viewers[h])
		}
		b = append(b, '}')
	}
	return append(b, '}')
}

// horizonStarts has the JSON text that comes before each horizon's counts. The first horizon is always on.
var horizonStarts = func() (starts [Horizons]string) {
	for h, name := range HorizonNames {
		starts[h] = `,"` + name + `":{`
	}
	starts[0] = "{" + starts[0][1:]
	return starts
}()

// AppendCounts appends counts as the members of a JSON object, without its braces.
// The built-in counters are written out, because a constant is copied several times faster than a name from the list.
func AppendCounts(b []byte, counters Counters, counts []int64) []byte {
	b = appendCount(append(b, `"exposure":`...), counts[Exposure])
	b = appendCount(append(b, `,"click":`...), counts[Click])
	b = appendCount(append(b, `,"play":`...), counts[Play])
	b = appendCount(append(b, `,"like":`...), counts[Like])
	b = appendCount(append(b, `,"comment":`...), counts[Comment])
	b = appendCount(append(b, `,"play_ms":`...), counts[PlayMS])
	for i := Builtin; i < len(counters); i++ {
		b = appendCount(append(append(append(b, `,"`...), counters[i]...), `":`...), counts[i])
	}
	return b
}

func appendCount(b []byte, n int64) []byte {
	if uint64(n) < 10 {
		return append(b, '0'+byte(n))
	}
	return wire.AppendJSONInt(b, n)
}

// MarshalJSON implements json.Marshaler.
func (t Totals) MarshalJSON() ([]byte, error) { return t.AppendJSON(nil), nil }

// UnmarshalJSON implements json.Unmarshaler. Added event types come back in alphabetical order, and viewers as one of them.
func (t *Totals) UnmarshalJSON(data []byte) error {
	var horizons map[string]map[string]int64
	if err := json.Unmarshal(data, &horizons); err != nil {
		return err
	}
	counters := BuiltinCounters()
	for _, name := range slices.Sorted(maps.Keys(horizons[HorizonNames[LastWeek]])) {
		if !slices.Contains(counters, name) {
			counters = append(counters, name)
		}
	}
	*t = Features{Month: horizons[HorizonNames[LastMonth]] != nil, AllTime: horizons[HorizonNames[AllTime]] != nil}.NewTotals(counters)
	for h, counts := range t.Counts {
		for i := range counts {
			counts[i] = horizons[HorizonNames[h]][counters[i]]
		}
	}
	return nil
}
