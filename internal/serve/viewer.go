package serve

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/maypok86/otter/v2"

	"freshet/sinks/index"
	"freshet/sinks/index/filter"
)

// viewerFilterBytes bounds the memory of the filters that are kept parsed.
const viewerFilterBytes = 8 << 20

// ViewerFilters reads the filter parameter of a user's routes. Many users send the same few filters, so it keeps them parsed.
type ViewerFilters struct {
	schema index.Schema
	parsed *otter.Cache[string, *filter.Node]
}

// NewViewerFilters returns a reader of filters over the schema's names.
func NewViewerFilters(schema index.Schema) *ViewerFilters {
	return &ViewerFilters{schema, otter.Must(&otter.Options[string, *filter.Node]{
		MaximumWeight: viewerFilterBytes,
		Weigher:       func(text string, _ *filter.Node) uint32 { return uint32(400 + 16*len(text)) },
	})}
}

// read returns the query's filter, or nil if it has none.
func (f *ViewerFilters) read(query url.Values) (*filter.Node, error) {
	text := query.Get("filter")
	if n := len(query["filter"]); n > 1 {
		return nil, refuse(http.StatusBadRequest, "filter is given %d times; join the conditions with &&", n)
	} else if text == "" {
		return nil, nil
	}
	if n, ok := f.parsed.GetIfPresent(text); ok {
		return n, nil
	}
	// The text may be a part of a much longer query string, which the cache must not keep alive.
	text = strings.Clone(text)
	n, err := f.schema.ParseFilter(text)
	if err != nil {
		return nil, badRequest(err)
	}
	f.parsed.Set(text, n)
	return n, nil
}
