package feed

import (
	"encoding/json"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/internal/wire"
	"freshet/sinks/index"
)

// subject is an author or a user as the fine ranker gets them. What the deployment does not count is null.
type subject struct {
	ID       string          `json:"id"`
	Stats    *video.Totals   `json:"stats"`
	Features json.RawMessage `json:"features"`
}

func newSubject(d *Details, counted bool) subject {
	s := subject{ID: d.ID, Features: importedJSON(d)}
	if counted {
		s.Stats = &d.Stats
	}
	return s
}

func importedJSON(d *Details) []byte {
	if len(d.Imported) == 0 {
		return []byte("{}")
	}
	return d.Imported
}

// question returns the body that the fine ranker is sent. It leaves out the features that could not be read.
func (r *run) question(items []*Item) []byte {
	b := wire.AppendJSONString(append(make([]byte, 0, 1024*len(items)), `{"user_id":`...), r.User)
	b = appendJSON(append(b, `,"history":`...), append([]string{}, r.taste.recent...))
	if r.By != "" {
		b = wire.AppendJSONString(append(b, `,"by":`...), r.By)
	}
	if r.Filter != nil {
		b = wire.AppendJSONString(append(b, `,"filter":`...), r.Filter.String())
	}
	if len(r.Context) > 0 {
		b = append(append(b, `,"context":`...), r.Context...)
	}
	if !r.rankerFeatures {
		return append(r.feed.appendItems(append(b, `,"items":`...), items, true), '}')
	}
	if user := r.feed.user; user != nil {
		b = appendJSON(append(b, `,"user":`...), struct {
			subject
			Tags    []features.Weighted `json:"tags"`
			Authors []features.Weighted `json:"authors"`
		}{newSubject(r.feed.userDetails, r.schema.Features.Users), user.Tags, user.Authors})
	}
	b = append(b, `,"items":[`...)
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = r.appendWithFeatures(b, item)
	}
	return append(b, "]}"...)
}

func (r *run) appendWithFeatures(b []byte, item *Item) []byte {
	v, stats, d := *item.Video.Video, item.Stats, item.details
	known := d != nil && d.row != nil
	if known {
		v.Attrs, stats = d.row.Attrs, d.Stats
	}
	b = index.AppendItem(b, &v, stats, r.priors)
	b = b[:len(b)-1]
	if len(stats.Dimensions) > 0 {
		b = stats.AppendByJSON(append(b, `,"by":`...))
	}
	if known {
		b = append(append(b, `,"features":`...), importedJSON(d)...)
	}
	if item.author != nil {
		b = appendJSON(append(b, `,"author":`...), newSubject(item.author, r.schema.Features.Authors))
	}
	return append(appendJSON(append(b, `,"explain":`...), r.feed.explain(item)), '}')
}
