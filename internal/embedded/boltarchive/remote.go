package boltarchive

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"freshet/internal/embedded/rpc"
	"freshet/internal/video"
	"freshet/sinks/archive"
)

// An entry has two ids of at most 256 bytes each, so maxCallEntries of them fit well within maxCallBytes.
const (
	maxCallEntries = 16 << 10
	maxCallBytes   = 16 << 20
)

// call and reply travel as gob. Each method uses the fields it needs.
type call struct {
	Method        string
	User, VideoID string
	At            int64
	List          video.List
	Limit         int
	Entries       []archive.Entry
	From          []byte
}

type reply struct {
	Error   string
	History archive.History
	Page    page
}

// Handler serves the archive to each Client that has the same token. Listen on loopback only.
func Handler(a *Archive, token string) http.Handler {
	return rpc.Handler(token, maxCallBytes, a.answer)
}

func (a *Archive) answer(ctx context.Context, c call) (r reply) {
	var err error
	switch c.Method {
	case "put":
		err = a.Put(ctx, c.Entries)
	case "erase":
		err = a.Erase(ctx, c.User, c.At)
	case "load":
		r.History, err = a.Load(ctx, c.User, c.List, c.Limit)
	case "get":
		r.History, err = a.Get(ctx, c.User, c.VideoID)
	case "cells":
		r.Page, err = a.page(ctx, c.From)
	case "scan": // Freshet's first release asks for this, and expects no delete marker and no erasure
		r.Page, err = a.page(ctx, c.From)
		r.Page.Entries = slices.DeleteFunc(r.Page.Entries, func(e archive.Entry) bool { return e.Deleted })
	default:
		err = fmt.Errorf("unknown method %q", c.Method)
	}
	if err != nil {
		return reply{Error: err.Error()}
	}
	return r
}

// Client is an archive.Archive that forwards its calls to the process that has the file open.
// Closing it leaves the file open in that process.
type Client struct{ *rpc.Client[call, reply] }

// NewClient returns a client of the Handler at a host:port. It does no I/O.
func NewClient(addr, token string) *Client {
	return &Client{rpc.NewClient[call, reply](addr, token)}
}

// Put implements archive.Archive.
func (c *Client) Put(ctx context.Context, entries []archive.Entry) error {
	if err := archive.CheckEntries(entries); err != nil {
		return err
	}
	for part := range slices.Chunk(entries, maxCallEntries) {
		if _, err := c.do(ctx, call{Method: "put", Entries: part}); err != nil {
			return err
		}
	}
	return nil
}

// Erase implements archive.Archive.
func (c *Client) Erase(ctx context.Context, user string, at int64) error {
	_, err := c.do(ctx, call{Method: "erase", User: user, At: at})
	return err
}

// Load implements archive.Archive.
func (c *Client) Load(ctx context.Context, user string, list video.List, limit int) (archive.History, error) {
	r, err := c.do(ctx, call{Method: "load", User: user, List: list, Limit: limit})
	return r.History, err
}

// Get implements archive.Archive.
func (c *Client) Get(ctx context.Context, user, videoID string) (archive.History, error) {
	r, err := c.do(ctx, call{Method: "get", User: user, VideoID: videoID})
	return r.History, err
}

// Scan implements archive.Archive, with one reader.
func (c *Client) Scan(ctx context.Context, _ int, visit func(archive.Entry) error) error {
	return scan(func(from []byte) (page, error) {
		r, err := c.do(ctx, call{Method: "cells", From: from})
		return r.Page, err
	}, visit)
}

func (c *Client) do(ctx context.Context, in call) (reply, error) {
	out, err := c.Do(ctx, in)
	if err != nil {
		return reply{}, fmt.Errorf("%s on the embedded archive: %w", in.Method, err)
	}
	if out.Error != "" {
		return reply{}, errors.New(out.Error)
	}
	return out, nil
}
