package backupdir

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/shard"
)

// maxManifestBytes is room for over 100,000 partitions.
const maxManifestBytes = 256 << 20

// Reader reads a backup whose checksums were right when it was opened.
type Reader struct {
	Manifest Manifest
	dir      string
}

// Open reads every file of a backup, and compares it with its checksum.
func Open(dir string) (*Reader, error) {
	r := &Reader{dir: dir}
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	sums, err := r.readFile(sumsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s, so it is no backup, or one that was never finished", dir, sumsFile)
	} else if err != nil {
		return nil, err
	}
	// The manifest comes first, since a backup of a later format may have other files.
	if err := r.checkSum(manifestFile, string(sums)); err != nil {
		return nil, err
	}
	if err := r.readManifest(); err != nil {
		return nil, err
	}
	for _, name := range recordFiles {
		if err := r.checkSum(name, string(sums)); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Reader) damaged(format string, args ...any) error {
	return fmt.Errorf("the backup in %s is damaged: %w", r.dir, fmt.Errorf(format, args...))
}

func (r *Reader) readFile(name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(r.dir, name))
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	return io.ReadAll(io.LimitReader(file, maxManifestBytes))
}

func (r *Reader) checkSum(name, sums string) error {
	file, err := os.Open(filepath.Join(r.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return r.damaged("%s is missing", name)
	} else if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if !strings.Contains(sums, fmt.Sprintf("%x  %s", sum.Sum(nil), name)) {
		return r.damaged("%s does not match its checksum in %s", name, sumsFile)
	}
	return nil
}

func (r *Reader) readManifest() error {
	data, err := r.readFile(manifestFile)
	if err != nil {
		return err
	}
	m := &r.Manifest
	if err = json.Unmarshal(data, m); m.Format > format {
		return wire.CheckFormat("the backup in "+r.dir, m.Format, format)
	} else if err != nil {
		return r.damaged("%s: %w", manifestFile, err)
	}
	if m.Format < 1 || m.ID == "" || len(m.Events) == 0 || len(m.Counters) < video.Builtin || len(m.Counters) > shard.MaxCounters {
		return r.damaged("%s is not the manifest of a backup", manifestFile)
	}
	return nil
}

// each visits the records of a file. It reports one that is malformed as damage.
func (r *Reader) each(name string, visit func(*wire.Reader) error) error {
	file, err := os.Open(filepath.Join(r.dir, name))
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	plain, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
	if err != nil {
		return r.damaged("%s: %w", name, err)
	}
	defer plain.Close()
	var data []byte
	for in := bufio.NewReader(plain); ; {
		size, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil && size > maxRecordBytes {
			err = wire.ErrMalformed
		} else if err == nil {
			data = slices.Grow(data[:0], int(size))[:size]
			_, err = io.ReadFull(in, data)
		}
		if err != nil {
			return r.damaged("%s: %w", name, err)
		}
		record := wire.NewReader("a record", data)
		if err := visit(&record); errors.Is(err, wire.ErrMalformed) {
			return r.damaged("%s: %w", name, err)
		} else if err != nil {
			return err
		}
	}
}
