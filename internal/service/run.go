// This file runs a person's program in a sandbox, as one caller.

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/confine"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/job"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/wire"
)

// A RunCommand is the command that has asked for a run. It is told where the program's private home is, and its token,
// and returns its socket once it has put there what the program needs.
type RunCommand func(home, token string) (socket *os.File, _ error)

// Run runs a program until it ends, or ctx does.
func (s *Service) Run(ctx context.Context, asked *job.Request, command RunCommand) job.Result {
	credentials := identity.Credentials{Token: asked.Key, InstanceSecret: asked.Instance}
	r, err := s.Authenticate(ctx, credentials)
	if err == nil {
		err = CheckRunnable(r.Setup.Config, asked.Server)
	}
	// A caller's runs share a home, through which a task's program could use what the others may.
	if err == nil && (identity.IsRunToken(asked.Key) || strings.HasPrefix(r.Caller.Credential, "task:")) {
		err = errors.New("the token of a task or of another run cannot start a run: use the agent's own key")
	}
	if err == nil && (r.Caller.Directory == "" || len(asked.Args) == 0) {
		err = errors.New("a run needs a command, and a working directory that exists")
	}
	if err != nil {
		return job.Result{Status: job.Failed, Error: err.Error()}
	}
	d := r.Run(ctx, asked.Server, wire.Object{}.Set("command", wire.Quote(term.Command(asked.Args...))).Value())
	if !d.Allowed {
		return refusedRun(ctx, r.Request, asked.Server, d)
	}
	result, err := s.runAllowed(ctx, r.Request, asked, command)
	if err != nil {
		result = job.Result{Status: job.Failed, Error: err.Error()}
	}
	failure := result.Error
	if result.Status != 0 {
		failure = cmp.Or(failure, fmt.Sprintf("it exited with status %d", result.Status))
	}
	r.FinishRun(d, failure)
	return result
}

func (s *Service) runAllowed(ctx context.Context, r *gate.Request, asked *job.Request, command RunCommand) (job.Result, error) {
	token, end := s.runs.Issue(r.Credentials)
	defer end()
	run := &confine.Run{Readable: asked.Readable, Request: func(ctx context.Context) (*gate.Request, error) {
		current, err := s.Recheck(ctx, nil, identity.Credentials{Token: token})
		if err != nil {
			return nil, err
		}
		return current.Gate.NewRequest(current.Caller, current.View)
	}}
	home, err := s.sandboxes.Prepare(ctx, run, r, asked, job.Gate{URL: s.GateURL, Token: token})
	if err != nil {
		return job.Result{}, err
	}
	socket, err := command(home, token)
	if err != nil {
		return job.Result{}, err
	}
	defer socket.Close()
	return run.Execute(ctx, socket), nil
}

// CheckRunnable fails unless a config has an entry of this name for `toolgate run`.
func CheckRunnable(c *config.Config, name string) error {
	if server := c.Servers[name]; server != nil && server.Run {
		return server.Err
	}
	var names []string
	for _, server := range c.Servers {
		if server.Run {
			names = append(names, server.Name)
		}
	}
	if slices.Sort(names); names == nil {
		return fmt.Errorf("the config has no entry with run: true: `toolgate connect CLIENT` writes one, or add `%s: {run: true}` under servers", name)
	}
	return fmt.Errorf("the config has no entry %q with run: true%s", name, suggest.HintOrList(name, names))
}

func refusedRun(ctx context.Context, r *gate.Request, server string, d *decision.Decision) job.Result {
	result := job.Result{Status: job.Failed}
	for _, k := range r.GrantsToRun(ctx, server) {
		result.Grants = append(result.Grants, []string{k.User, k.Relation, k.Object})
	}
	switch who, dir := r.Caller.Principal, r.Caller.Directory; {
	case result.Grants != nil:
		result.Error = fmt.Sprintf("%s has no grant on %s. To let it read and write there, run:", who, dir)
	case r.Gate.Paths(server).ProjectOf(dir) == "":
		result.Error = fmt.Sprintf("%s may not work in %s, which is too wide to suggest a grant on, or is closed: change to a project's directory", who, dir)
	default:
		result.Error = fmt.Sprintf("%s may not work in %s: %s; `toolgate why %s` says more", who, dir, d.Reason, d.ID)
	}
	return result
}
