// The state that every query has: its budget, its progress and its verdicts on conditions.

package engine

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/toolgate/toolgate/model"
)

const (
	// maxSteps is the budget of one query. A step is about one tuple read, or one rule tried on one object.
	maxSteps = 100_000_000
	// conditionSteps is the price of evaluating a condition. A deadline is only compared, and a price on it would make gathering look dearer than it is.
	conditionSteps = 20
	// pollSteps is how often a search looks at its context.
	pollSteps = 4096
	// pooledSteps is the largest search whose memory is kept for the next.
	pooledSteps = 1 << 20
	// unlimited is a number of steps that no budget allows.
	unlimited = math.MaxInt / 8
)

// A search is the state of one query.
type search struct {
	*contents
	plan *plan
	ctx  context.Context //nolint:containedctx // a search lasts for one call

	steps, nextPoll, budget int
	// stopped is why the search gave up. Once it is set, the truths that it found must not be used.
	stopped error

	request  model.Request
	verdicts table // by conditionID
	// conditionErr is the first error from a condition. It is reported only if the answer is maybe.
	conditionErr error

	subject subject
	scratch
}

// scratch is what a search has learnt about its subject. The memory passes from one search to the next.
type scratch struct {
	rules   []ruleProgress
	strata  []stratumProgress
	touched []*rule
	waiters []waiter
	rising  []waiter
}

type ruleProgress struct {
	touched bool
	// asked holds the objects that the rule was asked about, and gathered those on which it holds.
	asked, gathered table
	// complete is whether gathered lacks nothing.
	complete bool
	// assumed is what the last round gathered, in a stratum that has a cycle through a subtraction.
	assumed table
	// credit is the work that asking has cost, and spent how much of it the last attempt to gather had.
	credit, spent int
}

type stratumProgress struct {
	unexplored   []goal // asked, and not yet looked at
	unpropagated []goal // gathered, and not yet followed
	assuming     bool
}

// A goal is the question whether a rule holds on an object. The object is given by its position in one of the rule's tables.
type goal struct {
	rule *rule
	at   int32
}

// begin starts a search, which the caller must end.
func (v *View) begin(ctx context.Context, facts *Facts) (*search, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	contents, err := v.withContextual(facts.Tuples)
	if err != nil {
		return nil, err
	}
	s, _ := v.plan.searches.Get().(*search)
	if s == nil {
		s = &search{plan: v.plan}
		s.rules, s.strata = make([]ruleProgress, len(v.plan.rules)), make([]stratumProgress, len(v.plan.strata))
	}
	s.contents, s.ctx, s.request = contents, ctx, model.Request{Now: facts.Now, Context: facts.Context}
	s.steps, s.budget, s.nextPoll = 0, v.budget, min(pollSteps, v.budget)
	return s, nil
}

func (s *search) end() {
	if s.steps > pooledSteps {
		return
	}
	s.forget()
	s.verdicts.reset()
	s.contents, s.ctx, s.request, s.subject, s.stopped, s.conditionErr = nil, nil, model.Request{}, subject{}, nil, nil
	s.plan.searches.Put(s)
}

// forget drops all that is known about the subject.
func (s *scratch) forget() {
	for _, r := range s.touched {
		p, work := &s.rules[r.index], &s.strata[r.stratum.index]
		p.asked.reset()
		p.gathered.reset()
		p.touched, p.complete, p.credit, p.spent = false, false, 0, 0
		work.unexplored = work.unexplored[:0]
	}
	s.touched, s.waiters = s.touched[:0], s.waiters[:0]
}

func (s *scratch) progress(r *rule) *ruleProgress {
	p := &s.rules[r.index]
	if !p.touched {
		p.touched, s.touched = true, append(s.touched, r)
	}
	return p
}

// spend counts steps, and reports whether the search may go on.
func (s *search) spend(steps int) bool {
	s.steps += steps
	return s.steps <= s.nextPoll || s.poll()
}

func (s *search) poll() bool {
	switch {
	case s.stopped != nil:
	case s.steps > s.budget:
		s.stopped = fmt.Errorf("%w (%d steps): ask about fewer objects or users at once", ErrBudget, s.budget)
	default:
		s.stopped = s.ctx.Err()
	}
	if s.stopped == nil {
		s.nextPoll = min(s.steps+pollSteps, s.budget)
	}
	return s.stopped == nil
}

// afford is spend for an attempt that must end before the step count passes until. It spends nothing on what cannot be finished.
func (s *search) afford(steps, until int) bool { return s.steps+steps <= until && s.spend(steps) }

// conclude turns a truth into an answer. A maybe that no condition explains is a cycle through a subtraction.
func (s *search) conclude(t truth) (bool, error) {
	switch {
	case s.stopped != nil:
		return false, s.stopped
	case t == maybe && s.conditionErr != nil:
		return false, fmt.Errorf("%w: %w", ErrCondition, s.conditionErr)
	default:
		return t == yes, nil
	}
}

// passes says whether an edge counts for a term: the model admits it, and its condition holds.
func (s *search) passes(t *term, e edge) truth {
	if e.condition == 0 && t.plain {
		return yes
	}
	return s.passesCondition(t, e.condition)
}

func (s *search) passesCondition(t *term, id conditionID) truth {
	if id == 0 {
		return no
	}
	result := no
	for c := s.conditions.clause(id, t, s.plan.model); c != nil; c = c.next {
		switch {
		case c.plain && t.plain:
			return yes
		case t.admits(c):
			result = max(result, s.evaluate(c, id))
		}
		if t.target == nil && t.everyone == "" {
			break // a direct lookup sees only the first tuple of a key
		}
		id = 0
	}
	return result
}

func (t *term) admits(c *clause) bool {
	return c.plain && t.plain || c.bound.Condition != nil && slices.Contains(t.conditions, c.bound.Condition)
}

// evaluate runs a clause's condition, and remembers the verdict under id unless that is 0.
func (s *search) evaluate(c *clause, id conditionID) truth {
	at, added := s.verdicts.insert(uint32(id))
	if !added && id != 0 {
		return s.verdicts.entries[at].truth
	}
	if !c.bound.IsDeadline() && !s.spend(conditionSteps) {
		return no
	}
	verdict := no
	switch holds, err := c.bound.Holds(&s.request); {
	case err != nil:
		verdict = maybe
		if s.conditionErr == nil {
			s.conditionErr = err
		}
	case holds:
		verdict = yes
	}
	s.verdicts.entries[at].truth = verdict
	return verdict
}
