package events

import (
	"errors"
	"fmt"
	"time"
)

// ErrFuture matches, with errors.Is, the error for a time more than 10 minutes ahead of the
// clock. It is checked last, so the Event is filled in, TS included.
var ErrFuture = errors.New("more than 10 minutes ahead of the clock")

var (
	errTooOld  = errors.New("before the year 2000")
	errNotTime = errors.New("neither a number nor an RFC 3339 time")
	errNoZone  = errors.New("a time without a zone: end it with Z or an offset such as +08:00")
)

// These are in milliseconds.
const (
	maxAhead = 10 * 60 * 1000
	year2000 = 946_684_800_000
	year2200 = 7_258_118_400_000
)

// unit is a unit of epoch time.
type unit struct {
	symbol, name string
	shift        int // the power of ten that turns it into milliseconds
}

var units = []unit{{"s", "seconds", 3}, {"ms", "milliseconds", 0}, {"us", "microseconds", -3}, {"ns", "nanoseconds", -6}}

// lengthShifts gives the shift of each unit of positions and play time.
var lengthShifts = map[string]int{"": 0, "ms": 0, "s": 3}

// maxDateBytes is more than any spelling of a date and time needs.
const maxDateBytes = 100

// time returns the epoch milliseconds of the time field's value, which is a number in the mapping's unit or a date.
func (d *Decoder) time(s []byte, k kind) (ms int64, err error) {
	if k == decoded {
		return decodedNumber(s), nil
	}
	if len(s) > d.maxValue {
		return 0, fmt.Errorf("%s %s is %w", d.ts.name, excerpt(s), errNotTime)
	}
	ms, isNumber := parseScaled(s, d.unit.shift)
	switch {
	case isNumber:
	case d.released:
		ms, err = parseRFC3339(s, nil)
	default:
		ms, err = parseRFC3339(s, d.dates.Zone())
		if err != nil && k == plain && len(s) <= maxDateBytes {
			t, dateErr := d.dates.Parse(string(s))
			if dateErr != nil {
				return 0, fmt.Errorf("%s %w", d.ts.name, dateErr)
			}
			ms, err = t.UnixMilli(), nil
		}
	}
	if err != nil {
		return 0, fmt.Errorf("%s %s is %w", d.ts.name, excerpt(s), err)
	}
	if ms < year2000 {
		return 0, rangeError(d.ts.name, s, d.unit, errTooOld)
	}
	return ms, nil
}

// rangeError explains a time that is out of range and, if another unit would make sense of
// it, names that unit.
func rangeError(name string, s []byte, u *unit, reason error) error {
	for _, other := range units {
		if ms, ok := parseScaled(s, other.shift); ok && other != *u && year2000 <= ms && ms < year2200 {
			return fmt.Errorf("%s %s is %w: it looks like %s, not %s", name, excerpt(s), reason, other.name, u.name)
		}
	}
	if _, ok := parseDecimal(s); ok {
		return fmt.Errorf("%s %s is %w, read as %s", name, excerpt(s), reason, u.name)
	}
	return fmt.Errorf("%s %s is %w", name, excerpt(s), reason)
}

// parseRFC3339 avoids time.Parse, which needs a string and allocates a zone. It also
// accepts a space for the T, and the offsets +0800 and +08 that databases write. Unless local is nil,
// it reads a time without a zone in local, and accepts UTC for Z and a space before the zone.
func parseRFC3339(s []byte, local *time.Location) (int64, error) {
	const shape = "0000-00-00T00:00:00"
	if len(s) < len(shape) || s[4] != '-' || s[7] != '-' || (s[10]|0x20 != 't' && s[10] != ' ') || s[13] != ':' || s[16] != ':' {
		return 0, errNotTime
	}
	century, year, month, day := pair(s, 0, 99), pair(s, 2, 99), pair(s, 5, 12), pair(s, 8, 31)
	hour, minute, second := pair(s, 11, 23), pair(s, 14, 59), pair(s, 17, 60)
	if century|year|hour|minute|second < 0 || month < 1 || day < 1 {
		return 0, errNotTime
	}
	// A leap second stays in its own minute.
	t := time.Date(century*100+year, time.Month(month), day, hour, minute, min(second, 59), 0, time.UTC)
	if day > 28 && t.Day() != day {
		return 0, errNotTime
	}
	ms, i := t.UnixMilli(), len(shape)
	if at(s, i) == '.' {
		end := skipDigits(s, i+1)
		if end < 0 {
			return 0, errNotTime
		}
		for j, worth := i+1, int64(100); j < end && worth > 0; j, worth = j+1, worth/10 {
			ms += int64(s[j]-'0') * worth
		}
		i = end
	}
	zone := s[i:]
	switch {
	case local == nil:
	case len(zone) == 0 && local != time.UTC:
		there := time.Date(t.Year(), t.Month(), day, hour, minute, t.Second(), 0, local)
		return ms + there.UnixMilli() - t.UnixMilli(), nil
	case len(zone) == 0, string(zone) == " UTC":
		return ms, nil
	case zone[0] == ' ':
		zone = zone[1:]
	}
	offset, err := parseZone(zone)
	return ms - int64(offset)*60_000, err
}

// parseZone returns a zone's minutes east of UTC.
func parseZone(s []byte) (int, error) {
	hours, minutes := pair(s, 1, 23), 0
	switch {
	case len(s) == 0:
		return 0, errNoZone
	case len(s) == 1 && s[0]|0x20 == 'z':
		return 0, nil
	case len(s) == 5, len(s) == 6 && s[3] == ':':
		minutes = pair(s, len(s)-2, 59)
	case len(s) != 3:
		return 0, errNotTime
	}
	switch {
	case hours|minutes < 0:
		return 0, errNotTime
	case s[0] == '+':
		return hours*60 + minutes, nil
	case s[0] == '-':
		return -(hours*60 + minutes), nil
	}
	return 0, errNotTime
}

// pair returns the two-digit number at s[i], or -1 if there is none or it is above most.
func pair(s []byte, i, most int) int {
	tens, rest := at(s, i)-'0', at(s, i+1)-'0'
	if n := int(tens)*10 + int(rest); tens <= 9 && rest <= 9 && n <= most {
		return n
	}
	return -1
}
