package arguments

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/secrets"
	"github.com/toolgate/toolgate/tuples"
)

// A Server is what the checks know of one upstream: where its files are, and which of them no grant opens.
type Server struct {
	// AdminAddress, if set, returns where the admin port really listens, as HOST:PORT or a URL. Otherwise the config's address counts.
	AdminAddress func() string
	// GRPCAddress, if set, is the same for the gRPC port.
	GRPCAddress string

	name    string
	network network
	// child is set if the server runs on this machine, so that the gate sees the same files.
	child bool
	cwd   []string
	// cwdIsClients is set if that is where the caller's client runs.
	cwdIsClients bool
	home         string
	// homes are the usual home directories and this server's own, in which the segment "*" stands for any.
	homes [][]string
	// checksPaths is set if any rule has a path check.
	checksPaths bool
	// cluster is set if an OpenFGA cluster decides.
	cluster bool
	own     []ownFile
	secrets secretTree
	// never are globs without the leading slash, as written and folded.
	never []string

	sandboxed bool
	// runs is set for an entry with run: true.
	runs bool
	// mapping is what the config's sandbox key opens.
	mapping []sandbox.Mount
	// named are the absolute paths in its arguments and variables.
	named []string
	// grantablePaths and grantableHosts are what the mapping lets an owner open.
	grantablePaths [][]string
	grantableHosts []tuples.Host
	// homeSecrets are the paths in secrets, and envFile is the gate's file of variables.
	homeSecrets []string
	envFile     string
	// closes has a line for each never glob, own file and home secret. closesKey is the same for two servers that close the same files.
	closes    []string
	closesKey string
}

// NewServer prepares the checks for one of the config's servers.
func NewServer(c *config.Config, server *config.Server) (*Server, error) {
	cwd, err := filepath.Abs(server.Cwd) // a server in the gate's process has the gate's
	if err != nil {
		return nil, err
	}
	s := &Server{name: server.Name, child: server.URL == "", cwd: split(cwd), home: cmp.Or(server.Env["HOME"], os.Getenv("HOME")), cluster: c.OpenFGA != nil}
	if !s.child {
		s.cwd = split(c.Dir)
	}
	if s.network, err = newNetwork(c, server); err != nil {
		return nil, err
	}
	var d disk
	for _, file := range c.OwnFiles() {
		file, err := filepath.Abs(file)
		if err != nil {
			return nil, err
		}
		for _, segments := range d.writtenAndResolved(file) {
			s.own = append(s.own, ownFile{file, foldAll(segments)})
		}
	}
	for _, home := range append(secrets.Homes(), s.home, os.Getenv("HOME")) {
		if !filepath.IsAbs(home) {
			continue
		}
		s.homes = append(s.homes, d.writtenAndResolved(home)...)
		for _, secret := range secrets.InHome(home) {
			for _, segments := range d.writtenAndResolved(secret) {
				s.secrets.add(segments)
				s.homeSecrets = append(s.homeSecrets, s.file(segments).path())
			}
		}
	}
	if err := s.addNever(c.Never, &d); err != nil {
		return nil, err
	}
	if err := s.addNever(server.Never, &d); err != nil {
		return nil, fmt.Errorf("server %s: %w", s.name, err)
	}
	if s.runs = server.Run; server.Sandboxed() {
		s.addSandbox(c, server.Sandbox, &d)
		s.named = pathsNamedBy(server)
	}
	s.checksPaths = slices.ContainsFunc(server.Rules, func(r config.Rule) bool {
		return slices.ContainsFunc(r.Checks, func(check config.Check) bool { return check.Path != "" })
	})
	return s, nil
}

// InClientDirectory returns the checks for a child that runs in its client's directory.
func (s *Server) InClientDirectory(dir string) *Server {
	moved := *s
	moved.cwd, moved.cwdIsClients = split(dir), true
	return &moved
}

// Cwd returns the directory that a child runs in.
func (s *Server) Cwd() string { return s.file(s.cwd).path() }

