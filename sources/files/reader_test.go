package files

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"freshet/internal/video"
)

var testOptions = Options{Columns: []Column{{Name: "video_id", Kind: ID, Required: true}, {Name: "ms", Kind: Number, Required: true}, {Name: "title", Kind: Text}}}

// readAll returns each record as "line: JSON" or "line! reason".
func readAll(src io.Reader) (rows []string, err error) {
	r, err := NewReader(src, testOptions)
	if err != nil {
		return nil, err
	}
	for {
		switch record, err := r.Next(); {
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return rows, err
		case record.Err != nil:
			rows = append(rows, fmt.Sprintf("%d! %v", record.Line, record.Err))
		default:
			rows = append(rows, fmt.Sprintf("%d: %s", record.Line, record.JSON))
		}
	}
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	if _, err := io.WriteString(w, text); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestSavedFormsGiveTheCleanResult(t *testing.T) {
	const plain = "video_id,ms,title\n7,87433,\"Café, \"\"live\"\"\"\n0,5,\n"
	want := []string{`{"video_id":"7","ms":"87433","title":"Café, \"live\""}`, `{"video_id":"0","ms":"5"}`}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":        plain,
		"gzip":         gzipped(t, plain),
		"BOM":          "\uFEFF" + plain,
		"UTF-16":       utf16,
		"CRLF":         strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(plain, "\n", "\r"),
		"no last LF":   strings.TrimSpace(plain),
		"title rows":   "sep=,\n\"Videos, by ms\",,\n\n" + plain + ",,\n \n",
		"joined":       "video_id,ms,title\n\uFEFF" + plain,
		"semicolons":   "Video ID;MS;Title;\n7,0;87.433,0;Café, \"live\";\n0;5;NULL;\n",
		"tabs":         "title\tx\tvideoId\tms\nCafé, \"live\"\t\t7.0\t8.7433E+04\n\t\t0\t5.0\n",
		"stray spaces": " video_id , ms , title\n 7 , 87 433 , \"Café, \"\"live\"\"\" \n0,5\n",
		"JSON Lines":   "\uFEFF\r\n" + strings.Join(want, "\r\n\r\n"),
	} {
		rows, err := readAll(iotest.OneByteReader(strings.NewReader(text)))
		for i := range rows {
			_, rows[i], _ = strings.Cut(rows[i], ": ")
		}
		if err != nil || !slices.Equal(rows, want) {
			t.Errorf("%s: got %q, %v", name, rows, err)
		}
	}
}

func TestABadRowDoesNotAffectOtherRows(t *testing.T) {
	const header = "video_id,ms,title\r\n"
	long := strings.Repeat("x", video.MaxRecordBytes+1)
	for name, c := range map[string]struct {
		text string
		want []string // how each row starts
	}{
		"line break in a cell":    {header + "1,1,\"a\r\n\r\nb\"\r\n2,2,c", []string{`2: {"video_id":"1","ms":"1","title":"a\u000a\u000ab"}`, "5: "}},
		"unclosed to the end":     {header + "1,1,\"a\n2,2,b\n", []string{"2! a quote opens", "3: "}},
		"unclosed to next quotes": {header + "1,1,\"a\n2,2,b\n3,3,\"c,d\"\n", []string{"2! a quote opens", "3: ", "4: "}},
		"unclosed to an inch":     {header + "1,1,\"a\n2,2,b\n3,3,12\"\n", []string{"2! a quote opens", "3: ", "4: "}},
		"text after a quote":      {header + "1,1,\"a\"b\n2,2,b\n", []string{"2! text follows", "3: "}},
		"oversized":               {header + "1,1," + long + "\n2,2,b\n", []string{"2! the row is longer", "3: "}},
		"width":                   {header + "1,1,a,b\nnote\n2,2,b\n3,3", []string{"2! the row has 4", "3! the row has 1", "4: ", "5! the last row"}},
		"Latin-1":                 {header + "1,1,caf\xe9\n2,2,b\n", []string{"2! title is not valid UTF-8", "3: "}},
		"damaged id":              {header + "1.23E+18,1,a\n2,2,b\n", []string{`2! video_id "1.23E+18" has lost digits`, "3: "}},
		"JSON Lines":              {"note\n{}\n" + long + "\n{\"\xe9\":1}\n{}", []string{"1: note", "2: {}", "3! the row is longer", "4! the line is not valid UTF-8", "5: {}"}},
	} {
		rows, err := readAll(strings.NewReader(c.text))
		if err != nil || !slices.EqualFunc(rows, c.want, strings.HasPrefix) {
			t.Errorf("%s: got %.100q, %v", name, rows, err)
		}
	}
}

