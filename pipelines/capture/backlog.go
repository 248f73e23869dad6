package capture

import (
	"slices"

	"freshet/sources/mysql"
)

// backlog holds back the checkpoint while videos are read beside the stream. It does no I/O.
//
// A batch can leave two kinds of work: videos that its keys lead to, and videos that a cascade has lost.
// Each kind is done by one goroutine at a time, for all the batches that wait for it.
type backlog struct {
	entries []*entry
	// reading and searching are the entries whose keys and whose lost videos are being worked on.
	reading, searching []*entry
}

// entry is a batch that left work, together with the batches after it that left none.
type entry struct {
	rereads *mysql.Rereads
	// unread and unsearched are set while the two kinds of work remain.
	unread, unsearched bool
	// reloads is how many reloads the checkpoint asked for when the batch came. A later one has not begun,
	// so it cannot have read a video as it was before the batch.
	reloads int64
	// position is after the last of the batches.
	position mysql.Position
}

// add takes a batch that Kafka has confirmed. safe is the position of the checkpoint.
func (b *backlog) add(safe, position mysql.Position, r *mysql.Rereads) {
	last := len(b.entries) - 1
	if r == nil && last >= 0 {
		b.entries[last].position = position
		return
	}
	b.entries = append(b.entries, &entry{r, r != nil && r.Keys() > 0, r != nil && r.Lost() > 0, safe.Reloads, position})
}

// release removes the finished entries at the front, and returns the position after them.
func (b *backlog) release() (position mysql.Position, moved bool) {
	for len(b.entries) > 0 && !b.entries[0].unread && !b.entries[0].unsearched {
		position, moved = b.entries[0].position, true
		b.entries = slices.Delete(b.entries, 0, 1)
	}
	return position, moved
}

// startReading returns the batches whose keys are to be read now, if any.
func (b *backlog) startReading() []*mysql.Rereads {
	if b.reading != nil {
		return nil
	}
	for _, e := range b.entries {
		if e.unread {
			b.reading = append(b.reading, e)
		}
	}
	return rereadsOf(b.reading)
}

// startSearching returns the batches whose lost videos are to be looked for now, if any. A search finds only what has
// reached the shards, so it waits for the reloads and the rereads that may have read a video before the cascade.
func (b *backlog) startSearching(reloadsDone int64) []*mysql.Rereads {
	if b.searching != nil {
		return nil
	}
	for _, e := range b.entries {
		if e.unread || e.reloads > reloadsDone {
			break
		} else if e.unsearched {
			b.searching = append(b.searching, e)
		}
	}
	return rereadsOf(b.searching)
}

func (b *backlog) finishReading() {
	for _, e := range b.reading {
		e.unread = false
	}
	b.reading = nil
}

func (b *backlog) finishSearching() {
	for _, e := range b.searching {
		e.unsearched = false
	}
	b.searching = nil
}

func rereadsOf(entries []*entry) (all []*mysql.Rereads) {
	for _, e := range entries {
		all = append(all, e.rereads)
	}
	return all
}
