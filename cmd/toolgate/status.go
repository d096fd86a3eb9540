// This file has `status` and `stop`. Neither starts a gate.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/upstream"
)

// A gateStatus is what `status` reports. All after Running is known only of a running gate.
type gateStatus struct {
	Config  string `json:"config"`
	DataDir string `json:"data_dir"`
	// ConfigFault says what of the saved config, or of the files that it includes, is not in force.
	ConfigFault string `json:"config_fault,omitempty"`
	Running     bool   `json:"running"`

	PID        int    `json:"pid,omitzero"`
	Background bool   `json:"background,omitzero"`
	Version    string `json:"version,omitempty"`
	Gate       string `json:"gate,omitempty"`
	Admin      string `json:"admin,omitempty"`
	GRPC       string `json:"grpc,omitempty"`
	// ConfigMismatch says which other replicas have another config.
	ConfigMismatch string `json:"config_mismatch,omitempty"`
	// KeyMismatch says which other replicas have another secret key.
	KeyMismatch string `json:"key_mismatch,omitempty"`
	// Fault is why the gate gave none of the rest, or not all of it.
	Fault   string         `json:"fault,omitempty"`
	Servers []serverStatus `json:"servers,omitempty"`
	Waiting int            `json:"waiting_requests"`
}

type serverStatus struct {
	upstream.Status
	Tools int      `json:"tools"`
	Held  []string `json:"held,omitempty"`
	// Unchecked are hidden, since the server has checks and none covers them.
	Unchecked []string `json:"unchecked,omitempty"`
	// Dropped are pinned, and the server no longer offers them.
	Dropped []string `json:"dropped,omitempty"`
	// Unmatched are the names in its rules that match none of its tools.
	Unmatched []string `json:"unmatched,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Say whether the gate runs, how its servers are, and what waits for you",
		Long: "Say which config is in use, whether its gate runs, how its servers are, and what waits for a person. It starts no gate.\n\n" +
			"Exit status: 0 the gate runs and answers, 1 it does not.",
		Example: "  toolgate status\n  toolgate status --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.config()
			if err != nil {
				return err
			}
			dir := datadir.Dir(c.DataDir)
			s := &gateStatus{Config: c.File, DataDir: c.DataDir, ConfigFault: c.warning}
			if address, running := dir.Running(); running {
				s.Running, s.PID, s.Background = true, address.PID, dir.InBackground(address)
				s.Gate, s.Admin, s.GRPC = address.Gate, address.Admin, address.GRPC
				if err := s.ask(cmd.Context(), c); err != nil {
					s.Fault = err.Error()
				}
			}
			return a.verdict(s.Running && s.Fault == "", s, func() error { return a.printStatus(s, c) })
		},
	}
}

// ask fills in what the running gate says of itself.
func (s *gateStatus) ask(ctx context.Context, c *localConfig) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	gate, err := client.FindOwn(c.Config)
	if err != nil {
		return err
	}
	info, err := gate.Info(ctx)
	if err != nil {
		return err
	}
	s.Version, s.ConfigMismatch, s.KeyMismatch = info.Version, info.ConfigMismatch, info.KeyMismatch
	var list service.ToolList
	if err := gate.Call(ctx, http.MethodGet, "/admin/tools", nil, &list); err != nil {
		return err
	}
	for _, status := range list.Servers {
		row := serverStatus{Status: status, Dropped: list.Dropped[status.Name], Unmatched: list.Unmatched[status.Name]}
		for _, tool := range list.Tools {
			switch {
			case tool.Server != status.Name:
			case tool.State == service.Held:
				row.Held = append(row.Held, tool.Name)
			case tool.State == service.Unchecked:
				row.Unchecked = append(row.Unchecked, tool.Name)
			default:
				row.Tools++
			}
		}
		s.Servers = append(s.Servers, row)
	}
	var waiting struct {
		Approvals []struct{} `json:"approvals"` // only counted, so that a gate of any release is understood
	}
	err = gate.Call(ctx, http.MethodGet, "/admin/approvals", nil, &waiting)
	s.Waiting = len(waiting.Approvals)
	return err
}

func (a *app) printStatus(s *gateStatus, c *localConfig) error {
	var text strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-9s %s\n", label, term.Text(fmt.Sprintf(format, args...)))
	}
	line("config", "%s", cmp.Or(s.Config, "none: `toolgate connect CLIENT` or `toolgate init` writes one"))
	if s.ConfigFault != "" {
		line("fault", "%s", s.ConfigFault)
	}
	if s.ConfigMismatch != "" {
		line("mismatch", "%s", s.ConfigMismatch)
	}
	if s.KeyMismatch != "" {
		line("mismatch", "%s", s.KeyMismatch)
	}
	switch {
	case s.Background:
		line("gate", "running in the background, as process %d; it logs to %s", s.PID, datadir.Dir(s.DataDir).File(server.LogFile))
	case s.Running:
		line("gate", "running, as process %d", s.PID)
	case datadir.Dir(s.DataDir).Owned():
		line("gate", "starting or stopping")
	case c.whyNotStart() == "":
		line("gate", "not running; a client or a command starts it when it is needed")
	default:
		line("gate", "not running; `toolgate serve` starts it")
	}
	if !s.Running {
		return a.write(text.String())
	}
	line("version", "%s", cmp.Or(s.Version, "unknown"))
	line("agents", "%s/mcp", s.Gate)
	line("admin", "%s", s.Admin)
	if s.GRPC != "" {
		line("grpc", "%s", s.GRPC)
	}
	for _, row := range s.Servers {
		line("server", "%s is %s, with %s%s", row.Name, row.State, term.Count(row.Tools, "tool"), strings.TrimSuffix(": "+row.Error, ": "))
	}
	for _, row := range s.Servers {
		if len(row.Held) > 0 {
			line("held", "%s of %s: see `toolgate tools accept %[2]s --dry-run`", term.Count(len(row.Held), "tool"), row.Name)
		}
		if len(row.Dropped) > 0 {
			line("dropped", "%s of %s: see `toolgate tools accept %[2]s --dry-run`", term.Count(len(row.Dropped), "tool"), row.Name)
		}
		if len(row.Unmatched) > 0 {
			line("rules", "no tool of %s matches %s: `toolgate doctor` says which rule to correct", row.Name, strings.Join(row.Unmatched, ", "))
		}
		if len(row.Unchecked) > 0 {
			line("hidden", "%s of %s, which no rule with checks covers: `toolgate doctor` says what to add", term.Count(len(row.Unchecked), "tool"), row.Name)
		}
	}
	switch {
	case s.Fault != "":
		line("fault", "%s", s.Fault)
	case s.Waiting > 0:
		line("waiting", "%s: answer with `toolgate approval watch`", term.Count(s.Waiting, "request"))
	default:
		line("waiting", "no request")
	}
	return a.write(text.String())
}

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the gate, and wait until its calls have finished",
		Example: "  toolgate stop",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.config()
			if err != nil {
				return err
			}
			var result struct {
				Stopped bool `json:"stopped"`
				PID     int  `json:"pid,omitzero"`
			}
			stopped, err := server.Stop(cmd.Context(), datadir.Dir(c.DataDir))
			if errors.Is(err, server.ErrNotRunning) {
				return a.confirm(result, "No gate is running from %s.", c.DataDir)
			} else if err != nil {
				return err
			}
			result.Stopped, result.PID = true, stopped.PID
			return a.confirm(result, "The gate has stopped. A client that is still connected will start it again.")
		},
	}
}
