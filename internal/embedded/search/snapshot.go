package search

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	api "github.com/blevesearch/bleve_index_api"

	"freshet/sinks/index"
)

// snapshot tests conditions on one view of a store. It reads the postings of terms and the doc values of numbers itself,
// because bleve's range query would open a searcher for every distinct number in the range. A set of documents is a sorted list.
type snapshot struct {
	ctx    context.Context
	reader api.IndexReader
}

// docNumber is bleve's number for a document within one snapshot.
type docNumber uint64

func (n docNumber) internalID(buffer []byte) api.IndexInternalID {
	return binary.BigEndian.AppendUint64(buffer[:0], uint64(n))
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
func (s *snapshot) withTerms(field string, terms ...string) (docs []docNumber, _ error) {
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
	return s.withTerms(field, terms...)
}

// visitKeys calls visit with each key that docs[i] has in a field.
func (s *snapshot) visitKeys(docs []docNumber, f index.Field, visit func(i int, key int64)) error {
	field, read := keyReader(f)
	values, err := s.reader.DocValueReader([]string{field})
	var id api.IndexInternalID
	i := 0
	visitTerm := func(_ string, term []byte) {
		if key, ok := read(term); ok {
			visit(i, key)
		}
	}
	for ; i < len(docs) && err == nil; i++ {
		id = docs[i].internalID(id)
		err = values.VisitDocValues(id, visitTerm)
	}
	return err
}
