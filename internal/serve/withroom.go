package serve

import "net/http"

const uploadBytes = 1

func (s *Server) withRoom(w http.ResponseWriter, r *http.Request, next func(http.ResponseWriter, *http.Request)) {
	next(w, r)
}
