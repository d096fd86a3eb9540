package review

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/internal/identity"
)

// A Range selects the names that contain each word of Search, in any case, and then a page of them. A zero Limit is all.
type Range struct {
	Search string `json:"search,omitempty"`
	Offset uint   `json:"offset,omitzero"`
	Limit  uint   `json:"limit,omitzero"`
}

// Has reports whether the search finds something that has these names. SERVER/TOOL is also found as agents see it, SERVER__TOOL.
func (r Range) Has(names ...string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(r.Search)) {
		found := slices.ContainsFunc(names, func(name string) bool {
			name = strings.ToLower(name)
			return strings.Contains(name, word) || strings.Contains(word, "_") && strings.Contains(strings.Replace(name, "/", "__", 1), word)
		})
		if !found {
			return false
		}
	}
	return true
}

// page takes distinct names in any order, and reuses their list. It sorts only those that can be on the page or before it.
func (r Range) page(names []string) (selected []string, total int) {
	end := len(names)
	if r.Limit > 0 {
		end = int(min(min(r.Offset, uint(end))+min(r.Limit, uint(end)), uint(end)))
	}
	first, bound := names[:0], ""
	for _, name := range names {
		if bound == "" || name < bound {
			first = append(first, name)
		}
		if len(first) > 2*end {
			slices.Sort(first)
			first, bound = first[:end], first[end]
		}
	}
	slices.Sort(first)
	return first[min(r.Offset, uint(end)):end], len(names)
}

// A MatrixQuestion selects callers and tools.
type MatrixQuestion struct {
	Callers Range `json:"callers"`
	Tools   Range `json:"tools"`
	// Allowed leaves out the callers who may use none of the selected tools.
	Allowed bool `json:"allowed,omitzero"`
	// Unless is the Version of an earlier answer to the same question. While that holds, the answer is only Unchanged.
	Unless string `json:"unless,omitempty"`
	Headers
	// At, unless zero, is the moment to answer for.
	At time.Time `json:"at,omitzero"`
}

// A Matrix is callers by tools, at one view. The callers are all that a key or a tuple names,
// and the teams that bear on the tools and whose members are not known.
type Matrix struct {
	Callers      []string `json:"callers"`
	Tools        []string `json:"tools"` // as SERVER/TOOL
	TotalCallers int      `json:"total_callers"`
	TotalTools   int      `json:"total_tools"`
	// MoreCallers is set if the search for allowed callers stopped after this page, so that TotalCallers is only a lower bound.
	MoreCallers bool `json:"more_callers,omitzero"`
	// Version is for [MatrixQuestion.Unless]. It does not cover a row that is Timed, and is empty if changes cannot be told cheaply.
	Version   string `json:"version,omitempty"`
	Unchanged bool   `json:"unchanged,omitzero"`
	// Past is set if it is the matrix of an earlier moment.
	Past *Past `json:"past,omitzero"`

	request *gate.Request
	items   []*catalog.Item
	// offered are those of the items that are in the request's catalog, which lacks what only some callers' sessions have.
	offered []*catalog.Item
	table   *explain.Table
}

// A Row holds a caller's cells, in the order of the tools. It leaves out those denied for [explain.NoGrant].
type Row struct {
	Caller string `json:"caller"`
	Cells  []Cell `json:"cells"`
	// Timed is set if the passing of time may change the row, as when a grant expires.
	Timed bool `json:"timed,omitzero"`
}

// MayAsk is the reason for a tool that a caller sees only since they may ask for it.
const MayAsk = "may ask"

// A Cell says whether a caller may use a tool without asking for a grant.
type Cell struct {
	Tool    string `json:"tool"`
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
}

