package index

import (
	"math"
	"slices"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sinks/index/filter"
)

// Test is what a Condition asks of a document.
type Test uint8

// A field can have several values, and passes if any of them does.
const (
	All      Test = iota // all of Children hold, and so always if there are none
	Any                  // one of Children holds, and so never if there are none
	None                 // none of Children holds
	Exists               // Field has a value
	AnyTerm              // Field has one of Terms, of which there is at least one
	AnyKey               // Field has a key in one of Spans, of which there is at least one
	AllWords             // Field, a Text, has all the words that the engine finds in Terms[0]; only in format 1
)

// Condition is a part of a search, in the terms of one index: every field exists there, and every value fits its field.
type Condition struct {
	Test     Test
	Children []Condition
	Field    Field
	Terms    []string
	Spans    []Span
}

// Plan is a Query as an engine runs it on one index.
type Plan struct {
	// Where are the conditions that a live document must all pass.
	Where []Condition
	// Sort orders the documents, with those that lack it last, and ties by id.
	Sort      Field
	Ascending bool
	// Lacking, if set, is the condition that a document lacks a figure which the query needs. If any document that
	// passes Where passes it too, on this page or not, the engine must answer with ErrIncomplete.
	Lacking *Condition

	query Query
	// figures name what Lacking is about.
	figures []string
}

// DependsOnLayout reports whether q needs to be planned for the index that it searches. If not, the plan for any
// Layout suits every index whose engine takes a field that it lacks as having no value.
func (q *Query) DependsOnLayout(s Schema) bool {
	return q.Text != "" || q.Filter != nil || s.FoldTags && len(q.Tags) > 0
}

// Plan translates a query that was normalized under s. If the index lacks something that the query needs,
// the error wraps ErrNeedsReindex.
func (l Layout) Plan(q Query, s Schema) (*Plan, error) {
	if q.At.IsZero() {
		q.At = time.Now()
	}
	t := &translator{layout: l, schema: s}
	p := &Plan{query: q, Where: t.parameters(&q), Sort: sortField(q.Sort, q.By), Ascending: q.Sort == Relevance}
	if q.Sort == Relevance && !l.hasSearchFields() {
		t.lacks("the lengths of titles, which sort=relevance needs")
	}
	t.need(q.Sort, q.By)
	if q.Filter != nil {
		p.Where = append(p.Where, t.conjuncts(q.Filter)...)
	}
	if len(t.witnesses) > 0 {
		p.Lacking, p.figures = new(t.lacking()), t.figures
	}
	if t.namesAttr {
		p.Where = append(p.Where, t.noBadAttr())
	}
	if len(q.Exclude) > 0 {
		p.Where = append(p.Where, not(t.anyTerm("id", q.Exclude)))
	}
	if l.Indexes("available_from") { // otherwise only Run checks it
		at := float64(q.At.UnixMilli())
		p.Where = append(p.Where, not(
			compare(fieldNamed("available_from"), filter.Greater, at), compare(fieldNamed("available_until"), filter.LessOrEqual, at)))
	}
	if len(t.lacked) > 0 {
		return nil, needsReindex(strings.Join(t.lacked, ", "))
	}
	return p, nil
}

// translator makes the conditions of one query, and notes what the index lacks for them.
type translator struct {
	layout    Layout
	schema    Schema
	lacked    []string
	namesAttr bool
	// witnesses hold for a document that has each of figures, which are those of the query that not every document has.
	witnesses []Condition
	figures   []string
}

func (t *translator) lacks(what string) {
	if what != "" && !slices.Contains(t.lacked, what) {
		t.lacked = append(t.lacked, what)
	}
}

func not(conditions ...Condition) Condition { return Condition{Test: None, Children: conditions} }

// parameters returns the conditions of Filters.
func (t *translator) parameters(q *Query) (all []Condition) {
	for _, f := range Filters {
		if !f.IsSet(q) {
			continue
		}
		switch value := f.In(q).(type) {
		case *[]string:
			all = append(all, t.anyTerm(f.Field, *value))
		case *string:
			all = append(all, t.title(*value)...)
		case *time.Time:
			all = append(all, compare(t.field(f.Field), filter.Greater, float64(value.UnixMilli())))
		}
	}
	return all
}

func (t *translator) title(text string) (all []Condition) {
	if !t.layout.hasSearchFields() {
		return []Condition{{Test: AllWords, Field: fieldNamed("title"), Terms: []string{text}}}
	}
	for _, term := range queryTerms(text) {
		all = append(all, Condition{Test: AnyTerm, Field: titleField, Terms: []string{term}})
	}
	if len(all) == 0 {
		return []Condition{{Test: Any}} // a text without words finds nothing
	}
	return all
}

