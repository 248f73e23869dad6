package training

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestSorterMergesThroughSeveralLevels(t *testing.T) {
	t.Parallel()
	random, s := rand.New(rand.NewPCG(1, 2)), sorter{sortBytes: 64}
	defer s.close()
	want := []string{"", strings.Repeat("long", fileBuffer)}
	for range 4000 {
		want = append(want, strconv.Itoa(random.IntN(3000)))
	}
	for _, record := range want {
		check(t, s.add(t.Context(), []byte(record)))
		if len(s.held) >= s.sortBytes || len(s.files) >= 2*fanIn {
			t.Fatalf("the sorter holds %d bytes and %d files", len(s.held), len(s.files))
		}
	}
	var got []string
	check(t, s.each(t.Context(), func(record []byte) error {
		got = append(got, string(record))
		return nil
	}))
	slices.Sort(want)
	if !slices.Equal(got, want) || s.files[0].level == 0 {
		t.Fatalf("%d records of %d came back in order, from files up to level %d", len(got), len(want), s.files[0].level)
	}
}