// Matrix finds the callers and tools. [Matrix.Row] then decides for one caller at a time.
func (r Reviewer) Matrix(ctx context.Context, q MatrixQuestion) (*Matrix, error) {
	r, err := r.at(ctx, authz.Moment{Time: q.At})
	if err != nil {
		return nil, err
	}
	request, err := r.dryRunAs("agent:any", q.Headers)
	if err != nil {
		return nil, err
	}
	m := &Matrix{Past: r.past(), request: request, Version: matrixVersion(request)}
	if m.Unchanged = q.Unless != "" && q.Unless == m.Version; m.Unchanged {
		return m, nil
	}
	var objects []string
	byName := map[string]*catalog.Item{}
	for _, item := range request.Catalog.ForAll().Items(catalog.Tools, "") {
		if name := item.Server + "/" + item.Name; q.Tools.Has(name, item.Alias) {
			m.Tools, byName[name] = append(m.Tools, name), item
		}
	}
	m.Tools, m.TotalTools = q.Tools.page(m.Tools)
	for _, name := range m.Tools {
		m.items, objects = append(m.items, byName[name]), append(objects, byName[name].Object)
	}
	selected := make(map[*catalog.Item]bool, len(m.items))
	for _, item := range m.items {
		selected[item] = true
	}
	m.offered = slices.DeleteFunc(slices.Clone(request.Catalog.Items(catalog.Tools, "")), func(item *catalog.Item) bool { return !selected[item] })
	if m.table, err = r.explainer(request).Table(ctx, "can_use", objects); err != nil {
		return nil, err
	}
	callers, err := r.explainer(request).Subjects(ctx)
	if err != nil {
		return nil, err
	}
	teams, err := m.table.OpenGroups(ctx)
	if err != nil {
		return nil, err
	}
	keyHolders := map[string]bool{}
	keys, err := r.Identity.Keys(ctx)
	if err != nil {
		return nil, err
	}
	for _, k := range keys {
		if !q.At.IsZero() && k.Created.After(q.At) {
			continue
		}
		if typ, _, _ := strings.Cut(k.Principal, ":"); k.Role == "" && request.View.Model().Type(typ) != nil {
			keyHolders[k.Principal] = true
		}
	}
	callers = slices.DeleteFunc(callers, func(caller string) bool { return keyHolders[caller] })
	callers = slices.AppendSeq(append(callers, teams...), maps.Keys(keyHolders))
	callers = slices.DeleteFunc(callers, func(caller string) bool { return !q.Callers.Has(caller) })
	if q.Allowed {
		slices.Sort(callers)
		callers, err = m.allowedCallers(ctx, callers, q.Callers)
	}
	m.Callers, m.TotalCallers = q.Callers.page(callers)
	return m, err
}

// versionLifetime bounds how long a version holds, since a database that is put back repeats its revisions.
const versionLifetime = time.Minute

var versionSeed = maphash.MakeSeed()

// matrixVersion names all that this process makes a matrix from, but for the clock. The tuples on an OpenFGA server have no revision.
func matrixVersion(request *gate.Request) string {
	if request.Gate.Config.OpenFGA != nil || !request.View.At.IsZero() {
		return ""
	}
	type inputs struct {
		gate     *gate.Gate
		catalog  *catalog.Snapshot
		revision uint64
		period   int64
	}
	now := inputs{request.Gate, request.Catalog, request.View.Revision, request.Now.Truncate(versionLifetime).Unix()}
	return strconv.FormatUint(maphash.Comparable(versionSeed, now), 16)
}

// allowedCallers returns the callers who may use one of the matrix's tools, as far as the first after a page.
func (m *Matrix) allowedCallers(ctx context.Context, callers []string, page Range) (allowed []string, _ error) {
	for _, caller := range callers {
		if found := uint(len(allowed)); page.Limit > 0 && found > page.Offset && found-page.Offset > page.Limit {
			m.MoreCallers = true
			break
		}
		// The table is much cheaper to ask than the caller's tool list.
		related, err := m.table.Row(ctx, caller)
		if err != nil {
			return nil, err
		}
		if len(related) == 0 {
			continue
		}
		row, err := m.Row(ctx, caller)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(row.Cells, func(c Cell) bool { return c.Allowed }) {
			allowed = append(allowed, caller)
		}
		if row.Timed {
			m.Version = "" // the clock may change who is on the page
		}
	}
	return allowed, nil
}

// Row takes its verdicts from the caller's tool list, and its reasons from the graph.
func (m *Matrix) Row(ctx context.Context, caller string) (Row, error) {
	request := *m.request
	request.Caller = &identity.Caller{Principal: caller, User: m.request.Caller.User, Intent: m.request.Caller.Intent}
	listing, err := request.ListAmong(ctx, m.offered)
	if err != nil {
		return Row{}, err
	}
	listed := make(map[*catalog.Item]bool, len(listing.Items))
	for _, item := range listing.Items {
		listed[item] = true
	}
	accessByObject, err := m.table.Row(ctx, caller)
	row := Row{Caller: caller, Timed: listing.Timed}
	for i, item := range m.items {
		access, related := accessByObject[item.Object]
		if !related && !listed[item] {
			continue
		}
		cell := Cell{Tool: m.Tools[i], Allowed: listed[item], Reason: access.Reason}
		if cell.Allowed && !listing.Granted(item) {
			cell.Allowed, cell.Reason = false, MayAsk
		} else if access.Granted && !cell.Allowed {
			d := request.Call(ctx, item.Server, item.Name, nil)
			cell.Reason = string(d.Stage) + ": " + d.Reason
		}
		if whom := explain.StandsFor(caller); whom != "" && cell.Allowed {
			cell.Reason += " (" + whom + ")"
		}
		row.Cells = append(row.Cells, cell)
	}
	return row, err
}
