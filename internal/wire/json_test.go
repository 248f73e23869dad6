package wire_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"unicode/utf8"

	"freshet/internal/wire"
)

// Released versions stored and hashed these exact bytes.
func TestJSONStringsKeepTheirStoredSpelling(t *testing.T) {
	for _, c := range []struct{ in, text, bytes, short string }{
		{"", `""`, `""`, `""`},
		{`a"b\c/`, `"a\"b\\c/"`, `"a\"b\\c/"`, `"a\"b\\c/"`},
		{"<&>\x7f\u2028夜🌙", "\"<&>\x7f\u2028夜🌙\"", "\"<&>\x7f\u2028夜🌙\"", "\"<&>\x7f\u2028夜🌙\""},
		{"\x00\v\x1f", `"\u0000\u000b\u001f"`, `"\u0000\u000b\u001f"`, `"\u0000\u000b\u001f"`},
		{"\b\t\n\f\r", `"\u0008\u0009\u000a\u000c\u000d"`, `"\u0008\u0009\u000a\u000c\u000d"`, `"\b\t\n\f\r"`},
		{"a\xff\xe5\xa4", "\"a\ufffd\ufffd\ufffd\"", "\"a\xff\xe5\xa4\"", "\"a\xff\xe5\xa4\""},
	} {
		for _, form := range [][2]string{
			{string(wire.AppendJSONString([]byte("x"), c.in)), c.text},
			{string(wire.AppendJSONBytes([]byte("x"), []byte(c.in))), c.bytes},
			{string(wire.AppendShortJSONBytes([]byte("x"), []byte(c.in))), c.short},
		} {
			if got, want := form[0], "x"+form[1]; got != want {
				t.Errorf("%q became %q, want %q", c.in, got, want)
			}
		}
	}
}

func FuzzJSONStringsAgreeWithTheStandardLibrary(f *testing.F) {
	for c := range 256 {
		f.Add(string([]byte{'a', byte(c), 0xa9}))
	}
	f.Fuzz(func(t *testing.T, s string) {
		decode := func(quoted []byte) (text string) {
			if err := json.Unmarshal(quoted, &text); err != nil {
				t.Fatalf("%q became %q: %v", s, quoted, err)
			}
			return text
		}
		standard, _ := json.Marshal(s)
		repaired := wire.AppendJSONString(nil, s)
		if !utf8.Valid(repaired) {
			t.Errorf("%q became %q, which is not UTF-8", s, repaired)
		}
		for _, quoted := range [][]byte{repaired, wire.AppendJSONBytes(nil, []byte(s)), wire.AppendShortJSONBytes(nil, []byte(s))} {
			if got, want := decode(quoted), decode(standard); got != want {
				t.Errorf("%q reads back as %q, want %q", quoted, got, want)
			}
		}
	})
}

// The Avro decoder converts each field's name to bytes, which is free only while the argument stays off the heap.
func TestAppendingAJSONStringAllocatesNothing(t *testing.T) {
	buffer, names := make([]byte, 0, 256), []string{"video_id", "a \"quoted\" title that is longer than a small stack buffer"}
	if n := testing.AllocsPerRun(100, func() {
		for _, name := range names {
			wire.AppendJSONString(buffer, name)
			wire.AppendJSONBytes(buffer, []byte(name))
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestIntegersAreWrittenAsStrconvWritesThem(t *testing.T) {
	for power := int64(1); power < 1e18; power *= 10 {
		for _, n := range []int64{power - 1, power, power + 1, -power, 987_654_321_012 % power, 3 * power / 7} {
			if got := string(wire.AppendJSONInt([]byte("x"), n)); got != "x"+strconv.FormatInt(n, 10) {
				t.Errorf("%d is written as %s", n, got)
			}
		}
	}
}
