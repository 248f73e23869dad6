package mysql

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"freshet/internal/video"
)

// maxCell is the most that a mapped column may hold. A longer value is truncated, and is then a bad value.
const maxCell = video.MaxRecordBytes

// cell is one value as the server would print it, but with text still in the column's character set.
// Its buffer is reused for each row.
type cell struct {
	text []byte
	null bool
}

// Scan implements sql.Scanner. It also takes the binlog's text and floats.
func (c *cell) Scan(value any) error {
	c.text, c.null = c.text[:0], value == nil
	switch v := value.(type) {
	case nil:
	case []byte:
		c.text = append(c.text, v[:min(len(v), maxCell+1)]...)
	case string:
		c.text = append(c.text, v[:min(len(v), maxCell+1)]...)
	case int64:
		c.text = strconv.AppendInt(c.text, v, 10)
	case uint64:
		c.text = strconv.AppendUint(c.text, v, 10)
	case float32:
		c.text = strconv.AppendFloat(c.text, float64(v), 'g', -1, 32)
	case float64:
		c.text = strconv.AppendFloat(c.text, v, 'g', -1, 64)
	default:
		return fmt.Errorf("a value of the unexpected type %T", value)
	}
	return nil
}

// sizeOf returns the bytes of text in the cells.
func sizeOf(cells []cell) (size int) {
	for i := range cells {
		size += len(cells[i].text)
	}
	return size
}

// kind says how a column's cells are read. The binlog's metadata and the server's own description
// of a column must lead to the same kind.
type kind uint8

const (
	unreadableKind kind = iota
	integerKind
	numberKind
	textKind
	// hexKind is BINARY(n), which mostly holds UUIDs and hashes.
	hexKind
	jsonKind
	// documentKind is the LONGTEXT that MariaDB uses for JSON. An object or an array is read as JSON, and anything else as text.
	documentKind
	// calendarKind is a date or a time with no zone.
	calendarKind
	instantKind
)

// value returns a cell in the form that videos.Decoder reads.
func (c *column) value(from cell) (any, error) {
	text := from.text
	switch {
	case from.null:
		return nil, nil
	case len(text) > maxCell:
		return nil, fmt.Errorf("has more bytes than the limit of %d", maxCell)
	}
	switch c.kind {
	case integerKind:
		return json.Number(text), nil
	case numberKind:
		return CanonicalNumber(string(text)), nil
	case hexKind:
		return hex.EncodeToString(text), nil
	case jsonKind:
		if len(text) == 0 { // MySQL reads this as JSON null; an INSERT outside strict mode can store it
			return nil, nil
		}
		return CanonicalJSON(text)
	case documentKind:
		if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') && json.Valid(text) {
			return CanonicalJSON(text)
		}
	case calendarKind, instantKind:
		if bytes.HasPrefix(text, []byte("0000-00-00")) {
			return nil, nil
		}
		if c.kind == instantKind {
			return time.Parse(time.DateTime, string(text))
		}
		if bytes.IndexByte(text, '.') >= 0 {
			text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
		}
	}
	if c.decode != nil {
		return c.decode(text)
	}
	return string(text), nil
}

// CanonicalNumber gives each decimal number one spelling, and keeps all its digits. Readers of other
// tools' change records use it too, so that a row gives the same video whichever way it arrives.
func CanonicalNumber(text string) json.Number {
	unsigned, negative := strings.CutPrefix(text, "-")
	mantissa, power, scientific := strings.Cut(strings.ToLower(unsigned), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if scientific && err != nil {
		return json.Number(text)
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	// The number is 0.digits times 10 to the power of point.
	point := len(digits) - len(fraction) + int(exponent)
	const maxZeros = 65 // the digits of the widest DECIMAL
	digits = strings.TrimRight(digits, "0")
	switch {
	case digits == "":
		return "0"
	case point > maxZeros || point < -maxZeros:
		text = strings.TrimSuffix(digits[:1]+"."+digits[1:], ".") + "e" + strconv.Itoa(point-1)
	case point <= 0:
		text = "0." + strings.Repeat("0", -point) + digits
	case point < len(digits):
		text = digits[:point] + "." + digits[point:]
	default:
		text = digits + strings.Repeat("0", point-len(digits))
	}
	if negative {
		text = "-" + text
	}
	return json.Number(text)
}
