package videos

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sources/decimals"
)

// The functions in this file convert one value as unwrap returns it. Nil means that the value is absent.

// decimal bounds the digits and the exponent, so that exact arithmetic on a match is cheap.
var decimal = regexp.MustCompile(`^[+-]?\d{1,40}(?:\.\d{1,40})?(?:[eE][+-]?\d{1,2})?$`)

// plainInteger reads up to 15 digits. It is the fast path for most numbers, with no regexp or exact arithmetic.
func plainInteger(text string) (n int64, ok bool) {
	if text == "" || len(text) > 15 {
		return 0, false
	}
	for _, c := range []byte(text) {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}

// wholeDigits returns the digits of a whole number, without its fraction of zeros.
func wholeDigits(text string) (string, bool) {
	digits, fraction, dotted := strings.Cut(text, ".")
	unsigned := strings.TrimPrefix(digits, "-")
	return digits, unsigned != "" && !strings.ContainsFunc(unsigned, func(r rune) bool { return r < '0' || r > '9' }) &&
		(!dotted || fraction != "" && strings.Trim(fraction, "0") == "")
}

func toID(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", nil
	case string:
		if decimals.Rounded([]byte(value)) {
			return "", fmt.Errorf("%.60q has lost digits to scientific notation; send the id with all its digits", value)
		}
		return value, nil
	case json.Number:
		if digits, ok := wholeDigits(string(value)); ok {
			return digits, nil
		}
	}
	return "", mismatch(value, "a string or an integer with all its digits")
}

// ReadID returns the id in a record's JSON value, by the rules for a video's id. An error names the field.
func ReadID(field string, value json.RawMessage) (id string, err error) {
	plain, err := unwrap(value)
	if err == nil {
		id, err = toID(plain)
	}
	if err != nil {
		return "", fmt.Errorf("%s %w", field, err)
	}
	return id, video.CheckID(field, id)
}

func toText(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", nil
	case string:
		return value, nil
	case json.Number:
		return string(value), nil
	case bool:
		return strconv.FormatBool(value), nil
	}
	return "", mismatch(value, "text")
}

// toTags keeps the tags' order, and drops empty and repeated ones.
func (d *Decoder) toTags(value any) ([]string, error) {
	items, err := d.tagItems(value)
	if err != nil {
		return nil, err
	}
	var tags []string
	for _, item := range items {
		tag, err := toText(item)
		if err != nil {
			return nil, fmt.Errorf("has an entry that %w", err)
		}
		if _, ok := item.(json.Number); ok {
			tag = foldValue(tag)
		}
		if tag = strings.TrimSpace(tag); tag == "" || slices.Contains(tags, tag) {
			continue
		}
		tags = append(tags, tag)
		if len(tags) > video.MaxTags {
			return nil, fmt.Errorf("has more entries than the limit of %d", video.MaxTags)
		}
	}
	return tags, nil
}

func (d *Decoder) tagItems(value any) ([]any, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case []any:
		return value, nil
	case json.Number:
		return []any{value}, nil
	case string:
		text := strings.TrimSpace(value)
		items, isList, err := d.writtenList(text)
		if err != nil || isList && (!isBracketed(text, items) || d.listBrackets[text[0]]) {
			return items, err
		}
		return d.separated(value), nil
	}
	return nil, mismatch(value, "an array or comma-separated text")
}

func (d *Decoder) toEnabled(value any) (bool, error) {
	text, err := toText(value)
	if err != nil {
		return false, mismatch(value, "true or false")
	}
	enabled, known := d.isEnabled(text)
	if !known {
		return false, mismatch(value, "true or false, unless the mapping lists enabled_values")
	}
	return enabled, nil
}

func (d *Decoder) isEnabled(text string) (enabled, known bool) {
	text = foldValue(text)
	if len(d.enabledValues) > 0 {
		return slices.Contains(d.enabledValues, text), true
	}
	if text == "" {
		return true, true
	}
	return truth(text)
}

// truth reads a truth value that foldValue has folded.
func truth(text string) (is, known bool) {
	switch text {
	case "true", "t", "yes", "y", "on", "1":
		return true, true
	case "false", "f", "no", "n", "off", "0":
		return false, true
	}
	return false, false
}

