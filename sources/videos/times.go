package videos

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"freshet/internal/video"
)

var (
	// These are dates written as digits alone, which could also be read as times since 1970.
	compactDate    = regexp.MustCompile(`^(?:19|20)\d\d[01]\d[0-3]\d$|^99991231$`)
	compactSeconds = regexp.MustCompile(`^(?:(?:19|20)\d\d[01]\d[0-3]\d|99991231)[0-2]\d[0-5]\d[0-5]\d$`)
	compactMinutes = regexp.MustCompile(`^20[0-4]\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])[0-5]\d$`)

	firstTime, lastTime = time.UnixMilli(video.MinEpochMS).UTC(), time.UnixMilli(video.MaxEpochMS).UTC()
)

// toTime returns the zero time for a value that means "none". Databases use the first day of the year 1 for that, and the last
// of 9999 for "for ever". A zone can move either out of the years that a video may have, so they are brought back.
func (d *Decoder) toTime(value any) (time.Time, error) {
	t, err := d.instant(value)
	switch {
	case t.Sub(firstTime).Abs() < 24*time.Hour:
		return time.Time{}, err
	case t.Year() > lastTime.Year() && t.Sub(lastTime) < 24*time.Hour:
		return lastTime, err
	}
	return t, err
}

func (d *Decoder) instant(value any) (time.Time, error) {
	switch value := value.(type) {
	case time.Time:
		return value.UTC(), nil
	case map[string]any:
		if t, ok := mongoDate(value); ok {
			return t, nil
		}
	}
	text, err := toText(value)
	if err != nil {
		return time.Time{}, mismatch(value, "a date or a number")
	}
	_, isText := value.(string)
	switch text = strings.TrimSpace(text); {
	case strings.Trim(text, "0-:. ") == "": // 0 and 0000-00-00 are how databases say "never"
		return time.Time{}, nil
	case text == "infinity": // Postgres
		return lastTime, nil
	case len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-': // a date, since no number has two such hyphens
	case d.timeUnit == 0 && (compactDate.MatchString(text) || compactSeconds.MatchString(text)):
	case d.timeUnit == 0 && isText && compactMinutes.MatchString(text):
		return time.Time{}, fmt.Errorf("%s may be a date with hours and minutes, or milliseconds in 1976; write it as YYYY-MM-DD HH:MM, or set time_unit to ms", text)
	default:
		if n, ok := toNumber(text); ok {
			return d.fromEpoch(text, n)
		}
	}
	return d.dates.ParseExported(text)
}

// mongoDate reads a time as mongoexport writes it: {"$date": X}, where X is RFC 3339, milliseconds or {"$numberLong": milliseconds}.
func mongoDate(object map[string]any) (time.Time, bool) {
	value := object["$date"]
	if inner, ok := value.(map[string]any); ok {
		value = inner["$numberLong"]
	}
	read, ok := video.Time.Read(value)
	return time.UnixMilli(int64(read.Number)).UTC(), ok
}

func (d *Decoder) fromEpoch(text string, n *big.Rat) (time.Time, error) {
	ms, ok := millis(n, cmp.Or(d.timeUnit, time.Millisecond))
	switch {
	case !ok || ms < video.MinEpochMS || ms > video.MaxEpochMS:
		return time.Time{}, fmt.Errorf("%s is outside the years 1 to 9999; if it is in a smaller unit, set time_unit to ms, us or ns", text)
	case d.timeUnit == 0 && ms > 0 && ms < 1e6:
		return time.Time{}, fmt.Errorf("%s looks like a year or a spreadsheet's day number; write it as YYYY-MM-DD", text)
	case d.timeUnit == 0 && ms > 0 && ms < 1e10:
		return time.Time{}, fmt.Errorf("%s is in 1970 as milliseconds and looks like seconds; multiply it by 1000 or set time_unit to s", text)
	}
	return time.UnixMilli(ms).UTC(), nil
}
