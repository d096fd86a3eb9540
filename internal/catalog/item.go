package catalog

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/gate/schema"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

// An Item is a tool, prompt, resource or template that callers may be shown. It never changes.
type Item struct {
	Kind   Kind
	Server string
	// Name is the upstream's name for it: for a resource its URI, for a template its URI template.
	Name string
	// Alias is its name at /mcp.
	Alias string
	// Object is its name in tuples; for a tool or prompt only.
	Object string
	// Tuples are its catalog tuples, with its server's. A block on the server or the organization reaches it through them.
	Tuples []tuples.Tuple
	// JSON is its definition at /mcp/SERVER, and AliasJSON at /mcp, mended so that clients accept it.
	JSON, AliasJSON jsontext.Value
	// LegacyJSON and LegacyAliasJSON are nil unless a legacy client needs another form of those.
	LegacyJSON, LegacyAliasJSON jsontext.Value

	// The rest is for tools only.
	Access      config.Access
	Description string
	// InputSchema is as its server wrote it, and ListedSchema as clients get it.
	InputSchema, ListedSchema jsontext.Value
	Schema                    *schema.Schema
	Rules                     *rule.Set
	App                       App
	// StandIn is set if it has only the tool's name, because the caller's own lists have not been read.
	StandIn bool
	// Stored is set if it is only what the server offered last time, because that has not been reached since the gate started.
	Stored bool
	// offered is the definition that the server gave, for which the pinned one may be served.
	offered jsontext.Value
}

// newItem makes the item for a definition. Only a tool has rules.
func newItem(kind Kind, server string, d definition, rules *rule.Set) *Item {
	item := &Item{Kind: kind, Server: server, Name: d.name, Alias: d.name, Object: kind.Object(server, d.name)}
	if item.Object != "" {
		item.Alias = Alias(server, d.name)
	}
	listed := mend(kind, d.json)
	if kind == Tools {
		item.Rules, item.Access = rules, Access(d.json, rules)
		item.InputSchema, item.ListedSchema = wire.Split(d.json).Get("inputSchema"), listed.Get("inputSchema")
		item.Schema = schema.New(item.InputSchema)
		item.Description, _ = listed.Text("description")
		item.App = readApp(listed.Object("_meta"))
		if rules.ChangesResults {
			listed = listed.Delete("outputSchema")
		}
	}
	item.JSON, item.AliasJSON = item.forms(listed)
	if output := listed.Get("outputSchema"); kind == Tools && output != nil {
		if legacy := legacyOutputSchema(output); legacy == nil {
			item.LegacyJSON, item.LegacyAliasJSON = item.forms(listed.Delete("outputSchema"))
		} else if !bytes.Equal(legacy, output) {
			item.LegacyJSON, item.LegacyAliasJSON = item.forms(listed.Set("outputSchema", legacy))
		}
	}
	return item
}

// forms returns a definition under the item's own name, and under its alias.
func (item *Item) forms(definition wire.Object) (own, aliased jsontext.Value) {
	own = definition.Value()
	if item.Alias == item.Name {
		return own, own
	}
	return own, slices.Clone(definition).Set("name", wire.Quote(item.Alias)).Value()
}

// Access returns how much a tool can change: as the rules say, or else as its annotations do.
func Access(tool jsontext.Value, rules *rule.Set) config.Access {
	if rules.Access != "" {
		return rules.Access
	}
	members, _ := wire.ParseObject(tool)
	hints, _ := wire.ParseObject(members.Get("annotations")) // with none, it is destructive
	switch {
	case hints.Get("readOnlyHint").Kind() == 't':
		return config.Read
	case hints.Get("destructiveHint").Kind() == 'f':
		return config.Write
	default:
		return config.Destructive
	}
}

// maxAlias is the length of the longest tool name that every model API takes.
const maxAlias = 64

var (
	unsafeInAlias = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	hashedAlias   = regexp.MustCompile(`_h[0-9a-f]{12}$`)
)

// Alias returns SERVER__NAME, or if model APIs would refuse that, a tidied form that ends in its hash.
// It depends on no other tool, so it never changes. A name that looks hashed is hashed too, so that it cannot pose as another.
func Alias(server, name string) string {
	plain := server + "__" + name
	if len(plain) <= maxAlias && !unsafeInAlias.MatchString(plain) && !hashedAlias.MatchString(plain) {
		return plain
	}
	sum := sha256.Sum256([]byte(plain))
	suffix := fmt.Sprintf("_h%x", sum[:6])
	tidy := unsafeInAlias.ReplaceAllString(plain, "_")
	return tidy[:min(len(tidy), maxAlias-len(suffix))] + suffix
}
