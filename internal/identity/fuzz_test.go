package identity

import (
	"encoding/base64"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"testing"
)

// Nothing that a client writes in X-Forwarded-For changes the address that a trusted proxy appends.
func FuzzForwardedAddress(f *testing.F) {
	f.Add("10.0.0.2, [::ffff:10.0.0.3]:80,fe80::1%zone")
	p := newProxies([]netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, slog.New(slog.DiscardHandler))
	f.Fuzz(func(t *testing.T, claimed string) {
		from := func(peer string, lines ...string) string {
			return p.clientAddress(peer, http.Header{"X-Forwarded-For": lines})
		}
		const proxy, client = "10.0.0.1:1", "192.0.2.7"
		for _, got := range []string{from(proxy, claimed+", "+client), from(proxy, claimed, client+",10.0.0.2"), from(client, claimed)} {
			if got != client {
				t.Errorf("with %q, the client is %q", claimed, got)
			}
		}
		got := from(proxy, claimed)
		if address, err := netip.ParseAddr(got); got != proxy && (err != nil || address.Zone() != "") {
			t.Errorf("%q gives %q, which is no plain address", claimed, got)
		}
	})
}

// The claims that are verified are those that the caller is then made from.
func FuzzTokenClaims(f *testing.F) {
	f.Add(`{"alg":"RS256","typ":"at+JWT"}`, `{"iss":"a","Iss":"b","sub":"\u0063","aud":["d"],"exp":1e9}`)
	f.Add(`{"alg":"none"}`, `{"sub":1}`)
	f.Fuzz(func(t *testing.T, header, payload string) {
		encode := base64.RawURLEncoding.EncodeToString
		token, err := parseToken(encode([]byte(header)) + "." + encode([]byte(payload)) + ".AA")
		if err != nil {
			if !errors.Is(err, ErrUnknown) {
				t.Fatal(err)
			}
			return
		}
		if token.Issuer != token.all.text("iss") || token.Subject != token.all.text("sub") || token.Expiry != nil && token.all["exp"] == nil {
			t.Fatalf("%s is read as %+v", payload, token.Claims)
		}
	})
}
