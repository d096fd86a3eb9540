package arguments

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/egress"
	"github.com/toolgate/toolgate/tuples"
)

// This file has the rules on connections that need no graph: what a sandbox's mapping opens, and what nothing does.

// A Destination is where a server connects to.
type Destination struct {
	// Host is a name or an address.
	Host string
	// Port is 0 if it cannot be known, and then stands for every port.
	Port uint16
	// Addresses are what the name resolved to. While they are nil, a name is decided on by itself, and is not looked up.
	Addresses []netip.Addr
	// Registry says that the connection is an installer's, to a host that the user's own settings for it name. It counts as in the mapping.
	Registry bool
}

// A route is a destination in canonical form.
type route struct {
	host tuples.Host
	// addresses include the host itself, if it is one.
	addresses []address
	registry  bool
}

// An address is one that a connection may go to, with the connection's port.
type address struct {
	tuples.Host
	// local is set for an address of this machine, and private for those and for all that are not public.
	local, private bool
}

// A network is what the checks know of the hosts around one server.
type network struct {
	// listed are the hosts in the sandbox's mapping.
	listed []tuples.Host
	// gate is where the gate's port listens, which is open to a run as if it were listed.
	gate        tuples.Host
	adminListen string
	grpcListen  string
	services    func() ([]ownService, error)
	// interfaces and resolve ask the system. Only tests replace them.
	interfaces func() ([]net.Addr, error)
	resolve    func(ctx context.Context, host string, port uint16) ([]netip.Addr, error)
}

// An ownService is one that the gate connects to, and that a sandbox must not reach behind its back.
type ownService struct {
	tuples.Host
	what string
	// upstream is set for an MCP server, whose public address may serve many other sites.
	upstream bool
}

func newNetwork(c *config.Config, server *config.Server) (network, error) {
	n := network{adminListen: c.AdminListen, grpcListen: c.GRPCListen, interfaces: net.InterfaceAddrs, resolve: egress.ResolveHere}
	n.services = sync.OnceValues(func() ([]ownService, error) { return ownServices(c) })
	if !server.Sandboxed() {
		return n, nil
	}
	for _, line := range server.Sandbox.Hosts {
		host, err := tuples.ParseHost(line)
		if err != nil {
			return n, fmt.Errorf("server %s: hosts: %q: %w", server.Name, line, err)
		}
		n.listed = append(n.listed, host)
	}
	return n, nil
}

// OpenGatePort lets a run connect to the gate at its URL.
func (s *Server) OpenGatePort(url string) {
	if to := destinationOf(url); s.runs && to.Port != 0 {
		s.network.gate, _ = tuples.NewHost(to.Host, to.Port) // the gate listens there
	}
}

// ownServices lists the gate's database, its OpenFGA and its upstreams.
func ownServices(c *config.Config) (services []ownService, _ error) {
	add := func(to Destination, what string, upstream bool) {
		if host, err := tuples.NewHost(to.Host, to.Port); err == nil { // a Unix socket has no host
			services = append(services, ownService{host, what, upstream})
		}
	}
	if c.OnPostgres() {
		database, err := pgconn.ParseConfig(c.Database)
		if err != nil {
			return nil, errors.New("the address of the gate's database cannot be read") // the cause may quote a password
		}
		for _, each := range append(database.Fallbacks, &pgconn.FallbackConfig{Host: database.Host, Port: database.Port}) {
			if transport, _ := pgconn.NetworkAddress(each.Host, each.Port); transport == "unix" {
				each.Host = "localhost" // the same server usually listens there too
			}
			add(Destination{Host: each.Host, Port: each.Port}, "the gate's database", false)
		}
	}
	if c.OpenFGA != nil {
		add(destinationOf(c.OpenFGA.URL), "the gate's OpenFGA", false)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		add(destinationOf(c.Servers[name].URL), "the gate's upstream "+name, true)
	}
	return services, nil
}

// routeTo puts a destination into canonical form. Its errors do not quote the host.
func (s *Server) routeTo(to Destination) (r route, err error) {
	if r.host, err = tuples.NewHost(to.Host, to.Port); err != nil {
		return r, err
	}
	if len(r.host.Object(s.name)) > tuples.MaxObject {
		return r, errors.New("its host's name is too long for a tuple")
	}
	r.registry = to.Registry
	r.addresses, err = s.network.classify(r.host, to.Addresses)
	return r, err
}

