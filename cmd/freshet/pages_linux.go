package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseStartupPages gives back the pages of the executable that are resident. Those that are needed again return from the page cache.
//
// Every linked package runs its initialisers, whichever workers are to run, and the kernel maps the neighbours of each page that they
// touch. That leaves more than half of the executable resident, most of it code for backends and commands that the process never uses.
func releaseStartupPages() {
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it, the pages stay
	for _, r := range unchangedMappings(string(mappings)) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, r.start, r.end-r.start, unix.MADV_DONTNEED) // if it fails, the pages stay
	}
}

type addressRange struct{ start, end uintptr }

// unchangedMappings returns the private mappings of files that cannot be written, and that have no page which differs from the file's.
// A read-only mapping has such pages if a loader has relocated it or a debugger has set a breakpoint, and releasing those would lose them.
func unchangedMappings(smaps string) (unchanged []addressRange) {
	var last addressRange
	var eligible bool
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"): // addresses, permissions, offset, device, inode
			_, err := fmt.Sscanf(fields[0], "%x-%x", &last.start, &last.end)
			eligible = err == nil && (fields[1] == "r-xp" || fields[1] == "r--p") && fields[4] != "0"
		case len(fields) >= 2 && (fields[0] == "Anonymous:" || fields[0] == "Swap:"):
			eligible = eligible && fields[1] == "0"
			if eligible && fields[0] == "Swap:" { // it is the later of the two
				unchanged = append(unchanged, last)
			}
		}
	}
	return unchanged
}
