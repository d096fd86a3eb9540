package tuples

import (
	"slices"
	"strings"
	"testing"
)

// A host has one spelling, which every way of writing it down keeps, and no wildcard covers an address that is not public.
func FuzzHost(f *testing.F) {
	for _, seed := range []string{"Bücher.example.:443", "[::ffff:192.0.2.1]:80", "64:ff9b::a00:1", "*.Example.com", "localhost", "\xbce.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := ParseHost(text)
		if err != nil {
			return
		}
		if again, err := ParseHost(h.String()); err != nil || again != h {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, h, again, err)
		}
		if server, again, err := SplitHost(h.Object("s")); err != nil || server != "s" || again != h {
			t.Fatalf("%q is %s, which reads back as %v, %v", text, h.Object("s"), again, err)
		}
		address, literal := h.Address()
		for _, above := range h.Covering() {
			domain, wildcard := strings.CutPrefix(above.Name, "*")
			if wildcard && (literal && !PublicAddress(address) || !strings.HasSuffix(h.Name, domain)) || !wildcard && !slices.Contains(h.Exact(), above) {
				t.Fatalf("%v covers %v", above, h)
			}
		}
	})
}