// foldValue makes spellings of one value equal: " Public" and "public", "1.0" and "1".
func foldValue(text string) string {
	if _, ok := plainInteger(text); ok {
		return text
	}
	text = strings.ToLower(strings.TrimSpace(text))
	if digits, ok := wholeDigits(text); ok {
		return digits
	}
	return text
}

func (d *Decoder) toDuration(value any) (int64, error) {
	if value == nil {
		return 0, nil
	}
	number, _ := value.(json.Number)
	scale := int64(d.durationUnit / time.Millisecond)
	if n, ok := plainInteger(string(number)); ok && n*scale <= video.MaxMillis {
		return n * scale, nil
	}
	unit := d.durationUnit
	n, ok := toNumber(value)
	if !ok {
		var err error
		if n, err = d.writtenLength(value); err != nil {
			return 0, err
		}
		unit = time.Second
	}
	ms, ok := millis(n, unit)
	if !ok || ms < 0 || ms > video.MaxMillis {
		return 0, mismatch(value, "from 0 to 30 days")
	}
	return ms, nil
}

func toInteger(value any) (*int32, error) {
	if value == nil {
		return nil, nil
	}
	number, _ := value.(json.Number)
	if n, ok := plainInteger(string(number)); ok && n <= math.MaxInt32 {
		return new(int32(n)), nil
	}
	n, ok := toNumber(value)
	if !ok || !n.IsInt() || n.Cmp(big.NewRat(math.MinInt32, 1)) < 0 || n.Cmp(big.NewRat(math.MaxInt32, 1)) > 0 {
		return nil, mismatch(value, "a whole number that fits 32 bits")
	}
	return new(int32(n.Num().Int64())), nil
}

// toObject returns a JSON object as it was written. Unlike the others, it takes the value before unwrap.
func toObject(value any) (json.RawMessage, error) {
	plain, err := unwrap(value)
	if err != nil {
		return nil, err
	}
	switch plain := plain.(type) {
	case nil:
		return nil, nil
	case map[string]any:
		if raw, ok := value.(json.RawMessage); ok {
			return bytes.Clone(raw), nil
		}
		return json.Marshal(plain)
	case string:
		if text := strings.TrimSpace(plain); text == "null" || strings.HasPrefix(text, "{") {
			return toObject(json.RawMessage(text))
		}
	}
	return nil, mismatch(plain, "a JSON object")
}

// toNumber reads a number, or text that holds one, exactly.
func toNumber(value any) (*big.Rat, bool) {
	text, err := toText(value)
	if text = strings.TrimSpace(text); err != nil || !decimal.MatchString(text) {
		return nil, false
	}
	return new(big.Rat).SetString(text)
}

// millis converts n units to the nearest millisecond, and reports whether that fits.
func millis(n *big.Rat, unit time.Duration) (int64, bool) {
	scaled := new(big.Rat).Mul(n, big.NewRat(int64(unit), int64(time.Millisecond)))
	ms, err := strconv.ParseInt(scaled.FloatString(0), 10, 64)
	return ms, err == nil
}

// mismatch says what a value is and what it must be.
func mismatch(value any, want string) error {
	var got string
	switch value := value.(type) {
	case string:
		got = fmt.Sprintf("%.60q", value)
	case json.Number:
		got = fmt.Sprintf("%.60s", value)
	case bool:
		got = strconv.FormatBool(value)
	case []any:
		got = "an array"
	case map[string]any:
		got = "an object"
	default:
		got = fmt.Sprintf("a %T", value)
	}
	return fmt.Errorf("is %s; it must be %s", got, want)
}

// IDOf converts the value of a table's id column to a video id, or to "" if it is not a valid one.
func IDOf(value any) (id string) {
	switch v := value.(type) {
	case string:
		id = v
	case json.Number:
		if !strings.ContainsAny(string(v), ".e") {
			id = string(v)
		}
	}
	if video.CheckID("id", id) != nil {
		return ""
	}
	return id
}
