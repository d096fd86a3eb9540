package connect

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/setup/clientfile"
	"github.com/toolgate/toolgate/internal/text/term"
)

// Disconnect restores each of a client's entries that still points at the gate. It needs no gate, nor a config that loads.
// After an error, the report has what was restored all the same.
func Disconnect(c clientfile.Client, o Options) (*Report, error) {
	report := &Report{Config: o.Config, Clients: []clientfile.Client{c}}
	if !slices.Contains(clientfile.Clients, c) {
		_, err := clientfile.Find(c, "")
		return report, err
	}
	dir, err := dataDirOf(o.Config)
	if err != nil {
		return report, err
	}
	if held, err := lock(dir, o.Progress); err == nil {
		defer held.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return report, err
	}
	j, err := readJournal(dir)
	if err != nil {
		return report, err
	}
	records := slices.DeleteFunc(slices.Clone(j.Entries), func(r record) bool { return r.Entry.Client != c })
	moved, failed := o.findMoved(c, j, report)
	if err := errors.Join(o.restore(append(records, moved...), report), failed); err != nil || !slices.Contains(j.Clients, c) {
		return report, err
	}
	j.Clients = slices.DeleteFunc(j.Clients, func(other clientfile.Client) bool { return other == c })
	j.Entries = slices.DeleteFunc(j.Entries, func(r record) bool {
		isLeft := slices.ContainsFunc(report.Left, func(left Left) bool { return left.File == r.Entry.Path && left.Name == r.Entry.Name() })
		return r.Entry.Client == c && r.Taken == nil && !isLeft
	})
	return report, j.save()
}

// dataDirOf returns the data directory as far as a config still tells it.
func dataDirOf(file string) (datadir.Dir, error) {
	c, err := config.Load(file)
	if err != nil {
		c, _, err = config.Salvage(file)
	}
	if err != nil {
		c, err = config.LoadText(file, nil, nil)
	}
	if err != nil {
		return "", err
	}
	return datadir.Dir(c.DataDir), nil
}

// findMoved returns records for the entries that were renamed or copied after they were connected, and names those that the journal cannot restore.
func (o Options) findMoved(c clientfile.Client, j *journal, report *Report) (moved []record, _ error) {
	sources, err := findSources(c, "", report)
	for _, source := range sources {
		server, other := o.target(source.Args)
		i := slices.IndexFunc(j.Entries, func(r record) bool { return r.Entry.Client == c && r.Server == server && r.Taken != nil })
		switch {
		case !source.Gate || server == "":
		case other != "":
			report.leave(source.Entry, "it points at another gate: run `"+term.Command("toolgate", "disconnect", string(c), "--config", other)+"`")
		case j.find(source.Entry) >= 0:
		case i < 0:
			report.leave(source.Entry, fmt.Sprintf("%s does not say what it was before", j.dir.File(journalFile)))
		default:
			taken := *j.Entries[i].Taken
			taken.Entry = source.Entry
			moved = append(moved, record{source.Entry, server, &taken})
		}
	}
	return moved, err
}

// restore undoes the records whose entries still point at this gate. One file's fault does not keep the others from being restored.
func (o Options) restore(records []record, report *Report) (failed error) {
	for _, path := range filesOf(records) {
		var restored []*Server
		leftBefore := len(report.Left)
		changed, err := change(path, func(data []byte) ([]byte, error) {
			restored, report.Left = nil, report.Left[:leftBefore]
			for _, r := range slices.Backward(records) {
				if r.Entry.Path != path {
					continue
				}
				if points, err := o.pointsHere(data, r.Entry); err != nil {
					return nil, err
				} else if !points {
					continue
				}
				undone, err := undo(data, r)
				if errors.Is(err, clientfile.ErrAdditions) {
					report.leave(r.Entry, whyKept(data, r.Entry))
					continue
				} else if err != nil {
					return nil, err
				}
				data = undone
				restored = slices.Insert(restored, 0, &Server{Name: r.Entry.Name(), Server: r.Server, Removed: r.Taken == nil})
			}
			return data, nil
		})
		if changed {
			report.Files, report.Servers = append(report.Files, path), append(report.Servers, restored...)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failed = errors.Join(failed, err)
		}
	}
	return failed
}

func (o Options) pointsHere(data []byte, e clientfile.Entry) (bool, error) {
	args, isGate, err := clientfile.GateArgs(data, e)
	_, other := o.target(args)
	return isGate && other == "", err
}
