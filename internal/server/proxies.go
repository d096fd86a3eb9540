package server

import "net/http"

// withClientAddress gives a handler the address of the client behind a trusted proxy as the request's RemoteAddr.
func (s *Server) withClientAddress(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if address := s.Service.Identity().ClientAddress(r.RemoteAddr, r.Header); address != r.RemoteAddr {
			r = r.WithContext(r.Context()) // a copy, since a handler must not change its request
			r.RemoteAddr = address
		}
		next.ServeHTTP(w, r)
	}
}
