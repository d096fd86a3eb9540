// This file adds one server to the gate and its connected clients, and removes one.

package connect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/confine"
	"github.com/toolgate/toolgate/internal/setup/clientfile"
	"github.com/toolgate/toolgate/internal/setup/onboard"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/text/term"
)

// AddServer adds the server at a URL, or else the one that a command line starts, as [Connect] would take it from a client.
func AddServer(ctx context.Context, name, url string, commandLine []string, o Options) (*Report, error) {
	if valid := onboard.ServerName(name); valid != name {
		return nil, fmt.Errorf("%q is not a server name: use a-z, 0-9 and -, as in %s", name, valid)
	}
	literal := strings.NewReplacer("${", clientfile.Literal).Replace
	source := onboard.Source{Server: clientfile.Server{Name: name, URL: literal(url)}}
	for i, word := range commandLine {
		if i == 0 {
			source.Command = literal(word)
		} else {
			source.Args = append(source.Args, literal(word))
		}
	}
	s, err := open(o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	candidate, err := s.editor.Convert(name, source)
	if err != nil {
		return nil, fmt.Errorf("server %s cannot be added: %w", name, err)
	}
	if file := s.editor.Config.FileOf(name); file != "" {
		return nil, fmt.Errorf("the included file %s has a server named %s: choose another name, or edit that file", file, name)
	}
	if !s.has(name, candidate) && !s.free(name, candidate) {
		return nil, fmt.Errorf("another server has the name %s, or its grants remain: choose another name, or first run `toolgate server remove %[1]s`", name)
	}
	if err := s.take(name, candidate); err != nil {
		return nil, err
	}
	listed := s.journal.Servers[name]
	listed.Listed = true
	s.journal.Servers[name] = listed
	s.report.Servers, s.report.Clients = []*Server{{Name: name, Server: name}}, s.journal.Clients
	if err := s.try(ctx); err != nil {
		return nil, err
	} else if s.outcomes[name].Dropped {
		return nil, fmt.Errorf("server %s cannot be added: %s", name, exposesGate)
	}
	store, err := s.prepareGate(ctx)
	if err != nil {
		return nil, err
	}
	if len(s.journal.Clients) == 0 {
		s.note("No client is connected yet. `toolgate connect CLIENT` gives one this server, and `toolgate why AGENT %s/TOOL` says how to grant it to any other agent.", name)
		return s.report, nil
	}
	var records []record
	for _, c := range s.journal.Clients {
		if r, ok := s.planNewEntry(ctx, c, name); ok {
			records = append(records, r)
		}
	}
	if err := s.countAccess(ctx, store, agentOf(s.journal.Clients[0])); err != nil {
		return nil, err
	}
	return s.report, s.pointAtGate(records)
}

// planNewEntry returns an entry for a server in a client's list for all projects. If one is needed and cannot be added safely, it notes what to add.
func (s *setup) planNewEntry(ctx context.Context, c clientfile.Client, name string) (record, bool) {
	args := s.relayArgs(c, name)
	byHand := func(reason any) (record, bool) {
		s.note("%s got no entry for %s: %v. Add one that runs: %s", c, name, reason, term.Command(append([]string{s.Program}, args...)...))
		return record{}, false
	}
	list, err := clientfile.Find(c, "")
	if err != nil {
		return byHand(err)
	}
	for _, listed := range list.Servers {
		if server, other := s.target(listed.Args); listed.Gate && server == name && other == "" {
			return record{}, false
		}
	}
	if slices.ContainsFunc(list.Servers, func(listed clientfile.Server) bool { return listed.Name == name }) {
		return byHand("it has another server of that name")
	}
	entry := list.NewEntry(name)
	if why := s.whyFixed(ctx, entry.Path); why != "" {
		return byHand(why)
	}
	data, err := os.ReadFile(entry.Path)
	if errors.Is(err, os.ErrNotExist) {
		data, err = c.EmptyFile(), nil
	}
	if err == nil {
		_, err = clientfile.Add(data, entry, s.Program, args)
	}
	if err != nil {
		return byHand(err)
	}
	return record{Entry: entry, Server: name}, true
}

// RemoveServer takes a server out of the gate, with its grants, its login and the entries that [AddServer] made.
// An entry that was the client's own is named and not restored, since that would give the agent the server with no gate.
func RemoveServer(ctx context.Context, name string, o Options) (*Report, error) {
	s, err := open(o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	j := s.journal
	was, known := j.Servers[name]
	if servers := s.editor.Config.Servers; servers[name] == nil && !known {
		return nil, fmt.Errorf("%s has no server %q%s", o.Config, name, suggest.HintOrList(name, slices.Sorted(maps.Keys(servers))))
	}
	if err := s.editor.Remove(name, was.Definition != ""); err != nil {
		return nil, err
	}
	j.Servers[name] = was // until its grants are gone, so that this can be run again
	if err := j.save(); err != nil {
		return nil, err
	}
	if err := s.editor.Save(); err != nil {
		return nil, err
	}
	added := slices.DeleteFunc(slices.Clone(j.Entries), func(r record) bool { return r.Server != name || r.Taken != nil })
	if err := s.restore(added, s.report); err != nil {
		s.note("An entry for %s may remain, and no longer works: %v.", name, err)
	}
	s.nameDeadEntries(name)
	store, err := s.startGate(ctx)
	if err != nil {
		return nil, err
	}
	count, err := deleteGrants(ctx, store, name)
	if err != nil {
		return nil, err
	}
	err = store.Server.Call(ctx, http.MethodDelete, "/admin/logins/"+name, nil, nil)
	if refusal, ok := errors.AsType[*client.Error](err); err != nil && (!ok || refusal.Status != http.StatusNotFound) {
		return nil, err
	}
	if aside, err := confine.SetAside(string(j.dir), name); err != nil {
		return nil, err
	} else if aside != "" {
		s.note("What it kept in its sandbox is now in %s, for you to delete.", aside)
	}
	s.report.DeletedGrants = count
	j.forgetServer(name)
	return s.report, j.save()
}

// nameDeadEntries reports each entry that still points at a removed server. The journal forgets the others, with their secrets.
func (s *setup) nameDeadEntries(name string) {
	s.journal.Entries = slices.DeleteFunc(s.journal.Entries, func(r record) bool {
		if r.Server != name {
			return false
		}
		data, err := os.ReadFile(r.Entry.Path)
		points := false
		if err == nil {
			points, err = s.pointsHere(data, r.Entry)
		}
		if err == nil && !points {
			return true
		}
		if !errors.Is(err, os.ErrNotExist) {
			s.report.leave(r.Entry, fmt.Sprintf("it no longer works: delete it, or get the old entry back with `toolgate disconnect %s`", r.Entry.Client))
		}
		return false
	})
	for _, c := range s.journal.Clients {
		sources, _ := findSources(c, "", s.report) // a file of the journal's that cannot be read has been named
		for _, source := range sources {
			if server, other := s.target(source.Args); source.Gate && server == name && other == "" && s.journal.find(source.Entry) < 0 {
				s.report.leave(source.Entry, "it no longer works: delete it")
			}
		}
	}
}
