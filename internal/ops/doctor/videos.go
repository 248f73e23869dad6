package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/internal/video"
	"freshet/sources/mysql"
	"freshet/sources/videos"
)

// A sample of the catalogue ends at sampledVideos or after sampleFor, so that a slow query costs the server little.
const (
	sampledVideos = 10_000
	sampleFor     = 3 * time.Second
	firstChunk    = 20
)

// TryVideos decodes the first and the last rows of the first few tables, as the capture worker would. The last are mostly
// the newest, among which are the videos that are yet to be published.
func TryVideos(ctx context.Context, source *mysql.Source, tables []mysql.Table) (Trial, error) {
	var trial Trial
	tables = tables[:min(len(tables), sampledTables)]
	for _, t := range tables {
		seen := map[string]bool{}
		read := func(after string, limit int) (mysql.Chunk, error) {
			chunk, err := source.Chunk(ctx, t, after, limit)
			for _, row := range chunk.Rows {
				if key := row.ID + " " + row.Origin; !seen[key] {
					seen[key] = true
					trial.addRow(row)
				}
			}
			return chunk, err
		}
		var chunk mysql.Chunk
		var err error
		asked, end := 0, time.Now().Add(sampleFor/time.Duration(len(tables)))
		for err == nil && !chunk.Done && asked < sampledVideos/len(tables) && time.Now().Before(end) {
			limit := min(max(firstChunk, asked), SampleSize)
			chunk, err = read(chunk.Next, limit)
			asked += limit
		}
		if last := min(asked, SampleSize); err == nil && !chunk.Done {
			chunk.Next, err = source.BeforeLast(ctx, t, last)
			if err == nil {
				_, err = read(chunk.Next, last)
			}
		}
		if err != nil {
			return trial, err
		}
	}
	return trial, nil
}

func (t *Trial) addRow(row mysql.Row) {
	if errors.Is(row.Err, mysql.ErrDuplicate) {
		t.Duplicates = append(t.Duplicates, row.ID)
	}
	t.addVideo(row.Video, row.Fault())
}

// checkVideos looks for the mistakes of a mapping that give valid but wrong videos.
func checkVideos(rec *recorder, m videos.Mapping, sample []video.Video) {
	var early, tags []string
	// A publication that is a moment ahead may only show that two clocks differ.
	soon := time.Now().Add(time.Minute)
	for _, v := range sample {
		if v.Enabled && v.PublishedAt.After(soon) && v.AvailableFrom.IsZero() {
			early = append(early, v.ID)
		}
		tags = append(tags, strings.Join(v.Tags, ","))
	}
	if len(early) > 0 && m.Fields.AvailableFrom == "" {
		rec.add(Warning, "available_from", fmt.Sprintf("To hide them until then, set videos.fields.available_from to %s.", m.Fields.WithDefaults().PublishedAt),
			"the publication time of %s lies ahead, and nothing keeps them out of recall and feeds: %s", count(len(early), "sampled video"), listSome(early))
	}
	if separator, _ := videos.LikelySeparator(tags); separator != "" && m.TagSeparator == "" {
		example := tags[slices.IndexFunc(tags, func(text string) bool { return strings.Contains(text, separator) })]
		rec.add(Warning, "tag_separator", fmt.Sprintf(`Set videos.tag_separator to %q to split them there, or to "," if that is one tag.`, separator),
			"tags seem to be separated by %q, and are read as one, as in %.60q", separator, example)
	}
}
