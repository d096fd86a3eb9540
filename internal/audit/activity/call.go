// This file defines a call as `toolgate activity` gives it, and fills it in from records.

package activity

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/tuples"
)

// A Group is whose calls are shown together: one conversation, or else one running client, or else one caller.
type Group struct {
	Caller       string `json:"caller"`
	User         string `json:"user,omitzero"`
	Conversation string `json:"conversation,omitzero"`
	Instance     string `json:"instance,omitzero"`
	Directory    string `json:"directory,omitzero"`
}

// Key is equal for the calls of one group. A client chooses its conversation's id, so that joins only one caller's calls.
func (g Group) Key() Group {
	if g.Directory = ""; g.Conversation != "" {
		g.Instance = ""
	}
	return g
}

// A Result is how a call ended.
type Result string

// The results.
const (
	OK        Result = "ok"
	Failed    Result = "failed"
	Cancelled Result = "cancelled"
	Refused   Result = "refused"
	// Asked is a call that was not run, since it needed a person's answer, and was not repeated.
	Asked   Result = "asked"
	Running Result = "running"
	Unknown Result = "unknown"
	// Sandbox is no call, but what a server's sandbox did while none was running.
	Sandbox Result = "sandbox"
)

// A Call is one tool call, prompt, read of a resource or run of a program, over all of its records.
type Call struct {
	Time time.Time `json:"time"`
	// ID is that of its last decision.
	ID    string `json:"id"`
	Group `json:",inline"`

	Method string `json:"method"`
	Server string `json:"server,omitzero"`
	// Name is the tool's or prompt's.
	Name      string         `json:"name,omitzero"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// Checked are the files, hosts and other objects that the gate checked.
	Checked []string `json:"checked,omitempty"`

	Result Result `json:"result"`
	Reason string `json:"reason,omitzero"`
	// Request is the one that it waited for. Answer is allowed, granted or denied, and By is who gave it.
	Request string `json:"request,omitzero"`
	Answer  string `json:"answer,omitzero"`
	By      string `json:"answered_by,omitzero"`

	// Reached are the hosts that its sandbox connected to, and Blocked the hosts and files that this was refused.
	Reached []string `json:"sandbox_reached,omitempty"`
	Blocked []string `json:"sandbox_refused,omitempty"`
	// Unlisted counts the sandbox's records that those have no room for.
	Unlisted int `json:"sandbox_unlisted,omitzero"`

	// checkedHosts are the hosts among Checked. sandboxUses has the first decision on each of Reached and Blocked,
	// and unlistedRefusals is how many of Unlisted were refusals.
	checkedHosts     []string
	sandboxUses      []sandboxUse
	unlistedRefusals int
	// size is about how many bytes it holds.
	size int
}

// A sandboxUse is a decision on a sandbox's connection or file.
type sandboxUse struct {
	time                           time.Time
	decision, method, name, reason string
	allowed                        bool
}

func (u sandboxUse) isHost() bool { return u.method == audit.ConnectMethod }

// mentions reports whether a text is part, in any case, of the call's tool or of a file or host of its.
// The tool is taken both as grants name it and as agents see it.
func (c *Call) mentions(text string) bool {
	text = strings.ToLower(text)
	names := slices.Concat([]string{c.Server + "/" + c.Name, c.Server + "__" + c.Name}, c.Checked, c.Reached, c.Blocked)
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(strings.ToLower(name), text) })
}

// maxListed is how many hosts and files a call lists as reached, and as refused.
const maxListed = 32

func newCall(r *audit.Record) *Call {
	c := &Call{Time: r.Time, ID: r.ID, Group: groupOf(r), Method: r.Method}
	server, name := splitTarget(r.Tool)
	if c.Server = server; strings.HasPrefix(r.Tool, "tool:") || strings.HasPrefix(r.Tool, "prompt:") || server == "" {
		c.Name = name
	}
	return c
}

func groupOf(r *audit.Record) Group {
	return Group{Caller: r.Caller, User: r.User, Conversation: r.Conversation, Instance: r.Instance, Directory: r.Directory}
}

// decide takes one of the call's decisions.
func (c *Call) decide(r *audit.Record) {
	c.ID, c.Request, c.Reason, c.Checked, c.checkedHosts = r.ID, cmp.Or(r.Request, c.Request), "", nil, nil
	if c.Arguments = r.Arguments; c.Arguments == nil {
		c.Arguments = r.Logged
	}
	for _, object := range r.Objects {
		if name := plainName(object); !slices.Contains(c.Checked, name) {
			c.Checked = append(c.Checked, name)
			if strings.HasPrefix(object, "host:") {
				c.checkedHosts = append(c.checkedHosts, name)
			}
		}
	}
	if r.Approver != "" {
		c.Answer, c.By = "allowed", r.Approver
	}
	switch {
	case r.Verdict == "allow":
		c.Result = Running
	case r.Pending:
		c.Result, c.Answer, c.By = Asked, "", ""
	default:
		c.Result, c.Reason = Refused, r.Reason
	}
}

func (c *Call) finish(r *audit.Record) {
	c.Result, c.Reason = cmp.Or(map[string]Result{"ok": OK, "cancelled": Cancelled}[r.Verdict], Failed), r.Reason
}

// noteSandbox takes a decision on a sandbox's connection or file.
func (c *Call) noteSandbox(r *audit.Record) {
	list, allowed := &c.Blocked, r.Verdict == "allow"
	if allowed {
		list = &c.Reached
	}
	switch name := plainName(r.Tool); {
	case slices.Contains(*list, name):
	case len(*list) == maxListed:
		if c.Unlisted++; !allowed {
			c.unlistedRefusals++
		}
	default:
		*list = append(*list, name)
		c.sandboxUses = append(c.sandboxUses, sandboxUse{r.Time, r.ID, r.Method, name, r.Reason, allowed})
	}
}

func (c *Call) measure() int {
	const fixed = 1 << 10 // the struct, its short fields and its places in the indexes
	size := fixed + len(c.Directory) + len(c.Name) + len(c.Arguments) + len(c.Reason)
	for _, name := range slices.Concat(c.Checked, c.Reached, c.Blocked) {
		size += len(name)
	}
	for _, use := range c.sandboxUses {
		size += fixed/8 + len(use.reason)
	}
	return size
}

// splitTarget returns the server of a record's target, and the decoded rest. A name that no server has is all rest.
func splitTarget(target string) (server, rest string) {
	typ, id, _ := strings.Cut(target, ":")
	if !slices.Contains([]string{"tool", "prompt", "resource", "host"}, typ) {
		return "", target
	}
	server, rest, _ = strings.Cut(id, "/")
	if decoded, err := url.PathUnescape(rest); err == nil {
		rest = decoded
	}
	return server, rest
}

// plainName returns a resource as a path, and a host with its port. Any other object stays as it is.
func plainName(object string) string {
	if strings.HasPrefix(object, "resource:") {
		_, path := splitTarget(object)
		return "/" + path
	}
	if !strings.HasPrefix(object, "host:") {
		return object
	}
	switch _, host, err := tuples.SplitHost(object); {
	case err != nil || host.Name == "":
		return object
	case host.Port == 0:
		return host.Name
	default:
		return net.JoinHostPort(strings.Trim(host.Name, "[]"), strconv.Itoa(int(host.Port)))
	}
}
