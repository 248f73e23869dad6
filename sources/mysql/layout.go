package mysql

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"freshet/sources/mysql/joins"
)

// utf8mb4Bin is the id of the collation that MariaDB gives its JSON columns, which are really LONGTEXT.
const utf8mb4Bin = 46

// layout is a table as one table map event describes it, with the columns that it had when the rows were written.
type layout struct {
	// projection is nil unless the table holds whole videos.
	*projection
	// effects are what its changes do to videos in other ways.
	effects []boundEffect
	name    joins.Name
	// all and stored have every column of the table, and primary the positions of its primary key.
	all     []column
	stored  []storedColumn
	primary []int
	// undecoded is the column types with JSON replaced by BLOB. Both are stored alike, and go-mysql
	// returns a BLOB's bytes unchanged, so that the faster appendJSONB can decode them.
	undecoded []byte
	// compressed is set if the table has any of MariaDB's COMPRESSED columns. Their values can only be compared.
	compressed bool
	// before and after are reused buffers for the mapped cells of one row.
	before, after []cell
}

// storedColumn is how the binlog stores a column.
type storedColumn struct {
	storage byte
	// mask has the bits of an unsigned integer type, and is 0 for other types.
	mask uint64
	// width is that of a BINARY(n), whose trailing zeros the binlog leaves out.
	width int
	// labels, in UTF-8, are those of an ENUM or a SET.
	labels []string
}

func (e *eventReader) newLayout(m *replication.TableMapEvent, compressed []int) (*layout, error) {
	table := joins.Name{Database: string(m.Schema), Table: string(m.Table)}
	if len(m.ColumnName) == 0 {
		return nil, fmt.Errorf("the rows of %s were written without column names, while binlog_row_metadata was not FULL", table)
	}
	l := &layout{name: table, stored: make([]storedColumn, m.ColumnCount), compressed: len(compressed) > 0}
	l.undecoded = bytes.ReplaceAll(m.ColumnType, []byte{mysql.MYSQL_TYPE_JSON}, []byte{mysql.MYSQL_TYPE_BLOB})
	columns := make([]column, m.ColumnCount)
	unsigned, collations, labelCollations := m.UnsignedMap(), m.CollationMap(), m.EnumSetCollationMap()
	enums, sets := m.EnumStrValueMap(), m.SetStrValueMap()
	for i := range columns {
		c, s := &columns[i], &l.stored[i]
		c.name, s.storage = string(m.ColumnName[i]), m.ColumnType[i]
		if id, ok := collations[i]; ok {
			c.charset = e.charset(id)
		}
		switch {
		case slices.Contains(compressed, i):
			c.kind = unreadableKind
		case m.IsEnumOrSetColumn(i):
			c.kind, s.storage = textKind, byte(m.ColumnMeta[i]>>8)
			s.labels, c.charset = convertLabels(slices.Concat(enums[i], sets[i]), e.charset(labelCollations[i]))
		case s.storage == mysql.MYSQL_TYPE_STRING && c.charset == "binary":
			c.kind, s.width = hexKind, int(m.ColumnMeta[i]&0xFF)
		case s.storage == mysql.MYSQL_TYPE_BLOB && m.ColumnMeta[i] == 4 && collations[i] == utf8mb4Bin:
			c.kind = documentKind
		default:
			c.kind = storedKinds[s.storage]
			if unsigned[i] || s.storage == mysql.MYSQL_TYPE_BIT {
				s.mask = integerMasks[s.storage]
			}
		}
	}
	for _, position := range m.PrimaryKey {
		l.primary = append(l.primary, int(position))
	}
	l.all = columns
	l.bind(e.plan.effects[table])
	if !e.source.patterns.match(table.Database, table.Table) || e.plan.joined != nil {
		return l, nil
	}
	var err error
	if l.projection, err = e.source.newProjection(table.String(), columns); err != nil {
		return nil, fmt.Errorf("the table %s, as it then was: %w", table, err)
	}
	l.before, l.after = make([]cell, len(l.columns)), make([]cell, len(l.columns))
	return l, nil
}

func (e *eventReader) charset(collation uint64) string {
	if name, ok := e.charsets[collation]; ok {
		return name
	}
	return fmt.Sprintf("of the collation %d", collation)
}

