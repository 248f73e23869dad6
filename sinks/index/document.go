package index

import (
	"bytes"
	"math"

	"freshet/internal/video"
	"freshet/internal/wire"
)

// Format is the version of the documents' layout. Engines store it with each index and refuse a newer one.
// Format 2 has the search fields, and indexes all the fields of a video.
const Format = 2

// AppendDocument appends what an index holds of an enabled video: what AppendItem does, then its segments
// if it has any, and then its shape if it has one. The result is one line, and equal arguments give equal
// bytes. It allocates only to grow dst.
func AppendDocument(dst []byte, v *video.Video, t video.Totals, p Priors) []byte {
	b := AppendItem(dst, v, t, p)
	var buffer [16]byte
	shape := appendShape(buffer[:0], &t)
	if len(shape) == 0 {
		return b
	}
	b = b[:len(b)-1]
	if len(t.Dimensions) > 0 {
		b = appendSegments(b, &t, v.DurationMS, p)
	}
	return append(append(append(b, shapeStart...), shape...), `"}`...)
}

// itemOf returns the part of a document that AppendItem made.
func itemOf(document []byte) []byte {
	if !bytes.HasSuffix(document, []byte(`"}`)) { // it has no shape
		return document
	}
	rates := bytes.LastIndex(document, ratesStart)
	if rates < 0 {
		return document
	}
	end := rates + bytes.Index(document[rates:], []byte("}}")) + len("}}")
	return append(document[:end:end], '}')
}

// AppendItem appends a video as recall gives it to a Query with no Fields: its JSON fields, then
// "stats" and "rates" for each horizon. Rates have six decimal places.
func AppendItem(dst []byte, v *video.Video, t video.Totals, p Priors) []byte {
	enabled := *v
	enabled.Enabled = true
	b := enabled.AppendOpenJSON(dst)
	b = t.AppendJSON(append(b, `,"stats":`...))
	b = AppendRates(append(b, `,"rates":`...), t, v.DurationMS, p)
	return append(b, '}')
}

// AppendTombstone appends the document that replaces a video which is deleted, disabled or moved to
// another author. Searches never find it. Elasticsearch soon forgets the version of a real delete,
// but keeps a tombstone's, so a late write cannot bring the video back.
func AppendTombstone(dst []byte, id, authorID string) []byte {
	return append(appendIdentity(dst, id, authorID), `,"enabled":false}`...)
}

// appendIdentity opens a document with the required fields.
func appendIdentity(b []byte, id, authorID string) []byte {
	b = wire.AppendJSONString(append(b, `{"id":`...), id)
	return wire.AppendJSONString(append(b, `,"author_id":`...), authorID)
}

// rateStarts has the JSON text that comes before each rate of each horizon.
var rateStarts = func() (starts [video.Horizons][len(video.RateNames)]string) {
	for h, horizon := range video.HorizonNames {
		for i, name := range video.RateNames {
			starts[h][i] = `,"` + name + `":`
		}
		starts[h][0] = `"` + horizon + `":{` + starts[h][0][1:]
	}
	return starts
}()

// AppendRates appends the "rates" object, which has the smoothed rates of each horizon that t has.
func AppendRates(b []byte, t video.Totals, durationMS int64, p Priors) []byte {
	return appendRates(b, &t.Counts, durationMS, p)
}

func appendRates(b []byte, counts *video.Counts, durationMS int64, p Priors) []byte {
	b = append(b, '{')
	for h := range counts {
		if counts[h] == nil {
			continue
		}
		for i, rate := range p.Rates(counts[h], durationMS) {
			b = appendRate(append(b, rateStarts[h][i]...), rate)
		}
		b = append(b, `},`...)
	}
	b[len(b)-1] = '}'
	return b
}

// appendRate appends a number from 0 to 1, rounded to millionths.
func appendRate(b []byte, rate float64) []byte {
	const one = 1_000_000
	n := int(math.Round(rate * one))
	switch {
	case n <= 0:
		return append(b, '0')
	case n >= one:
		return append(b, '1')
	}
	high, low := n/1000, n%1000
	b = append(b, '0', '.', '0'+byte(high/100), '0'+byte(high/10%10), '0'+byte(high%10), '0'+byte(low/100), '0'+byte(low/10%10), '0'+byte(low%10))
	for b[len(b)-1] == '0' {
		b = b[:len(b)-1]
	}
	return b
}
