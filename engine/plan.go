package engine

import (
	"slices"
	"sync"

	"github.com/toolgate/toolgate/model"
)

// A plan is a model compiled against a schema.
type plan struct {
	model  *model.Model
	schema *schema
	// rules starts with the model's relations, each at its Index. The rest are parts of their rewrites.
	rules  []*rule
	strata []*stratum
	// admitted holds, for each relation, a term for each kind of tuple that it takes.
	admitted [][]*term
	searches sync.Pool
}

// A rule says on which objects of one type a subject has something.
type rule struct {
	index int
	op    model.Op // Union, Intersection or Exclusion

	// A union holds if a grant, a hop or an operand does.
	grants, hops []*term
	// operands are rules on the same object. An intersection needs them all, and an exclusion its only one.
	operands []*rule
	subtract *rule // of an exclusion

	stratum *stratum
	// inner and outer are the operands in the rule's own stratum, and in lower ones.
	inner, outer []*rule
	// hopsIn and operandOf are the uses of this rule in its own stratum.
	hopsIn    []*term
	operandOf []*rule
	// hasFilterCycle is whether the rule depends on an intersection or exclusion that depends on itself.
	hasFilterCycle bool
}

// A term is one kind of tuple that a union follows. A grant ends at a subject.
// A hop leads to another object, on which the target must hold.
type term struct {
	owner *rule
	kind  kindID
	// plain and conditions say with which conditions the model admits the kind.
	plain      bool
	conditions []*model.Condition

	subject  *model.Type // of a grant
	everyone string      // "type:*", if the grant is to the wildcard

	target  *rule // of a hop
	userset bool  // the hop is through "team#member", not "member from team"
}

// leaf reports whether the rule depends on no other.
func (r *rule) leaf() bool { return len(r.hops)+len(r.operands) == 0 }

type compiler struct{ *plan }

func compile(m *model.Model, s *schema) *plan {
	c := compiler{&plan{model: m, schema: s, admitted: make([][]*term, len(m.Relations))}}
	for range m.Relations {
		c.newRule()
	}
	for _, relation := range m.Relations {
		c.define(c.rules[relation.Index], relation, relation.Rewrite)
		for _, allowed := range relation.Allowed {
			c.admit(&c.admitted[relation.Index], relation, allowed, term{})
		}
	}
	c.strata = stratify(c.rules)
	return c.plan
}

func (c compiler) newRule() *rule {
	r := &rule{index: len(c.rules), op: model.Union}
	c.rules = append(c.rules, r)
	return r
}

func (c compiler) define(r *rule, relation *model.Relation, rewrite model.Rewrite) {
	switch rewrite.Op {
	case model.Intersection:
		r.op = rewrite.Op
		for _, child := range rewrite.Children {
			r.operands = append(r.operands, c.operand(relation, child))
		}
	case model.Exclusion:
		r.op = rewrite.Op
		r.operands, r.subtract = []*rule{c.operand(relation, rewrite.Children[0])}, c.operand(relation, rewrite.Children[1])
	default:
		c.unite(r, relation, rewrite)
	}
}

func (c compiler) operand(relation *model.Relation, rewrite model.Rewrite) *rule {
	if rewrite.Op == model.Computed {
		return c.rule(relation.Type.Name, rewrite.Relation)
	}
	r := c.newRule()
	c.define(r, relation, rewrite)
	return r
}

// unite adds a rewrite to the union r.
func (c compiler) unite(r *rule, relation *model.Relation, rewrite model.Rewrite) {
	switch rewrite.Op {
	case model.Union:
		for _, child := range rewrite.Children {
			c.unite(r, relation, child)
		}
	case model.Direct:
		for _, allowed := range relation.Allowed {
			if allowed.Relation == "" {
				c.admit(&r.grants, relation, allowed, term{owner: r, subject: c.model.Type(allowed.Type)})
			} else {
				c.admit(&r.hops, relation, allowed, term{owner: r, target: c.rule(allowed.Type, allowed.Relation), userset: true})
			}
		}
	case model.From:
		tupleset := c.model.Relation(relation.Type.Name, rewrite.Tupleset)
		for _, allowed := range tupleset.Allowed {
			if target := c.rule(allowed.Type, rewrite.Relation); target != nil {
				c.admit(&r.hops, tupleset, allowed, term{owner: r, target: target})
			}
		}
	default:
		r.operands = append(r.operands, c.operand(relation, rewrite))
	}
}

// admit adds t to terms, for one entry of a relation's brackets. Entries that differ only in condition share a term.
func (c compiler) admit(terms *[]*term, relation *model.Relation, allowed model.Allowed, t term) {
	k := kind{objectType: relation.Type.Name, relation: relation.Name, userType: allowed.Type, wildcard: allowed.Wildcard}
	if allowed.Relation != "" {
		k.userSuffix = "#" + allowed.Relation
	}
	if allowed.Wildcard {
		t.everyone = allowed.Type + ":*"
	}
	t.kind = c.schema.intern(k)
	i := slices.IndexFunc(*terms, func(other *term) bool { return other.kind == t.kind && other.target == t.target })
	if i < 0 {
		i, *terms = len(*terms), append(*terms, &t)
	}
	if shared := (*terms)[i]; allowed.Condition == "" {
		shared.plain = true
	} else {
		shared.conditions = append(shared.conditions, c.model.Condition(allowed.Condition))
	}
}

// rule returns the rule of a relation, or nil.
func (p *plan) rule(typ, name string) *rule {
	if relation := p.model.Relation(typ, name); relation != nil {
		return p.rules[relation.Index]
	}
	return nil
}
