package console_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
)

// A proxy is the network between a browser and the admin port, for a test to slow down, break and watch.
// Its methods pick requests by how they start, such as "POST /admin/approvals/". The empty prefix picks all.
type proxy struct {
	// URL takes the place of the admin port's.
	URL string

	mu     sync.Mutex
	seen   []string
	faults []fault
	mended chan struct{}
}

// A fault serves the requests that start with its prefix. It may pass them on to next.
type fault struct {
	prefix string
	serve  func(w http.ResponseWriter, r *http.Request, next http.Handler)
}

func startProxy(t *testing.T, admin string) *proxy {
	t.Helper()
	target, err := url.Parse(admin)
	must(t, err)
	next := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
	}}
	p := &proxy{mended: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := p.record(r); f != nil {
			f.serve(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	server.Config.SetKeepAlivesEnabled(false) // a browser repeats a request that fails on a connection that it has used before
	t.Cleanup(func() { p.mend(); server.CloseClientConnections(); server.Close() })
	p.URL = server.URL
	return p
}

// record counts a request, and returns the newest fault that picks it, or nil.
func (p *proxy) record(r *http.Request) (picked *fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	request := r.Method + " " + r.URL.RequestURI()
	p.seen = append(p.seen, request)
	for _, f := range p.faults {
		if strings.HasPrefix(request, f.prefix) {
			picked = &f
		}
	}
	return picked
}

// count returns how many requests have arrived, whatever became of them.
func (p *proxy) count(prefix string) (n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, request := range p.seen {
		if strings.HasPrefix(request, prefix) {
			n++
		}
	}
	return n
}

func (p *proxy) add(prefix string, serve func(http.ResponseWriter, *http.Request, http.Handler)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, fault{prefix, serve})
}

// hang holds requests until [proxy.mend], and then passes them on.
func (p *proxy) hang(prefix string) {
	mended := p.mended
	p.add(prefix, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-mended
		next.ServeHTTP(w, r)
	})
}

// drop cuts the connection of requests, which never reach the gate.
func (p *proxy) drop(prefix string) {
	p.add(prefix, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
}

// dropAnswer cuts the connection of requests once the gate has acted on them.
func (p *proxy) dropAnswer(prefix string) {
	p.add(prefix, func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
}

// mend ends every fault.
func (p *proxy) mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.mended)
	p.faults, p.mended = nil, make(chan struct{})
}
