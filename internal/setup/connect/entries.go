// This file finds and changes the entries in clients' files.

package connect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolgate/toolgate/internal/setup/clientfile"
	"github.com/toolgate/toolgate/internal/setup/gitindex"
	"github.com/toolgate/toolgate/internal/setup/onboard"
)

func agentOf(c clientfile.Client) string { return "agent:" + string(c) }

// relayArgs are the arguments with which a client starts toolgate for one server. They hold no key.
func (o Options) relayArgs(c clientfile.Client, server string) []string {
	return []string{"serve", "--stdio", "--server", server, "--agent", agentOf(c), "--config", o.Config}
}

// target returns the server that a relay's arguments name, and their config if that is not this one.
func (o Options) target(args []string) (server, otherConfig string) {
	value := func(flag string) string {
		if i := slices.Index(args, flag); i >= 0 && i+1 < len(args) {
			return args[i+1]
		}
		return ""
	}
	named, _ := os.Stat(value("--config")) // SameFile is false for one that does not exist
	if own, _ := os.Stat(o.Config); value("--config") == o.Config || os.SameFile(named, own) {
		return value("--server"), ""
	}
	return value("--server"), value("--config")
}

// findSources returns the entries in a client's files of the user's, which for Claude Code include those of single projects, and in one project's files.
func findSources(c clientfile.Client, project string, report *Report) (sources []onboard.Source, _ error) {
	own, err := clientfile.Find(c, "")
	if err != nil {
		return nil, err
	}
	add := func(list *clientfile.List, withProjectFiles bool) {
		for _, s := range list.Servers {
			i := slices.IndexFunc(sources, func(other onboard.Source) bool { return sameEntry(other.Entry, s.Entry) })
			if i >= 0 && sources[i].Unsupported == "" { // a project may lay its own settings over one of the user's entries
				sources[i].Unsupported = s.Unsupported
			} else if i < 0 && (withProjectFiles || slices.Contains(own.Files, s.Entry.Path)) {
				sources = append(sources, onboard.Source{Server: s, Inputs: list.Inputs, Dir: project})
			}
		}
	}
	add(own, false)
	if project != "" {
		list, err := clientfile.Find(c, project)
		if err != nil {
			return nil, err
		}
		add(list, true)
	}
	for _, dir := range own.OtherProjects {
		if list, err := clientfile.Find(c, dir); err != nil {
			report.Notes = append(report.Notes, fmt.Sprintf("The servers of %s stay as they are: %v.", dir, err))
		} else if _, err := os.Stat(dir); err == nil {
			add(list, false)
		}
	}
	return sources, nil
}

// whyFixed says why a client's file may not be changed, or "".
func (o Options) whyFixed(ctx context.Context, path string) string {
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o200 == 0 {
		return "its file is read-only"
	}
	if !o.Tracked && gitindex.MayTrack(ctx, path) {
		return "git tracks " + filepath.Base(path) + ", and the new entry has paths of this machine: to change it all the same, use --tracked"
	}
	return ""
}

// attempts is how often a file is read again because its client has just written it.
const attempts = 5

// change gives a file the content that edit makes of it, and reports whether that differs.
func change(path string, edit func(old []byte) ([]byte, error)) (changed bool, err error) {
	for range attempts {
		var old, content []byte
		if old, err = os.ReadFile(path); err != nil {
			return false, err
		}
		if content, err = edit(old); err != nil || bytes.Equal(old, content) {
			return false, err
		}
		if err = clientfile.Replace(path, old, content); !errors.Is(err, clientfile.ErrChanged) {
			return err == nil, err
		}
	}
	return false, err
}

// filesOf returns the records' files, each once.
func filesOf(records []record) (paths []string) {
	for _, r := range records {
		if !slices.Contains(paths, r.Entry.Path) {
			paths = append(paths, r.Entry.Path)
		}
	}
	return paths
}

// pointAtGate changes each file in one write. What an entry loses is in the journal before that.
func (s *setup) pointAtGate(records []record) error {
	for _, r := range records {
		if r.Taken == nil { // it may be the client's first server
			if err := clientfile.Create(r.Entry); err != nil {
				return err
			}
		}
	}
	for _, path := range filesOf(records) {
		changed, err := change(path, func(data []byte) (_ []byte, err error) {
			for _, r := range records {
				if r.Entry.Path == path {
					if data, err = s.point(data, r); err != nil {
						return nil, err
					}
				}
			}
			return data, s.journal.save()
		})
		if err != nil {
			return err
		} else if changed && !slices.Contains(s.report.Files, path) {
			s.report.Files = append(s.report.Files, path)
		}
	}
	return nil
}

func (s *setup) point(data []byte, r record) ([]byte, error) {
	args := s.relayArgs(r.Entry.Client, r.Server)
	if _, isGate, err := clientfile.GateArgs(data, r.Entry); err != nil {
		return nil, err
	} else if isGate { // toolgate itself has moved
		return clientfile.Repoint(data, r.Entry, s.Program, args)
	}
	if r.Taken == nil {
		s.journal.put(r)
		return clientfile.Add(data, r.Entry, s.Program, args)
	}
	data, taken, err := clientfile.Rewrite(data, r.Entry, s.Program, args)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(taken.Members, r.Taken.Members, func(a, b clientfile.Member) bool { return slices.Equal(a.Keys, b.Keys) && a.Value == b.Value }) {
		return nil, fmt.Errorf("%s: server %q was edited meanwhile: run this again", r.Entry.Path, r.Entry.Name())
	}
	r.Taken = taken
	s.journal.put(r)
	return data, nil
}
