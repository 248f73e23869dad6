package videos

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// ErrAmbiguousLength marks a length such as 1:30, which may be minutes and seconds or hours and minutes.
var ErrAmbiguousLength = errors.New("ambiguous length")

// The seconds in each unit.
const (
	second = 1
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

// lengthPattern compiles a pattern in which # captures a number. A comma before three digits may separate thousands, so it does not match.
func lengthPattern(pattern string) *regexp.Regexp {
	return regexp.MustCompile(strings.ReplaceAll(pattern, "#", `(\d{1,12}(?:\.\d{1,9}|,\d{1,2})?)`))
}

// lengthForms are the ways of writing a length in lower case. Each group of a pattern counts the unit at the same position.
var lengthForms = []struct {
	pattern *regexp.Regexp
	units   []int64
}{
	// A clock, after any days as Python, pandas, Postgres and .NET write them.
	{lengthPattern(`^(?:(\d{1,9})(?: days?,? \+?|[. ]))?(\d{1,9}):([0-5]?\d):([0-5]?\d(?:[.,]\d{1,9})?)$`), []int64{day, hour, minute, second}},
	// Only seconds have a fraction.
	{lengthPattern(`^(\d{1,9}):([0-5]\d[.,]\d{1,9})$`), []int64{minute, second}},
	// ISO 8601. Years and months have no fixed length.
	{lengthPattern(`^p(?:0+y)?(?:0+m)?(?:#w)?(?:#d)?(?:t(?:#h)?(?:#m)?(?:#s)?)?$`), []int64{7 * day, day, hour, minute, second}},
	{lengthPattern(`^(?:# ?(?:d|days?|天)[, ]*)?(?:# ?(?:h|hrs?|hours?|小时|時間)[, ]*)?(?:# ?(?:m|mins?|minutes?|分钟?)[, ]*)?(?:# ?(?:s|secs?|seconds?|秒))?$`),
		[]int64{day, hour, minute, second}},
}

var (
	twoPartClock = regexp.MustCompile(`^(\d{1,9}):([0-5]\d)$`)
	inMillis     = regexp.MustCompile(`^(\d{1,12}) ?ms$`)
)

// writtenLength returns the seconds in a length that states its units, such as 1:02:03, PT3M5S or 90 min.
func (d *Decoder) writtenLength(value any) (*big.Rat, error) {
	text, _ := value.(string)
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	if m := twoPartClock.FindStringSubmatch(text); m != nil {
		seconds := sumOf(m[1:], []int64{minute, second})
		if d.durationUnit != time.Second && seconds.Sign() != 0 {
			return nil, fmt.Errorf("%q is an %w; set duration_unit to s if it is minutes and seconds, or write it as H:MM:SS", text, ErrAmbiguousLength)
		}
		return seconds, nil
	}
	if m := inMillis.FindStringSubmatch(text); m != nil {
		ms, _ := plainInteger(m[1])
		return big.NewRat(ms, 1000), nil
	}
	for _, form := range lengthForms {
		if m := form.pattern.FindStringSubmatch(text); m != nil && strings.Join(m[1:], "") != "" {
			return sumOf(m[1:], form.units), nil
		}
	}
	return nil, mismatch(value, "a number, or a length such as 1:02:03 or PT1H2M3S")
}

// sumOf adds up decimal amounts of units. An empty amount is none.
func sumOf(amounts []string, units []int64) *big.Rat {
	sum := new(big.Rat)
	for i, text := range amounts {
		if n, ok := toNumber(strings.Replace(text, ",", ".", 1)); ok {
			sum.Add(sum, n.Mul(n, big.NewRat(units[i], 1)))
		}
	}
	return sum
}
