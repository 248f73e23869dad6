package main

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatEqualTheirFileAreReleased(t *testing.T) {
	const clean = "Rss: 8 kB\nAnonymous: 0 kB\nSwap: 0 kB\nVmFlags: rd ex mr mw me\n"
	got := unchangedMappings("1000-2000 r-xp 0 fe:00 7 /a b\n" + clean +
		"2000-3000 r--p 0 fe:00 7 /relocated\nAnonymous: 4 kB\nSwap: 0 kB\n" +
		"3000-4000 r--p 0 fe:00 7 /relocated and swapped\nAnonymous: 0 kB\nSwap: 4 kB\n" +
		"4000-5000 rw-p 0 fe:00 7 /data\n" + clean + "5000-6000 r--s 0 fe:00 8 /shared\n" + clean + "6000-7000 r-xp 0 00:00 0 [vdso]\n" + clean)
	if !slices.Equal(got, []addressRange{{0x1000, 0x2000}}) {
		t.Errorf("got %x", got)
	}
	if own, err := os.ReadFile("/proc/self/smaps"); err != nil || len(unchangedMappings(string(own))) == 0 {
		t.Errorf("this executable has no such mapping: %v", err)
	}
	releaseStartupPages()
}
