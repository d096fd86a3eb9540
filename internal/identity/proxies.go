// This file finds a client's address behind the proxies that the config trusts.

package identity

import (
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// proxies are the config's trusted_proxies.
type proxies struct {
	ranges  []netip.Prefix
	log     *slog.Logger
	warning rate.Sometimes
}

func newProxies(ranges []netip.Prefix, log *slog.Logger) *proxies {
	return &proxies{ranges: ranges, log: log, warning: rate.Sometimes{Interval: time.Hour}}
}

// ClientAddress returns where a request comes from: its peer or, if that is a trusted proxy, the address that it forwards.
func (a *Authenticator) ClientAddress(remote string, header http.Header) string {
	return a.proxies.clientAddress(remote, header)
}

// clientAddress reads X-Forwarded-For from the right. Each proxy appends its own peer, so all that is
// left of the first hop that is not trusted may be made up. A hop that is no address ends the search at the proxy that wrote it.
func (p *proxies) clientAddress(remote string, header http.Header) string {
	lines := header["X-Forwarded-For"]
	if lines == nil && header["Forwarded"] == nil && header["X-Real-Ip"] == nil {
		return remote
	}
	if peer, _ := parseAddress(remote); !p.trusts(peer) {
		p.warning.Do(func() {
			p.log.Warn("a peer that is not in trusted_proxies sent a forwarded address, which is ignored: if it is your proxy, list it there, "+
				"or all its clients share one address in the audit log and one allowance of failed logins", "peer", peer)
		})
		return remote
	}
	client := remote
	for _, hop := range slices.Backward(strings.Split(strings.Join(lines, ","), ",")) {
		address, ok := parseAddress(strings.TrimSpace(hop))
		if !ok {
			break
		}
		if client = address.String(); !p.trusts(address) {
			break
		}
	}
	return client
}

func (p *proxies) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// parseAddress reads an IP address, with or without a port. It drops an IPv6 zone, which may be any text.
func parseAddress(text string) (_ netip.Addr, ok bool) {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	address, err := netip.ParseAddr(text)
	if err != nil {
		var withPort netip.AddrPort
		withPort, err = netip.ParseAddrPort(text)
		address = withPort.Addr()
	}
	return address.WithZone("").Unmap(), err == nil
}
