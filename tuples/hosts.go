// The names that the gate gives to what a server connects to.

package tuples

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// AnyHost is the name that stands for every public host.
const AnyHost = "*"

// A Host is a host or one of its ports, or a wildcard for many hosts, in canonical form.
type Host struct {
	// Name is a name in lower-case ASCII, an IPv4 address, an IPv6 address in brackets, *.DOMAIN, or [AnyHost].
	Name string
	// Port is 0 for all ports. A wildcard has no other.
	Port uint16
}

// These errors do not quote the host, so that they can go into the audit log.
var (
	errHostName     = errors.New("its host is not a plain name or address")
	errPort         = errors.New("its port is not a number from 1 to 65535")
	errWildcard     = errors.New("a wildcard is * alone, or *. before a domain")
	errWildcardPort = errors.New("a wildcard covers all ports, so it takes none")
)

var (
	hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	plainName   = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	// A host that ends in a number is an IPv4 address to browsers and resolvers, however it is written.
	numbered = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// HostName returns a name or an address as a URL has it: in lower-case ASCII with no final dot, and an IPv6 address in brackets.
func HostName(host string) (string, error) {
	if address, err := netip.ParseAddr(host); err == nil && address.Zone() == "" {
		return addressName(address.Unmap()), nil
	}
	host, err := hostProfile.ToASCII(host)
	if err == nil {
		_, err = hostProfile.ToASCII(host) // it encodes some text, such as invalid UTF-8, into names that it then refuses
	}
	host = strings.TrimSuffix(host, ".")
	if _, notAddress := netip.ParseAddr(host); err != nil || !plainName.MatchString(host) || notAddress != nil && numbered.MatchString(host) {
		return "", errHostName
	}
	return host, nil
}

func addressName(address netip.Addr) string {
	if address.Is6() {
		return "[" + address.String() + "]"
	}
	return address.String()
}

// NewHost returns the host that a name or an address stands for. It takes no wildcard. The name localhost is 127.0.0.1.
func NewHost(name string, port uint16) (Host, error) {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") && strings.Contains(name, ":") {
		name = name[1 : len(name)-1]
	}
	name, err := HostName(name)
	if name == "localhost" {
		name = "127.0.0.1"
	}
	h := Host{name, port}
	if address, literal := h.Address(); literal {
		h = HostAt(address, port)
	}
	return h, err
}

// nat64 holds the IPv6 addresses that a gateway turns into the IPv4 address in their last four bytes.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// HostAt returns the host for an address. An IPv6 address that only wraps an IPv4 one is named as that.
func HostAt(address netip.Addr, port uint16) Host {
	if address = address.WithZone("").Unmap(); nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return Host{addressName(address), port}
}

// ParseHost reads NAME, NAME:PORT, *.DOMAIN or *. A name may be an address. Before a port, an IPv6 address needs brackets.
func ParseHost(text string) (Host, error) {
	if name, port, err := net.SplitHostPort(text); err == nil {
		return parseHost(name, port, true)
	}
	return parseHost(text, "", false)
}

func parseHost(name, port string, hasPort bool) (Host, error) {
	if !strings.Contains(name, "*") {
		number, err := strconv.ParseUint(port, 10, 16)
		if hasPort && (err != nil || number == 0) {
			return Host{}, errPort
		}
		return NewHost(name, uint16(number))
	}
	if hasPort {
		return Host{}, errWildcardPort
	}
	if name == AnyHost {
		return Host{Name: AnyHost}, nil
	}
	domain, err := HostName(strings.TrimPrefix(name, "*."))
	if _, literal := (Host{Name: domain}).Address(); err != nil || literal {
		return Host{}, errWildcard
	}
	return Host{Name: "*." + domain}, nil
}

// String returns the host as [ParseHost] reads it.
func (h Host) String() string {
	if h.Port == 0 {
		return h.Name
	}
	return fmt.Sprintf("%s:%d", h.Name, h.Port)
}

// Address returns the host's address, if it is named by one.
func (h Host) Address() (address netip.Addr, literal bool) {
	address, err := netip.ParseAddr(strings.Trim(h.Name, "[]"))
	return address, err == nil
}

// Hosts returns the object above all the hosts of a server.
func Hosts(server string) string { return "host:" + server }

// Object returns the host's object on a server.
func (h Host) Object(server string) string {
	object := Hosts(server) + "/" + Escape(h.Name)
	if h.Port == 0 {
		return object
	}
	return fmt.Sprintf("%s/%d", object, h.Port)
}

