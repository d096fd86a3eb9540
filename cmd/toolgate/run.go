// This file is `toolgate run`. The gate makes the sandbox, and this process stands in for the program outside it.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/clock"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/job"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/setup/clienthome"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/upstream"
)

var (
	// terminalVariables go into a run beside those that any child gets. None holds a secret.
	terminalVariables = []string{"COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR", "FORCE_COLOR", "EDITOR", "VISUAL", "PAGER", "CI"}
	// usualTools are brought into a run from wherever PATH has them. Those among the system's files are there anyway.
	usualTools = []string{"toolgate", "git", "rg", "node", "npm", "npx", "python3", "uv", "go"}
)

// loginPoll is how soon a login that was renewed on one side of the sandbox reaches the other.
const loginPoll = time.Second

// An exitStatus ends a command that has said all that it has to.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func (a *app) runCommand() *cobra.Command {
	var passed []string
	command := &cobra.Command{
		Use:   "run SERVER -- COMMAND [ARGS...]",
		Short: "Run an agent, or any program, in a sandbox that is made from its grants",
		Long: "Run a program in the sandbox of an entry with run: true, as TOOLGATE_KEY or as the agent that `connect` made for it.\n" +
			"It has that caller's files and hosts on the entry, and reaches its MCP servers through the gate.\n\n" +
			"Exit status: the program's, or 125 if toolgate did not start it or has ended it.",
		Example: "  toolgate run claude-code -- claude\n  toolgate run workspace --env NPM_TOKEN -- npm test",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() != 1 {
				return errors.New("give the entry's name, then --, then the command")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := a.runProgram(cmd.Context(), args[0], args[1:], passed)
			if err != nil {
				result = job.Result{Status: job.Failed, Error: a.explain(err).Error()}
			}
			a.printRunResult(result)
			result.PassInterruptOn()
			return exitStatus(result.Status)
		},
	}
	command.Flags().StringArrayVar(&passed, "env", nil, "also pass on the variable `NAME`")
	return command
}

func (a *app) runProgram(ctx context.Context, server string, args, passed []string) (result job.Result, _ error) {
	if err := sandbox.Try(false); err != nil {
		return result, fmt.Errorf("nothing was started: %w", err)
	}
	client, known := clienthome.For(filepath.Base(args[0]))
	if !known {
		client, _ = clienthome.For(strings.TrimSuffix(server, "-run"))
	}
	request, err := newRunRequest(server, args, passed, client)
	if err != nil {
		return result, err
	}
	dir, socket, err := a.runSocket(ctx)
	if err != nil {
		return result, err
	}
	if request.Key, err = callerKey(); err != nil && client.Name != "" {
		request.Key, err = agentKey(dir, "agent:"+string(client.Name))
	}
	if err != nil && a.loaded.warning == "" { // no key would help with an entry that is missing
		err = cmp.Or(service.CheckRunnable(a.loaded.Config, server), err)
	}
	if err != nil {
		return result, err
	}
	registration, err := instance.Register(string(dir), ".")
	if err != nil {
		return result, err
	}
	defer registration.Close()
	request.Instance = registration.Secret()
	conn, answer, err := job.Dial(socket, request)
	if err != nil {
		return result, fmt.Errorf("cannot ask the gate to run a program, which takes a gate on this machine and outside any container: %w", err)
	}
	defer conn.Close()
	if answer.Kind != job.Ready {
		return answer.Result, nil
	}
	if err := client.Bring(answer.Home, answer.Token); err != nil {
		return result, err
	}
	advice := job.Result{Notes: append(client.Advice(args), trackedSecretsAdvice(ctx)...)}
	a.printRunResult(advice)
	a.handlesSignals.Store(true)
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var syncing sync.WaitGroup
	syncing.Go(func() {
		for clock.Sleep(running, loginPoll) {
			_ = client.SyncLogin(answer.Home, answer.Token) // a lasting fault is reported below
		}
	})
	result = job.Attend(conn, request.Streams)
	stop()
	syncing.Wait()
	if client.Name != "" && request.Streams.Terminal[1] { // its screen has hidden them
		result.Notes = append(result.Notes, advice.Notes...)
	}
	if err := clienthome.KeepPermissions(answer.Home, result.SetAside); err != nil {
		result.Notes = append(result.Notes, "what you allowed in Claude Code cannot be kept for the next run: "+err.Error())
	}
	if err := client.SyncLogin(answer.Home, answer.Token); err != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("a login that was renewed in the sandbox cannot be kept, so %s may ask for a new one: %v", client.Command, err))
	}
	return result, nil
}

func newRunRequest(server string, args, passed []string, client clienthome.Client) (*job.Request, error) {
	program, err := exec.LookPath(args[0])
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: install it, or give its path", err)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	env := append(upstream.Environment(nil), client.Variables()...)
	for i, name := range append(passed, terminalVariables...) {
		if value, set := os.LookupEnv(name); set && !strings.HasPrefix(name, "TOOLGATE_") {
			env = append(env, name+"="+value)
		} else if i < len(passed) {
			return nil, fmt.Errorf("--env %s: give the name of a variable that is set here, and is not toolgate's own", name)
		}
	}
	return &job.Request{
		Server: server, Program: program, Args: args, Env: env, Streams: job.OwnStreams(),
		Tools: append(append(client.Relays(), self), usualTools...), Readable: client.Shown(), Brought: client.Brought(),
	}, nil
}

// runSocket returns the socket of the config's own gate, which it starts if it may.
func (a *app) runSocket(ctx context.Context) (dir datadir.Dir, socket string, _ error) {
	if _, err := a.ownGate(ctx); err != nil {
		return "", "", err
	}
	dir = datadir.Dir(a.loaded.DataDir)
	switch address, running := dir.Running(); {
	case !running:
		return "", "", fmt.Errorf("no gate of yours runs from %s, and none was started, since %s: `toolgate serve` starts one, and `toolgate connect CLIENT` sets one up",
			dir, cmp.Or(a.notStarted, "it has just stopped"))
	case address.Run == "":
		return "", "", errors.New("the running gate cannot run programs: restart it with this release")
	default:
		return dir, address.Run, nil
	}
}

func (a *app) printRunResult(result job.Result) {
	if result.Error != "" {
		fmt.Fprintln(a.stderr, "toolgate:", term.Lines(result.Error))
	}
	var commands []string
	for _, grant := range result.Grants {
		words := append([]string{"toolgate", "tuple", "write"}, grant...)
		if a.configFile != "" {
			words = append(words, "--config", a.configFile)
		}
		commands = append(commands, term.Command(words...))
	}
	if commands != nil {
		fmt.Fprintln(a.stderr, " ", term.Text(strings.Join(commands, " && ")))
	}
	for _, note := range result.Notes {
		fmt.Fprintln(a.stderr, "toolgate:", term.Text(note))
	}
}
