package serve

import (
	"net/http"
	"net/url"
	"strings"

	"freshet/internal/video"
)

// idMark may precede an id in a path, and is not part of the id. It is not valid UTF-8, so no id starts with it.
//
// Three ids need it. The router treats the id "/" as the end of the path, even when it is escaped as %2F. Both the router
// and browsers treat "." and ".." as relative path steps, even when they are escaped with %2E.
const idMark = "\xff"

// markIDs rewrites a path so that the router passes every id on unchanged. It touches only the routes of videos, authors and
// users, so a request that the guard has admitted cannot end up at a route with other access rules.
func markIDs(u *url.URL) {
	if u.RawPath == "" && !strings.Contains(u.Path, "/.") {
		return
	}
	// EscapedPath alone would turn %2F into a slash if the client left any other character unescaped.
	raw := u.RawPath
	if raw == "" {
		raw = u.EscapedPath()
	}
	if !strings.HasPrefix(raw, "/v1/videos/") && !strings.HasPrefix(raw, "/v1/authors/") && !strings.HasPrefix(raw, "/v1/users/") {
		return
	}
	plain, escaped := strings.Split(raw, "/"), []string{}
	for i, segment := range plain {
		plain[i], _ = url.PathUnescape(segment) // cannot fail: the server has already parsed the whole path
		if plain[i] == "/" || plain[i] == "." || plain[i] == ".." {
			plain[i] = idMark + plain[i]
		}
		escaped = append(escaped, url.PathEscape(plain[i]))
	}
	u.Path, u.RawPath = strings.Join(plain, "/"), strings.Join(escaped, "/")
}

// pathID returns the id in the named part of the path.
func pathID(r *http.Request, name string) (string, error) {
	id := strings.TrimPrefix(r.PathValue(name), idMark)
	return id, badRequest(video.CheckID(name, id))
}
