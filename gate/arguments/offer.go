// This file chooses the object that a requester may ask for when a check finds no grant, and says which grants widen a sandbox.

package arguments

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// An ungranted error refuses a name on which someone has no grant. It says nothing of blocks.
type ungranted struct {
	error
	who  string
	name name
}

func (u ungranted) Unwrap() error { return u.error }

// withOffer adds to a check's refusal the grant that would lift it, if the caller may ask for that.
func (c *Checker) withOffer(ctx context.Context, refusal error, kind config.CheckKind, needs string) error {
	lack, ok := errors.AsType[ungranted](refusal)
	n := lack.name
	if !ok || n.typ != resource || n.root != c.Server.name || len(n.segments) == 0 {
		return refusal
	}
	switch {
	case kind == config.URLCheck:
		// A host with no dot has the same object as a top-level directory.
		if host, _, _ := strings.Cut(n.segments[0], ":"); strings.Contains(host, ".") && !c.Server.mayBePath(n) {
			return c.offerFirst(ctx, refusal, lack.who, needs, n.upTo(1), n)
		}
		if object := n.object(); c.Request.MayAsk(ctx, lack.who, object, c.contextualTuples(object, n)) {
			return fmt.Errorf("%w: %w", decision.Refusal("no "+needs+" on "+object+", and a host with no dot cannot be asked for: use its full name or its address"), refusal)
		}
		return refusal
	case n.file:
		return c.offerFirst(ctx, refusal, lack.who, needs, c.Server.placesAround(n)...)
	}
	return c.offerFirst(ctx, refusal, lack.who, needs, n)
}

// offerFirst adds to a refusal the first of some names that someone may ask for.
func (c *Checker) offerFirst(ctx context.Context, refusal error, who, needs string, names ...name) error {
	for _, n := range names {
		if c.mayAsk(ctx, who, needs, n) {
			return decision.MissingGrant{Err: refusal, Needs: tuples.Key{User: who, Relation: needs, Object: n.object()}}
		}
	}
	return refusal
}

// MayAskFor reports whether the agent or its user may ask for a file. The answer does not depend on whether the file exists.
func (c *Checker) MayAskFor(ctx context.Context, use FileUse) bool {
	n := c.Server.file(split(use.Path))
	return slices.ContainsFunc(c.Request.Subjects(), func(who string) bool { return c.mayAsk(ctx, who, use.Needs, n) })
}

func (c *Checker) mayAsk(ctx context.Context, who, needs string, n name) bool {
	object := n.object()
	return c.Server.mayOffer(n, needs) && c.Request.MayAsk(ctx, who, object, c.contextualTuples(object, n))
}

// mayOffer reports whether anyone can ask for a name. None can for a directory as wide as a home, or for what no broad grant opens.
func (s *Server) mayOffer(n name, needs string) bool {
	if len(parseObject(n.object()).segments) < len(n.segments) {
		return false // it is too long for a tuple, whose object would be a directory further up
	}
	file := s.file(n.segments)
	if _, guarded := s.guardOf(file, needs); guarded != "" {
		return false // whatever kind of check names it, the same grant opens it as an MCP resource
	}
	return !s.mayBePath(n) || !s.isWide(file) && s.whyForbidden(file) == ""
}

// TooWide reports whether an object is a directory that is too wide to suggest a grant on.
func (s *Server) TooWide(object string) bool {
	n := parseObject(object)
	if n.typ != resource || len(n.segments) == 0 {
		return n.typ == resource && s.checksPaths
	}
	return s.mayBePath(n) && s.isWide(n)
}

// isWide reports whether a path is at the top of the file system, or holds a home directory.
func (s *Server) isWide(n name) bool { return len(n.segments) <= 1 || s.holdsHome(n) }

