package arguments

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/config"
)

func addressesIn(text string) (addresses []netip.Addr) {
	for address := range strings.FieldsSeq(text) {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	return addresses
}

// This machine and its resolver are made up, so nothing is looked up or dialled.
func TestWhatAMappingAdmits(t *testing.T) {
	const unlisted = "does not have it"
	c := &config.Config{
		AdminListen: "0.0.0.0:0",
		Database:    "postgres://gate@pg.corp:5432,127.0.0.1:5433,gone.corp:5435/gate?sslmode=disable",
		OpenFGA:     &config.OpenFGA{URL: "http://10.0.0.8:8081"},
		Servers: map[string]*config.Server{
			"hosted": {URL: "https://MCP.example/mcp"}, "inner": {URL: "https://mcp.corp/mcp"}, "near": {URL: "http://localhost:9000/mcp"},
			"gone": {URL: "https://gone.corp"}, "silent": {URL: "https://silent.corp:8443"},
		},
	}
	names := map[string]string{"pg.corp": "10.0.0.5", "mcp.example": "203.0.113.9", "mcp.corp": "10.0.0.9"}
	resolve := func(_ context.Context, host string, _ uint16) ([]netip.Addr, error) {
		if _, err := netip.ParseAddr(host); err == nil {
			return addressesIn(host), nil
		} else if names[host] == "" {
			return nil, &net.DNSError{Name: host, IsNotFound: host == "gone.corp"}
		}
		return addressesIn(names[host]), nil
	}
	for _, row := range []struct {
		mapping, host      string
		port               uint16
		addresses, refusal string
	}{
		{"", "a.example", 443, "", unlisted},
		{"A.example.", "a.EXAMPLE", 22, "203.0.113.1", ""},
		{"a.example:443", "a.example", 80, "", "add a.example:80"},
		{"a.example", "b.a.example", 443, "", unlisted},
		{"*.a.example", "c.b.a.example", 443, "", ""},
		{"*.a.example", "a.example", 443, "", unlisted},
		{"*.a.example", "ba.example", 443, "", unlisted},
		{"*", "203.0.113.1", 443, "", ""},
		{"*", "a.example", 443, "64:ff9b::cb00:7101", ""},
		{"*", "0x7f.1", 80, "", "not a plain name"},
		{"*", "*.example", 80, "", "not a plain name"},
		{"*", strings.Repeat("a.", 125) + "b", 80, "", "too long"},

		{"*", "localhost", 3000, "", unlisted},
		{"*", "0.0.0.0", 3000, "", unlisted},
		{"*", "169.254.169.254", 80, "", unlisted},
		{"*", "::ffff:10.0.0.1", 80, "", unlisted},
		{"*", "a.example", 80, "203.0.113.1 127.0.0.1", unlisted},
		{"*", "a.example", 80, "64:ff9b::a9fe:a9fe", unlisted},
		{"*.example", "a.example", 80, "100.64.0.1", unlisted},
		{"*", "198.51.100.2", 80, "", unlisted},
		{"*", "a.example", 80, "198.51.100.2", unlisted},
		{"10.0.0.1", "a.example", 80, "10.0.0.1", unlisted},
		{"* 10.0.0.1:80", "a.example", 80, "10.0.0.1", ""},
		{"db.corp:3306", "db.corp", 3306, "10.0.0.1 fd00::1", ""},
		{"localhost:3000", "127.0.0.1", 3000, "127.0.0.1", ""},
		{"[::1]:3000", "::1", 3000, "", ""},

		{"localhost", "localhost", 8080, "", "admin port"},
		{"127.0.0.2", "127.0.0.2", 8080, "", "admin port"},
		{"::1", "::1", 8080, "", "admin port"},
		{"0.0.0.0", "0.0.0.0", 8080, "", "admin port"},
		{"me.example", "me.example", 8080, "198.51.100.2", "admin port"},
		{"localhost", "localhost", 0, "", "admin port"},
		{"10.0.0.1", "10.0.0.1", 8080, "", ""},
		{"localhost", "localhost", 8082, "", "gRPC port"},
		{"me.example", "me.example", 8082, "198.51.100.2", "gRPC port"},
		{"10.0.0.1", "10.0.0.1", 8082, "", ""},
		{"pg.corp", "pg.corp", 5432, "", "database"},
		{"10.0.0.5", "10.0.0.5", 5432, "", "database"},
		{"10.0.0.5", "10.0.0.5", 5434, "", ""},
		{"198.51.100.2", "198.51.100.2", 5433, "", "database"},
		{"fga.corp", "fga.corp", 8081, "::ffff:10.0.0.8", "OpenFGA"},
		{"*", "mcp.example", 443, "", "upstream hosted"},
		{"*", "www.example", 443, "203.0.113.9", ""},
		{"alias.corp", "alias.corp", 443, "10.0.0.9", "upstream inner"},
		{"alias.corp", "alias.corp", 443, "10.0.0.10", ""},
		{"::1", "::1", 9000, "", "upstream near"},
		{"10.0.0.1", "10.0.0.1", 8443, "", "cannot be told apart"},
		{"*", "www.example", 8443, "", ""},
		{"*", "www.example", 8443, "203.0.113.1", ""},
		{"10.0.0.1", "10.0.0.1", 5435, "", "cannot be told apart from the gate's database"},
	} {
		s, err := NewServer(c, &config.Server{Name: "s", Command: "s", Sandbox: &config.Sandbox{Hosts: strings.Fields(row.mapping)}})
		if err != nil {
			t.Fatal(err)
		}
		s.AdminAddress, s.GRPCAddress = func() string { return "http://[::]:8080" }, "127.0.0.1:8082"
		s.network.resolve = resolve
		s.network.interfaces = func() ([]net.Addr, error) { return []net.Addr{&net.IPNet{IP: net.ParseIP("198.51.100.2")}}, nil }
		err = s.MappingAdmits(Destination{Host: row.host, Port: row.port, Addresses: addressesIn(row.addresses)})
		if (err == nil) != (row.refusal == "") || !strings.Contains(fmt.Sprint(err), row.refusal) {
			t.Errorf("%+v: %v", row, err)
		}
	}
}

func TestWhatAHostCheckReads(t *testing.T) {
	for value, want := range map[string]string{
		"HTTPS://Docs.Example./a?b=@c":     "docs.example 443",
		"http://docs.example?q":            "docs.example 80",
		"postgres://me:p%40ss@db.example/": "db.example 5432",
		"wss://[::1]:8443/":                "[::1] 8443",
		"odd+scheme://a.example":           "a.example 0",
		"localhost:6379":                   "127.0.0.1 6379",

		"docs.example": "", "/etc/passwd": "", "file://docs.example/etc/passwd": "", "git+file://docs.example/a": "", "https:///a": "",
		"javascript://docs.example/%0aalert(1)": "", "view-source:https://docs.example": "", "https:docs.example": "", "\thttps://docs.example": "",
		`https://a.example\@b.example`: "", `https://a.example\.b.example`: "", "https://a.example#@b.example": "", "postgres://a.example?@b.example/": "",
		"https://a@b@c.example": "", "postgres://a.example,b.example/": "", "https://%61.example": "", "http://0177.0.0.1": "", "http://::1:80/": "",
		"http://a.example:0": "", "://a.example": "",
	} {
		got := ""
		if to, err := readDestination(value); err == nil {
			got = fmt.Sprint(to.Host, " ", to.Port)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}
