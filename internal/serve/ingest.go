package serve

import (
	"context"
	"net/http"
	"time"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sinks/topics/catalog"
	"freshet/sources/events"
	"freshet/sources/videos"
)

// Ingest has the routes that write events and videos to Kafka.
type Ingest struct {
	Log      *kafka.Log
	Counters video.Counters
	// Mapping gives the zone of times that state none.
	Mapping events.Mapping
	// Videos gives the filterable attrs and the tag separator.
	Videos videos.Mapping
	Now    func() time.Time
	// CatalogReadOnly is set when the catalogue comes from MySQL, through its binlog or through change records.
	CatalogReadOnly bool

	uploads *uploads
}

func (in *Ingest) Register(mux *http.ServeMux) {
	in.uploads = newUploads()
	mux.Handle("POST /v1/events", handler(in.postEvents))
	post, remove := handler(in.postVideos), handler(in.deleteVideo)
	if in.CatalogReadOnly {
		post = func(http.ResponseWriter, *http.Request) error {
			return refuse(http.StatusConflict, "MySQL is the source of the catalogue: change the video there")
		}
		remove = post
	}
	mux.Handle("POST /v1/videos", post)
	mux.Handle("DELETE /v1/videos/{id}", remove)
}

func (in *Ingest) postVideos(w http.ResponseWriter, r *http.Request) error {
	decoder, err := videos.NewDecoder(in.Videos.Canonical())
	if err != nil {
		return err
	}
	return postLines(in.uploads, w, r, decoder.Decode, func(ctx context.Context, batch []video.Video) error {
		return catalog.PutVideos(ctx, in.Log, batch)
	})
}

func (in *Ingest) deleteVideo(w http.ResponseWriter, r *http.Request) error {
	id, err := pathID(r, "id")
	if err != nil {
		return err
	}
	ctx, cancel := backend(r)
	defer cancel()
	if err := catalog.DeleteVideo(ctx, in.Log, id); err != nil {
		return err
	}
	return reply(w, map[string]string{"deleted": id})
}
