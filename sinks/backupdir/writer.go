package backupdir

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// Writer makes a backup. It is not safe for concurrent use. The caller ends it with Finish or Discard.
type Writer struct {
	dir   string
	files map[string]*recordWriter
	sizes Sizes
	// record is memory that each record uses again.
	record []byte
}

// recordWriter writes one file of records. Each is its length as a varint, and then its bytes.
type recordWriter struct {
	file *os.File
	sum  hash.Hash
	zstd *zstd.Encoder
}

// Create starts a backup in a directory that is new or empty. Only its owner may read the files.
func Create(dir string) (*Writer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if found, err := os.ReadDir(dir); err != nil {
		return nil, err
	} else if len(found) > 0 {
		return nil, fmt.Errorf("%s is not empty: a backup needs a directory of its own", dir)
	}
	w := &Writer{dir: dir, files: map[string]*recordWriter{}}
	for _, name := range recordFiles {
		file, err := w.create(name)
		if err != nil {
			return nil, errors.Join(err, w.Discard())
		}
		f := &recordWriter{file: file, sum: sha256.New()}
		f.zstd, _ = zstd.NewWriter(io.MultiWriter(file, f.sum), // the options are valid
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(windowBytes), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
		w.files[name] = f
	}
	return w, nil
}

func (w *Writer) create(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(w.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

func (w *Writer) add(name string, record []byte) error {
	if len(record) > maxRecordBytes {
		return fmt.Errorf("a record of %s has %d bytes, and a backup takes at most %d", name, len(record), maxRecordBytes)
	}
	w.record = binary.AppendUvarint(record, uint64(len(record)))
	out := w.files[name].zstd
	_, err := out.Write(w.record[len(record):])
	if err == nil {
		_, err = out.Write(record)
	}
	return err
}

// Finish completes the manifest and writes it, and then the checksums. The backup is on disk when it returns.
func (w *Writer) Finish(m *Manifest) error {
	m.Format, m.Sizes = format, w.sizes
	var sums bytes.Buffer
	for _, name := range recordFiles {
		f := w.files[name]
		if err := errors.Join(f.zstd.Close(), f.file.Sync(), f.file.Close()); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", f.sum.Sum(nil), name)
	}
	manifest, err := json.Marshal(m)
	if err != nil {
		return err
	}
	fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(manifest), manifestFile)
	if err := errors.Join(w.writeFile(manifestFile, manifest), w.writeFile(sumsFile, sums.Bytes())); err != nil {
		return err
	}
	dir, err := os.Open(w.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (w *Writer) writeFile(name string, data []byte) error {
	file, err := w.create(name)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// Discard removes what has been written.
func (w *Writer) Discard() (err error) {
	if len(w.files) == 0 {
		return nil // another backup took the directory first
	}
	for _, name := range []string{sumsFile, manifestFile} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(w.dir, name)))
	}
	for _, f := range w.files {
		_ = f.file.Close() // Finish may have closed it
		err = errors.Join(err, os.Remove(f.file.Name()))
	}
	return err
}
