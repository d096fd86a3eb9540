package tuples

import (
	"net/netip"
	"strings"
	"testing"
)

func TestCanonicalHost(t *testing.T) {
	for name, want := range map[string]string{
		"host:s":                        "host:s",
		"resource:s/Docs.Example":       "resource:s/Docs.Example",
		"host:s/Docs.Example./":         "host:s/docs.example",
		"host:s/db.example/05432":       "host:s/db.example/5432",
		"host:s/Bücher.example":         "host:s/xn--bcher-kva.example",
		"host:s/*.BÜCHER.example.":      "host:s/*.xn--bcher-kva.example",
		"host:s/*":                      "host:s/*",
		"host:s/LocalHost./3000":        "host:s/127.0.0.1/3000",
		"host:s/１２７.0.0.1":              "host:s/127.0.0.1",
		"host:s/[0:0::1]/22":            "host:s/[%3A%3A1]/22",
		"host:s/2001:DB8::1":            "host:s/[2001%3Adb8%3A%3A1]",
		"host:s/::ffff:10.0.0.1":        "host:s/10.0.0.1",
		"host:s/[64:ff9b::a00:1]/22":    "host:s/10.0.0.1/22",
		"host:s/db.example:5432":        "write host:s/db.example/5432",
		"host:s/db.example%3A5432":      "write host:s/db.example/5432",
		"host:s/[::1]:22":               "write host:s/[%3A%3A1]/22",
		"host:s/https://Docs.example/a": "write host:s/docs.example",
		"host:s/http://localhost:3000/": "write host:s/127.0.0.1/3000",
		"host:docs.example":             "names no server",
		"host:s/%BCe.example":           "names no host",
		"host:s/":                       "names no host",
		"host:s/docs.example/guide":     "its port is not",
		"host:s/docs.example/0":         "its port is not",
		"host:s/docs.example/65536":     "its port is not",
		"host:s/*/22":                   "takes none",
		"host:s/*.example/22":           "takes none",
		"host:s/*example.com":           "a wildcard is",
		"host:s/a.*.example":            "a wildcard is",
		"host:s/*.10.0.0.1":             "a wildcard is",
		"host:s/.example.com":           "not a plain name",
		"host:s/0x7f.1":                 "not a plain name",
		"host:s/2130706433":             "not a plain name",
		"host:s/[fe80::1%25eth0]":       "not a plain name",
		"host:s/10.0.0.0/8":             "range of addresses",
		"host:s/169.254.169.254/32":     "range of addresses",
	} {
		got, err := CanonicalHost(name)
		if err != nil {
			if strings.HasPrefix(want, "host:") || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: %v, want %s", name, err, want)
			}
		} else if again, _ := CanonicalHost(got); got != want || again != got || ValidateObject(got) != nil {
			t.Errorf("%s gives %s and then %s, want %s", name, got, again, want)
		}
	}
}

func TestTheAncestryOfAHost(t *testing.T) {
	for object, want := range map[string]string{
		"host:s/a.b.example/443": "host:s/a.b.example host:s/*.b.example host:s/*.example host:s/* host:s",
		"host:s/*.b.example":     "host:s/*.example host:s/* host:s",
		"host:s/db":              "host:s/* host:s",
		"host:s/*":               "host:s",
		"host:s/203.0.113.7/22":  "host:s/203.0.113.7 host:s/* host:s",
		"host:s/127.0.0.1/3000":  "host:s/127.0.0.1 server:s",
		"host:s/[%3A%3A1]":       "server:s",
		"host:s":                 "",
		"host:s/Not.Canonical":   "",
	} {
		var above []string
		below := object
		for _, link := range Ancestry(object) {
			if link.Object != below || link.Validate() != nil {
				t.Errorf("%s: %s does not go on from %s", object, link.Key, below)
			}
			above, below = append(above, link.User), link.User
		}
		if got := strings.Join(above, " "); got != want {
			t.Errorf("%s: got %s, want %s", object, got, want)
		}
	}
}

func TestPublicAddress(t *testing.T) {
	for addresses, want := range map[string]bool{
		"203.0.113.7 100.63.255.255 100.128.0.0 172.32.0.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107": true,

		"127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 192.168.0.1 169.254.169.254 100.64.0.1 100.100.100.200": false,
		"168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255":                                       false,
		":: ::1 fe80::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:0:10.0.0.1":       false,
		"64:ff9b::a9fe:a9fe 64:ff9b:1::a00:1 2002:a00:1:: 2001::1":                                                       false,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if PublicAddress(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: want public = %v", address, want)
			}
		}
	}
}
