package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/text/term"
)

// welcome says where the server listens, and what to try next, once the upstreams have been tried.
func (a *app) welcome(ctx context.Context, s *server.Server) {
	select {
	case <-s.Service.Ready():
	case <-ctx.Done():
		return
	}
	log, grpcLine := s.Log, ""
	if s.GRPC != "" {
		log, grpcLine = log.With("grpc", s.GRPC), "\n  grpc     "+s.GRPC
	}
	if a.json {
		log.Info("ready", "gate", s.Gate+"/mcp", "admin", s.Admin, "store", s.Store.ID())
		return
	}
	console := "/console/  (`toolgate console` prints a link that logs you in)"
	if term.Is(a.stderr) { // the link is a credential, and anything else may be a log that others read
		console = s.ConsoleLink() + "  (works once, for 10 minutes)"
	}
	fmt.Fprintf(a.stderr, `
toolgate is ready.
  agents   %s/mcp
  admin    %s  (OpenFGA API, store %s)%s
  console  %[2]s%[5]s
`, s.Gate, s.Admin, s.Store.ID(), grpcLine, console)
	if a.awaitUpstreams(ctx, s) {
		fmt.Fprintf(a.stderr, "\nTry, in another terminal:\n  %s\n\n", term.Lines(strings.Join(a.nextSteps(ctx, s), "\n  ")))
	}
}

// awaitUpstreams waits for the servers that are still starting, as go run and npx do for long on a first run.
func (a *app) awaitUpstreams(ctx context.Context, s *server.Server) bool {
	for _, status := range s.Service.Setup().Upstreams.Statuses() {
		if upstream := s.Service.Setup().Upstreams[status.Name]; upstream != nil {
			slow := time.AfterFunc(100*time.Millisecond, func() { a.note("The server %s is still starting; its tools will follow.", status.Name) })
			select {
			case <-upstream.Tried():
			case <-ctx.Done():
			}
			slow.Stop()
		}
	}
	return ctx.Err() == nil
}

// nextSteps returns commands that work as pasted, on this server's own tools.
func (a *app) nextSteps(ctx context.Context, s *server.Server) []string {
	self := "toolgate"
	if underGoRun() {
		self = "go run ./cmd/toolgate"
	} else if strings.Contains(os.Args[0], "/") {
		self = term.Command(os.Args[0])
	}
	var steps []string
	if a.configFile != "" {
		steps = append(steps, "export TOOLGATE_CONFIG="+term.Command(a.configFile))
	}
	tools := offeredTools(ctx, s)
	switch i := slices.IndexFunc(tools, onlyLists); {
	case len(s.Config.Servers) == 0:
		return append(steps, self+" init --help    # put MCP servers behind the gate", self+" model show")
	case i < 0:
		return append(steps, self+" tools", self+" matrix    # who may use which")
	default:
		name := tools[i].Server + "/" + tools[i].Name
		return append(steps,
			"export TOOLGATE_KEY=$("+self+" key create agent:trial --expires 1h)",
			self+" "+term.Command("tuple", "write", "agent:trial", "grantee", tools[i].Object, "--expires", "1h"),
			self+" "+term.Command("call", name),
			self+" "+term.Command("why", "agent:trial", name),
		)
	}
}

// onlyLists reports whether a tool is fit to call unseen, with nothing but a grant. Read-only is not enough: get-env prints secrets.
func onlyLists(t *catalog.Item) bool {
	var schema struct {
		Required []string `json:"required"`
	}
	return strings.HasPrefix(t.Name, "list") && t.Access == config.Read && !t.Rules.Unchecked && !t.Rules.Judged && t.Rules.ArgumentNames == nil &&
		json.Unmarshal(t.InputSchema, &schema) == nil && len(schema.Required) == 0
}

func underGoRun() bool { return strings.Contains(os.Args[0], "go-build") }

func offeredTools(ctx context.Context, s *server.Server) []*catalog.Item {
	view, err := s.Store.View(ctx)
	if err != nil {
		return nil
	}
	snapshot, err := s.Service.Setup().Gate.Catalog(view)
	if err != nil {
		return nil
	}
	return snapshot.Items(catalog.Tools, "")
}
