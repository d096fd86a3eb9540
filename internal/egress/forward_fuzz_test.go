package egress

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/tuples"
)

// Whatever a sandbox writes, a company's proxy reads only requests for the allowed host, with the gate's login and no other.
func FuzzForwardedRequests(f *testing.F) {
	f.Add("GET http://other.example/a HTTP/1.1\r\nHost: other.example\r\nProxy-Authorization: x\r\n\r\nGET //other.example HTTP/1.0\r\n\r\n")
	f.Add("POST /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nTrailer: X\r\n\r\n1\r\na\r\n0\r\nX: y\r\n\r\n")
	f.Add("PUT /a HTTP/1.1\r\nContent-Length: 1\r\n\r\naCONNECT other.example:80 HTTP/1.1\r\n\r\n")
	p := &proxy{&url.URL{User: url.UserPassword("u", "p")}}
	f.Fuzz(func(t *testing.T, written string) {
		var sent bytes.Buffer
		_ = p.sendRequests(&sent, strings.NewReader(written), tuples.Host{Name: "allowed.example", Port: 80}) // it ends with an error, if only EOF
		for reader := bufio.NewReader(bytes.NewReader(sent.Bytes())); ; {
			r, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			if r.URL.Scheme != "http" || r.URL.Host != "allowed.example" || r.Method == http.MethodConnect || r.Method == http.MethodTrace ||
				!slices.Equal(r.Header["Proxy-Authorization"], []string{"Basic dTpw"}) {
				t.Fatalf("the proxy is sent %q", &sent)
			}
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
		}
	})
}
