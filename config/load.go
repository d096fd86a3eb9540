package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/text/textfile"
	"github.com/toolgate/toolgate/internal/text/yamlfile"
)

// The names of the config, and of the file beside it that holds its variables.
const (
	FileName    = "toolgate.yaml"
	EnvFileName = "toolgate.env"
)

// Where the ports are if the config does not say: at the address in a variable, or else at the default. The gRPC port has none.
const (
	ListenVariable      = "TOOLGATE_LISTEN"
	AdminListenVariable = "TOOLGATE_ADMIN_LISTEN"
	GRPCListenVariable  = "TOOLGATE_GRPC_LISTEN"
	DefaultListen       = "127.0.0.1:8900"
	DefaultAdminListen  = "127.0.0.1:8080"
)

// Load reads the config at path. If path is empty it tries TOOLGATE_CONFIG, then toolgate.yaml
// in the working directory; with neither, it returns the defaults.
func Load(path string) (*Config, error) {
	named := cmp.Or(path, os.Getenv("TOOLGATE_CONFIG"))
	path = cmp.Or(named, FileName)
	data, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) && named == "" {
		if _, err := os.Stat("toolgate.yml"); err == nil {
			return nil, errors.New("toolgate.yml is not read: rename it to toolgate.yaml, or name it with --config")
		}
		return Parse(nil, ".")
	}
	if err != nil {
		return nil, err
	}
	c, err := parse(path, data, filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	c.File = filepath.Join(c.Dir, filepath.Base(path))
	return c, nil
}

// Parse is [Load] for the text of a config, as if it were a file in dir.
func Parse(data []byte, dir string) (*Config, error) { return parse(FileName, data, dir) }

