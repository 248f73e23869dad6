package training

import (
	"io"

	"github.com/parquet-go/parquet-go"
)

const (
	// groupCells is about how many values a row group has. A group stays in memory, compressed, until it is full.
	groupCells = 1 << 24
	// pageBytes is the size of each column's buffer.
	pageBytes = 64 << 10
	// rowsAtOnce is how many rows go to the writer in one call, which has a cost for each column.
	rowsAtOnce = 64
)

// parquetTable has an optional column for each of the table's.
type parquetTable struct {
	writer  *parquet.GenericWriter[any]
	columns []column
	// rows holds the rows that the writer has not been given yet.
	rows []parquet.Row
}

// inOrder is a group whose fields keep their order. A parquet.Group sorts them by name.
type inOrder struct {
	parquet.Group
	fields []parquet.Field
}

func (g inOrder) Fields() []parquet.Field { return g.fields }

func newParquet(to io.Writer, columns []column) table {
	root := inOrder{Group: parquet.Group{}}
	nodes := [...]parquet.Node{integerKind: parquet.Int(64), realKind: parquet.Leaf(parquet.DoubleType), textKind: parquet.Encoded(parquet.String(), &parquet.RLEDictionary)}
	for _, c := range columns {
		root.Group[c.name] = parquet.Optional(nodes[c.kind])
		root.fields = append(root.fields, parquet.Group{c.name: root.Group[c.name]}.Fields()...)
	}
	return &parquetTable{columns: columns, rows: make([]parquet.Row, 0, rowsAtOnce), writer: parquet.NewGenericWriter[any](to,
		parquet.NewSchema("exposure", root), parquet.Compression(&parquet.Zstd),
		parquet.MaxRowsPerRowGroup(int64(groupCells/len(columns))), parquet.PageBufferSize(pageBytes),
	)}
}

func (t *parquetTable) write(cells []cell) error {
	t.rows = t.rows[:len(t.rows)+1]
	row := &t.rows[len(t.rows)-1]
	*row = (*row)[:0]
	for i, c := range cells {
		value, defined := parquet.NullValue(), 1
		switch kind := t.columns[i].kind; {
		case !c.set:
			defined = 0
		case kind == integerKind:
			value = parquet.Int64Value(c.integer)
		case kind == realKind:
			value = parquet.DoubleValue(c.real)
		default:
			value = parquet.ByteArrayValue([]byte(c.text))
		}
		*row = append(*row, value.Level(0, defined, i))
	}
	if len(t.rows) < rowsAtOnce {
		return nil
	}
	return t.flush()
}

func (t *parquetTable) flush() error {
	_, err := t.writer.WriteRows(t.rows)
	t.rows = t.rows[:0]
	return err
}

func (t *parquetTable) close() error {
	if err := t.flush(); err != nil {
		return err
	}
	return t.writer.Close()
}
