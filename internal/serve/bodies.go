package serve

import (
	"io"
	"net/http"
	"time"
)

// Limits on reading a body only to throw it away.
const (
	discardBytes = 8 * maxBodyBytes
	discardFor   = time.Minute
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
	body := &watchedBody{ReadCloser: r.Body, coming: r.Header.Get("Expect") == ""}
	r.Body = body
	return &discarder{ResponseWriter: w, request: r, body: body}
}

// watchedBody knows whether more of a body is on its way.
type watchedBody struct {
	io.ReadCloser
	coming bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.coming = err != io.EOF
	return n, err
}

type discarder struct {
	http.ResponseWriter
	request *http.Request
	body    *watchedBody
}

func (d *discarder) WriteHeader(status int) {
	// The server goes by the type of its own body to decide whether the connection can be used again.
	d.request.Body = d.body.ReadCloser
	control, began := http.NewResponseController(d.ResponseWriter), time.Now()
	for left := discardBytes; d.body.coming && left > 0 && time.Since(began) < discardFor; left -= stepBytes {
		_ = control.SetReadDeadline(time.Now().Add(stepFor)) // both HTTP versions support it
		if _, err := io.CopyN(io.Discard, d.body, stepBytes); err != nil {
			break
		}
	}
	if d.body.coming && d.request.ProtoMajor == 1 {
		d.Header().Set("Connection", "close")
	}
	d.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (d *discarder) Unwrap() http.ResponseWriter { return d.ResponseWriter }

// uploadWindows gives an HTTP/2 connection a window as large as those of all its streams together.
// Otherwise requests that wait for memory would use it up, and block the ones that they are waiting for.
func uploadWindows() *http.HTTP2Config {
	const streams, window = 250, 256 << 10
	return &http.HTTP2Config{MaxConcurrentStreams: streams, MaxReceiveBufferPerStream: window, MaxReceiveBufferPerConnection: streams * window}
}