// mayBePath reports whether a grant on a resource could open files, whatever kind of check named it.
func (s *Server) mayBePath(n name) bool {
	if n.file || !s.child {
		return n.file || s.checksPaths && !strings.Contains(n.segments[0], ".")
	}
	_, err := os.Lstat("/" + n.segments[0])
	return !absent(err)
}

// holdsHome reports whether a name is a home directory, or lies above one.
func (s *Server) holdsHome(n name) bool {
	return slices.ContainsFunc(s.homes, func(home []string) bool {
		return len(n.segments) <= len(home) && slices.EqualFunc(home[:len(n.segments)], n.segments, func(a, b string) bool {
			return a == "*" || foldSegment(a) == foldSegment(b)
		})
	})
}

// placesAround returns what a person might grant for a path, widest first: its project, its directory, and itself.
func (s *Server) placesAround(n name) (places []name) {
	// Where the gate cannot look, a name with no extension is taken for a directory, which gives the narrower offer.
	dir, isDir := n, path.Ext(n.path()) == ""
	if s.child {
		info, err := os.Stat(n.path())
		isDir = err == nil && info.IsDir()
	}
	if !isDir {
		dir = n.upTo(len(n.segments) - 1)
	}
	for depth := len(dir.segments); s.child && depth > 0; depth-- {
		if _, err := os.Lstat(dir.upTo(depth).path() + "/.git"); err == nil {
			places = append(places, dir.upTo(depth))
			break
		}
	}
	return append(places, dir, n)
}

// ProjectOf returns the object to grant so that a program can work in a directory, or "" if that is as wide as a home, or closed.
func (s *Server) ProjectOf(dir string) string {
	for _, place := range s.placesAround(s.file(split(dir))) {
		if s.mayOffer(place, WriteRelation) {
			return place.object()
		}
	}
	return ""
}

func (n name) upTo(depth int) name {
	n.segments = n.segments[:depth:depth]
	return n
}

// offerHost adds to a refusal the host that someone may ask for. Hosts are those of which any one would do, narrowest first.
// A public host on one of the web's ports is offered whole, since a site leads from the one to the other. Any other is offered on its port alone.
func (c *Checker) offerHost(ctx context.Context, refusal error, who string, hosts []tuples.Host) error {
	if port := hosts[0].Port; hosts[len(hosts)-1].Name == tuples.AnyHost && (port == 80 || port == 443) {
		hosts = hosts[1:]
	}
	object, chain := hosts[0].Object(c.Server.name), c.Request.View.Model().Admitted(tuples.HostChain(c.Server.name, hosts)...)
	if !c.Request.MayAsk(ctx, who, object, c.withCatalogTuples(chain)) {
		return refusal
	}
	return decision.MissingGrant{Err: refusal, Needs: tuples.Key{User: who, Relation: model.CanReach, Object: object}}
}

// OpensSandbox reports whether a grant on an object widens the server's sandbox.
func (s *Server) OpensSandbox(object string) bool {
	n := parseObject(object)
	return s.sandboxed && (n.typ == "host" || n.typ == resource && len(n.segments) > 0 && s.mayBePath(n))
}

// NeedsAdmin reports whether a grant opens a path or a private address to the server's sandbox, outside the mapping's grantable.
func (s *Server) NeedsAdmin(object string) bool {
	if !s.OpensSandbox(object) {
		return false
	}
	if n := parseObject(object); n.typ == resource {
		var d disk
		places := d.writtenAndResolved(n.path())
		place := places[len(places)-1] // a link opens nothing by itself
		return !slices.ContainsFunc(s.grantablePaths, func(dir []string) bool { return sharedDepth(dir, place) == len(dir) })
	}
	_, host, err := tuples.SplitHost(object)
	if err != nil {
		return true
	}
	addresses, err := s.network.classify(host, nil)
	private := slices.ContainsFunc(addresses, func(a address) bool { return a.private })
	return err != nil || private && !slices.ContainsFunc(host.Exact(), func(h tuples.Host) bool { return slices.Contains(s.grantableHosts, h) })
}
