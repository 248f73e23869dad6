package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"freshet/internal/embedded/migrate"
)

// Inspect reports whether a data directory has been used, and why it could not be now. Unlike Open,
// it creates nothing and takes no lock.
func Inspect(path string, minFreeMiB int) (used bool, err error) {
	// A directory that is missing will be made in the nearest one that exists.
	nearest := filepath.Clean(path)
	info, err := os.Stat(nearest)
	for errors.Is(err, fs.ErrNotExist) && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
		info, err = os.Stat(nearest)
	}
	if err != nil {
		return false, err
	} else if !info.IsDir() {
		return false, fmt.Errorf("%s is not a directory", nearest)
	} else if err := unix.Access(nearest, unix.W_OK|unix.X_OK); err != nil {
		return false, fmt.Errorf("this user cannot write to %s: %w", nearest, err)
	}
	err = (&Dir{path: path}).readNote()
	if used = !errors.Is(err, fs.ErrNotExist); used && err != nil {
		return used, err
	}
	if err := migrate.Check(logPath(path)); err != nil {
		return used, err
	}
	return used, (&Dir{path: nearest}).Room(minFreeMiB)
}
