package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/desktop"
	"github.com/toolgate/toolgate/internal/output"
	"github.com/toolgate/toolgate/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	var (
		stdio bool
		to    relayTarget
		idle  time.Duration
		level slog.Level
	)
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the authorization server and the gate",
		Long: "Run the authorization server and the gate. It reloads the config when that is saved, and drains on SIGTERM.\n" +
			"It takes the place of a gate that runs in the background from the same data_dir.\n\n" +
			"With --stdio, speak MCP on stdin and stdout for desktop clients, with TOOLGATE_KEY or the kept key of --agent.\n" +
			"That relays to the process that owns the data_dir, and starts one if there is none.",
		Example: `  toolgate serve
  toolgate serve --config /etc/toolgate.yaml --json
  TOOLGATE_KEY=... toolgate serve --stdio
  toolgate serve --stdio --server github --agent agent:codex
  TOOLGATE_KEY=... toolgate serve --stdio --url https://gate.example`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := a.startLog(level)
			if stdio {
				return a.serveStdio(cmd.Context(), to, idle, log)
			}
			if to != (relayTarget{}) {
				return errors.New("--server, --url and --agent are for a relay: add --stdio")
			}
			a.handlesSignals.Store(true)
			hangup := make(chan os.Signal, 1)
			signal.Notify(hangup, syscall.SIGHUP) // from now on, or one that came during a long start would end the process
			defer signal.Stop(hangup)
			c, err := config.Load(config.Find(a.configFile))
			if err != nil {
				return err
			}
			s, err := server.Start(cmd.Context(), server.Options{
				Config: c, Log: log, Stderr: a.queuedStderr, Desktop: desktop.New(log), Version: version(),
				TakeOver: true, Background: idle > 0 && server.Detached(c),
				AdminToken: os.Getenv("TOOLGATE_ADMIN_TOKEN"), SecretKey: os.Getenv("TOOLGATE_SECRET_KEY"),
			})
			if err != nil {
				return err
			}
			go a.welcome(cmd.Context(), s)
			return s.Run(cmd.Context(), hangup, idle)
		},
	}
	// A person who wants to give a server another argument is likely to add it to the client's entry.
	whereArgumentsGo := func(err error) error {
		if err == nil || to.server == "" {
			return err
		}
		return fmt.Errorf("%w: the server's own arguments and variables belong under servers.%s in %s, and not in the client's entry",
			err, to.server, cmp.Or(a.configFile, config.FileName))
	}
	command.Args = func(c *cobra.Command, args []string) error { return whereArgumentsGo(noArguments(c, args)) }
	command.SetFlagErrorFunc(func(c *cobra.Command, err error) error { return whereArgumentsGo(usageError(c, err)) })
	command.Flags().BoolVar(&stdio, "stdio", false, "speak MCP on stdin and stdout")
	command.Flags().StringVar(&to.server, "server", "", "with --stdio: offer only the server of this `NAME`, with its tools' own names")
	command.Flags().StringVar(&to.url, "url", "", "with --stdio: relay to the gate at this `URL`, with no config")
	command.Flags().StringVar(&to.agent, "agent", "", "with --stdio: use the kept key of this `AGENT`, unless TOOLGATE_KEY is set")
	command.Flags().DurationVar(&idle, "exit-idle", 0, "end after this long without a client (with --stdio: 1m)")
	command.Flags().TextVar(&level, "log-level", level, "debug, info, warn or error")
	return command
}

// startLog puts a queue before stderr, and returns the logger that all of the process then uses.
func (a *app) startLog(level slog.Level) *slog.Logger {
	a.queuedStderr = output.New("stderr", a.stderr, func(queue *output.Stream) *slog.Logger {
		a.stderr = queue
		options := &slog.HandlerOptions{Level: level}
		var handler slog.Handler = slog.NewTextHandler(queue, options)
		if a.json {
			handler = slog.NewJSONHandler(queue, options)
		}
		slog.SetDefault(slog.New(handler))
		return slog.Default()
	})
	return slog.Default()
}