// classify returns a host's addresses, each once.
func (n *network) classify(host tuples.Host, resolved []netip.Addr) (addresses []address, _ error) {
	if ip, literal := host.Address(); literal {
		resolved = append([]netip.Addr{ip}, resolved...)
	}
	if len(resolved) == 0 {
		return nil, nil
	}
	interfaces, err := n.interfaces()
	if err != nil {
		return nil, fmt.Errorf("this machine's addresses cannot be read: %w", err)
	}
	for _, ip := range resolved {
		a := address{Host: tuples.HostAt(ip, host.Port)}
		ip, _ = a.Address()
		a.local = ip.IsLoopback() || ip.IsUnspecified() || slices.ContainsFunc(interfaces, func(own net.Addr) bool {
			network, ok := own.(*net.IPNet)
			return ok && network.IP.Equal(ip.AsSlice())
		})
		if a.private = a.local || !tuples.PublicAddress(ip); !slices.Contains(addresses, a) {
			addresses = append(addresses, a)
		}
	}
	return addresses, nil
}

// unlisted returns what a route needs that the mapping does not list. Each need is the hosts of which any one would meet it, narrowest first.
// A private address must be named, unless the mapping has the very name that resolved to it.
func (n *network) unlisted(r route) (needs [][]tuples.Host) {
	listed := func(hosts []tuples.Host) bool {
		return slices.ContainsFunc(hosts, func(h tuples.Host) bool { return h == n.gate || slices.Contains(n.listed, h) })
	}
	if listed(r.host.Exact()) {
		return nil
	}
	needs = [][]tuples.Host{r.host.Covering()}
	for _, a := range r.addresses {
		if a.private && a.Host == r.host {
			needs[0] = a.Exact()
		} else if a.private {
			needs = append(needs, a.Exact())
		}
	}
	return slices.DeleteFunc(needs, listed)
}

// checkOwnServices refuses a route to the admin port or the gRPC port, or to the gate's database, its OpenFGA or an upstream.
func (s *Server) checkOwnServices(ctx context.Context, r route) error {
	services, err := s.network.services()
	if err != nil {
		return err
	}
	admin := s.network.adminListen
	if s.AdminAddress != nil {
		admin = cmp.Or(s.AdminAddress(), admin)
	}
	ports := []ownService{ownPort(admin, "the gate's admin port")}
	if grpc := cmp.Or(s.GRPCAddress, s.network.grpcListen); grpc != "" {
		ports = append(ports, ownPort(grpc, "the gate's gRPC port"))
	}
	for _, service := range append(ports, services...) {
		if leads, err := s.network.leadsTo(ctx, r, service); err != nil {
			return fmt.Errorf("it cannot be told apart from %s: %w", service.what, err)
		} else if leads {
			return fmt.Errorf("it is %s, which nothing opens", service.what)
		}
	}
	return nil
}

func ownPort(address, what string) ownService {
	return ownService{Host: tuples.Host{Name: "127.0.0.1", Port: destinationOf(address).Port}, what: what}
}

// leadsTo reports whether a route reaches a service. One on this machine may listen at any of the machine's addresses.
func (n *network) leadsTo(ctx context.Context, r route, service ownService) (bool, error) {
	if r.host.Port != 0 && r.host.Port != service.Port {
		return false, nil
	}
	if r.host.Name == service.Name {
		return true, nil
	}
	_, literal := service.Address()
	candidates := slices.DeleteFunc(slices.Clone(r.addresses), func(a address) bool { return service.upstream && !literal && !a.private })
	if len(candidates) == 0 {
		return false, nil
	}
	// An upstream whose name is known not to exist here is gone, or is one that only the proxy can find.
	resolved, err := n.resolve(ctx, service.Name, service.Port)
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !failure.IsNotFound || !service.upstream) {
		return false, err
	}
	theirs, err := n.classify(service.Host, resolved)
	return slices.ContainsFunc(candidates, func(a address) bool {
		return slices.ContainsFunc(theirs, func(b address) bool { return a.Name == b.Name || a.local && b.local })
	}), err
}

// MappingAdmits returns why the sandbox's mapping alone does not let the server connect to a destination, or nil.
func (s *Server) MappingAdmits(to Destination) error {
	r, err := s.routeTo(to)
	if err != nil {
		return err
	}
	return s.mappingAdmits(context.Background(), r)
}

func (s *Server) mappingAdmits(ctx context.Context, r route) error {
	if err := s.checkOwnServices(ctx, r); err != nil {
		return err
	}
	if needs := s.network.unlisted(r); len(needs) > 0 && !r.registry {
		return fmt.Errorf("%w: add %s there", ErrUnlisted, r.host)
	}
	return nil
}

// ErrUnlisted is wrapped by the refusal of a destination that one more line in the mapping would open.
var ErrUnlisted = errors.New("the sandbox's mapping does not have it under hosts")
