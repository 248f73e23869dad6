package formats_test

import (
	"testing"

	. "freshet/internal/testing/formats" //nolint:staticcheck // these are its own tests
	"freshet/sinks/index"
)

func TestRecallCursor(t *testing.T) {
	last := index.Position{Key: index.DoubleKey(0.0625), ID: market.ID}
	// page returns the position that the page of a cursor starts after, and the next cursor.
	page := func(cursor string) (after *index.Position, next string, err error) {
		plan, err := schema.Layout().Plan(index.Query{Sort: "ctr_7d", Limit: 1, Cursor: cursor}, schema)
		check(t, err)
		result, err := plan.Run(func(from *index.Position, _ int) ([]index.Candidate, bool, error) {
			after = from
			return []index.Candidate{{Position: last, Document: indexed(9)[0].Body}}, false, nil
		})
		return after, result.NextCursor, err
	}
	Format{
		Name: "recall-cursor", Version: 1, Want: &last, Later: []Later{{Old: "9Q", New: "9W", Called: "the cursor"}}, Passing: true,
		Write: func(t *testing.T) Sample {
			_, next, err := page(index.StartCursor)
			check(t, err)
			return Of(next)
		},
		Read: func(_ *testing.T, s Sample) (any, error) {
			after, _, err := page(s[0][0])
			return after, err
		},
	}.Check(t)
}
