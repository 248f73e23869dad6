package search

import (
	"context"
	"time"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/mapping"
	"github.com/blevesearch/bleve/v2/search"
	"github.com/blevesearch/bleve/v2/search/query"
	"github.com/blevesearch/bleve/v2/search/searcher"
	api "github.com/blevesearch/bleve_index_api"

	"freshet/sinks/index"
)

func (d *directory) search(ctx context.Context, q index.Query) (result index.Result, err error) {
	if err := q.Normalize(d.schema); err != nil {
		return index.Result{}, err
	}
	defer index.Wrap(&err, "search")
	s, ok := d.stores[d.manifest.Serving]
	if !ok {
		return index.Result{}, index.ErrNoIndex
	}
	request := bleve.NewSearchRequestOptions(filter(&q), q.Limit, 0, false)
	request.Score = "none"
	request.Fields = []string{fieldRecord}
	request.SortByCustom(search.SortOrder{
		&search.SortField{Field: q.Sort, Desc: true, Type: search.SortFieldAsString, Missing: search.SortFieldMissingLast},
		&search.SortDocID{},
	})
	found, err := s.bleve.SearchInContext(ctx, request)
	if err != nil {
		return index.Result{}, err
	}
	for _, hit := range found.Hits {
		record, _ := hit.Fields[fieldRecord].(string)
		stored, err := decodeRecord(hit.ID, []byte(record))
		if err != nil {
			return index.Result{}, err
		}
		source, err := index.Project(stored.Body, q.Fields)
		if err != nil {
			return index.Result{}, err
		}
		result.Hits = append(result.Hits, index.Hit{ID: hit.ID, Source: source})
	}
	return result, nil
}

func filter(q *index.Query) query.Query {
	all := query.NewConjunctionQuery(terms(fieldLive, liveTerm))
	var result query.Query = all
	for _, f := range index.Filters {
		if !f.IsSet(q) {
			continue
		}
		switch field := bleveField(f.Field); value := f.In(q).(type) {
		case *[]string:
			all.AddQuery(query.NewDisjunctionQuery(terms(field, *value...)))
		case *string:
			wanted := words(*value)
			if len(wanted) == 0 {
				return query.NewMatchNoneQuery()
			}
			all.AddQuery(terms(field, wanted...)...)
		case *time.Time:
			result = laterThan{result, field, sortTerm(value.UnixMilli())}
		}
	}
	return result
}

func terms(field string, values ...string) []query.Query {
	queries := make([]query.Query, len(values))
	for i, value := range values {
		queries[i] = &query.TermQuery{Term: value, FieldVal: field}
	}
	return queries
}

// laterThan keeps the matches of a query whose date in a field sorts after a term. It reads each match's
// date, where bleve's range query would open a searcher for every distinct date in the range.
type laterThan struct {
	query       query.Query
	field, term string
}

// Searcher implements query.Query.
func (l laterThan) Searcher(ctx context.Context, r api.IndexReader, m mapping.IndexMapping, options search.SearcherOptions) (search.Searcher, error) {
	dates, err := r.DocValueReader([]string{l.field})
	if err != nil {
		return nil, err
	}
	matches, err := l.query.Searcher(ctx, r, m, options)
	if err != nil {
		return nil, err
	}
	return searcher.NewFilteringSearcher(ctx, matches, func(_ *search.SearchContext, match *search.DocumentMatch) bool {
		after := false
		err := dates.VisitDocValues(match.IndexInternalID, func(_ string, term []byte) { after = string(term) > l.term })
		return err == nil && after
	}), nil
}
