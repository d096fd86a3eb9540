// This file lists how a server differs from its pins, and names each difference by a digest, so that only what was shown is accepted.

package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Review is all of a server's differences. Its Digest names exactly these, for [Catalog.Accept].
type Review struct {
	Server      string       `json:"server"`
	Differences []Difference `json:"differences"`
	// Instructions is set if the server's instructions differ. It names no tool, and its definitions are strings.
	Instructions *Difference `json:"instructions,omitzero"`
	// Dropped are the pinned tools that the server no longer offers. To accept one is to forget its pin.
	Dropped []Difference `json:"dropped,omitempty"`
	Digest  string       `json:"digest"`
	// Stale is set, in the admin API's answers, if the server is not up. The review is then of what it last offered.
	Stale bool `json:"stale,omitzero"`
}

// Count returns the number of differences in what the server offers, that of the instructions included.
func (r Review) Count() int { return len(r.All()) - len(r.Dropped) }

// All returns the differences of every kind.
func (r Review) All() []Difference {
	all := slices.Concat(r.Differences, r.Dropped)
	if r.Instructions != nil {
		all = append(all, *r.Instructions)
	}
	return all
}

// Filter returns the review with only the differences that keep accepts.
func (r Review) Filter(keep func(Difference) bool) Review {
	leave := func(d Difference) bool { return !keep(d) }
	r.Differences, r.Dropped = slices.DeleteFunc(slices.Clone(r.Differences), leave), slices.DeleteFunc(slices.Clone(r.Dropped), leave)
	if r.Instructions != nil && leave(*r.Instructions) {
		r.Instructions = nil
	}
	r.Digest = r.digest()
	return r
}

// Select returns the differences that some digests name. Each is that of the whole review or of one difference.
// If any names nothing, the error is [ErrMoved].
func (r Review) Select(digests []string) (Review, error) {
	current, named := r.digests(), map[string]bool{}
	for _, digest := range digests {
		if named[digest] = true; digest != r.Digest && !current[digest] {
			return r, ErrMoved
		}
	}
	if named[r.Digest] {
		return r, nil
	}
	return r.Filter(func(d Difference) bool { return named[d.Digest] }), nil
}

func (r Review) digests() map[string]bool {
	digests := map[string]bool{}
	for _, d := range r.All() {
		digests[d.Digest] = true
	}
	return digests
}

func (r Review) digest() string { return digestOf(slices.Sorted(maps.Keys(r.digests()))...) }

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func (p *pins) review(server string, o *offer) Review {
	r := Review{Server: server}
	if p == nil || o == nil {
		return r
	}
	withDigest := func(d Difference) Difference {
		d.Digest = digestOf(server, d.Tool, d.Reason(), string(d.Pinned), string(d.Offered))
		return d
	}
	offered := map[string]bool{}
	for i, d := range slices.Concat(o.definitions[Tools], o.extras[Tools]) {
		offered[d.name] = true
		if pinned, change := p.Tools[d.name].match(d.json); change != "" {
			inSessions := i >= len(o.definitions[Tools])
			r.Differences = append(r.Differences, withDigest(Difference{Tool: d.name, Change: change, Pinned: pinned, Offered: d.json, InSessions: inSessions}))
		}
	}
	slices.SortStableFunc(r.Differences, func(a, b Difference) int { return strings.Compare(a.Tool, b.Tool) })
	for _, name := range slices.Sorted(maps.Keys(p.Tools)) {
		if tool := p.Tools[name]; !offered[name] && !tool.InSessions {
			r.Dropped = append(r.Dropped, withDigest(Difference{Tool: name, Change: Dropped, Pinned: tool.Definition}))
		}
	}
	if d := instructionsDifference(p.Instructions, o.instructions.Text); d != nil {
		r.Instructions = new(withDigest(*d))
	}
	r.Digest = r.digest()
	return r
}
