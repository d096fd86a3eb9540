package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/output"
	"github.com/toolgate/toolgate/internal/text/suggest"
)

// An app is what all commands share. Results go to stdout, and all else to stderr.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	configFile     string
	json           bool
	loaded         *localConfig
	// ctx is the command's. needsServers makes it wait until the gate has tried its servers.
	ctx          context.Context
	needsServers bool
	// reached is set once the command has looked for its gate, and notStarted then says why it might not start one.
	reached    bool
	notStarted string
	// keepAlive keeps a background gate running until the process ends.
	keepAlive *os.File
	// queuedStderr is stderr under serve, which must not wait for its reader.
	queuedStderr *output.Stream
	// handlesSignals is set in a process that serves a data directory, or stands in for a program.
	handlesSignals atomic.Bool
}

// aboutTools are the commands whose answers depend on what the servers offer now. No other waits for a server, so none delays a revocation.
var aboutTools = []string{"tools", "check", "why", "who", "matrix", "plan", "unused", "request"}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "toolgate",
		Short: "Decide which tools an AI agent sees, which calls it may make, and say why",
		Long: "toolgate decides which tools an AI agent sees and which calls it may make, and says why.\n\n" +
			"Exit status: 0 done or allowed, 1 denied or failed its check, 2 error.",
		Example: `  toolgate serve
  toolgate tuple write agent:ci reader server:fs
  toolgate why agent:ci fs/read_text_file`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			a.ctx, a.needsServers = cmd.Context(), slices.Contains(aboutTools, strings.Fields(cmd.CommandPath() + " help")[1])
		},
	}
	root.PersistentFlags().StringVarP(&a.configFile, "config", "c", "", "config `FILE` (default: $TOOLGATE_CONFIG, toolgate.yaml here, or the user's own)")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	section("Set up:", a.connectCommand(), a.disconnectCommand(), a.serverCommand(), a.initCommand(), a.doctorCommand())
	section("Run:", a.serveCommand(), a.runCommand(), a.statusCommand(), a.stopCommand(), a.toolsCommand(), a.callCommand(), a.loginCommand(), a.loginsCommand())
	section("Grant:", a.tupleCommand(), a.modelCommand(), a.keyCommand(), a.taskCommand(), a.offboardCommand(), a.approvalCommand(), a.requestCommand())
	section("Ask:", a.activityCommand(), a.checkCommand(), a.whyCommand(), a.whoCommand(), a.matrixCommand(), a.planCommand(), a.unusedCommand(), a.consoleCommand())
	section("Keep:", a.storeCommand(), a.auditCommand(), a.backupCommand(), a.restoreCommand())
	root.AddCommand(a.versionCommand(), a.completionCommand(root))
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)
	explainMistakes(root)
	return root
}

// explainMistakes makes a mistyped command, or the wrong number of arguments, one line that says what to type.
// A command with subcommands and no RunE of its own only shows its help.
func explainMistakes(command *cobra.Command) {
	command.SuggestionsMinimumDistance = 2
	if command.RunE == nil {
		command.RunE = func(c *cobra.Command, _ []string) error { return c.Help() }
		command.Args = unknownCommand
	}
	check := command.Args
	if check == nil {
		check = noArguments
	}
	command.Args = func(c *cobra.Command, args []string) error {
		if err := check(c, args); err != nil {
			return usageError(c, err)
		}
		return nil
	}
	for _, sub := range command.Commands() {
		explainMistakes(sub)
	}
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}

func unknownCommand(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := c.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q: did you mean %q?", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

func usageError(c *cobra.Command, err error) error {
	if c.HasSubCommands() {
		return fmt.Errorf("%w (see `%s --help`)", err, c.CommandPath())
	}
	return fmt.Errorf("%w (usage: %s)", err, strings.TrimSuffix(c.UseLine(), " [flags]"))
}

// callerKey returns the key of the agent or person that the command acts as.
func callerKey() (string, error) {
	key := strings.TrimSpace(os.Getenv("TOOLGATE_KEY"))
	if key == "" {
		return "", errors.New("TOOLGATE_KEY is not set: set it to the caller's key, which `toolgate key create PRINCIPAL` makes")
	}
	return key, nil
}

// completionCommand stands in for cobra's, which takes an unknown shell for a request for help, and exits 0.
func (a *app) completionCommand(root *cobra.Command) *cobra.Command {
	scripts := map[string]func(io.Writer) error{
		"bash": func(w io.Writer) error { return root.GenBashCompletionV2(w, true) },
		"zsh":  root.GenZshCompletion,
		"fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
	}
	shells := slices.Sorted(maps.Keys(scripts))
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the completion script for bash, zsh or fish",
		Example: `  source <(toolgate completion bash)
  toolgate completion zsh > "${fpath[1]}/_toolgate"
  toolgate completion fish > ~/.config/fish/completions/toolgate.fish`,
		Args:      cobra.ExactArgs(1),
		ValidArgs: shells,
		RunE: func(_ *cobra.Command, args []string) error {
			if script := scripts[args[0]]; script != nil {
				return script(a.stdout)
			}
			return fmt.Errorf("there is no completion for %q%s", args[0], suggest.HintOrList(args[0], shells))
		},
	}
}

// release is set when a release is built.
var release string

func version() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return cmp.Or(release, module, "(devel)")
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  toolgate version --json",
		RunE: func(*cobra.Command, []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.print(build, "toolgate %s %s %s", build.Version, build.Go, build.Platform)
		},
	}
}
