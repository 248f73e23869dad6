package events_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"freshet/sources/events"
)

var mappings = []events.Mapping{{}, nestedMapping, kuaiRand}

// hugeExponent matches numbers that math/big cannot afford. TestDecode and TestRefuse cover them.
var hugeExponent = regexp.MustCompile(`\d[eE][-+]?\d{4}`)

// agree fails unless d and the plain version decode a record alike. It reports whether they accept it.
func agree(t *testing.T, d *events.Decoder, m events.Mapping, record []byte) bool {
	t.Helper()
	var got events.Event
	err := decode(d, record, now, &got)
	if err != nil && (len(err.Error()) > 320 || !utf8.ValidString(err.Error())) {
		t.Fatalf("%q: unfit error text %q", record, err)
	}
	if hugeExponent.Match(record) {
		return false
	}
	want, wantErr := plainDecode(m, counters, record, now)
	if err != nil && strings.HasSuffix(err.Error(), "is not valid UTF-8") &&
		(bytes.ContainsRune(want.VideoID, utf8.RuneError) || bytes.ContainsRune(want.UserID, utf8.RuneError)) {
		return false // encoding/json repairs such an id, where Decode refuses it
	}
	future := errors.Is(err, events.ErrFuture)
	if (err == nil) != (wantErr == nil) || future != errors.Is(wantErr, events.ErrFuture) {
		t.Fatalf("%q: error %v; the plain version has %v", record, err, wantErr)
	}
	if (err == nil || future) && show(&got) != show(&want) {
		t.Fatalf("%q: %s; the plain version has %s", record, show(&got), show(&want))
	}
	if err == nil {
		roundTrip(t, &got)
	}
	return err == nil
}

// FuzzDecode reads two records with one Decoder, so that what it remembers of the first is tested too.
func FuzzDecode(f *testing.F) {
	for i, c := range accepted {
		f.Add([]byte(accepted[i/2].record), []byte(c.record))
	}
	for _, c := range refused {
		if len(c.record) < 1000 {
			f.Add([]byte(accepted[0].record), []byte(c.record))
		}
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, m := range mappings {
			d := releasedDecoder(t, m)
			for _, record := range [][]byte{first, second, first} {
				agree(t, d, m, record)
			}
		}
	})
}

// TestLongLivedDecoderAgrees feeds one Decoder spliced and damaged records, with more keys and
// objects than it can remember.
func TestLongLivedDecoderAgrees(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	pick := func() string { return accepted[r.IntN(len(accepted))].record }
	for _, m := range mappings {
		good := 0
		for range 10 {
			d := releasedDecoder(t, m)
			for range 600 {
				record := []byte(pick())
				switch i := r.IntN(len(record)); r.IntN(6) {
				case 0:
					const marks = `{}[]",:\ 0.e-`
					record[i] = marks[r.IntN(len(marks))]
				case 1:
					record = slices.Delete(record, i, min(i+1+r.IntN(12), len(record)))
				case 2:
					other := pick()
					record = append(record[:i], other[r.IntN(len(other)):]...)
				case 3:
					record = append(append(record[:len(record)-1], ','), pick()[1:]...)
				case 4:
					record = fmt.Appendf(record[:len(record)-1], `,"%s":{"ts":%d}}`, strings.Repeat("k", r.IntN(60)), i)
				}
				if agree(t, d, m, record) {
					good++
				}
			}
		}
		if good < 100 {
			t.Errorf("%+v accepted only %d records", m, good)
		}
	}
}
