package search

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	blevedoc "github.com/blevesearch/bleve/v2/document"
	api "github.com/blevesearch/bleve_index_api"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// fieldRecord stores the whole write, and fieldLive marks a video that searches may find. Such a video also has a field for
// all that the index's layout can test or sort by. The document of a deleted or disabled video has only fieldRecord.
const (
	fieldRecord = "record"
	fieldLive   = "live"
)

// bleveField returns the name under which one of video.Fields is indexed. Some have other names on disk.
func bleveField(name string) string { return cmp.Or(otherNames[name], name) }

var otherNames = map[string]string{"id": "_id", "author_id": "author", "tags": "tag", "title": "word"}

const (
	liveTerm = "1"
	matched  = api.IndexField | api.SkipFreqNorm
	sorted   = matched | api.DocValues
)

// document is a write, laid out as terms. It shares no memory with the write, and never changes.
type document struct {
	id     string
	record []byte
	// terms start with the id's.
	terms []term
}

type term struct {
	field   string
	text    []byte
	options api.FieldIndexingOptions
}

func (d *document) forBleve() *blevedoc.Document {
	doc := blevedoc.NewDocument(d.id)
	doc.AddField(blevedoc.NewTextFieldWithIndexingOptions(fieldRecord, nil, d.record, api.StoreField))
	for _, t := range d.terms[1:] { // bleve adds the id's term itself
		doc.AddField(blevedoc.NewTextFieldWithIndexingOptions(t.field, nil, t.text, t.options))
	}
	return doc
}

// newDocument lays out a write. Its error means that the write can never be accepted.
func newDocument(w index.Write, l index.Layout) (*document, error) {
	if err := w.Check(); err != nil {
		return nil, err
	}
	var body struct {
		video.Video
		Stats   map[string]map[string]int64   `json:"stats"`
		Rates   map[string]map[string]float64 `json:"rates"`
		By      segments                      `json:"by"`
		ByRates segments                      `json:"by_rates"`
		Shape   string                        `json:"shape"`
	}
	if err := json.Unmarshal(w.Body, &body); err != nil {
		return nil, fmt.Errorf("parse the document: %w", err)
	}

	doc := &document{id: strings.Clone(w.ID), record: encodeRecord(index.Stored{Write: w, Live: body.Enabled}), terms: make([]term, 0, 32)}
	add := func(field, text string, options api.FieldIndexingOptions) {
		doc.terms = append(doc.terms, term{field, []byte(text), options})
	}
	add(bleveField("id"), w.ID, matched)
	if !body.Enabled {
		return doc, nil
	}
	add(fieldLive, liveTerm, matched)
	for _, values := range append(ownValues(&body.Video, l), l.Derive(&body.Video)...) {
		for _, term := range values.Terms {
			add(bleveField(values.Field.Name), bleveTerm(term), matched)
		}
		for _, key := range values.Keys {
			add(values.Field.Name, sortTerm(key), sorted)
		}
	}
	for _, horizon := range video.HorizonNames {
		counts, rates := body.Stats[horizon], body.Rates[horizon]
		if l.Format > 1 && len(counts)+len(rates) > 0 {
			field, text := packFigures(horizon, counts, rates)
			add(field, text, sorted)
			continue
		}
		for name, count := range counts {
			add(name+"_"+horizon, sortTerm(count), sorted)
		}
		for name, rate := range rates {
			add(name+"_"+horizon, sortTerm(index.DoubleKey(rate)), sorted)
		}
	}
	for member, all := range map[string]segments{index.ByField: body.By, index.ByRatesField: body.ByRates} {
		for dimension, values := range all {
			for value, figures := range values {
				add(member+"."+dimension+"."+value, string(figures), sorted)
			}
		}
	}
	if body.Shape != "" {
		add(index.ShapeField.Name, body.Shape, matched)
	}
	return doc, nil
}

// ownValues returns the values of the video's fields that the layout indexes. The id is not among them: it is the document's.
func ownValues(v *video.Video, l index.Layout) (all []index.Values) {
	for i, pointer := range v.Pointers() {
		f := video.Fields[i]
		if !l.Indexes(f.Name) || f.Name == "id" {
			continue
		}
		values := index.Values{Field: index.FieldOf(f)}
		if n, ok := video.Number(pointer); ok {
			values.Keys = []int64{n}
		} else if tags, ok := pointer.(*[]string); ok {
			values.Terms = *tags
		} else if f.Kind == video.KindText && l.Format == 1 {
			values.Terms = words(*pointer.(*string))
		} else if f.Kind == video.KindID && *pointer.(*string) != "" {
			values.Terms = []string{*pointer.(*string)}
		}
		all = append(all, values)
	}
	return all
}

// bleveTerm replaces the empty term with a byte that no UTF-8 holds.
func bleveTerm(term string) string { return cmp.Or(term, "\xfe") }

// sortTerm returns text that sorts as n does. bleve's own numbers are float64, which merges counts
// above 2^53, its dates reach only from 1678 to 2262, and both cost 16 terms a value.
func sortTerm(n int64) string {
	return hex.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(n)^(1<<63)))
}

// keyOf is the inverse of sortTerm.
func keyOf(term []byte) int64 {
	var b [8]byte
	_, _ = hex.Decode(b[:], term[:min(len(term), 2*len(b))]) // only sortTerm writes these terms
	return int64(binary.BigEndian.Uint64(b[:]) ^ (1 << 63))
}

// recordHeader is the fixed start of a record: version (8 bytes), live (1), the routing's length (2).
// The routing and the body follow. The version is stored in the document so that both reach the disk as one.
const recordHeader = 11

func encodeRecord(s index.Stored) []byte {
	b := make([]byte, recordHeader, recordHeader+len(s.Routing)+len(s.Body))
	binary.BigEndian.PutUint64(b, uint64(s.Version))
	if s.Live {
		b[8] = 1
	}
	binary.BigEndian.PutUint16(b[9:], uint16(len(s.Routing)))
	return append(append(b, s.Routing...), s.Body...)
}

// decodeRecord copies out of b, which may be part of a mapped file.
func decodeRecord(id string, b []byte) (index.Stored, error) {
	end := recordHeader
	if len(b) >= end {
		end += int(binary.BigEndian.Uint16(b[9:]))
	}
	if len(b) < end {
		return index.Stored{}, fmt.Errorf("the stored record of %q is damaged", id)
	}
	return index.Stored{Live: b[8] == 1, Write: index.Write{
		ID: id, Routing: string(b[recordHeader:end]), Version: int64(binary.BigEndian.Uint64(b)), Body: bytes.Clone(b[end:]),
	}}, nil
}
