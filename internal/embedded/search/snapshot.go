package search

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	api "github.com/blevesearch/bleve_index_api"

	"freshet/sinks/index"
)

// snapshot tests conditions on one view of a store. It reads the postings of terms and the doc values of numbers itself,
// because bleve's range query would open a searcher for every distinct number in the range. A set of documents is a sorted list.
type snapshot struct {
	ctx    context.Context
	reader api.IndexReader
	recent recent
	// numbered has the recent documents in the order of their numbers. live fills it.
	numbered []*document
}

// docNumber is a document's number within one snapshot: bleve's, or from firstRecent on for a recent one.
//
// A set may have documents of bleve's that recent ones have replaced. It is cheaper to drop those once their ids have been read.
type docNumber uint64

const firstRecent docNumber = 1 << 62

func (n docNumber) internalID(buffer []byte) api.IndexInternalID {
	return binary.BigEndian.AppendUint64(buffer[:0], uint64(n))
}

// live returns the documents that searches may find. Every other set starts from these.
func (s *snapshot) live() ([]docNumber, error) {
	s.numbered = slices.Collect(maps.Values(s.recent))
	return s.withTerms(fieldLive, liveTerm)
}

// id returns a document's id, and whether a recent document has replaced it.
func (s *snapshot) id(doc docNumber) (id string, replaced bool, err error) {
	if doc >= firstRecent {
		return s.numbered[doc-firstRecent].id, false, nil
	}
	id, err = s.reader.ExternalID(doc.internalID(nil))
	return id, s.recent[id] != nil, err
}

