package serve

import (
	"net/http"
	"testing"
)

type twoIDs struct{}

func (twoIDs) Register(mux *http.ServeMux) {
	mux.Handle("GET /v1/users/{a}/history/{b}", handler(func(w http.ResponseWriter, r *http.Request) error {
		a, _ := pathID(r, "a")
		b, _ := pathID(r, "b")
		return reply(w, []string{a, b})
	}))
}

// curl and browsers leave some characters unescaped that Go's client does not.
func TestAnEscapedSlashStaysInItsIDBesideUnescapedCharacters(t *testing.T) {
	s := guarded(t, withTokens)
	s.Mount(nil, twoIDs{})
	for path, want := range map[string]string{
		"/v1/users/é/history/a%2Fb": `["é","a/b"]`,
		"/v1/users/%2F/history/a|b": `["/","a|b"]`,
		"/v1/users/../history/^":    `["..","^"]`,
	} {
		if w := ask(s, "GET "+path, bearer+reader); w.Body.String() != want+"\n" {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
		expect(t, s, 401, "GET "+path)
	}
}
