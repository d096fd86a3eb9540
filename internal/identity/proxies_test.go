package identity_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestTheClientIsTheRightmostHopThatIsNotTrusted(t *testing.T) {
	t.Parallel()
	a, err := identity.New(&config.Config{TrustedProxies: []string{"10.0.0.0/24", "2001:db8::1", "fe80::/64"}}, identity.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const proxy = "10.0.0.1:1"
	for _, c := range []struct{ peer, lines, want string }{
		{"192.0.2.1:1", "192.0.2.9", "192.0.2.1:1"},
		{"@", "192.0.2.9", "@"},
		{proxy, "192.0.2.9", "192.0.2.9"},
		{proxy, "198.51.100.1, 192.0.2.9,10.0.0.2", "192.0.2.9"},
		{proxy, "198.51.100.1\n192.0.2.9\n10.0.0.2", "192.0.2.9"},
		{proxy, "10.0.0.3, 192.0.2.9", "192.0.2.9"},
		{proxy, "10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{proxy, "junk, 192.0.2.9:443", "192.0.2.9"},
		{proxy, "192.0.2.9, unknown", proxy},
		{proxy, "192.0.2.9, unknown, 10.0.0.2", "10.0.0.2"},
		{proxy, "192.0.2.9,", proxy},
		{proxy, "", proxy},
		{proxy, "[2001:DB8::9]:443, [2001:db8::1]", "2001:db8::9"},
		{proxy, "2001:db8::9%any text", "2001:db8::9"},
		{"[::ffff:10.0.0.1]:1", "::ffff:192.0.2.9, ::ffff:10.0.0.2", "192.0.2.9"},
		{"[fe80::1%eth0]:1", "192.0.2.9", "192.0.2.9"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": strings.Split(c.lines, "\n")}}
		if got := a.ClientAddress(r.RemoteAddr, r.Header); got != c.want {
			t.Errorf("%q from %s: got %s, want %s", c.lines, c.peer, got, c.want)
		}
	}
}

func TestTrustedProxiesTakesOnlyAddressesOfSomePeers(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string]string{"nginx": "CIDR ranges", "10.0.0.1:80": "CIDR ranges", "0.0.0.0/0": "every client", "::/0": "every client"} {
		_, err := config.Load(testkit.WriteFile(t, t.TempDir(), "toolgate.yaml", fmt.Sprintf("trusted_proxies: [%q]", entry)))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", entry, err)
		}
	}
}

func forwarded(address, key string) http.Header {
	return http.Header{"X-Forwarded-For": {address}, "X-Api-Key": {key}}
}

func TestBothPortsRecordTheAddressThatATrustedProxyForwards(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	wantRemote := func(want string) {
		t.Helper()
		for _, url := range []string{k.Gate + "/mcp", k.Admin + "/stores"} {
			before, header := len(k.Records(audit.Decision)), forwarded("192.0.2.9", "wrong")
			header.Set("Content-Type", "application/json")
			post(t, url, initialize, header)
			if added := k.Records(audit.Decision)[before:]; len(added) != 1 || !strings.HasPrefix(added[0].Remote, want) {
				t.Errorf("%s: recorded %+v, want %s", url, added, want)
			}
		}
		if warnings := strings.Count(k.Logged(), "not in trusted_proxies"); warnings != 1 {
			t.Errorf("%d warnings", warnings)
		}
	}
	wantRemote("127.0.0.1:")
	if err := os.WriteFile(k.File, []byte("trusted_proxies: [127.0.0.1]"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := k.Reload(); err != nil {
		t.Fatal(err)
	}
	wantRemote("192.0.2.9")
}

// flood sends requests until one is throttled.
func flood(t *testing.T, k *servertest.Kit, header func(i int) http.Header) {
	t.Helper()
	for i := 0; statusOf(t, k, header(i)) != http.StatusTooManyRequests; i++ {
		if i > 5000 {
			t.Fatal("never throttled")
		}
	}
}

func TestAStaleKeyDoesNotKeepOthersAtItsAddressFromLoggingIn(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	flood(t, k, func(int) http.Header { return forwarded("192.0.2.1", "stale") })
	for i := range 150 {
		statusOf(t, k, forwarded("192.0.2.1", "stale"))
		if status := statusOf(t, k, forwarded("192.0.2.2", fmt.Sprint("expired", i))); i < 50 && status != http.StatusUnauthorized {
			t.Fatalf("another client's expired token: status %d", status)
		}
	}
	flood(t, k, func(i int) http.Header { return forwarded(fmt.Sprint("192.0.2.", i%256), fmt.Sprint("guess", i)) })
	before := len(k.Records(audit.Decision))
	for range 150 {
		if status := statusOf(t, k, http.Header{}); status != http.StatusUnauthorized {
			t.Fatalf("a client with no token: status %d", status)
		}
	}
	if len(k.Records(audit.Decision)) == before+150 {
		t.Error("requests with no token are all recorded")
	}
}

func TestEachForwardedAddressHasItsOwnAllowance(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "trusted_proxies: [127.0.0.0/8]")
	flood(t, k, func(i int) http.Header { return forwarded(fmt.Sprintf("2001:db8::%x", i), fmt.Sprint("guess", i)) })
	throttled := 0
	for i := range 20 {
		if statusOf(t, k, forwarded(fmt.Sprint("192.0.2.", i), "wrong")) != http.StatusUnauthorized {
			throttled++
		}
	}
	if throttled > 5 { // one address in 256 shares the flood's allowance
		t.Errorf("%d of 20 other addresses are throttled", throttled)
	}
}
