package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"
	"unicode/utf8"
)

// readMembers returns the members of the JSON object in a request's body, or nil if that is some other JSON value.
// shape tells a client that sent no JSON what to send.
func readMembers(w http.ResponseWriter, r *http.Request, limit int64, shape string) (members map[string]json.RawMessage, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is too large; the limit is %d bytes", limit)
	} else if err != nil {
		return nil, badRequest(err)
	} else if !utf8.Valid(body) {
		return nil, refuse(http.StatusBadRequest, "the body is not valid UTF-8")
	}
	err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &members)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, refuse(http.StatusBadRequest, "the body is not JSON at byte %d: %v; %s", syntax.Offset, err, shape)
	}
	return members, nil
}

// These limit how much of an unwanted body is read and thrown away.
const (
	discardBytes   = 8 * maxBodyBytes
	discardTimeout = time.Minute
)

// discardUnread returns a writer that reads the rest of the request's body before it answers.
//
// Closing a connection with data unread resets it. A client that is still sending then sees a broken
// pipe in place of the answer, and cannot tell that nothing was written or what to do about it.
func discardUnread(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if r.ContentLength == 0 || r.ContentLength > discardBytes {
		return w
	}
	// A client that sent Expect holds its body back until the first read asks for it.
	body := &watchedBody{ReadCloser: r.Body, pending: r.Header.Get("Expect") == ""}
	r.Body = body
	return &discarder{ResponseWriter: w, request: r, body: body}
}

// watchedBody tracks whether the client is still sending the body.
type watchedBody struct {
	io.ReadCloser
	pending bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.pending = err != io.EOF
	return n, err
}

type discarder struct {
	http.ResponseWriter
	request *http.Request
	body    *watchedBody
}

func (d *discarder) WriteHeader(status int) {
	// Restore the original body: net/http inspects its type to decide whether the connection can be reused.
	d.request.Body = d.body.ReadCloser
	control, began := http.NewResponseController(d.ResponseWriter), time.Now()
	for left := discardBytes; d.body.pending && left > 0 && time.Since(began) < discardTimeout; left -= stepBytes {
		_ = control.SetReadDeadline(time.Now().Add(stepTimeout)) // both HTTP versions support it
		if _, err := io.CopyN(io.Discard, d.body, stepBytes); err != nil {
			break
		}
	}
	if d.body.pending && d.request.ProtoMajor == 1 {
		d.Header().Set("Connection", "close")
	}
	d.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (d *discarder) Unwrap() http.ResponseWriter { return d.ResponseWriter }

// http2Config makes a connection's flow-control window as large as those of all its streams together. Otherwise uploads that
// wait for memory would use up the window, and block the uploads that they are waiting for.
func http2Config() *http.HTTP2Config {
	const streams, window = 250, 256 << 10
	return &http.HTTP2Config{MaxConcurrentStreams: streams, MaxReceiveBufferPerStream: window, MaxReceiveBufferPerConnection: streams * window}
}
