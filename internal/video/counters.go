package video

import (
	"fmt"
	"regexp"
	"slices"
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

// AddNamed adds src into dst, matching counters by name. One that dst lacks is left out.
func AddNamed(dst []int64, dstNames Counters, src []int64, srcNames Counters) {
	for i, n := range src {
		if i < Builtin {
			dst[i] += n
		} else if j := slices.Index(dstNames, srcNames[i]); j >= 0 {
			dst[j] += n
		}
	}
}

// Indexes returns the indexes of the named event types. It leaves out any name that is not one.
func (c Counters) Indexes(types []string) (indexes []int) {
	for i, name := range c {
		if i != PlayMS && slices.Contains(types, name) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}
