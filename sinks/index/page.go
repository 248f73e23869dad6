package index

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"freshet/internal/video"
)

// NoKey is the Key of a document that lacks the field of the sort.
const NoKey = math.MinInt64

// Position is a document's place in the order of a Plan.
type Position struct {
	Key int64
	ID  string
}

// Candidate is a document that an engine has found.
type Candidate struct {
	Position
	Version int64
	// Document is as AppendDocument made it or, if Projected is set, has only the Plan's SourceFields.
	Document  []byte
	Projected bool
}

// Finder returns the first size documents that pass a Plan's conditions and come after a position, unless
// that is nil. It returns fewer only if there are no more, or if it says that its answer is partial.
type Finder func(after *Position, size int) (found []Candidate, partial bool, err error)

var availabilityFields = []string{"available_from", "available_until"}

// SourceFields returns the top-level fields that Run needs of a document. None means that it needs the
// document byte for byte, as it does for attrs, whose numbers must not change, and for segments.
func (p *Plan) SourceFields() []string {
	if q := &p.query; len(q.Fields) == 0 || slices.Contains(q.Fields, "attrs") || q.wantsSegments() {
		return nil
	}
	return sortedSet(slices.Concat(p.query.Fields, availabilityFields))
}

// Run fills a page with what an engine finds. That usually takes one call of find. It takes more if part of the page
// was second copies of videos, or videos outside their availability, which an index of format 1 cannot leave out.
func (p *Plan) Run(find Finder) (result Result, _ error) {
	q := &p.query
	after, err := q.decodeCursor()
	if err != nil {
		return Result{}, err
	}
	var page []eligible
	versions := make(map[string]int64, q.Limit)
	for size := q.Limit; ; size = min(2*size+16, MaxLimit) {
		var found []Candidate
		found, result.Partial, err = find(after, size)
		if err != nil {
			return Result{}, err
		}
		if page, err = p.extend(page, found, versions); err != nil {
			return Result{}, err
		}
		if len(page) >= q.Limit || len(found) < size || result.Partial {
			break
		}
		after = &found[len(found)-1].Position
	}
	page = page[:min(len(page), q.Limit)]
	for _, e := range page {
		source := json.RawMessage(e.Document)
		if !e.Projected || e.availability != (video.Availability{}) {
			if source, err = Project(source, q.Fields); err != nil {
				return Result{}, err
			}
		}
		result.Hits = append(result.Hits, Hit{ID: e.ID, Source: source, Availability: e.availability})
	}
	if q.Cursor != "" && len(page) == q.Limit {
		result.NextCursor = q.encodeCursor(page[len(page)-1].Position)
	}
	return result, nil
}

// eligible is a Candidate that may be served.
type eligible struct {
	*Candidate
	availability video.Availability
}

// extend adds to a page the candidates that may be served. Of each video it keeps the copy with the greatest version, which it
// notes in versions: while its author changes, a video can be searchable on two shards, which refresh at different times.
func (p *Plan) extend(page []eligible, found []Candidate, versions map[string]int64) ([]eligible, error) {
	for i := range found {
		c := &found[i]
		version, seen := versions[c.ID]
		if _, excluded := slices.BinarySearch(p.query.Exclude, c.ID); excluded || seen && version >= c.Version {
			continue
		}
		versions[c.ID] = c.Version
		availability, err := availabilityOf(c.Document)
		if err != nil {
			return nil, fmt.Errorf("read the document of video %q: %w", c.ID, err)
		}
		if availability.Includes(p.query.At) {
			page = append(page, eligible{c, availability})
		}
	}
	return slices.DeleteFunc(page, func(e eligible) bool { return e.Version < versions[e.ID] }), nil
}

func availabilityOf(document []byte) (video.Availability, error) {
	if !bytes.Contains(document, []byte(`"available_`)) {
		return video.Availability{}, nil
	}
	var bounds struct {
		From  time.Time `json:"available_from"`
		Until time.Time `json:"available_until"`
	}
	err := json.Unmarshal(document, &bounds)
	return (&video.Video{AvailableFrom: bounds.From, AvailableUntil: bounds.Until}).Availability(), err
}
