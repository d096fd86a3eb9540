package onboard

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/confine"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/text/term"
)

// trialTimeout bounds all the trials together. It leaves npx or uvx the time to download a server.
const trialTimeout = 90 * time.Second

// memoryServer passes a trial, and would then fail at each write.
var memoryServer = regexp.MustCompile(`@modelcontextprotocol/server-memory($|[@/])|(^|/)mcp-server-memory$`)

// A trial is the attempt to start one child in a sandbox that has what its entry names.
type trial struct {
	*server
	// loaded is the entry as the gate reads it, with the mapping that is tried.
	loaded config.Server
	named  *named
	// granted are the directories for the agent to read, and withheld those that it does not get.
	granted, withheld []string
	refused           confine.Refused
	// err is why the child is not confined.
	err error
	// untried is why nothing is known of how it fares in a sandbox. It then gets one.
	untried error
}

// addSandboxes gives a sandbox to each child that starts in one, and says what that changes.
func (d *draft) addSandboxes(ctx context.Context, c *config.Config) error {
	var trials []*trial
	for _, s := range d.Servers {
		if s.Command != "" {
			trials = append(trials, &trial{server: s, loaded: *c.Servers[s.Name]})
		}
	}
	if trials == nil {
		return nil
	}
	if why := d.whyNoSandboxes(); why != "" {
		var names []string
		for _, t := range trials {
			names, t.unconfined = append(names, t.Name), why
		}
		d.note("Not confined, and so able to reach all that you can: %s. %s", strings.Join(names, ", "), why)
		return nil
	}
	// The gate's first start then finds what the trials have downloaded.
	if err := datadir.Dir(c.DataDir).Make(); err != nil {
		return err
	}
	d.options.Progress(fmt.Sprintf("trying %s in a sandbox", term.Count(len(trials), "server")))
	bounded, cancel := context.WithTimeoutCause(ctx, trialTimeout, fmt.Errorf("it did not answer in %v", trialTimeout))
	defer cancel()
	var running sync.WaitGroup
	for _, t := range trials {
		running.Go(func() { t.err = t.run(bounded, c) })
	}
	running.Wait()
	for _, t := range trials {
		d.adopt(t)
	}
	if slices.ContainsFunc(trials, func(t *trial) bool { return t.err == nil }) {
		d.note("A server in a sandbox reaches no other host, not even its own API, and no other file, until you grant it: "+
			"`%s`, or reader or writer on resource:SERVER/PATH. A call that fails for that says what was refused, where the gate can tell.",
			term.Command("toolgate", "tuple", "write", d.Agent, "grantee", "host:SERVER/HOST"))
		d.note("A server in a sandbox also starts with an empty home of its own, without the logins and data that it kept in yours. "+
			"List those under read or write in its sandbox, and name them to it by their full paths; or remove sandbox from its entry in %s.", filepath.Base(c.File))
	}
	return ctx.Err()
}

func (d *draft) whyNoSandboxes() string {
	if d.options.NoSandbox {
		return "To confine one, add `sandbox: true` to its entry."
	}
	err := sandbox.Try(false)
	if unavailable, ok := errors.AsType[*sandbox.UnavailableError](err); ok {
		return fmt.Sprintf("This system cannot make a sandbox (%v): %s. Then add `sandbox: true` to each entry.", unavailable.Cause, unavailable.Fix)
	} else if err != nil {
		return fmt.Sprintf("No sandbox could be made: %v.", err)
	}
	return ""
}

// run puts the hosts and files that the entry names into the mapping, since they are the server's own backend and settings.
// Directories are the agent's data, and become grants, unless the server does not start without them.
func (t *trial) run(ctx context.Context, c *config.Config) error {
	if confine.RunsElsewhere(t.loaded.Command) {
		return fmt.Errorf("%s starts it where a sandbox would not reach", filepath.Base(t.loaded.Command))
	} else if t.loaded.Err != nil {
		return errors.New("it cannot be tried until its variables are set")
	}
	if slices.ContainsFunc(append([]string{t.loaded.Command}, t.loaded.Args...), memoryServer.MatchString) && !filepath.IsAbs(t.loaded.Env["MEMORY_FILE_PATH"]) {
		return errors.New("it keeps its memory beside its own code, where no sandbox lets it write, unless MEMORY_FILE_PATH has a full path")
	}
	if t.named = namedBy(&t.loaded); len(t.named.sockets) > 0 {
		return fmt.Errorf("it names the socket %s, which no sandbox opens", t.named.sockets[0])
	}
	mapping := &config.Sandbox{Hosts: t.named.hosts}
	t.loaded.Sandbox = mapping
	if t.Preset != "filesystem" { // its arguments are granted already, and its checks would count any other grant
		mapping.Read = slices.DeleteFunc(slices.Clone(t.named.files), hasGlob)
		t.chooseDirectories()
	}
	if t.Preset == "github" && len(mapping.Hosts) == 0 {
		mapping.Hosts = []string{"api.github.com:443"}
	}
	if t.untried = checkInstalled(&t.loaded); t.untried != nil {
		return nil
	}
	_, refused, err := confine.Trial(ctx, c, &t.loaded)
	if errors.As(err, new(confine.DownloadError)) || err != nil && ctx.Err() != nil && refused.IsZero() {
		// A registry that is down or slow must not cost a server its sandbox.
		t.untried = fmt.Errorf("it did not get as far as its tools (%w): mend that", err)
		return nil
	}
	// Even the home is better read in a sandbox, which covers its secrets and the gate's files, than with none.
	if needed := slices.DeleteFunc(slices.Concat(t.granted, t.withheld), func(dir string) bool { return dir == "/" || hasGlob(dir) || !slices.Contains(t.named.dirs, dir) }); err != nil && ctx.Err() == nil && len(needed) > 0 {
		mapping.Read = append(mapping.Read, needed...)
		t.withheld = slices.DeleteFunc(t.withheld, func(dir string) bool { return slices.Contains(needed, dir) })
		_, refused, err = confine.Trial(ctx, c, &t.loaded)
	}
	if t.refused = refused; err != nil {
		return fmt.Errorf("it did not start in a sandbox: %w", err)
	}
	return nil
}