func TestUnclosedQuoteReadsLittleAhead(t *testing.T) {
	const n = 100_000
	src := strings.NewReader("video_id,ms,title\n1,1,\"a\n" + strings.Repeat("2,2,b\n", n))
	r, err := NewReader(src, testOptions)
	if err != nil {
		t.Fatal(err)
	}
	if record, _ := r.Next(); record.Err == nil || src.Size()-int64(src.Len()) > video.MaxRecordBytes {
		t.Fatalf("got %v with %d bytes left", record.Err, src.Len())
	}
	for line := 3; line < n+3; line++ {
		if record, err := r.Next(); err != nil || record.Err != nil || record.Line != line {
			t.Fatalf("line %d: got %+v, %v", line, record, err)
		}
	}
}

func TestFaultsOfTheFile(t *testing.T) {
	zipped := gzipped(t, "video_id,ms\n"+strings.Repeat("1,2\n", 5000))
	for text, want := range map[string]string{
		" \n":                       "empty",
		"Report\nvideo_id;length\n": `video_id, ms are needed, and the closest line, 2, has "video_id", "length" and lacks ms`,
		"video_id,ms,ms\n":          "columns 2 and 3",
		"video_id;ms\n1;1.234\n":    `line 2: ms "1.234" is an ambiguous number`,
		"[\n{}\n]":                  "one JSON array",
		"{\n\"a\":1\n}":             "spread over lines",
		"PK\x03\x04\x00":            "not UTF-8 text",
		zipped[:len(zipped)-6]:      "cut short",
		zipped[:5]:                  "cut short",
	} {
		if _, err := readAll(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestClean(t *testing.T) {
	for _, c := range []struct {
		kind             Kind
		mark, cell, want string
	}{
		{ID, "", "007", "007"},
		{ID, "", `="007"`, "007"},
		{ID, "", "12345678901234567890.0", "12345678901234567890"},
		{ID, "", "7,349,781", "7349781"},
		{ID, "", "1.10", "1.10"},
		{ID, "", "12e45", "12e45"},
		{ID, "", "192.168.100.200", "192.168.100.200"},
		{ID, "", "NaN", ""},
		{Number, "", "0.234", "0.234"},
		{Number, "", "1234,50", "1234.5"},
		{Number, "", "1.234.567", "1234567"},
		{Number, ".", "1.234", "1.234"},
		{Number, ",", "1.234", "1234"},
		{Number, ".", "1,234", "1234"},
		{Number, "", "13.02.2024", "13.02.2024"},
		{Flag, "", "YES", "1"},
		{Text, "", "1.0", "1.0"},
	} {
		if got, err := clean(c.cell, c.kind, c.mark); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

// FuzzSplitter checks that the splitter reads back what encoding/csv writes, and that no input stalls a Reader.
func FuzzSplitter(f *testing.F) {
	f.Add("a,\"b\"", " c\nd", "")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		_, _ = readAll(strings.NewReader("video_id,ms,title\n" + a + b + c))

		cells := []string{a, b, c}
		var file bytes.Buffer
		if err := csv.NewWriter(&file).WriteAll([][]string{cells}); err != nil {
			t.Fatal(err)
		}
		s := splitter{delimiter: ','}
		for l := range bytes.Lines(file.Bytes()) {
			if err := s.feed(l[:len(l)-1]); err != nil {
				t.Fatal(err)
			}
		}
		for i, want := range cells {
			if s.open || s.count() != len(cells) || string(s.cell(i)) != strings.TrimSpace(want) {
				t.Fatalf("%q: cell %d of %d is %q", file.String(), i, s.count(), s.cell(i))
			}
		}
	})
}
