// Package console serves the web page on the admin port. Start with [Handler], and with page/app.js.
//
// The page holds no data: it asks the admin API, with a key that stays in its tab. No cookie opens
// anything, so no other site, and no other port of the same host, can act or read as the operator.
package console

import (
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
)

// Path is where the console is, on the admin port.
const Path = "/console/"

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page
var files embed.FS

// Link returns the path that logs in with a code. The code is in the fragment, which reaches no server, proxy log or link preview.
func Link(code string) string { return Path + "#login?code=" + code }

type door struct{ *service.Service }

// Handler serves [Path], and leaves all else to the admin API.
func Handler(s *service.Service, api http.Handler) http.Handler {
	c := door{s}
	page, _ := fs.Sub(files, "page") // the name is a constant
	mux := http.NewServeMux()
	mux.Handle("GET "+Path, http.StripPrefix(Path, http.FileServerFS(page)))
	mux.HandleFunc("POST "+Path+"login", c.redeem)
	mux.HandleFunc("GET "+Path+"issuers", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, c.Identity().BrowserIssuers())
	})
	mux.HandleFunc("GET "+Path+"oidc", c.toIssuer)
	mux.HandleFunc("GET "+Path+"callback", c.fromIssuer)
	own := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, 8<<10))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, Path):
			w.Header().Set("Content-Security-Policy", policy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Referrer-Policy", "no-referrer")
			w.Header().Set("Cache-Control", "no-store")
			own.ServeHTTP(w, r)
		case (path == "/" || path == "/console") && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, Path, http.StatusSeeOther)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

// A login is the answer to a code: a key, or why there is none.
type login struct {
	Key     string `json:"key,omitempty"`
	Message string `json:"message,omitempty"`
}

func (c door) redeem(w http.ResponseWriter, r *http.Request) {
	switch secret, err := c.RedeemConsoleCode(r.Context(), r.PostFormValue("code")); {
	case errors.Is(err, service.ErrNoCode):
		answer(w, http.StatusUnauthorized, login{Message: "This link has been used, or has expired. `toolgate console` prints a new one."})
	case identity.Refused(err):
		answer(w, http.StatusForbidden, login{Message: "Not logged in: " + err.Error()})
	case err != nil:
		answer(w, http.StatusServiceUnavailable, login{Message: "The login cannot be stored: see the server's log."})
	default:
		answer(w, http.StatusOK, login{Key: secret})
	}
}

// toIssuer trusts the request for the callback's host: the issuer sends a browser back only to one that is registered.
func (c door) toIssuer(w http.ResponseWriter, r *http.Request) {
	callback := url.URL{Scheme: "http", Host: r.Host, Path: Path + "callback"}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		callback.Scheme = "https"
	}
	switch err := c.Identity().BeginBrowserLogin(w, r, r.FormValue("issuer"), callback.String(), ""); {
	case errors.Is(err, identity.ErrUnavailable):
		loginFailed(w, http.StatusServiceUnavailable, err.Error())
	case err != nil:
		loginFailed(w, http.StatusBadRequest, err.Error())
	}
}

func (c door) fromIssuer(w http.ResponseWriter, r *http.Request) {
	var code string
	caller, _, err := c.Identity().FinishBrowserLogin(r)
	if err == nil {
		code, err = c.PersonCode(caller)
	}
	switch {
	case identity.Refused(err):
		loginFailed(w, http.StatusUnauthorized, err.Error())
	case err != nil:
		loginFailed(w, http.StatusServiceUnavailable, c.Report(err).Message)
	default:
		http.Redirect(w, r, Link(code), http.StatusSeeOther)
	}
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // the browser has gone
}