// SplitHost undoes [Host.Object].
func SplitHost(object string) (server string, h Host, err error) {
	server, rest, _ := strings.Cut(strings.TrimPrefix(object, "host:"), "/")
	name, port, hasPort := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
	if name, err = url.PathUnescape(name); err != nil {
		return server, h, errHostName
	}
	h, err = parseHost(name, port, hasPort)
	return server, h, err
}

// Exact returns the hosts that name h with no wildcard: its port, and then all its ports.
func (h Host) Exact() []Host { return slices.Compact([]Host{h, {Name: h.Name}}) }

// Covering returns h and all that covers it, narrowest first. No wildcard covers an address that is not public.
func (h Host) Covering() []Host {
	covering := h.Exact()
	if address, literal := h.Address(); literal && !PublicAddress(address) || h.Name == AnyHost {
		return covering
	} else if !literal {
		labels := strings.Split(strings.TrimPrefix(h.Name, "*."), ".")
		for i := 1; i < len(labels); i++ {
			covering = append(covering, Host{Name: "*." + strings.Join(labels[i:], ".")})
		}
	}
	return append(covering, Host{Name: AnyHost})
}

// HostChain returns the tuples that lead from the first of these hosts through the others to their server.
// Only a chain that ends in [AnyHost] passes [Hosts], so that a grant there opens no more than one on every public host.
func HostChain(server string, hosts []Host) (chain []Tuple) {
	for i, above := range hosts[1:] {
		chain = append(chain, New(above.Object(server), "parent", hosts[i].Object(server)))
	}
	last := hosts[len(hosts)-1]
	if last.Name == AnyHost {
		return append(chain, New(Hosts(server), "parent", last.Object(server)))
	}
	return append(chain, New(Server(server), "server", last.Object(server)))
}

// CanonicalHost is [Canonical] for the names of hosts, in a model that has them. Any other name is returned as it is.
func CanonicalHost(name string) (string, error) {
	id, isHost := strings.CutPrefix(name, "host:")
	if !isHost {
		return name, nil
	}
	_, rest, below := strings.Cut(id, "/")
	if !below && !strings.ContainsAny(id, ".*:") {
		return name, nil
	} else if !below {
		return "", fmt.Errorf("%q names no server: write host:SERVER/NAME or host:SERVER/NAME/PORT", name)
	}
	server, h, err := SplitHost(name)
	if err != nil {
		if meant, ok := hostMeantBy(rest); ok {
			return "", fmt.Errorf("%q is not how the gate names a host: write %s", name, meant.Object(server))
		}
		return "", fmt.Errorf("%q names no host, since %w: after the server, write NAME, NAME/PORT, *.DOMAIN or *", name, err)
	}
	if address, literal := h.Address(); literal && h.Port != 0 {
		if network := netip.PrefixFrom(address, int(h.Port)); network.IsValid() && network == network.Masked() {
			return "", fmt.Errorf("%q reads as a range of addresses, but the number would be a port: name each address", name)
		}
	}
	return h.Object(server), nil
}

// hostMeantBy returns the host in NAME:PORT or in a URL.
func hostMeantBy(text string) (Host, bool) {
	text, _ = url.PathUnescape(text)
	if u, err := url.Parse(text); err == nil && u.Host != "" {
		text = u.Host
	}
	h, err := ParseHost(text)
	return h, err == nil
}

var (
	// globalIPv6 is the only part of IPv6 that is given out for the Internet.
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// notPublic has the ranges that [netip.Addr] counts as global, though they lead into a local network.
	notPublic = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this network
		netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and overlay networks
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's service for each of its machines
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
		netip.MustParsePrefix("198.18.0.0/15"),    // benchmarks
		netip.MustParsePrefix("240.0.0.0/4"),      // reserved
		netip.MustParsePrefix("2001::/32"),        // Teredo, a tunnel to any IPv4 address
		netip.MustParsePrefix("2002::/16"),        // 6to4, likewise
	}
)

// PublicAddress reports whether an address is on the Internet: not loopback, private, link-local or the like.
func PublicAddress(address netip.Addr) bool {
	address, _ = HostAt(address, 0).Address()
	return address.IsGlobalUnicast() && !address.IsPrivate() && (address.Is4() || globalIPv6.Contains(address)) &&
		!slices.ContainsFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(address) })
}
