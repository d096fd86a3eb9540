package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/relay"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/internal/wire"
)

func (a *app) callCommand() *cobra.Command {
	var (
		o    relay.Options
		args string
	)
	command := &cobra.Command{
		Use:   "call SERVER/TOOL",
		Short: "Call a tool through the gate, as TOOLGATE_KEY",
		Long: "Call a tool through the gate, as the caller whose key is TOOLGATE_KEY, and print its result.\n\n" +
			"Exit status: 0 done, 1 refused by the gate, 2 the tool or its server failed.",
		Example: `  TOOLGATE_KEY=... toolgate call fs/read_text_file --args '{"path": "/srv/data/a.txt"}'
  TOOLGATE_KEY=... toolgate call hr/list_team --for alice --intent "who is on my team?" --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, words []string) (err error) {
			var tool string
			if o.Server, tool, _ = strings.Cut(strings.TrimPrefix(words[0], "tool:"), "/"); o.Server == "" || tool == "" {
				return fmt.Errorf("%q is not SERVER/TOOL: `toolgate tools` lists them", words[0])
			}
			if _, err := wire.ParseObject([]byte(args)); err != nil {
				return fmt.Errorf(`--args must be one JSON object, such as '{"path": "/a"}': %w`, err)
			}
			if o.Key, err = callerKey(); err != nil {
				return err
			}
			own, err := a.ownGate(cmd.Context())
			if err != nil {
				return err
			}
			o.HTTP, o.Locate = own.HTTP, func(context.Context) (string, error) { return own.GateURL, nil }
			o.Intent = strings.Join(strings.Fields(o.Intent), " ") // a header is one line
			response, err := relay.Call(cmd.Context(), o, tool, jsontext.Value(args), func(message string) { a.note("%s", message) })
			if err != nil {
				return err
			}
			if response.Error != nil {
				return a.reportCallError(words[0], response.Error)
			}
			return a.reportCallResult(response.Result)
		},
	}
	command.Flags().StringVar(&args, "args", "{}", "the tool's arguments, as a `JSON` object")
	command.Flags().StringVar(&o.User, "for", "", "the `USER` that the key acts for")
	command.Flags().StringVar(&o.Intent, "intent", "", "what the person asked for, as `TEXT`")
	return command
}

func (a *app) reportCallError(tool string, failure *wire.Error) error {
	hidden := failure.Code == wire.ErrUnknownTool.Code && failure.Message == wire.ErrUnknownTool.Message
	if !hidden && failure.Code != wire.CodeRefused {
		return fmt.Errorf("%s failed: %w", tool, failure)
	}
	if hidden {
		a.note("refused: unknown tool, or not one that this key may use; `toolgate why CALLER %s` says which", term.Command(tool))
	} else {
		a.note("refused: %s", strings.TrimPrefix(failure.Message, "refused: "))
	}
	return a.verdict(false, map[string]*wire.Error{"error": failure}, func() error { return nil })
}

func (a *app) reportCallResult(value jsontext.Value) error {
	result := wire.Split(value)
	if resultType, _ := result.Text("resultType"); resultType == "input_required" {
		return errors.New("the tool needs more input than its arguments: call it from an MCP client")
	}
	text, failed := resultText(result), result.Get("isError").Kind() == 't'
	var err error
	switch {
	case a.json:
		_ = value.Indent(jsontext.WithIndent("  ")) // it has been parsed; numbers and strings keep their spelling
		_, err = fmt.Fprintf(a.stdout, "%s\n", []byte(value))
	case failed:
	case term.Is(a.stdout):
		_, err = fmt.Fprint(a.stdout, term.Lines(strings.ReplaceAll(text, "\t", "    ")))
	default:
		_, err = fmt.Fprint(a.stdout, text)
	}
	if err != nil || !failed {
		return err
	}
	if stage, refused := result.Object("_meta").Object(wire.MetaDecision).Text("stage"); refused && stage != string(decision.Upstream) {
		a.note("%s", strings.TrimSpace(text))
		return errDenied
	}
	return fmt.Errorf("the tool failed: %s", strings.TrimSpace(text))
}

// resultText returns a result's texts, and whatever else it holds as JSON, each ending a line.
func resultText(result wire.Object) string {
	var all strings.Builder
	for content := range wire.Elements(result.Get("content")) {
		text, ok := wire.Split(content).Text("text")
		if !ok {
			text = string(content)
		}
		all.WriteString(strings.TrimSuffix(text, "\n") + "\n")
	}
	if structured := result.Get("structuredContent"); all.Len() == 0 && structured != nil {
		return string(structured) + "\n"
	}
	return all.String()
}
