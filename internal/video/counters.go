package video

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// The built-in counters, as indices of every list of counts.
const (
	Exposure = iota
	Click
	Play
	Like
	Comment
	PlayMS
	Builtin // how many there are; added event types follow
)

// Progress is the event type that moves a watch position and counts as nothing.
const Progress = "progress"

// MaxCounters bounds the built-in counters and added event types together.
const MaxCounters = 32

// Counters are the names of the entries of a list of counts. They always start with the built-in ones.
type Counters []string

// RateNames are the rates that are computed from each horizon's counts.
var RateNames = [...]string{"ctr", "like_rate", "completion"}

var (
	typeName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,31}$`)
	// reserved are the other names that events, series and sort keys use.
	reserved = append([]string{Progress, "start"}, RateNames[:]...)
)

// BuiltinCounters returns the counters of a deployment that adds no event type.
func BuiltinCounters() Counters {
	return Counters{"exposure", "click", "play", "like", "comment", "play_ms"}
}

// NewCounters returns the built-in counters followed by the added event types.
func NewCounters(added []string) (Counters, error) {
	names := BuiltinCounters()
	for _, name := range added {
		if !typeName.MatchString(name) {
			return nil, fmt.Errorf("event type %q: use up to 32 lower-case letters, digits and underscores, a letter first", name)
		}
		if slices.Contains(names, name) || slices.Contains(reserved, name) {
			return nil, fmt.Errorf("event type %q: the name is already in use", name)
		}
		names = append(names, name)
	}
	if len(names) > MaxCounters {
		return nil, fmt.Errorf("%d added event types; the limit is %d", len(added), MaxCounters-Builtin)
	}
	return names, nil
}

// Totals are a video's counts over each horizon. In JSON they are the "stats" object.
type Totals struct {
	Counters Counters
	Counts   [Horizons][]int64
}

// NewTotals returns zero totals for the given counters.
func NewTotals(counters Counters) Totals {
	t, n := Totals{Counters: counters}, len(counters)
	all := make([]int64, Horizons*n)
	for h := range t.Counts {
		t.Counts[h], all = all[:n:n], all[n:]
	}
	return t
}

// AppendJSON appends the "stats" object. Counter names need no escaping, because NewCounters allows only plain ones.
func (t Totals) AppendJSON(b []byte) []byte {
	b = append(b, '{')
	for h, horizon := range HorizonNames {
		if h > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, '"'), horizon...), `":{`...)
		b = append(AppendCounts(b, t.Counters, t.Counts[h]), '}')
	}
	return append(b, '}')
}

// AppendCounts appends counts as the members of a JSON object, without its braces.
func AppendCounts(b []byte, counters Counters, counts []int64) []byte {
	for i, name := range counters {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, '"'), name...), `":`...)
		b = strconv.AppendInt(b, counts[i], 10)
	}
	return b
}

// MarshalJSON implements json.Marshaler.
func (t Totals) MarshalJSON() ([]byte, error) { return t.AppendJSON(nil), nil }

// UnmarshalJSON implements json.Unmarshaler. Added event types come back in alphabetical order.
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
	*t = NewTotals(counters)
	for h, horizon := range HorizonNames {
		for i, name := range counters {
			t.Counts[h][i] = horizons[horizon][name]
		}
	}
	return nil
}
