package embedded

import (
	"fmt"
	"syscall"
)

// Room reports why the directory should take no new input: less than the given MiB are free.
// What is left lets the workers finish with the input that was acknowledged.
func (d *Dir) Room(minFreeMiB int) error {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(d.path, &fs); err != nil {
		return fmt.Errorf("data_dir: %w", err)
	}
	if free := fs.Bavail * uint64(fs.Bsize) >> 20; free < uint64(minFreeMiB) {
		return fmt.Errorf("the disk of %s is full: %d MiB are free, and min_free_mib is %d; writes are refused until there is room", d.path, free, minFreeMiB)
	}
	return nil
}
