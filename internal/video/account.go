package video

// Span lets a shard detect lost deltas. Each source partition keeps a running total of the counts that
// it has sent to the shard, and a delta's Span has that total before and after the delta. Deltas
// written by the first release have the zero Span.
type Span struct {
	// From is the source's offset at which the running total began.
	From          int64
	Before, After int64
}

// Received is what a shard knows of one source of deltas.
type Received struct {
	// SequenceID is that of the last delta applied.
	SequenceID
	// Account is zero if the first release applied that delta, since it stores only the sequence id.
	// So an Account that is present always describes the last delta.
	Account Account `json:"account,omitzero"`
}

// Account compares what a shard has received from a source with what the source says that it sent.
type Account struct {
	// From and Total are the From and After of the last delta. Total is 0 if that had no Span.
	From  int64 `json:"from,omitempty"`
	Total int64 `json:"total,omitempty"`
	// Unchecked is the latest minute in which a loss could have gone unnoticed.
	Unchecked int64 `json:"unchecked,omitempty"`
	Lost      Loss  `json:"lost,omitzero"`
}

// Loss is counts that were sent and did not arrive.
type Loss struct {
	Counts int64 `json:"counts"`
	// The events lie between the source's offsets Start and End.
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	// Clock is a minute by which they had all been sent.
	Clock int64 `json:"clock"`
}

// Lacks returns how many counts of a source's running total, which began at the offset from, have
// not arrived. known is false if the shard cannot tell.
func (r Received) Lacks(from, total int64) (counts int64, known bool) {
	switch {
	case r.End <= from: // no delta has come since the total began
		return total, true
	case r.Account.From == from && r.Account.Total > 0:
		return max(0, total-r.Account.Total), true
	}
	return 0, false
}

// Next returns what the shard knows once it has applied a delta that was closed in the given minute.
// It remembers a loss for as long as the shard keeps counts.
func (r Received) Next(id SequenceID, span Span, clock int64, reach Reach) Received {
	a := Account{From: span.From, Total: span.After, Unchecked: r.Account.Unchecked, Lost: r.Account.Lost}
	if reach.Expired(a.Lost.Clock, clock) {
		a.Lost = Loss{}
	}
	switch lacks, known := r.Lacks(span.From, span.Before); {
	case !known || span == Span{}:
		a.Unchecked = max(a.Unchecked, clock)
	case lacks > 0:
		if a.Lost.Counts == 0 {
			a.Lost.Start = max(span.From, r.End)
		}
		a.Lost.Counts += lacks
		a.Lost.End, a.Lost.Clock = id.Start, clock
	}
	return Received{id, a}
}

// Events returns how many events a list of counts stands for. An event with several types counts once for each.
func Events(counts []int64) (n int64) {
	for i, count := range counts {
		if i != PlayMS {
			n += count
		}
	}
	return n
}
