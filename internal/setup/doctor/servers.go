package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/confine"
	"github.com/toolgate/toolgate/internal/login"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/upstream"
)

// connectTimeout leaves npx or docker the time to download a server.
const connectTimeout = 2 * time.Minute

// An offer is what one server has.
type offer struct {
	tools []tool
	// prompts is nil if they are not known.
	prompts []string
	leftOut []catalog.Fault
}

type tool struct {
	name     string
	readOnly bool
	// arguments is nil if its schema does not list them.
	arguments []string
	// required are the arguments that every call has, and schemas describe each argument.
	required []string
	schemas  map[string]jsontext.Value
}

// definition is as much of a tool or a prompt as the checks read.
type definition struct {
	Name        string `json:"name"`
	InputSchema struct {
		Properties map[string]jsontext.Value `json:"properties"`
		Required   []string                  `json:"required"`
	} `json:"inputSchema"`
}

func (o *offer) toolNames() []string {
	names := make([]string, len(o.tools))
	for i, t := range o.tools {
		names[i] = t.name
	}
	return names
}

// checkServers examines the servers at the same time, and reports on them in the order of their names.
func (e *exam) checkServers(ctx context.Context) {
	names := slices.Sorted(maps.Keys(e.config.Servers))
	exams := make([]serverExam, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		exams[i] = serverExam{exam: &exam{config: e.config, server: e.server, live: e.live, logins: e.logins, model: e.model, grants: e.grants}, Server: e.config.Servers[name]}
		running.Go(func() { exams[i].check(ctx) })
	}
	running.Wait()
	for _, s := range exams {
		e.findings = append(e.findings, s.findings...)
		e.offers[s.Name], e.rules[s.Name] = s.offer, s.compiled
	}
}

// A serverExam is the part of an exam that is about one server, with findings of its own.
type serverExam struct {
	*exam
	*config.Server
	compiled *rule.Server
	offer    *offer
}

func (s *serverExam) found(status Status, text, fix string) {
	s.add(status, "server "+s.Name, text, fix)
}

func (s *serverExam) check(ctx context.Context) {
	var err error
	s.compiled, err = rule.Compile(s.Server) // even one that cannot start has its grants checked against its rules
	if errors.Is(s.Err, config.ErrFileFault) {
		s.found(Warn, "not examined, since "+s.config.FileOf(s.Name)+" has a fault", "correct that file")
		return
	} else if s.Err != nil {
		s.found(Fail, s.Err.Error(), "set the variable; until then, this server does not start")
		return
	}
	var paths *arguments.Server
	if err == nil {
		paths, err = arguments.NewServer(s.config, s.Server)
	}
	if err != nil {
		s.found(Fail, err.Error(), "correct that; until then, the gate does not start")
		return
	}
	if s.Run {
		s.checkRun()
		s.checkTrackedSecrets(ctx, paths)
		return
	}
	s.checkPaths(ctx, paths)
	if s.OAuth != nil || s.InProcess {
		s.askGate()
	} else {
		s.connect(ctx)
	}
	if s.offer != nil {
		s.checkInService()
		s.found(OK, s.describe(), "")
		s.checkDirectory()
		s.checkHidden()
		s.checkUnreadArguments()
	}
	s.checkRules()
}

// checkPaths finds a child that the rules on paths would shut out altogether, or not hold at all.
func (s *serverExam) checkPaths(ctx context.Context, paths *arguments.Server) {
	if s.Command == "" {
		return
	}
	if paths.CheckOwnFiles(ctx, jsontext.Value(`"."`)) != nil {
		s.found(Fail, "its cwd is in data_dir, so every argument names one of the gate's own files and is refused", "give it a cwd outside data_dir")
	}
	s.checkTrackedSecrets(ctx, paths)
	if s.Sandboxed() {
		s.checkSandbox(paths)
		return // never holds there with no check
	}

	if len(s.config.Never) > 0 && !slices.ContainsFunc(s.compiled.Rules, hasPathCheck) {
		s.found(Warn, "the top-level never does not hold for its tools, since it has no path checks", "if a tool takes a path, give it a rule with a path check")
	}
}

func hasPathCheck(r *rule.Rule) bool {
	return slices.ContainsFunc(r.Checks, func(c rule.Check) bool { return c.Kind == config.PathCheck })
}

// connect starts or reaches the server as the gate does, and reads its lists once.
func (s *serverExam) connect(ctx context.Context) {
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, fmt.Errorf("it did not answer in %v", connectTimeout))
	defer cancel()
	declared, refused, err := confine.Trial(ctx, s.config, s.Server)
	if unavailable, ok := errors.AsType[*sandbox.UnavailableError](err); ok {
		s.found(Fail, fmt.Sprintf("it does not start, since %v (%v)", sandbox.ErrUnavailable, unavailable.Cause),
			unavailable.Fix+"; or write `sandbox: false` to run it unconfined")
	} else if err != nil {
		s.found(Fail, err.Error(), s.connectionFix(err))
	} else {
		s.offer = s.read(declared)
	}
	s.checkRefused(refused)
}

func (s *serverExam) describe() string {
	readOnly := len(slices.DeleteFunc(slices.Clone(s.offer.tools), func(t tool) bool { return !t.readOnly }))
	text := fmt.Sprintf("%s, %d read-only", term.Count(len(s.offer.tools), "tool"), readOnly)
	if s.Sandboxed() {
		return text + ", in a sandbox"
	}
	return text
}

