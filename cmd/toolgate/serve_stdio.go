// This file is `serve --stdio`, the relay that a desktop client starts.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/job"
	"github.com/toolgate/toolgate/internal/relay"
	"github.com/toolgate/toolgate/internal/server"
)

// A relayTarget says which gate and server a relay is for, and as whom.
type relayTarget struct{ server, url, agent string }

// serveStdio relays stdin and stdout to the process that owns the data directory, starting one whenever there is none.
func (a *app) serveStdio(ctx context.Context, to relayTarget, idle time.Duration, log *slog.Logger) error {
	// A client starts a relay for each server. Claude Code names its conversation to them, and any other's have the same parent.
	o := relay.Options{Server: to.server, Log: log, Conversation: cmp.Or(url.PathEscape(os.Getenv("CLAUDE_CODE_SESSION_ID")), fmt.Sprint("process-", os.Getppid()))}
	if a.stdin == os.Stdin {
		var restore func()
		a.stdin, restore = relay.OnOneThread()
		defer restore()
	}
	if to.url != "" {
		return a.relayElsewhere(ctx, to, o)
	}
	// In a run, the config and the kept keys are closed. The run itself groups the calls.
	if gate, inside := job.Inside(); inside {
		o.Key, o.Conversation, o.HTTP = gate.Token, "", gate.Client()
		o.Locate = func(context.Context) (string, error) { return gate.URL, nil }
		return relay.Run(ctx, a.stdin, a.stdout, o)
	}
	c, err := a.config()
	if err != nil {
		return err
	}
	dir := datadir.Dir(c.DataDir)
	if o.Key, err = agentKey(dir, to.agent); err != nil {
		return err
	}
	if err := dir.Make(); err != nil {
		return err
	}
	keepAlive, err := dir.KeepAlive()
	if err != nil {
		return err
	}
	defer keepAlive.Close()
	if o.Instance, err = instance.Register(c.DataDir, "."); err != nil {
		return err
	}
	defer o.Instance.Close()
	// Only a relay that has just started replaces an older gate, and only with a config that the new one can load.
	var first server.EnsureOptions
	if c.fault == nil {
		first = a.replacingOlder()
	}
	first.Idle = idle
	owner, err := server.Ensure(ctx, c.Config, first)
	if err != nil {
		return err
	}
	o.HTTP = owner.HTTP
	o.Locate = func(ctx context.Context) (string, error) {
		owner, err := server.Ensure(ctx, c.Config, server.EnsureOptions{Idle: idle})
		if err != nil {
			return "", err
		}
		return owner.GateURL, nil
	}
	return relay.Run(ctx, a.stdin, a.stdout, o)
}

// relayElsewhere relays to the gate at a URL. It reads no config and starts nothing.
func (a *app) relayElsewhere(ctx context.Context, to relayTarget, o relay.Options) (err error) {
	if to.agent != "" || a.configFile != "" {
		return errors.New("--url takes neither --config nor --agent, since a kept key goes only to its own gate: give the key in TOOLGATE_KEY")
	}
	gate := strings.TrimSuffix(strings.TrimRight(to.url, "/"), "/mcp")
	parsed, err := url.Parse(gate)
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || strings.ContainsAny(gate, "?#"):
		return errors.New("--url must be the gate's address, such as https://gate.example, with no login or query")
	case strings.Contains(parsed.Path, "/mcp/"):
		return errors.New("--url must be the gate's address without /mcp/NAME: name the server with --server")
	}
	if o.Key, err = callerKey(); err != nil {
		return err
	}
	o.Locate = func(context.Context) (string, error) { return gate, nil }
	return relay.Run(ctx, a.stdin, a.stdout, o)
}

// agentKey returns TOOLGATE_KEY, or if that is not set, the key that is kept for an agent.
func agentKey(dir datadir.Dir, agent string) (string, error) {
	if key, err := callerKey(); err == nil || agent == "" {
		return key, err
	}
	key, err := dir.KeptKey(agent)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s keeps no key for %s: run `toolgate connect` for this client again, or set TOOLGATE_KEY", dir, agent)
	}
	return key, err
}