// addSandbox notes what only a sandbox needs. The config has made its paths absolute.
func (s *Server) addSandbox(c *config.Config, mapping *config.Sandbox, d *disk) {
	s.sandboxed = true
	for access, paths := range map[sandbox.Access][]string{sandbox.ReadOnly: mapping.Read, sandbox.Writable: mapping.Write} {
		for _, path := range paths {
			s.mapping = append(s.mapping, sandbox.Mount{Path: filepath.Clean(path), Access: access})
		}
	}
	for _, line := range mapping.Grantable {
		if config.IsPath(line) {
			s.grantablePaths = append(s.grantablePaths, d.writtenAndResolved(line)...)
		} else if host, err := tuples.ParseHost(line); err == nil {
			s.grantableHosts = append(s.grantableHosts, host)
		}
	}
	if c.Dir != "" {
		s.envFile = filepath.Join(c.Dir, config.EnvFileName)
	}
	s.closes = slices.Concat(s.never, s.homeSecrets)
	for _, own := range s.own {
		s.closes = append(s.closes, "own:"+own.key)
	}
	s.closesKey = fmt.Sprint(strings.Join(s.closes, "\x00"), s.runs)
}

// writtenAndResolved returns an absolute path, and where it leads if that is elsewhere.
func (d *disk) writtenAndResolved(path string) [][]string {
	name := split(path)
	if place, err := d.resolve(name, exactly); err == nil && !slices.Equal(place, name) {
		return [][]string{name, place}
	}
	return [][]string{name}
}

func (s *Server) addNever(never []string, d *disk) error {
	for _, written := range never {
		glob := strings.TrimRight(strings.TrimPrefix(written, "./"), "/")
		if !doublestar.ValidatePattern(glob) || glob == "" || glob[0] == '~' || checkSegments(split(strings.ReplaceAll(glob, `\`, ""))) != nil {
			return fmt.Errorf(`never: %q is not a glob of paths: write one such as "**/.env" or "/srv/data/keys/**", with no "~" or ".." segment`, written)
		}
		globs := []string{"**/" + strings.TrimPrefix(glob, "**/")}
		if glob[0] == '/' {
			globs = []string{strings.Join(split(glob), "/")}
			if base, rest := doublestar.SplitPattern(glob + "/**"); s.child {
				for _, segments := range d.writtenAndResolved(base) {
					resolved := strings.TrimSuffix(escapeGlob.Replace(strings.Join(segments, "/"))+"/"+rest, "/**")
					globs = append(globs, strings.TrimPrefix(resolved, "/"))
				}
			}
		}
		for _, glob := range globs {
			s.never = append(s.never, glob+"/**", fold(glob)+"/**")
		}
	}
	slices.Sort(s.never)
	s.never = slices.Compact(s.never)
	return nil
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`)

func (s *Server) file(segments []string) name {
	return name{typ: resource, root: s.name, segments: segments, file: true}
}

// whyForbidden says why no grant opens a name, or "".
func (s *Server) whyForbidden(n name) string {
	if !n.file {
		return ""
	}
	folded := foldAll(n.segments)
	if slices.ContainsFunc(s.own, func(own ownFile) bool { return strings.HasPrefix(folded, own.key) }) {
		return "is one of the gate's own files"
	}
	// The gate's environment and open files are there too.
	if s.child && strings.HasPrefix(folded, "proc/") {
		return "is in /proc"
	}
	if s.matchesNever(n.segments) {
		return "matches never"
	}
	return ""
}

// matchesNever reports whether never matches a path, or a directory that it is in.
func (s *Server) matchesNever(segments []string) bool {
	if len(s.never) == 0 {
		return false
	}
	path, folded := strings.Join(segments, "/"), strings.TrimSuffix(foldAll(segments), "/")
	return slices.ContainsFunc(s.never, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, path) || folded != path && doublestar.MatchUnvalidated(glob, folded)
	})
}