// convertLabels converts labels to UTF-8 if it can, and returns them with the character set that they are now in.
func convertLabels(labels []string, charset string) ([]string, string) {
	decode, _ := decoderOf(charset)
	if decode == nil {
		return labels, charset
	}
	for i, label := range labels {
		labels[i], _ = decode([]byte(label)) // what cannot be converted becomes U+FFFD
	}
	return labels, "utf8mb4"
}

var storedKinds = map[byte]kind{
	mysql.MYSQL_TYPE_TINY: integerKind, mysql.MYSQL_TYPE_SHORT: integerKind, mysql.MYSQL_TYPE_INT24: integerKind,
	mysql.MYSQL_TYPE_LONG: integerKind, mysql.MYSQL_TYPE_LONGLONG: integerKind,
	mysql.MYSQL_TYPE_BIT: integerKind, mysql.MYSQL_TYPE_YEAR: integerKind,
	mysql.MYSQL_TYPE_NEWDECIMAL: numberKind, mysql.MYSQL_TYPE_FLOAT: numberKind, mysql.MYSQL_TYPE_DOUBLE: numberKind,
	mysql.MYSQL_TYPE_STRING: textKind, mysql.MYSQL_TYPE_VARCHAR: textKind, mysql.MYSQL_TYPE_VAR_STRING: textKind, mysql.MYSQL_TYPE_BLOB: textKind,
	mysql.MYSQL_TYPE_JSON: jsonKind,
	mysql.MYSQL_TYPE_DATE: calendarKind, mysql.MYSQL_TYPE_TIME: calendarKind, mysql.MYSQL_TYPE_TIME2: calendarKind,
	mysql.MYSQL_TYPE_DATETIME: calendarKind, mysql.MYSQL_TYPE_DATETIME2: calendarKind,
	mysql.MYSQL_TYPE_TIMESTAMP: instantKind, mysql.MYSQL_TYPE_TIMESTAMP2: instantKind,
}

var integerMasks = map[byte]uint64{
	mysql.MYSQL_TYPE_TINY: 1<<8 - 1, mysql.MYSQL_TYPE_SHORT: 1<<16 - 1, mysql.MYSQL_TYPE_INT24: 1<<24 - 1,
	mysql.MYSQL_TYPE_LONG: 1<<32 - 1, mysql.MYSQL_TYPE_LONGLONG: 1<<64 - 1, mysql.MYSQL_TYPE_BIT: 1<<64 - 1,
}

// fill sets a cell to a value that go-mysql decoded. That library returns every integer as signed.
func (s *storedColumn) fill(c *cell, value any) (err error) {
	if document, _ := value.([]byte); s.storage == mysql.MYSQL_TYPE_JSON && len(document) > 0 {
		c.null = false
		c.text, err = appendJSONB(c.text[:0], document[0], slices.Clip(document[1:]))
		return err
	}
	var n int64
	switch v := value.(type) {
	case int8:
		n = int64(v)
	case int16:
		n = int64(v)
	case int32:
		n = int64(v)
	case int64:
		n = v
	case int:
		n = int64(v)
	case time.Time:
		c.text, c.null = appendTime(c.text[:0], v.UTC()), false
		return nil
	default:
		err = c.Scan(value)
		for !c.null && len(c.text) < s.width {
			c.text = append(c.text, 0)
		}
		return err
	}
	c.text, c.null = c.text[:0], false
	switch {
	case s.storage == mysql.MYSQL_TYPE_ENUM:
		if n > 0 { // 0 is the empty value that an invalid INSERT stores outside strict mode
			c.text = append(c.text, s.labels[n-1]...)
		}
	case s.storage == mysql.MYSQL_TYPE_SET:
		for i, label := range s.labels {
			if n>>i&1 == 0 {
				continue
			} else if len(c.text) > 0 {
				c.text = append(c.text, ',')
			}
			c.text = append(c.text, label...)
		}
	case s.mask != 0:
		c.text = strconv.AppendUint(c.text, uint64(n)&s.mask, 10)
	default:
		c.text = strconv.AppendInt(c.text, n, 10)
	}
	return nil
}

// appendTime prints a UTC time as the server does. It edits the RFC 3339 form, because the time package has a fast path for that.
func appendTime(b []byte, t time.Time) []byte {
	start := len(b)
	b = t.AppendFormat(b, time.RFC3339Nano)
	b[start+len(time.DateOnly)] = ' '
	return b[:len(b)-len("Z")]
}