// ids returns the ids of up to limit of the documents, leaving out those that have been replaced.
func (s *snapshot) ids(docs []docNumber, limit int) (ids []string, _ error) {
	for i := 0; i < len(docs) && len(ids) < limit; i++ {
		if id, replaced, err := s.id(docs[i]); err != nil {
			return nil, err
		} else if !replaced {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// load returns what is stored under id, or the zero Stored.
func (s *snapshot) load(id string) (index.Stored, error) {
	if doc := s.recent[id]; doc != nil {
		return decodeRecord(id, doc.record)
	}
	doc, err := s.reader.Document(id)
	if err != nil || doc == nil {
		return index.Stored{}, err
	}
	var record []byte
	doc.VisitFields(func(f api.Field) {
		if f.Name() == fieldRecord {
			record = f.Value()
		}
	})
	return decodeRecord(id, record)
}

// keep returns those of docs that pass a condition.
func (s *snapshot) keep(docs []docNumber, c index.Condition) (kept []docNumber, err error) {
	if err := s.ctx.Err(); err != nil || len(docs) == 0 {
		return nil, err
	}
	field := bleveField(c.Field.Name)
	switch c.Test {
	case index.All:
		// Terms are cheap to test, and leave fewer documents whose numbers have to be read.
		for _, child := range slices.SortedStableFunc(slices.Values(c.Children), func(a, b index.Condition) int { return cmp.Compare(cost(a), cost(b)) }) {
			if docs, err = s.keep(docs, child); err != nil {
				return nil, err
			}
		}
		return docs, nil
	case index.Any, index.None:
		failed := docs
		for _, child := range c.Children {
			passed, err := s.keep(failed, child)
			if err != nil {
				return nil, err
			}
			failed = sift(failed, passed, false)
		}
		if c.Test == index.None {
			return failed, nil
		}
		return sift(docs, failed, false), nil
	case index.AllWords:
		return s.keep(docs, allWords(c))
	case index.AnyTerm:
		kept, err = s.withTerms(field, c.Terms...)
		return sift(docs, kept, true), err
	case index.Exists:
		if c.Field.Type == index.Keyword {
			kept, err = s.withAnyTerm(field)
			return sift(docs, kept, true), err
		}
	}
	err = s.visitKeys(docs, c.Field, func(i int, key int64) {
		if c.Test == index.Exists || slices.ContainsFunc(c.Spans, func(span index.Span) bool { return span.Has(key) }) {
			kept = append(kept, docs[i])
		}
	})
	return slices.Compact(kept), err
}

func cost(c index.Condition) int {
	if c.Test == index.AnyTerm || c.Test == index.AllWords {
		return 0
	}
	return 1
}

// allWords returns the condition on terms that an AllWords stands for. A text without words finds nothing.
func allWords(c index.Condition) index.Condition {
	all := index.Condition{Test: index.Any}
	for _, word := range words(c.Terms[0]) {
		all.Test, all.Children = index.All, append(all.Children, index.Condition{Test: index.AnyTerm, Field: c.Field, Terms: []string{word}})
	}
	return all
}

// sift returns those of docs that are in others or, if among is false, those that are not.
func sift(docs, others []docNumber, among bool) (kept []docNumber) {
	for _, doc := range docs {
		for len(others) > 0 && others[0] < doc {
			others = others[1:]
		}
		if among == (len(others) > 0 && others[0] == doc) {
			kept = append(kept, doc)
		}
	}
	return kept
}

// withTerms returns the documents that have any of the terms in a field.
func (s *snapshot) withTerms(field string, terms ...string) ([]docNumber, error) {
	wanted := map[string]bool{}
	for _, term := range terms {
		wanted[bleveTerm(term)] = true
	}
	docs, err := s.postings(field, terms)
	return s.appendRecent(docs, func(t term) bool { return t.field == field && wanted[string(t.text)] }), err
}

// withAnyTerm returns the documents that have a term in a field.
func (s *snapshot) withAnyTerm(field string) ([]docNumber, error) {
	dictionary, err := s.reader.FieldDict(field)
	if err != nil {
		return nil, err
	}
	var terms []string
	entry, err := dictionary.Next()
	for ; entry != nil && err == nil; entry, err = dictionary.Next() {
		terms = append(terms, entry.Term)
	}
	if err := errors.Join(err, dictionary.Close()); err != nil {
		return nil, err
	}
	docs, err := s.postings(field, terms)
	return s.appendRecent(docs, func(t term) bool { return t.field == field }), err
}

// appendRecent appends the recent documents that have a term which passes a test.
func (s *snapshot) appendRecent(docs []docNumber, passes func(term) bool) []docNumber {
	for i, doc := range s.numbered {
		if slices.ContainsFunc(doc.terms, passes) {
			docs = append(docs, firstRecent+docNumber(i))
		}
	}
	return docs
}

// postings returns those of bleve's documents that have any of the terms in a field.
func (s *snapshot) postings(field string, terms []string) (docs []docNumber, _ error) {
	var buffer api.TermFieldDoc
	for _, term := range terms {
		postings, err := s.reader.TermFieldReader(s.ctx, []byte(bleveTerm(term)), field, false, false, false)
		if err != nil {
			return nil, err
		}
		posting, err := postings.Next(buffer.Reset())
		for ; posting != nil && err == nil; posting, err = postings.Next(buffer.Reset()) {
			docs = append(docs, docNumber(binary.BigEndian.Uint64(posting.ID)))
		}
		if err := errors.Join(err, postings.Close()); err != nil {
			return nil, err
		}
	}
	slices.Sort(docs)
	return slices.Compact(docs), nil
}

// keyReader finds the key of one index.Field in a term.
type keyReader func(term []byte) (key int64, ok bool)

// keyReaders returns a function that gives the keyReader for f's keys in a field, or nil if that field has none.
func keyReaders(f index.Field) func(field string) keyReader {
	segment, inSegment := segmentReader(f)
	known := map[string]keyReader{f.Name: func(term []byte) (int64, bool) { return keyOf(term), true }, segment: inSegment}
	return func(field string) keyReader {
		read, seen := known[field]
		if !seen {
			read = figureReader(field, f)
			known[field] = read
		}
		return read
	}
}

// visitKeys calls visit with each key that docs[i] has in a field.
func (s *snapshot) visitKeys(docs []docNumber, f index.Field, visit func(i int, key int64)) error {
	readerOf := keyReaders(f)
	fields, err := s.reader.Fields()
	if err != nil {
		return err
	}
	values, err := s.reader.DocValueReader(slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return readerOf(field) == nil }))
	var id api.IndexInternalID
	i := 0
	visitTerm := func(field string, text []byte) {
		if read := readerOf(field); read == nil {
			return
		} else if key, ok := read(text); ok {
			visit(i, key)
		}
	}
	for ; i < len(docs) && err == nil; i++ {
		if docs[i] < firstRecent {
			id = docs[i].internalID(id)
			err = values.VisitDocValues(id, visitTerm)
			continue
		}
		for _, t := range s.numbered[docs[i]-firstRecent].terms {
			if t.options == sorted {
				visitTerm(t.field, t.text)
			}
		}
	}
	return err
}
