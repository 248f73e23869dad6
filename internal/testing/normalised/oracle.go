package normalised

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Video holds the fields that a video has, by name, as encoding/json would decode them. Times are RFC 3339 in UTC.
type Video map[string]any

// fields are all the members of a document that come from the catalogue.
var fields = []string{
	"id", "author_id", "title", "tags", "enabled", "published_at", "duration_ms", "show_id", "season", "episode",
	"attrs", "available_from", "available_until",
}

// Videos runs the catalogue's query, and returns its rows by id.
func (c *Catalogue) Videos(ctx context.Context) (map[string]Video, error) {
	rows, err := c.db.QueryContext(ctx, c.query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells, pointers := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range cells {
		pointers[i] = &cells[i]
	}
	all := map[string]Video{}
	for rows.Next() {
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		v, attrs := Video{}, map[string]any{}
		for i, name := range names {
			if !cells[i].Valid {
				continue
			}
			value, err := decode(name, cells[i].String)
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", name, err)
			}
			if slices.Contains(fields, name) {
				v[name] = value
			} else {
				attrs[name], v["attrs"] = value, attrs
			}
		}
		all[v["id"].(string)] = v
	}
	return all, rows.Err()
}

func decode(column, text string) (any, error) {
	switch column {
	case "enabled":
		return strconv.ParseBool(text)
	case "duration_ms", "season", "episode", "age_rating":
		return strconv.ParseFloat(text, 64)
	case "published_at", "available_from", "available_until":
		at, err := time.Parse(time.DateTime, text)
		return at.Format(time.RFC3339Nano), err
	case "tags", "regions":
		var list []any
		err := json.Unmarshal([]byte(text), &list)
		return list, err
	}
	return text, nil
}

// Document is a hit of a search.
type Document struct {
	ID      string `json:"_id"`
	Routing string `json:"_routing"`
	Source  Video  `json:"_source"`
}

// Documents returns all that a search of an alias finds, on the Elasticsearch or OpenSearch at an address.
func Documents(ctx context.Context, address, alias string) (all []Document, err error) {
	url, body := address+"/"+alias+"/_search?scroll=1m", `{"size":5000,"sort":["_doc"]}`
	for {
		var page struct {
			Scroll string `json:"_scroll_id"`
			Hits   struct {
				Total struct{ Value int }
				Hits  []Document
			}
		}
		if err := post(ctx, url, body, &page); err != nil {
			return nil, err
		}
		all = append(all, page.Hits.Hits...)
		if len(all) >= page.Hits.Total.Value {
			return all, nil
		} else if len(page.Hits.Hits) == 0 {
			return nil, fmt.Errorf("the scroll ended after %d of %d documents", len(all), page.Hits.Total.Value)
		}
		url, body = address+"/_search/scroll", fmt.Sprintf(`{"scroll":"1m","scroll_id":%q}`, page.Scroll)
	}
}

func post(ctx context.Context, url, body string, result any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("POST %s: %s: %.300s", url, resp.Status, reply))
	}
	return json.Unmarshal(reply, result)
}

// Differences has a line for each way in which the documents differ from the videos. There must be
// one document for each enabled video, under its author, and no other.
func Differences(videos map[string]Video, documents []Document) (lines []string) {
	differ := func(id, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("video %q ", id)+fmt.Sprintf(format, args...))
	}
	found := map[string]bool{}
	for _, d := range documents {
		switch want := videos[d.ID]; {
		case want == nil:
			differ(d.ID, "has a document, and no row")
		case want["enabled"] != true:
			differ(d.ID, "has a document, and is disabled")
		case found[d.ID]:
			differ(d.ID, "has a second document, under %q", d.Routing)
		case d.Routing != want["author_id"]:
			differ(d.ID, "is under %q, and its author is %q", d.Routing, want["author_id"])
		default:
			for _, name := range fields {
				if got, want := unordered(d.Source[name]), unordered(want[name]); !reflect.DeepEqual(got, want) {
					differ(d.ID, "has %s %#v in the index, and %#v in the query", name, got, want)
				}
			}
		}
		found[d.ID] = true
	}
	for id, v := range videos {
		if v["enabled"] == true && !found[id] {
			differ(id, "has no document")
		}
	}
	slices.Sort(lines)
	return lines
}

// unordered sorts the lists in a value, because the query's aggregates have no order.
func unordered(value any) any {
	switch v := value.(type) {
	case []any:
		return slices.SortedFunc(slices.Values(v), func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	case map[string]any:
		sorted := maps.Clone(v)
		for name, member := range v {
			sorted[name] = unordered(member)
		}
		return sorted
	}
	return value
}
