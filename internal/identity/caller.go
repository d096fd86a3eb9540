// Package identity says who is calling: by API key, task token or OIDC login. Start with [Authenticator].
package identity

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

// A Role is what a credential may do on the admin port.
type Role string

// The roles. Without one, a credential opens nothing there but what is a person's own.
const (
	Admin      Role = "admin"      // everything
	Auditor    Role = "auditor"    // reading
	Checker    Role = "checker"    // queries
	Issuer     Role = "issuer"     // minting task tokens
	Writer     Role = "writer"     // changing tuples
	Offboarder Role = "offboarder" // taking leavers out
)

// Roles lists the roles.
var Roles = []Role{Admin, Auditor, Checker, Issuer, Writer, Offboarder}

// A Caller is who makes a request.
type Caller struct {
	// Principal is typed, such as "agent:ci" or "user:alice".
	Principal string
	// User is the person that the principal acts for, typed; empty if it acts alone.
	User string
	// AnswersFor is the person at the caller's client, who may answer its requests there; or empty.
	AnswersFor string
	// RunBy is the person that the key of a run answers for. Its token does not answer.
	RunBy string
	// Instance is the id of the running client, and is no secret. Directory is where that runs, or empty if it is gone.
	// Both are set only for a relay on the gate's machine.
	Instance, Directory string
	// Provisional is set by a recheck that passed a token on signing keys that are being renewed. Recheck it again soon.
	Provisional bool
	// Intent is what the person asked for.
	Intent string
	// Tools, unless empty, are a task token's globs. See [Caller.MayUse].
	Tools []string
	// Credential names what was presented, and is no secret: "key:ID", "task:ID", "console:ID" or "oidc:ISSUER".
	Credential string
	// Origin is a console login's [Key.Origin].
	Origin string
	// Client is the OAuth client of a login.
	Client string
	Role   Role
	// Store, unless empty, is the id of the only store that the credential opens.
	Store string
	// Person is set if a person's own key or login was presented. Only then may the caller approve.
	Person bool
	// Expires is when the credential ends; zero if it does not.
	Expires time.Time
}

// Uses reports whether the caller presented a credential, or a console login that was made from that key.
func (c *Caller) Uses(credential string) bool {
	return c.Credential == credential || c.Origin == credential && strings.HasPrefix(credential, "key:")
}

// MayUse reports whether the caller's credential leaves a tool open. Grants are another matter.
// A glob may name the tool as SERVER/TOOL, as SERVER__TOOL, or as TOOL on any server.
func (c *Caller) MayUse(server, tool string) bool {
	return len(c.Tools) == 0 || slices.ContainsFunc(c.Tools, func(glob string) bool {
		switch {
		case strings.Contains(glob, "/"):
			return doublestar.MatchUnvalidated(glob, server+"/"+tool)
		case strings.Contains(glob, "__"):
			return doublestar.MatchUnvalidated(glob, server+"__"+tool)
		default:
			return doublestar.MatchUnvalidated(glob, tool)
		}
	})
}

// Reaches reports whether the caller's credential leaves a store open. Its role is another matter.
func (c *Caller) Reaches(store string) bool { return c.Store == "" || c.Store == store }

// ValidatePrincipal accepts one typed name, such as "agent:ci".
func ValidatePrincipal(principal string) error {
	if tuples.ValidateObject(principal) != nil {
		return fmt.Errorf("%q is not a principal: write one typed name, such as agent:ci or user:alice", principal)
	}
	return nil
}

// ParseUser returns the person that "alice" or "user:alice" names. An empty name stays empty.
func ParseUser(name string) (string, error) {
	if name == "" {
		return "", nil
	}
	user := "user:" + strings.TrimPrefix(name, "user:")
	if tuples.ValidateObject(user) != nil {
		return "", fmt.Errorf("%.80q is not a user: write one name, such as alice or user:alice", name)
	}
	return user, nil
}

// Author returns the caller as the author of a change, with no guard.
func (c *Caller) Author() authz.Author {
	return authz.Author{Name: c.Principal, Credential: c.Credential}
}

// MaxIntent is the length of the longest intent, in bytes.
const MaxIntent = 8 << 10

// Credentials are what a request presents.
type Credentials struct {
	Token, UserID, Intent string
	// Conversation is the client's own word for which of its conversations this is. It is only recorded.
	Conversation string
	// InstanceSecret is set by a relay on the gate's machine.
	InstanceSecret string
	// Remote is the client's address. See [Authenticator.ClientAddress].
	Remote string
	// Endpoint is the server's name if they were presented at /mcp/SERVER, and otherwise empty.
	Endpoint string
	// AdminPort is set if that is where they were presented.
	AdminPort bool
	// Revoking is set if the request only lists or ends credentials there, or reads the metrics. See [DespiteOutage].
	Revoking bool
	// Scraping is set if the request only reads the metrics there. While the database is down, it is judged on the last known state.
	Scraping bool
	// rechecked is set if they were accepted before. See [Authenticator.Recheck].
	rechecked bool
	// ambiguous names a header that said two things. Such a request is refused, whichever is meant.
	ambiguous string
}

// FromRequest reads a request's credentials and its peer's address.
func FromRequest(r *http.Request) Credentials {
	c := FromHeader(r.Header)
	c.Remote = r.RemoteAddr
	return c
}

// FromHeader reads the credentials in headers.
func FromHeader(header http.Header) Credentials {
	var c Credentials
	one := func(name string) string {
		values := header[name]
		if len(values) == 0 {
			return ""
		}
		if len(values) > 1 {
			c.ambiguous = name
		}
		return values[0]
	}
	c.Token, c.UserID, c.Intent = one("X-Api-Key"), one("X-User-Id"), one("X-User-Intent")
	c.InstanceSecret, c.Conversation = one(instance.Header), one(wire.HeaderConversation)
	if scheme, token, _ := strings.Cut(one("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if token = strings.TrimSpace(token); c.Token != "" && c.Token != token {
			c.ambiguous = "Authorization or X-API-Key"
		}
		c.Token = token
	}
	return c
}

// present refuses credentials that hold no one token, before the store is asked anything.
func (c Credentials) present() error {
	if c.ambiguous != "" {
		return fmt.Errorf("%w: send %s once", ErrUnknown, c.ambiguous)
	}
	if c.Token == "" {
		return fmt.Errorf("%w: send the header Authorization: Bearer KEY", ErrUnknown)
	}
	return nil
}

func checkIntent(intent string) error {
	if len(intent) > MaxIntent || !utf8.ValidString(intent) {
		return fmt.Errorf("an intent must be UTF-8 of at most %d bytes: shorten it", MaxIntent)
	}
	return nil
}
