package shard

// Unknown accounts for the ids that have statistics in a shard and no row: those that the catalogue
// has never had. The first release drops it whenever it writes the head.
type Unknown struct {
	// Counted is set if Videos is known.
	Counted bool `json:"counted"`
	Videos  int  `json:"videos"`
	// Dropped is how many counts were removed to keep Videos within stats.max_unknown, and DroppedAt the minute of the latest.
	Dropped   int64 `json:"dropped,omitempty"`
	DroppedAt int64 `json:"dropped_at,omitempty"`
	// Deltas is the offset of the deltas partition before which the dropped counts arrived.
	Deltas int64 `json:"deltas,omitempty"`
}