// hasGlob reports whether the config would refuse a path in a mapping.
func hasGlob(path string) bool { return strings.Contains(path, "*") }

// chooseDirectories takes those that the entry names, and the one that the server runs in, which it would otherwise find empty.
func (t *trial) chooseDirectories() {
	dirs := slices.Clone(t.named.dirs)
	if !t.ownDir && t.Cwd != "" {
		dirs = append(dirs, withTarget(filepath.Clean(t.loaded.Cwd))...)
	}
	homes := withTarget(filepath.Clean(expandHome("~")))
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
		holdsHome := slices.ContainsFunc(homes, func(home string) bool { return strings.HasPrefix(home+"/", dir+"/") })
		// The github preset would read a grant on a directory as one on a repository.
		if _, fits := resourceAt(t.Name, dir); holdsHome || !fits || t.Preset == "github" {
			t.withheld = append(t.withheld, dir)
		} else {
			t.granted = append(t.granted, dir)
		}
	}
}

// adopt puts a trial's outcome into the draft.
func (d *draft) adopt(t *trial) {
	reached := ""
	if lines := t.refused.Lines(); lines != "" {
		reached = " At its start, the sandbox refused what these lines would open: " + lines
	}
	if t.err != nil {
		t.unconfined = t.err.Error()
		d.note("Server %s is not confined, and so can reach all that you can: %v.%s", t.Name, t.err, reached)
		return
	}
	if t.untried != nil {
		d.note("Server %s was not tried in its sandbox, since %v. Then run `toolgate doctor`.", t.Name, t.untried)
	}
	mapping := t.loaded.Sandbox
	t.Sandbox = &config.Sandbox{}
	for _, host := range mapping.Hosts {
		t.Sandbox.Hosts = append(t.Sandbox.Hosts, d.Variables.word(t.Name+"_host", host, ""))
	}
	for _, path := range mapping.Read {
		t.Sandbox.Read = append(t.Sandbox.Read, escape(path))
	}
	for _, dir := range t.granted {
		object, _ := resourceAt(t.Name, dir) // it fits
		t.Readable = append(t.Readable, object)
	}
	readable := slices.Compact(slices.Sorted(slices.Values(slices.Concat(mapping.Read, t.granted))))
	if t.Preset == "filesystem" && t.Readable != nil {
		readable = []string{"the directories that are granted"}
	}
	text := fmt.Sprintf("Server %s runs in a sandbox. It reaches %s, reads %s, and writes none of your files.", t.Name, listOr(t.Sandbox.Hosts, "no host"), listOr(readable, "only its own program"))
	if t.grantWorkDir(); t.Writable != nil {
		text += " It can write its working directory, " + t.Cwd + "."
	}
	if closed := slices.Concat(t.withheld, t.named.absent); len(closed) > 0 && t.Preset == "" {
		text += " Its entry also names " + strings.Join(closed, " and ") + ", which it cannot use until you grant that, or the directory for a new file."
	}
	d.note("%s%s", text, reached)
}

// grantWorkDir lets the agent write the directory that init made for the server, where a browser saves its screenshots.
// The other presets' checks would count the grant as one on the user's files or repositories, and those servers do not need it.
func (t *trial) grantWorkDir() {
	if !t.emptyDir || t.Preset != "" && t.Preset != "playwright" {
		return
	}
	for _, dir := range withTarget(filepath.Clean(t.loaded.Cwd)) {
		if object, fits := resourceAt(t.Name, dir); fits {
			t.Writable = append(t.Writable, object)
		}
	}
}

func listOr(items []string, none string) string {
	if len(items) == 0 {
		return none
	}
	return strings.Join(items, " and ")
}
