// This file says what a command did, and what the agents can now do.

package connect

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/setup/clientfile"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/tuples"
)

// A Report is what a command did, or in a dry run would do.
type Report struct {
	Config  string    `json:"config"`
	DryRun  bool      `json:"dry_run,omitzero"`
	Servers []*Server `json:"servers"`
	// Clients are those whose agents the servers are for, and Files the clients' files that were changed.
	Clients []clientfile.Client `json:"clients"`
	Files   []string            `json:"files"`
	// Run is the command that starts the client in its sandbox, if it has one.
	Run string `json:"run,omitempty"`
	// Left are the entries that stay as they are.
	Left []Left `json:"left"`
	// DeletedGrants counts those that went with a removed server.
	DeletedGrants int      `json:"deleted_grants,omitzero"`
	Notes         []string `json:"notes"`
}

// A Server is one entry of a client, and the server of the gate that it stands for.
type Server struct {
	Name   string `json:"name"`
	Server string `json:"server"`
	// Open counts the tools that the agent is granted, and Asks those that it may ask for.
	Open int `json:"open"`
	Asks int `json:"asks"`
	// Readable are the directories that the agent was given to read.
	Readable []string `json:"readable,omitempty"`
	// ReadOnly are the files, other than programs, that its sandbox opens to read and not to write.
	ReadOnly []string `json:"read_only,omitempty"`
	// Unconfined says why a child has no sandbox, and Down why the gate has not reached the server.
	Unconfined string `json:"unconfined,omitempty"`
	Down       string `json:"down,omitempty"`
	NeedsLogin bool   `json:"needs_login,omitzero"`
	// Removed is set if the entry was deleted and not restored, since the client did not have it before.
	Removed bool `json:"removed,omitzero"`
}

// A Left is an entry that was not changed.
type Left struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Reason string `json:"reason"`
}

func (r *Report) leave(e clientfile.Entry, reason string) {
	r.Left = append(r.Left, Left{e.Name(), e.Path, reason})
}

var script = regexp.MustCompile(`\.([cm]?[jt]s|py|rb|sh|jar)$`)

func (row *Server) describe(c *config.Server, status upstream.Status, unconfined string) {
	if c.Sandboxed() {
		row.ReadOnly = slices.DeleteFunc(slices.Clone(c.Sandbox.Read), func(path string) bool {
			info, err := os.Stat(path)
			writable := slices.ContainsFunc(c.Sandbox.Write, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
			return err != nil || info.Mode()&0o111 != 0 || script.MatchString(path) || writable
		})
	}
	if c.Command != "" && !c.Sandboxed() {
		row.Unconfined = cmp.Or(unconfined, "its entry in the config has no sandbox")
	}
	if row.NeedsLogin = c.OAuth != nil && status.State != upstream.Up; !row.NeedsLogin && status.State != upstream.Up {
		row.Down = cmp.Or(status.Error, "it is still starting")
	}
}

// countAccess asks the gate what an agent can do, since the person may have granted or revoked more.
func (s *setup) countAccess(ctx context.Context, store *client.Store, agent string) error {
	var list service.ToolList
	if err := store.Server.Call(ctx, http.MethodGet, "/admin/tools?"+url.Values{"caller": {agent}}.Encode(), nil, &list); err != nil {
		return err
	}
	for _, row := range s.report.Servers {
		for _, tool := range list.Tools {
			if tool.Server == row.Server && tool.MayAsk {
				row.Asks++
			} else if tool.Server == row.Server {
				row.Open++
			}
		}
		for _, g := range s.journal.Grants {
			path, ok := strings.CutPrefix(g.Tuple.Object, tuples.Resource(row.Server)+"/")
			if !ok {
				continue
			}
			if found, err := store.First(ctx, tuples.Filter(g.Tuple)); err != nil {
				return err
			} else if found != nil {
				plain, _ := url.PathUnescape(path) // tuples.Resource escaped it
				row.Readable = append(row.Readable, "/"+plain)
			}
		}
	}
	return nil
}
