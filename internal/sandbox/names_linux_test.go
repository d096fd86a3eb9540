package sandbox

import (
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// An answer holds only a made-up address, which leads back to the name that was asked for.
func FuzzNameQuery(f *testing.F) {
	f.Add([]byte("\x00\x07\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01A\x07example\x00\x00\x01\x00\x01"))
	madeUp := netip.MustParsePrefix("198.18.0.0/15")
	f.Fuzz(func(t *testing.T, query []byte) {
		var n names
		n.addressOf("earlier.example")
		answer, ok := n.answer(query)
		if !ok {
			return
		}
		var m dnsmessage.Message
		if err := m.Unpack(answer); err != nil || !m.Response || len(m.Authorities)+len(m.Additionals) > 0 || (len(m.Answers) == 1) != (m.Questions[0].Type == dnsmessage.TypeA) {
			t.Fatalf("got %+v, %v", m, err)
		}
		for _, record := range m.Answers {
			address := netip.AddrFrom4(record.Body.(*dnsmessage.AResource).A)
			if asked := m.Questions[0].Name.String(); !madeUp.Contains(address) || n.nameOf(address)+"." != strings.ToLower(asked) {
				t.Fatalf("%q got %v, which stands for %q", asked, address, n.nameOf(address))
			}
		}
	})
}
