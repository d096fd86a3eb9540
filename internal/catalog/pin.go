package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/authz"
)

// pinTable has one record for each server. It changes in the same write as the server's catalog tuples,
// and they are computed from it alone, so replicas whose upstreams disagree do not undo each other's repairs.
var pinTable = authz.Table[pins]{Kind: PinKind}

// PinKind is the kind of record that holds a server's pins.
const PinKind = "pins"

const pinsVersion = 1

// pins are what was accepted of a server. The JSON names are part of the database's format.
type pins struct {
	Version int            `json:"version"`
	Tools   map[string]pin `json:"tools"`
	Prompts []string       `json:"prompts,omitempty"`
	// SessionPrompts are those that only some callers' sessions have offered.
	SessionPrompts []string `json:"session_prompts,omitempty"`
	Instructions   string   `json:"instructions,omitempty"`
	// ListedPrompts are the definitions of Prompts. They are not pinned, and only stand in until the server is reached.
	ListedPrompts []jsontext.Value `json:"listed_prompts,omitempty"`
}

type pin struct {
	Definition jsontext.Value `json:"definition"`
	// Variants are the other definitions that were accepted, as some callers' sessions offer them.
	Variants []jsontext.Value `json:"variants,omitempty"`
	// InSessions is set for a tool that only some callers' sessions offer. It is never Gone, since such a session may be open at any replica.
	InSessions bool `json:"in_sessions,omitzero"`
	// OfferedTo is the one person who is known to be offered exactly the Definition, or "*" once a second is.
	OfferedTo string `json:"offered_to,omitempty"`
	// Gone is set while the server does not offer the tool, which then has no tuples.
	Gone bool `json:"gone,omitzero"`
	// Access, Toolsets and Raised are the values from which its catalog tuples were written.
	Access   config.Access `json:"access"`
	Toolsets []string      `json:"toolsets,omitempty"`
	// Raised are the levels to which rules may raise a call of it.
	Raised []config.Access `json:"raised,omitempty"`
}

// readPins returns a server's pins, or nil if it was never seen.
func readPins(v *authz.View, server string) (*pins, error) {
	p, err := pinTable.Get(v, server)
	if p != nil && p.Version > pinsVersion {
		return nil, fmt.Errorf("the pins of server %s are from a newer release: upgrade toolgate", server)
	}
	return p, err
}

func (p *pins) clone() *pins {
	next := &pins{Version: pinsVersion, Tools: map[string]pin{}}
	if p != nil {
		maps.Copy(next.Tools, p.Tools)
		next.Prompts, next.SessionPrompts, next.Instructions, next.ListedPrompts = p.Prompts, p.SessionPrompts, p.Instructions, p.ListedPrompts
	}
	return next
}

// An update says what becomes of the definitions that differ from their pins.
type update int

const (
	keepPins      update = iota
	acceptChanges        // an operator has reviewed them
	followChanges        // all are served unseen, so a variant is stored only if it bears on the tool's access
)

// withOffer returns the pins, updated with what the server offers. A server that was never seen has all its tools pinned.
func (p *pins) withOffer(o *offer, how update) *pins {
	next := p.clone()
	for name, tool := range next.Tools {
		tool.Gone = !tool.InSessions
		next.Tools[name] = tool
	}
	for _, d := range o.definitions[Tools] {
		switch tool, pinned := next.Tools[d.name]; {
		case p == nil, how != keepPins && compare(tool.Definition, d.json) != "":
			next.Tools[d.name] = pin{Definition: d.json}
		case pinned:
			tool.Gone, tool.InSessions = false, tool.InSessions && o.instructions.Personal
			next.Tools[d.name] = tool
		}
	}
	for _, d := range o.extras[Tools] {
		tool, pinned := next.Tools[d.name]
		switch _, change := tool.match(d.json); {
		case !pinned && (how == keepPins || len(next.Tools) >= len(o.definitions[Tools])+maxExtras):
			continue
		case !pinned:
			tool = pin{Definition: d.json, InSessions: true}
		case how == acceptChanges && change != "", how == followChanges && !tool.covers(d.json, new(rule.Set)):
			tool.Variants = append(slices.Clip(tool.Variants[max(0, len(tool.Variants)+1-maxVariants):]), d.json)
		}
		tool.Gone, tool.InSessions = false, tool.InSessions || tool.Gone
		next.Tools[d.name] = tool
	}
	if how != keepPins {
		maps.DeleteFunc(next.Tools, func(_ string, tool pin) bool { return tool.Gone })
	}
	if reviewed, unseen := p != nil && how == acceptChanges, p == nil || how == followChanges; reviewed || unseen && !o.instructions.Personal {
		next.Instructions = o.instructions.Text
	}
	next.Prompts, next.ListedPrompts = names(o.definitions[Prompts]), nil
	for _, d := range o.definitions[Prompts] {
		next.ListedPrompts = append(next.ListedPrompts, d.json)
	}
	if len(next.SessionPrompts) < maxExtras {
		next.SessionPrompts = slices.Compact(slices.Sorted(slices.Values(append(names(o.extras[Prompts]), next.SessionPrompts...))))
	}
	return next
}

