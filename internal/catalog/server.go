package catalog

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A serverInputs holds everything from which one server's part of the catalog is computed.
type serverInputs struct {
	Settings
	offer *offer // nil until the server has been reached
	pins  *pins
	model *model.Model
}

// A serverCatalog is one server's part of the catalog, if all of its tuples are in place. It never changes.
type serverCatalog struct {
	serverInputs
	name   string
	review Review
	// common is what a caller gets whose sessions offer nothing else, and forAll is what any caller gets.
	// Both come from offered, which is all that the gate's own session is offered.
	common, forAll, offered shown
	// wanted are the pins under the present rules. otherRules is set if the stored ones differ.
	wanted     *pins
	otherRules bool
	// storedTuples are the catalog tuples of the stored pins.
	storedTuples []tuples.Tuple
	// serverTuples are the server's own catalog tuples, and tuples are those with all its tools' and prompts'.
	serverTuples, tuples []tuples.Tuple
}

// A shown is what the pins leave of an offer.
type shown struct {
	items   []*Item
	changes map[string]Change // by tool
	// instructions are those that came with a person's own lists.
	instructions string
	// made has the item for each definition, by the address of its JSON.
	made map[*byte]*Item
}

func newServerCatalog(server string, b serverInputs) *serverCatalog {
	s := &serverCatalog{serverInputs: b, name: server, review: b.pins.review(server, b.offer)}
	if b.pins == nil || b.Rules == nil {
		return s
	}
	s.wanted = b.pins.withRules(b.Rules)
	s.serverTuples, s.tuples, s.otherRules = ServerTuples(b.model, server), allTuples(b.model, server, s.wanted), !s.wanted.equal(b.pins)
	if s.storedTuples = s.tuples; s.otherRules {
		s.storedTuples = allTuples(b.model, server, b.pins)
	}
	if b.offer == nil {
		b.offer = s.wanted.storedOffer(server) // s.offer stays nil, which marks its items as stored
	}
	if b.FollowChanges {
		s.review.Differences, s.review.Dropped = nil, nil // the pins are about to be updated, or another replica has pinned a newer offer
		if !b.offer.instructions.Personal {
			s.review.Instructions = nil
		}
	}
	s.offered = s.show(b.offer)
	if s.common = s.offered; b.PerUser {
		s.common = s.standIns()
	}
	if s.forAll = s.offered; b.offer.extras != nil {
		s.forAll = s.show(b.offer.withExtras())
	}
	return s
}

// show applies the pins to an offer. Definitions that it shares with the server's common one get the same items.
func (s *serverCatalog) show(o *offer) shown {
	result := shown{changes: map[string]Change{}, made: map[*byte]*Item{}, instructions: o.instructions.Text}
	if s.wanted == nil {
		return result
	}
	for _, kind := range kinds {
		for _, d := range o.definitions[kind] {
			item, change := s.offered.made[&d.json[0]], s.offered.changes[d.name]
			if item == nil || change != "" && s.PerUser {
				if item, change = s.newItem(kind, d, o.person); item != nil {
					result.made[&d.json[0]] = item
				}
			}
			if item != nil {
				result.items = append(result.items, item)
			}
			if change != "" && kind == Tools {
				result.changes[d.name] = change
			}
		}
	}
	return result
}

// newItem returns the item for a definition, or nil if the pins hide it, and how a tool differs from its pin.
func (s *serverCatalog) newItem(kind Kind, d definition, person string) (item *Item, change Change) {
	var own []tuples.Tuple
	var rules *rule.Set
	offered := d.json
	switch kind {
	case Tools:
		tool, pinned := s.wanted.Tools[d.name]
		rules = s.Rules.For(d.name)
		var served jsontext.Value
		if served, change = tool.match(d.json); s.FollowChanges {
			// If it needs more access than its tuples ask for, it waits until they are written.
			served, change, pinned = d.json, "", pinned && tool.covers(d.json, rules)
		}
		if !pinned || tool.Gone || change.Holds() {
			return nil, change
		}
		if change == Reworded && s.mayBeAnothers(tool, served, person) {
			served = unworded(d)
		}
		if own = toolTuples(s.model, s.name, d.name, tool); !sameJSON(d.json, served) {
			d.json = served // the store does not keep a definition's escapes, so the server's own bytes are better where they say the same
		}
	case Prompts:
		if !s.pins.hasPrompt(d.name) {
			return nil, ""
		}
		own = promptTuples(s.model, s.name, d.name)
	}
	item = newItem(kind, s.name, d, rules)
	item.Tuples, item.offered, item.Stored = slices.Concat(own, s.serverTuples), offered, s.offer == nil
	return item, change
}
