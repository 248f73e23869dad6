package shardstate

import (
	"iter"
	"maps"
)

// Value is what a shard stores under one encoded video.Key: a row, a value of the statistics, or both.
type Value struct{ Row, Stats string }

// Table holds the values of a Memory. Most use a map; a backup keeps them on disk.
type Table interface {
	Get(key string) (v Value, found bool)
	Set(key string, v Value)
	Delete(key string)
	// All may be used while values are set. It may then skip the keys that are added, and yield a value that has been replaced.
	All() iter.Seq2[string, Value]
}

type mapTable map[string]Value

func (t mapTable) Get(key string) (Value, bool) {
	v, found := t[key]
	return v, found
}

func (t mapTable) Set(key string, v Value)       { t[key] = v }
func (t mapTable) Delete(key string)             { delete(t, key) }
func (t mapTable) All() iter.Seq2[string, Value] { return maps.All(t) }
