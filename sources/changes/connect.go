package changes

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/sources/decimals"
)

// connectSchema is Kafka Connect's description of a value.
type connectSchema struct {
	Field      string            `json:"field"`
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Optional   bool              `json:"optional"`
	Default    any               `json:"default"`
	Parameters map[string]string `json:"parameters"`
	Fields     []connectSchema   `json:"fields"`
}

// logicalTypes are the Connect types, by name, whose JSON values must be converted.
var logicalTypes = map[string]column{
	"io.debezium.time.Date":                   {kind: dateKind},
	"org.apache.kafka.connect.data.Date":      {kind: dateKind},
	"io.debezium.time.Time":                   {kind: timeKind, unit: time.Millisecond},
	"org.apache.kafka.connect.data.Time":      {kind: timeKind, unit: time.Millisecond},
	"io.debezium.time.MicroTime":              {kind: timeKind, unit: time.Microsecond},
	"io.debezium.time.NanoTime":               {kind: timeKind, unit: time.Nanosecond},
	"io.debezium.time.Timestamp":              {kind: datetimeKind, unit: time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {kind: datetimeKind, unit: time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {kind: datetimeKind, unit: time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {kind: datetimeKind, unit: time.Nanosecond},
	"io.debezium.time.IsoDate":                {kind: dateKind},
	"io.debezium.time.IsoTimestamp":           {kind: datetimeKind, unit: time.Microsecond},
	"io.debezium.time.ZonedTimestamp":         {kind: timestampKind},
	"io.debezium.data.Json":                   {kind: jsonKind},
	"io.debezium.data.Bits":                   {kind: bitKind},
	"org.apache.kafka.connect.data.Decimal":   {kind: decimalKind},
}

func (s connectSchema) column() column {
	c, ok := logicalTypes[s.Name]
	c.scale, _ = strconv.Atoi(s.Parameters["scale"]) // a missing scale is 0
	// The connector adds this if column.propagate.source.type tells it to.
	source := parseType(s.Parameters["__debezium.source.column.type"])
	switch {
	case ok:
	case s.Type == "bytes" && source.kind == blobKind, source.kind == integerKind:
		return source
	case s.Type == "bytes":
		c.kind = binaryKind
	}
	return c
}

// guess infers the type of a column that has no schema. It does so only for attrs and for times.
func (d *Decoder) guess(name string, value any) (column, error) {
	if text, ok := value.(string); ok && strings.EqualFold(name, "attrs") && json.Valid([]byte(text)) {
		return column{kind: jsonKind}, nil
	}
	text, _ := value.(json.Number)
	n, err := text.Int64()
	if err != nil || n == 0 || !slices.Contains(d.times, strings.ToLower(name)) || d.mapping.TimeUnit != "" {
		return column{}, nil
	}
	c, ambiguity := guessTime(n)
	if ambiguity != "" {
		return c, fmt.Errorf("is %d with no schema, which may be %s; give its type in changes.columns, "+
			"or set value.converter.schemas.enable=true", n, ambiguity)
	}
	return c, nil
}

// guessTime decides from its size whether a number counts days, milliseconds or microseconds since 1970. If it could
// be two things, ambiguity names them. Times within a few months of the start of 1970 are assumed not to occur.
func guessTime(n int64) (c column, ambiguity string) {
	// These are the first day of the year 1, and the last of 9999.
	const firstDay, lastDay, dayMS = -719_162, 2_932_896, 86_400_000
	asMillis := time.UnixMilli(n).UTC()
	year, day := asMillis.Year(), asMillis.Format("01-02")
	switch {
	case n >= 1901 && n <= 2155:
		return c, "a YEAR, or a DATE in 1975"
	case n == 1e3 || n == 1e6: // a common stand-in for "no time"
		return c, "a DATE, or the DATETIME 1970-01-01 00:00:01"
	case n >= firstDay && n <= lastDay:
		return column{kind: dateKind}, ""
	case n < 0 && n > -1e10:
		return c, "seconds, or a DATETIME late in 1969"
	case n > 0 && n < 1e10: // probably seconds: the mapping refuses the number, and its error names videos.time_unit
		return c, ""
	case n < firstDay*dayMS || n >= (lastDay+1)*dayMS:
		return column{kind: datetimeKind, unit: time.Microsecond}, ""
	case year >= 1800 && year <= 2200, (year%1000 == 999 || year%1000 <= 1) && (day == "01-01" || day == "12-31"): // such as 9999-12-31, for "never"
		return column{kind: datetimeKind, unit: time.Millisecond}, ""
	case n > 0 && (n%1e3 == 0 && n%1e6 != 0 || n%dayMS == 0 && n%(1e3*dayMS) != 0): // a whole second or day only in milliseconds, such as 9999-09-09
		return column{kind: datetimeKind, unit: time.Millisecond}, ""
	}
	return c, fmt.Sprintf("a DATETIME(6) in %d, or a DATETIME in the year %d", time.UnixMicro(n).UTC().Year(), year)
}

// isZeroDate reports whether a value may stand for MySQL's zero date. In a column that cannot be NULL, Debezium writes that as the start of 1970.
func (c column) isZeroDate(value any) bool {
	text := fmt.Sprint(value)
	return !c.nullable && (text == "0" || strings.HasPrefix(text, "1970-01-01") && strings.Trim(text[len(time.DateOnly):], "T0:.Z") == "")
}

func (c column) fromDebezium(value any) (any, error) {
	switch v := value.(type) {
	case bool: // BOOLEAN and BIT(1), which the table holds as numbers
		if v {
			return json.Number("1"), nil
		}
		return json.Number("0"), nil
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return c.fromCount(n)
		}
		return number(string(v))
	case string:
		return c.fromText(v)
	}
	return value, nil
}

// fromCount converts an integer. Dates and times become text as MySQL prints them. Debezium counts a DATETIME as if
// it were in UTC; as text without a zone, it is later read in the mapping's time zone.
func (c column) fromCount(n int64) (any, error) {
	const clock = "15:04:05.999999999"
	switch {
	case c.kind == dateKind:
		return time.Unix(max(-1<<32, min(1<<32, n))*24*3600, 0).UTC().Format(time.DateOnly), nil
	case c.kind == datetimeKind:
		each := int64(time.Second / c.unit)
		return time.Unix(n/each, n%each*int64(c.unit)).UTC().Format(time.DateOnly + " " + clock), nil
	case c.kind == timeKind:
		span, sign := (time.Duration(n) * c.unit).Abs(), ""
		if n < 0 {
			sign = "-"
		}
		return fmt.Sprintf("%s%02d%s", sign, span/time.Hour, time.Time{}.Add(span).Format(clock)[2:]), nil
	case c.unsigned: // Debezium lets the upper half of a BIGINT UNSIGNED wrap around
		return json.Number(strconv.FormatUint(uint64(n), 10)), nil
	}
	return json.Number(strconv.FormatInt(n, 10)), nil
}

func (c column) fromText(text string) (any, error) {
	switch c.kind {
	case jsonKind:
		return document(text)
	case floatKind:
		return number(text)
	case dateKind, datetimeKind: // the connector adds the Z, but these columns have no zone
		return strings.Replace(strings.TrimSuffix(text, "Z"), "T", " ", 1), nil
	case timestampKind:
		t, err := time.Parse(time.RFC3339Nano, text)
		if err != nil {
			return nil, fmt.Errorf("is %.60q; it must be an RFC 3339 time", text)
		}
		return t, nil
	case decimalKind, bitKind, binaryKind, blobKind:
		b, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, fmt.Errorf("is %.60q; it must be base64", text)
		}
		return c.fromBytes(b)
	}
	return text, nil
}

func (c column) fromBytes(b []byte) (any, error) {
	switch {
	case c.kind == decimalKind:
		if text, ok := decimals.Text(b, c.scale); ok {
			return number(text)
		}
	case c.kind != bitKind:
		return c.bytes(b), nil
	case len(b) <= 8:
		return json.Number(strconv.FormatUint(binary.LittleEndian.Uint64(append(b, make([]byte, 8)...)), 10)), nil
	}
	return nil, errors.New("is wider than any column of its type")
}
