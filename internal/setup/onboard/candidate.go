// This file converts one entry for an Editor, so that its server runs as it did for its client.

package onboard

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/setup/clientfile"
	"github.com/toolgate/toolgate/internal/upstream"
)

// A Source is a client's entry, with what its values may depend on.
type Source struct {
	clientfile.Server
	Inputs []clientfile.Input
	// Dir is the project that the person named, if any. It counts only for an entry that serves every project.
	Dir string
}

// A Candidate is an entry as it would be in the config.
type Candidate struct {
	// Definition is the same for entries that reach the same server in the same way.
	Definition string
	// Readable are the resources of the filesystem server's directories.
	Readable []string
	// Note says how it will run differently behind the gate, if it will.
	Note string

	source    Source
	server    *server
	variables *variables
	loaded    *config.Server
}

// Convert returns an entry as the server of a name, or says why it cannot be behind the gate.
func (e *Editor) Convert(name string, source Source) (*Candidate, error) {
	if why := whyLeftOut(source.Server); why != "" {
		return nil, errors.New(why)
	}
	if filepath.Clean(source.Cwd) == "." {
		source.Cwd = ""
	}
	c, err := e.convert(name, source, source.Cwd == "")
	if err == nil && c.loaded.Command != "" { // the client may have a PATH that this shell lacks
		err = checkInstalled(c.loaded)
	}
	if err != nil || !c.loaded.DefaultCwd {
		return c, err
	}
	// A command that cannot follow its client would run in the gate's directory, where its paths mean nothing.
	if _, err := upstream.MoveFor(c.loaded); err != nil || c.server.needsDirectory {
		return e.convert(name, source, false)
	}
	return c, nil
}

// checkInstalled fails if a child's program or script is missing. A trial would then say nothing of whether it works in a sandbox.
func checkInstalled(s *config.Server) error {
	program, err := upstream.FindProgram(s.Command, s.Env["PATH"])
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("there is no program at %s: install it, make it executable, or correct the path", program)
	}
	// Node adds an extension to a script that has none.
	if i := scriptIndex(s.Command, s.Args); i >= 0 && filepath.IsAbs(s.Args[i]) && filepath.Ext(s.Args[i]) != "" && !exists(s.Args[i]) {
		return fmt.Errorf("there is no script at %s: install it, or correct the path", s.Args[i])
	}
	return nil
}

func (e *Editor) convert(name string, source Source, followsClient bool) (_ *Candidate, err error) {
	list := &clientfile.List{Project: source.Project, Inputs: source.Inputs}
	v := &variables{All: slices.Clone(e.variables.All), byName: maps.Clone(e.variables.byName), list: list, server: name}
	d := &draft{Variables: v, list: list, dir: e.Config.Dir, followsClient: followsClient, baseIsGuess: source.Project+source.Dir == ""}
	if d.base, err = filepath.Abs(cmp.Or(source.Project, source.Dir)); err != nil {
		return nil, err
	}
	s, err := d.convert(name, source.Server)
	if v.err != nil {
		return nil, errors.New("it names whichever project is open, and a server of the gate has one definition: write . for that, or list it in each project")
	} else if err != nil {
		return nil, err
	}
	if err := v.checkSet(render("server", s)); err != nil {
		return nil, err
	}
	if s.program != "" && !exists(s.program) {
		return nil, fmt.Errorf("its program has a relative path, and there is no %s: write it in full, or name its directory with --project", s.program)
	}
	_, alone, err := e.load("", []*server{s}, v)
	if err != nil {
		return nil, fmt.Errorf("the gate would refuse it: %w", cmp.Or(errors.Unwrap(err), err))
	}
	c := &Candidate{Readable: s.Readable, source: source, server: s, variables: v, loaded: alone.Servers[name]}
	if c.Definition = c.digest(c.loaded); s.rewrote && source.Project == "" {
		c.Note = fmt.Sprintf("The relative paths of %s are now written in full, from %s.", source.Name, d.base)
	}
	return c, nil
}

// checkSet refuses an entry that uses a variable with no value, since the server works in its client and would not behind the gate.
func (v *variables) checkSet(entry string) error {
	for _, name := range variablesIn(entry) {
		if missing := v.byName[name].Missing; strings.HasPrefix(missing, "${input:") {
			return fmt.Errorf("the client asks you for %s: set %s in %s, and run this again", missing, name, config.EnvFileName)
		} else if missing != "" {
			return fmt.Errorf("%s has no value here: give it one, and run this again", missing)
		}
	}
	return nil
}

// Matches reports whether a server of the config has the candidate's definition.
func (c *Candidate) Matches(s *config.Server) bool {
	return s != nil && s.Err == nil && c.digest(s) == c.Definition
}

// digest leaves out what conversion adds: this shell's PATH and network settings, and a working directory of the server's own.
func (c *Candidate) digest(s *config.Server) string {
	env := maps.Clone(s.Env)
	for _, name := range append([]string{"PATH"}, networkSettings...) {
		if _, own := c.source.Env[name]; !own {
			delete(env, name)
		}
	}
	cwd := s.Cwd
	if s.DefaultCwd || filepath.Base(filepath.Dir(cwd)) == workDir {
		cwd = ""
	}
	login := cmp.Or(s.OAuth, &config.OAuth{})
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %q %q %q %q",
		s.Command, s.Args, env, cwd, s.URL, s.Headers, login.ClientID, login.ClientSecret, login.Scopes)))
}

var interpreter = regexp.MustCompile(`^(node|python)[\d.]*$`)

// scriptIndex returns which argument is the script of Node or Python, or -1.
func scriptIndex(command string, args []string) int {
	i := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	if !interpreter.MatchString(filepath.Base(command)) || i > 0 && args[i-1] == "-m" {
		return -1
	}
	return i
}

// findsProgramIn reports whether a command gets its program from a directory by a name that cannot be written in full.
func findsProgramIn(dir, command string, args []string) bool {
	holds := func(names ...string) bool {
		_, err := os.Stat(filepath.Join(dir, filepath.Join(names...)))
		return err == nil
	}
	i := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	switch name := filepath.Base(command); {
	case i < 0:
		return false
	case name == "npx":
		return holds(args[i]) || holds("node_modules", args[i]) || holds("node_modules", ".bin", args[i])
	case name == "go":
		return !slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "@") })
	case name == "uvx":
		return args[i] == "." || strings.HasPrefix(args[i], "..")
	}
	module, _, _ := strings.Cut(args[i], ".")
	return i > 0 && args[i-1] == "-m" && (holds(module) || holds(module+".py"))
}
