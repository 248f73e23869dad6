package video

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// maxStatsBytes bounds the estimate of one busy video's stored counts, which are read and written whole.
	maxStatsBytes = 256 << 10
	// fullBuckets is how many buckets a series has at most, and bucketBytes about what a bucket takes for its start and for each count.
	fullBuckets, bucketBytes = 70 + 169 + 24, 3
	maxValueBytes            = 64
)

var dimensionName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,63}$`)

// FeatureSettings turn Features on.
type FeatureSettings struct {
	// Horizons may list any of HorizonNames. The built-in ones are on even if it does not.
	Horizons []string `koanf:"horizons"`
	// Dimensions lists, for some attrs of events, the values that are counted apart.
	Dimensions map[string][]string `koanf:"dimensions"`
	// Of may list video, author and user. Videos are counted even if it does not list them.
	Of      []string `koanf:"of"`
	Viewers bool     `koanf:"viewers"`
	// Weights replace DefaultWeights for the event types that they name.
	Weights map[string]float64 `koanf:"weights"`
}

// DefaultWeights say how much an event of each type adds to the weight of its video in a user's profile. Other types add nothing.
var DefaultWeights = map[string]float64{"click": 1, "play": 1, "like": 3, "comment": 3}

// Features returns what the settings turn on. They must be valid.
func (s FeatureSettings) Features() Features {
	f := Features{
		Month: slices.Contains(s.Horizons, HorizonNames[LastMonth]), AllTime: slices.Contains(s.Horizons, HorizonNames[AllTime]),
		Authors: slices.Contains(s.Of, "author"), Users: slices.Contains(s.Of, "user"), Viewers: s.Viewers,
	}
	for _, name := range slices.Sorted(maps.Keys(s.Dimensions)) {
		values := slices.DeleteFunc(slices.Clone(s.Dimensions[name]), func(value string) bool { return value == Other })
		f.Dimensions = append(f.Dimensions, Dimension{name, append(values, Other)})
	}
	return f
}

// WeightsOf returns the weight of each counter in a user's profile.
func (s FeatureSettings) WeightsOf(counters Counters) []float64 {
	named := maps.Clone(DefaultWeights)
	maps.Copy(named, s.Weights)
	weights := make([]float64, len(counters))
	for i, name := range counters {
		weights[i] = named[name]
	}
	return weights
}

// Validate reports the first setting that is wrong, by its key.
func (s FeatureSettings) Validate(counters Counters) error {
	if err := checkListed("horizons", s.Horizons, HorizonNames[:]); err != nil {
		return err
	}
	if err := checkListed("of", s.Of, []string{"video", "author", "user"}); err != nil {
		return err
	}
	if s.Viewers && slices.Contains(counters, ViewersName) {
		return fmt.Errorf("viewers: an event type is called %s too; rename that type", ViewersName)
	}
	weighed := slices.Concat(counters[Click:PlayMS], counters[Builtin:])
	if err := checkListed("weights", slices.Sorted(maps.Keys(s.Weights)), weighed); err != nil {
		return err
	}
	for name, weight := range s.Weights {
		if math.IsNaN(weight) || math.Abs(weight) > 1e6 {
			return fmt.Errorf("weights.%s is %v; it must be from -1000000 to 1000000", name, weight)
		}
	}
	segments, series := s.Features().Dimensions.Segments(), fullBuckets*bucketBytes*(1+len(counters))
	if bytes := (1 + segments) * series; bytes > maxStatsBytes {
		return fmt.Errorf("dimensions: %d values, counting each dimension's %q, with %d counters would take about %d KiB of Redis for each busy video, "+
			"and the limit is %d KiB: list fewer, so that there are at most %d", segments, Other, len(counters), bytes>>10, maxStatsBytes>>10, maxStatsBytes/series-1)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Dimensions)) {
		if err := checkDimension(name, s.Dimensions[name]); err != nil {
			return err
		}
	}
	return nil
}

func checkListed(key string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s: unknown value %q; the choices are %s", key, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func checkDimension(name string, values []string) error {
	switch {
	case !dimensionName.MatchString(name):
		return fmt.Errorf("dimensions: the name %q must have up to 64 letters, digits, underscores, dots and dashes, a letter or an underscore first", name)
	case len(values) == 0:
		return fmt.Errorf("dimensions.%s: list the values to count apart, such as [home, search]", name)
	}
	for i, value := range values {
		if value == "" || len(value) > maxValueBytes || !utf8.ValidString(value) {
			return fmt.Errorf("dimensions.%s: the value %.70q must be text of 1 to %d bytes", name, value, maxValueBytes)
		}
		if slices.Contains(values[:i], value) {
			return fmt.Errorf("dimensions.%s: %q is listed twice", name, value)
		}
	}
	return nil
}