// withOfferExcept returns the pins with all of an offer accepted, but for some of its differences.
func (p *pins) withOfferExcept(o *offer, left Review) *pins {
	rest := *o
	rest.definitions, rest.extras = maps.Clone(o.definitions), maps.Clone(o.extras)
	isLeft := func(d definition) bool {
		return slices.ContainsFunc(left.Differences, func(other Difference) bool { return bytes.Equal(other.Offered, d.json) })
	}
	rest.definitions[Tools] = nil
	for _, d := range o.definitions[Tools] {
		if isLeft(d) {
			d.json = p.Tools[d.name].Definition
		}
		if d.json != nil {
			rest.definitions[Tools] = append(rest.definitions[Tools], d)
		}
	}
	if o.extras != nil {
		rest.extras[Tools] = slices.DeleteFunc(slices.Clone(o.extras[Tools]), isLeft)
	}
	if left.Instructions != nil {
		rest.instructions.Text = p.Instructions
	}
	next := p.withOffer(&rest, acceptChanges)
	for _, d := range slices.Concat(left.Dropped, left.Differences) {
		if !next.hasTool(d.Tool) && p.hasTool(d.Tool) {
			next.Tools[d.Tool] = p.Tools[d.Tool]
		}
	}
	return next
}

func names(list []definition) (names []string) {
	for _, d := range list {
		names = append(names, d.name)
	}
	return names
}

func (p pin) definitions() []jsontext.Value {
	return append([]jsontext.Value{p.Definition}, p.Variants...)
}

// match returns the pinned definition that is closest to an offered one, and how that differs from it.
func (p pin) match(offered jsontext.Value) (closest jsontext.Value, change Change) {
	closest, change = p.Definition, compare(p.Definition, offered)
	for _, variant := range p.Variants {
		if other := compare(variant, offered); change != "" && other == "" || change.Holds() && other == Reworded {
			closest, change = variant, other
		}
	}
	return closest, change
}

// access returns the highest access of the pin's definitions, since the tool's tuples hold for all of them.
func (p pin) access(rules *rule.Set) config.Access {
	highest := config.Read
	for _, definition := range p.definitions() {
		if access := Access(definition, rules); rule.Above(access, highest) {
			highest = access
		}
	}
	return highest
}

// covers reports whether the pin's tuples ask for at least as much as a definition needs.
func (p pin) covers(definition jsontext.Value, rules *rule.Set) bool {
	return !rule.Above(Access(definition, rules), p.access(rules))
}

func (p *pins) hasTool(name string) bool {
	_, pinned := p.Tools[name]
	return pinned
}

// Pinned reports whether a server has a pin of this name, and so tuples or grants that are that tool's, even if no caller is shown it.
func (s *Snapshot) Pinned(server, tool string) bool {
	part := s.byServer[server]
	return part != nil && part.pins != nil && part.pins.hasTool(tool)
}

func (p *pins) hasPrompt(name string) bool {
	_, offered := slices.BinarySearch(p.Prompts, name)
	_, inSessions := slices.BinarySearch(p.SessionPrompts, name)
	return offered || inSessions
}

// withRules returns the pins with each tool's access and toolsets as the rules have them.
func (p *pins) withRules(rules *rule.Server) *pins {
	next := p.clone()
	for name, tool := range next.Tools {
		rules := rules.For(name)
		tool.Access, tool.Toolsets = tool.access(rules), slices.Compact(slices.Sorted(slices.Values(rules.Toolsets)))
		tool.Raised = rules.RaisedFrom(cmp.Or(rules.Access, config.Read)) // a session may offer it with less access than its pin has
		next.Tools[name] = tool
	}
	return next
}

// keepRulesOf puts back the access and toolsets that another config gave the tools whose definitions are unchanged.
func (p *pins) keepRulesOf(stored *pins) {
	for name, old := range stored.clone().Tools {
		if tool, pinned := p.Tools[name]; pinned && slices.EqualFunc(tool.definitions(), old.definitions(), sameJSON) {
			tool.Access, tool.Toolsets, tool.Raised = old.Access, old.Toolsets, old.Raised
			p.Tools[name] = tool
		}
	}
}

// withSessionItems returns the pins with what others add for callers' own sessions, which no other replica may ever see.
func (p *pins) withSessionItems(others *pins) *pins {
	next := p.clone()
	next.SessionPrompts = others.SessionPrompts
	for name, tool := range others.Tools {
		if old, pinned := p.Tools[name]; tool.InSessions || pinned && !old.Gone && !tool.Gone && sameJSON(old.Definition, tool.Definition) && len(tool.Variants) > len(old.Variants) {
			next.Tools[name] = tool
		}
	}
	return next
}

func (p *pins) equal(other *pins) bool {
	return other != nil && slices.Equal(p.Prompts, other.Prompts) && slices.Equal(p.SessionPrompts, other.SessionPrompts) &&
		p.Instructions == other.Instructions && slices.EqualFunc(p.ListedPrompts, other.ListedPrompts, sameJSON) && maps.EqualFunc(p.Tools, other.Tools, pin.equal)
}

func (p pin) equal(other pin) bool {
	return p.Gone == other.Gone && p.InSessions == other.InSessions && p.OfferedTo == other.OfferedTo && p.Access == other.Access && slices.Equal(p.Toolsets, other.Toolsets) &&
		slices.Equal(p.Raised, other.Raised) && slices.EqualFunc(p.definitions(), other.definitions(), sameJSON)
}

// sameJSON ignores spacing, escapes and the order of members. Numbers must have the same digits.
func sameJSON(a, b jsontext.Value) bool {
	if bytes.Equal(a, b) {
		return true
	}
	a, errA := jsontext.AppendFormat(nil, a, jsontext.ReorderRawObjects(true))
	b, errB := jsontext.AppendFormat(nil, b, jsontext.ReorderRawObjects(true))
	return errA == nil && errB == nil && bytes.Equal(a, b)
}
