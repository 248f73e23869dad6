package serve

import (
	"net/http"
	"time"

	"freshet/internal/features"
	"freshet/sinks/index"
	"freshet/window"
)

// Features has the routes that read the features of videos, authors and users from Redis.
type Features struct {
	Reader *features.Reader
	// Priors smooth the videos' rates.
	Priors index.Priors
	Now    func() time.Time
}

func (f *Features) Register(mux *http.ServeMux) {
	mux.Handle("GET /v1/videos/{id}", handler(f.video))
	mux.Handle("GET /v1/authors/{author_id}", handler(f.author))
	mux.Handle("GET /v1/users/{user_id}", handler(f.user))
	mux.Handle("POST /v1/features", handler(f.post))
}

func (f *Features) read(r *http.Request, q features.Request) (features.Answer, error) {
	ctx, cancel := backend(r)
	defer cancel()
	return f.Reader.Read(ctx, q, window.Minute(f.Now().UnixMilli()))
}

// video ignores any parameters, as it did in Freshet's first release.
func (f *Features) video(w http.ResponseWriter, r *http.Request) error {
	id, err := pathID(r, "id")
	if err != nil {
		return err
	}
	a, err := f.read(r, features.Request{Videos: []string{id}})
	if err != nil {
		return err
	}
	if a.Videos[0] == nil {
		return errNoVideo(id)
	}
	open := f.openVideo
	if f.Reader.Features.IsZero() && a.Videos[0].Imported == nil { // a deployment that uses no feature gets the answer that it always had
		open = openPlainVideo
	}
	write(w, http.StatusOK, closeAnswer(open(make([]byte, 0, 2048), a.Videos[0]), a.Since))
	return nil
}

func (f *Features) author(w http.ResponseWriter, r *http.Request) error {
	id, err := onlyPathID(r, "author_id")
	if err != nil {
		return err
	}
	a, err := f.read(r, features.Request{Authors: []string{id}})
	if err != nil {
		return err
	}
	write(w, http.StatusOK, closeAnswer(f.openAuthor(nil, &a.Authors[0]), a.Since))
	return nil
}

func (f *Features) user(w http.ResponseWriter, r *http.Request) error {
	id, err := onlyPathID(r, "user_id")
	if err != nil {
		return err
	}
	a, err := f.read(r, features.Request{Users: []string{id}, Profiles: true})
	if err != nil {
		return err
	}
	write(w, http.StatusOK, closeAnswer(f.openUser(nil, &a.Users[0], true), a.Since))
	return nil
}

func (f *Features) post(w http.ResponseWriter, r *http.Request) error {
	q, err := readFeaturesRequest(w, r)
	if err != nil {
		return err
	}
	ctx, cancel := backend(r)
	defer cancel()
	m := replyMemories.Get().(*replyMemory)
	defer replyMemories.Put(m)
	if err := f.Reader.ReadInto(ctx, q, window.Minute(f.Now().UnixMilli()), &m.answer); err != nil {
		return err
	}
	f.writeAll(w, q, &m.answer, m.piece[:0])
	return nil
}

// onlyPathID is pathID for a route that takes no parameters.
func onlyPathID(r *http.Request, name string) (string, error) {
	if r.URL.RawQuery != "" {
		return "", refuse(http.StatusBadRequest, "this route takes no parameters")
	}
	return pathID(r, name)
}
