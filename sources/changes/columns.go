package changes

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"freshet/sources/mysql"
)

// kind groups the MySQL types that are read alike.
type kind uint8

const (
	unknownKind kind = iota
	textKind
	integerKind
	floatKind
	decimalKind
	bitKind
	jsonKind
	// binaryKind is BINARY(n), which is read as hexadecimal, and blobKind any other bytes, read as text.
	binaryKind
	blobKind
	enumKind
	setKind
	dateKind
	timeKind
	datetimeKind
	timestampKind
)

var kinds = func() map[string]kind {
	all := map[string]kind{}
	for k, names := range map[kind]string{
		textKind:    "char varchar tinytext text mediumtext longtext",
		integerKind: "bool boolean tinyint smallint mediumint int integer bigint year",
		floatKind:   "float double real", decimalKind: "decimal numeric", bitKind: "bit", jsonKind: "json",
		binaryKind: "binary", blobKind: "varbinary tinyblob blob mediumblob longblob", enumKind: "enum", setKind: "set",
		dateKind: "date", timeKind: "time", datetimeKind: "datetime", timestampKind: "timestamp",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = k
		}
	}
	return all
}()

// column is what is known of a column's type.
type column struct {
	kind     kind
	unsigned bool
	// width is the n of a BINARY(n), and scale the digits after a DECIMAL's point.
	width, scale int
	// unit is the unit in which Debezium counts a DATETIME or a TIME.
	unit   time.Duration
	labels []string
	// defaulted is set if Debezium's schema says that the column allows NULL and has a default that is not NULL.
	defaulted bool
	// nullable is set if that schema says that the column allows NULL.
	nullable bool
}

var (
	typeText   = regexp.MustCompile(`(?s)^\s*(\w+)\s*(?:\((.*)\))?([\w\s]*)$`)
	labelText  = regexp.MustCompile(`'((?:[^']|'')*)'`)
	numberText = regexp.MustCompile(`^-?\d{1,400}(\.\d{1,400})?([eE][+-]?\d{1,3})?$`)
)

// parseType reads a type as SHOW COLUMNS prints it.
func parseType(text string) column {
	m := typeText.FindStringSubmatch(text)
	if m == nil {
		return column{}
	}
	c := column{kind: kinds[strings.ToLower(m[1])], unsigned: strings.Contains(strings.ToLower(m[3]), "unsigned"), unit: time.Microsecond}
	first, second, _ := strings.Cut(m[2], ",")
	size, _ := strconv.Atoi(strings.TrimSpace(first)) // a missing size or scale is 0
	c.scale, _ = strconv.Atoi(strings.TrimSpace(second))
	switch c.kind {
	case binaryKind:
		c.width = min(size, 255)
	case datetimeKind:
		if size <= 3 {
			c.unit = time.Millisecond
		}
	case enumKind, setKind:
		for _, label := range labelText.FindAllStringSubmatch(m[2], -1) {
			c.labels = append(c.labels, strings.ReplaceAll(label[1], "''", "'"))
		}
	}
	return c
}

func number(text string) (any, error) {
	if !numberText.MatchString(text) {
		return nil, fmt.Errorf("is %.60q; it must be a number", text)
	}
	return mysql.CanonicalNumber(text), nil
}

func document(text string) (any, error) {
	if text == "" {
		return nil, nil
	}
	if !json.Valid([]byte(text)) {
		return nil, errors.New("is not valid JSON")
	}
	return mysql.CanonicalJSON([]byte(text))
}

func (c column) bytes(b []byte) string {
	if c.kind == blobKind {
		return string(b)
	}
	// The binlog leaves out trailing zeros.
	return hex.EncodeToString(b) + strings.Repeat("00", max(0, c.width-len(b)))
}
