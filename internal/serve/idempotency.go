package serve

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

const maxKeyBytes = 255

var (
	// quotedKey is a string of RFC 8941, which the IETF's draft of the header asks for. Most clients send a bareKey.
	quotedKey = regexp.MustCompile(`^"((?:[ !#-\[\]-~]|\\["\\])*)"$`)
	bareKey   = regexp.MustCompile(`^[!#-~][ -~]*$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// idempotencyKey returns the request's Idempotency-Key without its quotes, or "" if it has no such header.
func idempotencyKey(h http.Header) (string, error) {
	values := h.Values("Idempotency-Key")
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", refuse(http.StatusBadRequest, "the request has %d Idempotency-Key headers; send one", len(values))
	}
	var key string
	if m := quotedKey.FindStringSubmatch(values[0]); m != nil {
		key = unescape.Replace(m[1])
	} else if bareKey.MatchString(values[0]) {
		key = values[0]
	}
	if key == "" || len(key) > maxKeyBytes {
		return "", refuse(http.StatusBadRequest, "Idempotency-Key %.64q is not 1 to %d printable ASCII characters, bare or in double quotes; a UUID will do",
			values[0], maxKeyBytes)
	}
	return key, nil
}

// requestIDs gives ids to the events of a request that has an Idempotency-Key. They depend only on the key, the body and the
// event's place, so every process gives a retry the same ids, and aggregate drops the copies. A retry may reach another
// release, so the ids can never change.
type requestIDs struct {
	prefix string
	id     []byte
}

func newRequestIDs(key string, body []byte) *requestIDs {
	digest := sha256.Sum256(body)
	digest = sha256.Sum256(append(digest[:], key...))
	return &requestIDs{prefix: base64.RawURLEncoding.EncodeToString(digest[:12])}
}

// of returns the id of a video in a record, which is valid until the next call.
func (r *requestIDs) of(record, video int) []byte {
	r.id = strconv.AppendInt(append(r.id[:0], r.prefix...), int64(record), 36)
	if video > 0 {
		r.id = strconv.AppendInt(append(r.id, '.'), int64(video), 36)
	}
	return r.id
}
