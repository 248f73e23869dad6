package backup

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/util"

	"freshet/internal/shardstate"
	"freshet/internal/wire"
)

// scratch keeps the shards on disk while they are folded, so that a backup takes the same memory whatever their size.
type scratch struct {
	path   string
	db     *leveldb.DB
	tables uint32
	// failure is the first error of the disk. The tables have no way to return one.
	failure error
}

func openScratch(path string) (*scratch, error) {
	db, err := leveldb.OpenFile(path, &opt.Options{
		NoSync: true, WriteBuffer: 2 << 20, BlockCacheCapacity: 2 << 20, OpenFilesCacheCapacity: 128, Filter: filter.NewBloomFilter(10),
	})
	return &scratch{path: path, db: db}, err
}

func (s *scratch) remove() error { return errors.Join(s.db.Close(), os.RemoveAll(s.path)) }

// err returns the first error of any table. Their contents are not to be trusted after one.
func (s *scratch) err() error {
	if s.failure != nil {
		return fmt.Errorf("keep the shards in %s: %w", s.path, s.failure)
	}
	return nil
}

func (s *scratch) note(err error) { s.failure = cmp.Or(s.failure, err) }

// newTable returns an empty table.
func (s *scratch) newTable() table {
	s.tables++
	return table{s, string(binary.BigEndian.AppendUint32(nil, s.tables))}
}

// table is a shardstate.Table: the keys of a scratch that have one prefix.
type table struct {
	scratch *scratch
	prefix  string
}

func (t table) Get(key string) (shardstate.Value, bool) {
	data, err := t.scratch.db.Get([]byte(t.prefix+key), nil)
	if err != nil && !errors.Is(err, leveldb.ErrNotFound) {
		t.scratch.note(err)
	}
	return decodeValue(data), err == nil
}

func (t table) Set(key string, v shardstate.Value) {
	t.scratch.note(t.scratch.db.Put([]byte(t.prefix+key), append(wire.AppendBytes(nil, v.Row), v.Stats...), nil))
}

func (t table) Delete(key string) { t.scratch.note(t.scratch.db.Delete([]byte(t.prefix+key), nil)) }

func (t table) All() iter.Seq2[string, shardstate.Value] {
	return func(yield func(string, shardstate.Value) bool) {
		all := t.scratch.db.NewIterator(util.BytesPrefix([]byte(t.prefix)), &opt.ReadOptions{DontFillCache: true})
		defer all.Release()
		for all.Next() && yield(string(all.Key()[len(t.prefix):]), decodeValue(all.Value())) {
		}
		t.scratch.note(all.Error())
	}
}

func decodeValue(data []byte) shardstate.Value {
	if len(data) == 0 {
		return shardstate.Value{}
	}
	r := wire.NewReader("a value", data)
	return shardstate.Value{Row: r.Text(), Stats: string(r.Rest())}
}
