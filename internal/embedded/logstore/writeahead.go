package logstore

import (
	"errors"
	"io/fs"
	"os"
)

// WriteAhead is the log's kind of journal in a single file, for another store that saves its changes in large steps.
// It is not safe for concurrent use.
type WriteAhead struct{ journal journal }

// OpenWriteAhead opens or creates the journal in a directory, and calls apply with each entry that it holds.
func OpenWriteAhead(dir string, apply func(entry []byte) error) (*WriteAhead, error) {
	w := &WriteAhead{journal{disk: disk{dir: dir}}}
	if _, err := os.Stat(w.journal.disk.path(journalName(1))); errors.Is(err, fs.ErrNotExist) {
		if err := w.journal.disk.create(journalName(1)); err != nil {
			return nil, err
		}
	}
	return w, w.journal.replay(1, apply)
}

// Append returns once an entry is on the disk. After it has failed, it fails until Clear succeeds.
func (w *WriteAhead) Append(entry []byte) error {
	w.journal.add(entry)
	w.journal.writing.Lock()
	defer w.journal.writing.Unlock()
	return w.journal.writeFrame()
}

// Clear removes all the entries, durably.
func (w *WriteAhead) Clear() error {
	j, name := &w.journal, journalName(1)
	if j.size == 0 && j.err == nil {
		return nil
	}
	j.size, j.err = 0, errors.Join(j.disk.truncate(name, 0), j.disk.sync(name))
	return j.err
}