// field returns the field behind a name in a filter.
func (t *translator) field(name string) Field {
	if attr, ok := strings.CutPrefix(name, filter.AttrPrefix); ok {
		f, lack := t.layout.attr(Attr{attr, t.schema.Filterable[attr]})
		t.lacks(lack)
		t.namesAttr = true
		return f
	}
	if slices.Contains(fieldNames, name) && !t.layout.Indexes(name) {
		t.lacks(name)
	}
	return fieldNamed(name)
}

func (t *translator) anyTerm(name string, terms []string) Condition {
	c := Condition{Test: AnyTerm, Field: t.field(name), Terms: terms}
	switch {
	case name == "tags" && t.schema.FoldTags:
		c.Field, c.Terms = foldedTagsField, foldTags(terms)
		if !t.layout.foldsTags() {
			t.lacks(foldedTags)
		}
	case name == "id": // Elasticsearch refuses to look for an empty id
		c.Terms = slices.DeleteFunc(slices.Clone(terms), func(id string) bool { return id == "" })
	}
	if len(c.Terms) == 0 {
		return Condition{Test: Any}
	}
	return c
}

var joins = map[filter.Op]Test{filter.And: All, filter.Or: Any, filter.Not: None}

// conjuncts returns the conditions of a filter that must all hold. A document that lacks a
// figure passes those that test one, so that the search finds out about it.
func (t *translator) conjuncts(n *filter.Node) (all []Condition) {
	nodes := []*filter.Node{n}
	if n.Op == filter.And {
		nodes = n.Children
	}
	var uncertain []Condition
	for _, node := range nodes {
		if t.needAll(node) {
			uncertain = append(uncertain, t.filter(node))
		} else {
			all = append(all, t.filter(node))
		}
	}
	if len(uncertain) > 0 {
		all = append(all, Condition{Test: Any, Children: []Condition{t.lacking(), {Test: All, Children: uncertain}}})
	}
	return all
}

// filter is the walk of a filter's tree. It must agree with Schema.Matches.
func (t *translator) filter(n *filter.Node) Condition {
	if test, ok := joins[n.Op]; ok {
		c := Condition{Test: test}
		for _, child := range n.Children {
			c.Children = append(c.Children, t.filter(child))
		}
		return c
	}
	f := t.field(n.Name)
	switch {
	case n.Op == filter.Exists && (f.isCounter() || n.Name == "id" || n.Name == "author_id"):
		return Condition{Test: All}
	case n.Op == filter.Exists:
		return Condition{Test: Exists, Field: f}
	case n.Type == video.Keyword:
		terms := make([]string, len(n.Values))
		for i, value := range n.Values {
			terms[i] = value.Text
		}
		return t.anyTerm(n.Name, terms)
	}
	numbers := make([]float64, len(n.Values))
	for i, value := range n.Values {
		numbers[i] = value.Number
	}
	c := compare(f, n.Op, numbers...)
	if f.isCounter() && slices.ContainsFunc(c.Spans, func(s Span) bool { return s.Has(0) }) {
		// A document lacks a counter if it was last written before that event type was added, and so had no such event.
		return Condition{Test: Any, Children: []Condition{c, not(Condition{Test: Exists, Field: f})}}
	}
	return c
}

// compare returns the condition that a field's value stands in the relation op to one of the numbers.
func compare(f Field, op filter.Op, numbers ...float64) Condition {
	c := Condition{Test: AnyKey, Field: f}
	for _, n := range numbers {
		low, high := n, n
		switch op {
		case filter.Less:
			low, high = math.Inf(-1), math.Nextafter(n, math.Inf(-1))
		case filter.LessOrEqual:
			low = math.Inf(-1)
		case filter.Greater:
			low, high = math.Nextafter(n, math.Inf(1)), math.Inf(1)
		case filter.GreaterOrEqual:
			high = math.Inf(1)
		}
		if span, ok := f.between(low, high); ok {
			c.Spans = append(c.Spans, span)
		}
	}
	if len(c.Spans) == 0 {
		return Condition{Test: Any}
	}
	return c
}

// noBadAttr hides the videos with a value that does not fit its type, in any attr that is filterable both now and in the index.
func (t *translator) noBadAttr() Condition {
	var names []string
	for _, a := range t.layout.Attrs {
		if t.schema.Filterable[a.Name] == a.Type {
			names = append(names, a.Name)
		}
	}
	return not(Condition{Test: AnyTerm, Field: badAttrsField, Terms: names})
}