func parse(file string, data []byte, dir string) (*Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	env, err := ReadEnvFile(filepath.Join(dir, EnvFileName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return decode(file, data, dir, env)
}

func decode(file string, data []byte, dir string, env map[string]string) (*Config, error) {
	vars := &variables{config: file, values: env, unset: map[string]error{}}
	c := &Config{Dir: dir, EnvFile: env}
	decoder := &yamlfile.Decoder{File: file, Expand: vars.expand, Lines: map[any]int{}}
	if err := decoder.Unmarshal(data, c); err != nil {
		return nil, err
	}
	c.setDefaults()
	check := checker{Decoder: decoder}
	if check.config(c); check.err != nil {
		return nil, check.err
	}
	if err := c.completeServers(c.Servers, decoder, filepath.Base(file), vars.unset); err != nil {
		return nil, err
	}
	c.DataDir = cmp.Or(c.DataDir, ".toolgate") // only now, since a data_dir that is written with no value is a fault
	c.resolvePaths()
	if check.include(c); check.err != nil {
		return nil, check.err
	}
	c.decodeIncluded(env)
	return c.MergeIncluded(nil, nil), nil
}

// completeServers checks the servers that were decoded from one file, adds their presets' rules, and makes their paths absolute.
// Their rules' origins name the file as origin does, and unset has the first missing variable of each.
func (c *Config) completeServers(servers map[string]*Server, decoder *yamlfile.Decoder, origin string, unset map[string]error) error {
	check := checker{Decoder: decoder}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		s := servers[name]
		s.Name, s.Err = name, unset[name]
		if s.Run && s.Sandbox == nil {
			s.Sandbox = &Sandbox{}
		}
		for i := range s.Rules {
			s.Rules[i].Origin = fmt.Sprintf("%s:%d", origin, decoder.Lines[&s.Rules[i]])
		}
		if check.server(s); check.err != nil {
			return check.err
		}
		if s.Preset != "" {
			rules, err := presetRules(s.Preset)
			if err != nil {
				return decoder.Errorf(&s.Preset, "%w", err)
			}
			s.Rules = slices.Concat(rules, s.Rules)
		}
		c.resolveServerPaths(s)
	}
	return nil
}

// A Port is an address that the server listens on, with its key in the config.
type Port struct {
	Key     string
	Address *string
}

// Ports returns the ports that are on.
func (c *Config) Ports() []Port {
	ports := []Port{{"listen", &c.Listen}, {"admin_listen", &c.AdminListen}}
	if c.GRPCListen != "" {
		ports = append(ports, Port{"grpc_listen", &c.GRPCListen})
	}
	return ports
}

func (c *Config) setDefaults() {
	c.Listen = cmp.Or(c.Listen, os.Getenv(ListenVariable), DefaultListen)
	c.AdminListen = cmp.Or(c.AdminListen, os.Getenv(AdminListenVariable), DefaultAdminListen)
	c.GRPCListen = cmp.Or(c.GRPCListen, os.Getenv(GRPCListenVariable))
	c.PublicURL = strings.TrimSuffix(c.PublicURL, "/")
	c.Intent.Judge = cmp.Or(c.Intent.Judge, "keywords")
	c.Approvals.Hold = cmp.Or(c.Approvals.Hold, maxHold)
	for i := range c.Keys {
		c.Keys[i].SHA256 = strings.ToLower(c.Keys[i].SHA256)
		if user := &c.Keys[i].For; *user != "" && !strings.Contains(*user, ":") {
			*user = "user:" + *user
		}
	}
}

// maxHold is how long a call may wait for approval: desktop clients give up at about a minute.
const maxHold = 45 * time.Second

func (c *Config) resolvePaths() {
	paths := []*string{&c.DataDir, &c.Bootstrap.Model}
	for i := range c.Bootstrap.Tuples {
		paths = append(paths, &c.Bootstrap.Tuples[i])
	}
	for i := range c.OIDC {
		paths = append(paths, &c.OIDC[i].CAFile, &c.OIDC[i].JWKSFile, &c.OIDC[i].JWKSTokenFile)
	}
	if !c.OnPostgres() {
		paths = append(paths, &c.Database)
	}
	for _, tls := range c.certificates() {
		paths = append(paths, &tls.Cert, &tls.Key)
	}
	for _, path := range paths {
		*path = c.resolve(*path)
	}
}

func (c *Config) resolveServerPaths(s *Server) {
	var paths []*string
	if s.Command != "" {
		s.Cwd, s.DefaultCwd = cmp.Or(s.Cwd, "."), s.Cwd == ""
		paths = append(paths, &s.Cwd)
	}
	if strings.Contains(s.Command, "/") { // a bare name is for PATH to find
		paths = append(paths, &s.Command)
	}
	if s.Sandbox != nil {
		for _, list := range [][]string{s.Sandbox.Read, s.Sandbox.Write} {
			for i := range list {
				paths = append(paths, &list[i])
			}
		}
		for i, line := range s.Sandbox.Grantable {
			if IsPath(line) {
				paths = append(paths, &s.Sandbox.Grantable[i])
			}
		}
	}
	for _, path := range paths {
		*path = c.resolve(*path)
	}
}

// resolve returns what a path means in the config, or in a file that it includes.
func (c *Config) resolve(path string) string {
	home, _ := os.UserHomeDir() // with no home, ~ is a name like any other
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && home != "" {
		path = filepath.Join(home, rest)
	}
	return textfile.Resolve(c.Dir, path)
}

// OnPostgres reports whether the database is PostgreSQL, and not a SQLite file.
func (c *Config) OnPostgres() bool {
	return strings.HasPrefix(c.Database, "postgres://") || strings.HasPrefix(c.Database, "postgresql://")
}

func (c *Config) certificates() []*TLS {
	return slices.DeleteFunc([]*TLS{c.TLS, c.AdminTLS}, func(tls *TLS) bool { return tls == nil })
}

// OwnFiles returns what no agent may reach: the data directory, the config, its env file, all that include could match,
// the bootstrap files, a SQLite database kept elsewhere, TLS keys, and issuers' signing keys and the tokens that fetch them.
func (c *Config) OwnFiles() []string {
	files := []string{c.DataDir, c.File}
	if c.Dir != "" {
		files = append(files, filepath.Join(c.Dir, EnvFileName))
	}
	if c.Database != "" && !c.OnPostgres() {
		files = append(files, c.Database, c.Database+"-wal", c.Database+"-shm")
	}
	for _, tls := range c.certificates() {
		files = append(files, tls.Key)
	}
	for _, is := range c.OIDC {
		files = append(files, is.JWKSFile, is.JWKSTokenFile)
	}
	for _, g := range c.includeGlobs() {
		files = append(files, g.root)
	}
	files = append(append(files, c.Bootstrap.Model), c.Bootstrap.Tuples...)
	return slices.DeleteFunc(files, func(path string) bool { return path == "" })
}

// OffLimits returns the files whose directories a server's args must not name:
// the gate's own, unless the server has a sandbox, which closes them, or checks, which guard them on each call.
func (c *Config) OffLimits(s *Server) []string {
	if s.Sandboxed() || slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Checks != nil }) {
		return nil
	}
	return c.OwnFiles()
}