func (s *serverExam) connectionFix(err error) string {
	switch {
	case errors.As(err, new(confine.DownloadError)):
		return "check the package's name, and that its registry is up: it is confined, and its sandbox refused nothing. A running gate tries again by itself"
	case s.Sandboxed():
		return "check its command, args and env; if it starts with `sandbox: false`, it lacks a host or a path, and at this start it has only those in its sandbox's mapping"
	case s.Command != "":
		return "check its command, args and env; it gets few other variables, so one that downloads itself may need HTTPS_PROXY or a registry there"
	case s.CallerHeader != "" && (strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "403")):
		return "if it needs " + s.CallerHeader + " in every request, give that header a value under headers, for the gate's own reading of its tools"
	case strings.Contains(err.Error(), "401"):
		return "give it a valid token under headers; or add `oauth: shared`, start the gate, and run `toolgate login " + s.Name + "`"
	}
	return "check its url and headers, and that it is running"
}

func (s *serverExam) read(d catalog.Declaration) *offer {
	o := &offer{prompts: []string{}, leftOut: d.Faults(s.Name)}
	for _, value := range d.Items[catalog.Tools] {
		var def definition
		_ = json.Unmarshal(value, &def) // what is malformed stays unknown
		t := tool{name: def.Name, readOnly: catalog.Access(value, s.compiled.For(def.Name)) == config.Read}
		t.required, t.schemas = def.InputSchema.Required, def.InputSchema.Properties
		if def.InputSchema.Properties != nil {
			t.arguments = slices.AppendSeq([]string{}, maps.Keys(def.InputSchema.Properties))
		}
		o.tools = append(o.tools, t)
	}
	for _, value := range d.Items[catalog.Prompts] {
		var def definition
		_ = json.Unmarshal(value, &def) // as above
		o.prompts = append(o.prompts, def.Name)
	}
	return o
}

// askGate takes the running gate's word for a server that only the gate can reach.
func (s *serverExam) askGate() {
	if s.server == nil {
		s.found(Warn, "not checked, since only the running gate can reach it", "start the gate, and run this again")
		return
	}
	if s.OAuth != nil && !s.checkLogins() {
		return
	}
	for _, status := range s.live.Servers {
		if status.Name == s.Name && status.State != upstream.Up {
			s.found(Fail, strings.TrimSuffix(string(status.State)+": "+status.Error, ": "), "check its url, and see the server's own log")
			return
		}
	}
	s.offer = &offer{leftOut: slices.DeleteFunc(slices.Clone(s.live.LeftOut), func(f catalog.Fault) bool { return f.Server != s.Name })}
	for _, t := range s.live.Tools {
		if t.Server == s.Name {
			s.offer.tools = append(s.offer.tools, tool{name: t.Name, readOnly: t.Access == config.Read})
		}
	}
}

// checkLogins reports the problems of the server's logins, and returns whether any login works.
func (s *serverExam) checkLogins() bool {
	logIn := "run `toolgate login " + s.Name + "`"
	if s.PerUser() {
		logIn = "have each person " + logIn + " with their own key"
	}
	logins := slices.DeleteFunc(slices.Clone(s.logins.Logins), func(l login.Info) bool { return l.Server != s.Name || s.PerUser() != (l.User != "") })
	if len(logins) == 0 {
		s.found(Fail, "nobody is logged in", logIn)
		return false
	}
	status := Fail
	if slices.ContainsFunc(logins, func(l login.Info) bool { return l.Kind == "" || l.Kind == login.LacksScopes }) {
		status = Warn
	}
	for _, kind := range []login.ProblemKind{login.Outage, login.Unusable, login.LacksScopes} {
		var whose []string
		problem, fix := "", logIn
		for _, l := range logins {
			if l.Kind == kind {
				whose, problem = append(whose, cmp.Or(l.User, "all callers")), cmp.Or(problem, l.Problem)
			}
		}
		if kind == login.Outage {
			fix = "check its authorization server; logins are kept, and work again once that answers"
		}
		if whose != nil {
			s.found(status, "for "+few(whose)+", "+problem, fix)
		}
	}
	return status != Fail
}

// recentEviction is how long an eviction is worth a warning.
const recentEviction = 24 * time.Hour

// checkInService reports what only the running gate has seen of a server that can be reached.
func (s *serverExam) checkInService() {
	for _, status := range s.live.Servers {
		if status.Name != s.Name {
			continue
		}
		if status.State == upstream.Down {
			s.found(Fail, "the running gate has it down: "+status.Error, "see the server's own log")
		}
		if time.Since(status.LastEviction) < recentEviction {
			s.found(Warn, fmt.Sprintf("more callers use it than it has sessions, so %s ended early, the last at %s",
				term.Count(status.Evictions, "session"), status.LastEviction.UTC().Format(time.RFC3339)), upstream.EvictionAdvice)
		}
	}
}

// checkHidden finds the tools that no grant would show.
func (s *serverExam) checkHidden() {
	unchecked := slices.DeleteFunc(s.offer.toolNames(), func(name string) bool { return !s.compiled.For(name).Unchecked })
	if len(unchecked) > 0 {
		s.found(Warn, "hidden, since the server has checks and none covers them: "+few(unchecked),
			"give each a rule with checks, or `checks: []` if it touches nothing to check")
	}
	var leftOut []string
	for _, fault := range s.offer.leftOut {
		leftOut = append(leftOut, fault.String())
	}
	if len(leftOut) > 0 {
		s.found(Warn, few(leftOut), "update the server, or tell its authors; the rest of it is served")
	}
	var held []string
	for _, t := range s.live.Tools {
		if t.Server == s.Name && t.State == service.Held {
			held = append(held, t.Name)
		}
	}
	if len(held) > 0 {
		s.found(Warn, "held, since they are new or have changed: "+few(held), "toolgate tools accept "+s.Name+" --dry-run")
	}
}
