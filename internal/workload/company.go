package workload

import (
	"strconv"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// Company uses the default model. A division has 1,000 teams nested six deep, 25,000 users and 2,000 agents
// in three teams each, and 2,000 tools on 100 servers, with toolsets, timed grants, blocks and suspensions.
func Company() Workload {
	const toolsPerServer = 20
	var (
		users    = population{"user:employee-", 25_000}
		agents   = population{"agent:bot-", 2000}
		teams    = population{"team:team-", 1000}
		servers  = population{"server:server-", 100}
		toolsets = population{"toolset:set-", 40}
	)
	principal := func(d division) string {
		if d.IntN(users.size+agents.size) < agents.size {
			return d.any(agents)
		}
		return d.any(users)
	}
	tool := func(server string, i int) string {
		_, id, _ := tuples.Split(server)
		return tuples.Tool(id, "tool_"+strconv.Itoa(i))
	}
	// A quarter of the timed grants have ended.
	timed := func(d division) *tuples.Condition {
		return tuples.Until(Now.Add(time.Duration(d.IntN(400)-100) * time.Hour))
	}
	facts := engine.Facts{Now: Now, Context: tuples.Context{"now": Now.Format(time.RFC3339)}}

	write := func(d division) {
		d.nest(teams, 4)
		d.join(users, teams, 3)
		d.join(agents, teams, 3)
		for range 2000 {
			d.addIf(principal(d), "member", d.any(teams), timed(d))
		}
		for range 250 {
			d.add(principal(d), "suspended", tuples.Org)
		}
		for i := range toolsets.size {
			if i >= 10 {
				d.add(d.name(toolsets, i%10), "parent", d.name(toolsets, i))
			}
			d.add(d.upper(teams)+"#member", "grantee", d.name(toolsets, i))
		}
		for s := range servers.size {
			server := d.name(servers, s)
			d.add(tuples.Org, "org", server)
			for range 3 {
				d.add(d.upper(teams)+"#member", "reader", server)
				d.add(d.any(teams)+"#member", "writer", server)
				d.add(principal(d), "operator", server)
			}
			d.add(d.any(teams)+"#member", "operator", server)
			d.add(d.any(teams)+"#member", "blocked", server)
			for i := range toolsPerServer {
				tool := tool(server, i)
				d.add(server, "server", tool)
				if access := []string{"reads", "reads", "writes", ""}[i%4]; access != "" {
					d.add(server, access, tool)
				}
				if d.oneIn(2) {
					d.add(d.any(toolsets), "toolset", tool)
				}
				d.add(d.any(teams)+"#member", "grantee", tool)
				d.add(principal(d), "grantee", tool)
				d.addIf(principal(d), "grantee", tool, timed(d))
				if d.oneIn(10) {
					d.add(d.any(teams)+"#member", "blocked", tool)
				}
			}
		}
	}
	return Workload{Name: "company", Model: model.Default(), write: write, ask: func(d division) engine.Query {
		return engine.Query{User: principal(d), Relation: "can_use", Object: tool(d.any(servers), d.IntN(toolsPerServer)), Facts: facts}
	}}
}

// Until is [Company] with an expiry on every tuple that can have one. None of the added ones has passed, so the answers are the same.
func Until() Workload {
	w := Company()
	m, write := w.Model, w.write
	w.Name, w.write = "until", func(d division) {
		emit, added := d.emit, 0
		d.emit = func(t tuples.Tuple) {
			added++ // no two expire in the same second
			if timed := (tuples.Tuple{Key: t.Key, Condition: tuples.Until(Now.Add(time.Duration(added) * time.Second))}); t.Condition == nil && m.Admits(timed) == nil {
				t = timed
			}
			emit(t)
		}
		write(d)
	}
	return w
}
