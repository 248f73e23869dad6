package events_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"freshet/sources/events"
)

var mappings = []events.Mapping{{}, nestedMapping, kuaiRand, own, batch, sdk, lenient, either}

var samples = slices.Concat(accepted, records)

// hugeExponent matches numbers that math/big cannot afford. TestDecode and TestRefuse cover them.
var hugeExponent = regexp.MustCompile(`\d[eE][-+]?\d{4}`)

// outcomes is like showItems, but leaves out why an event is refused, and shows one from the future.
func outcomes(items []events.Item) (all []string) {
	for _, item := range items {
		text := fmt.Sprint(item.Type, " ", show(&item.Event))
		switch {
		case errors.Is(item.Err, events.ErrFuture):
			text += " future"
		case errors.Is(item.Err, events.ErrIgnored):
			text = "ignored"
		case item.Err != nil:
			text = "refused"
		}
		all = append(all, item.Place.String()+" "+text)
	}
	return all
}

// agree fails unless d and the plain version decode a record alike. It reports whether they accept any of it.
func agree(t *testing.T, d *events.Decoder, m events.Mapping, record []byte) (accepted bool) {
	t.Helper()
	got := d.Events(record, now)
	for _, item := range got {
		if item.Err == nil {
			roundTrip(t, &item.Event)
			accepted = true
		} else if text := item.Err.Error(); len(text) > 500 || !utf8.ValidString(text) {
			t.Fatalf("%q: unfit error text %q", record, text)
		}
	}
	if len(record) > 1024 || hugeExponent.Match(record) { // no value of a shorter record is past its limit
		return false
	}
	want := outcomes(plainEvents(m, record))
	if strings.ContainsRune(strings.Join(want, ""), utf8.RuneError) {
		return false // encoding/json repairs an id or an attr that is not UTF-8, where the Decoder does not take it
	}
	if !slices.Equal(outcomes(got), want) {
		t.Fatalf("%q by %+v:\n%s\nthe plain version has %q", record, m, showItems(got), want)
	}
	return accepted
}

// FuzzDecode reads two records with one Decoder, so that what it remembers of the first is tested too.
func FuzzDecode(f *testing.F) {
	for i, c := range samples {
		f.Add([]byte(samples[i/2].record), []byte(c.record))
	}
	for _, c := range slices.Concat(refused, onceRefused) {
		if len(c.record) < 1000 {
			f.Add([]byte(accepted[0].record), []byte(c.record))
		}
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		for _, m := range mappings {
			d := decoder(t, m, counters)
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
	for _, m := range mappings {
		suited := slices.DeleteFunc(slices.Clone(samples), func(c decodeCase) bool { return !reflect.DeepEqual(c.mapping, m) })
		pick := func() string {
			from := [][]decodeCase{samples, suited}[r.IntN(2)]
			return from[r.IntN(len(from))].record
		}
		good := 0
		for range 2 {
			d := decoder(t, m, counters)
			for range 400 {
				record := []byte(pick())
				switch i := r.IntN(len(record)); r.IntN(8) {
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
				case 5:
					record = fmt.Appendf(nil, "[%s,%s]", record, pick())
				case 6:
					each := fmt.Sprintf("[%s,{},%s]", pick(), pick())
					if i%2 == 0 {
						each = strconv.Quote(each)
					}
					record = fmt.Appendf(record[:len(record)-1], `,"%s":%s}`, cmp.Or(m.Each, "batch"), each)
				}
				if agree(t, d, m, record) {
					good++
				}
			}
		}
		if good < 50 {
			t.Errorf("%+v accepted only %d records", m, good)
		}
	}
}
