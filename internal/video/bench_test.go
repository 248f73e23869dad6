package video

import "testing"

func BenchmarkAppendRow(b *testing.B) {
	row, data := Row{Video: fullVideo(), AsOf: 1 << 30}, []byte{}
	for b.Loop() {
		data = row.Append(data[:0])
	}
}

func BenchmarkDecodeRow(b *testing.B) {
	data := (&Row{Video: fullVideo(), AsOf: 1 << 30}).Append(nil)
	for b.Loop() {
		if _, err := DecodeRow("7", data); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkTotals(b *testing.B) {
	const now = 29_000_000
	var s Stats
	_, _ = s.Decode(nil, Builtin)
	for age := int64(1); age < 10_000; age += 1 + age/2 {
		s.Add(now-age, []int64{9, 3, 2, 1, 0, 40_000})
	}
	counters := BuiltinCounters()
	for b.Loop() {
		s.Totals(now, counters, counters, Features{})
	}
}
