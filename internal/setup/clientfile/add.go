// This file adds a whole entry to a file, and deletes one.

package clientfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// NewEntry returns the place for a new server in a list: beside the last one there, or else in the last of its files that exists,
// or else in the client's usual file, which [Create] makes.
func (l *List) NewEntry(name string) Entry {
	if len(l.Servers) > 0 {
		last := l.Servers[len(l.Servers)-1].Entry
		return Entry{l.Client, last.Path, append(slices.Clone(last.Keys[:len(last.Keys)-1]), name)}
	}
	for _, path := range slices.Backward(l.Files) {
		if _, err := os.Stat(path); err == nil && (l.Client != VSCode || strings.HasSuffix(path, "/mcp.json")) {
			return Entry{l.Client, path, []string{l.Client.listKey(), name}}
		}
	}
	usual := l.Files[0]
	if l.Client == Opencode || l.Client == VSCode { // their first is an older name
		usual = l.Files[1]
	}
	return Entry{l.Client, usual, []string{l.Client.listKey(), name}}
}

// EmptyFile returns the content of a client's file that lists nothing.
func (c Client) EmptyFile() []byte {
	if c == Codex {
		return []byte("\n")
	}
	return []byte("{}\n")
}

// Create makes an entry's file, with no servers, unless that exists.
func Create(e Entry) error {
	if err := os.MkdirAll(filepath.Dir(e.Path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = file.Write(e.Client.EmptyFile())
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(e.Path))
	}
	return nil
}

// Add gives a file an entry that runs a command, and leaves every other byte.
func Add(data []byte, e Entry, command string, args []string) ([]byte, error) {
	s, err := newSource(data, e)
	if err != nil {
		return nil, err
	}
	if s.document.find(e.Keys...) != nil {
		return nil, s.errorf("there is such an entry already")
	}
	members, err := s.membersFor(command, args)
	if err != nil {
		return nil, err
	}
	var settings []string
	for _, m := range members {
		settings = append(settings, s.key(m.Keys)+m.Value)
	}
	if s.document.toml {
		body := strings.TrimRight(s.text, "\r\n")
		lines := append([]string{body, "", "[" + strings.TrimSuffix(s.key(slices.Clone(e.Keys)), " = ") + "]"}, settings...)
		return s.withEntryChanged(strings.Join(lines, s.lineEnd()) + s.text[len(body):])
	}
	// The entry becomes the first member of the innermost object on the way to it that exists.
	text, depth := "{"+strings.Join(settings, ", ")+"}", len(e.Keys)-1
	for ; s.document.find(e.Keys[:depth]...) == nil; depth-- {
		text = "{" + s.key([]string{e.Keys[depth]}) + text + "}"
	}
	text = s.key([]string{e.Keys[depth]}) + text
	object := s.document.find(e.Keys[:depth]...)
	if _, ok := object.Value.(*hujson.Object); !ok || strings.TrimSpace(s.text) == "" {
		return nil, s.errorf("there is no object to put it in")
	}
	at := object.StartOffset + 1
	if others := membersOf(object); len(others) > 0 {
		separator := s.separator(part{start: others[0].Name.StartOffset, braces: true})
		if text += ","; separator == ", " {
			at, text = others[0].Name.StartOffset, text+" "
		} else {
			text = separator[1:] + text
		}
	}
	return s.withEntryChanged(s.text[:at] + text + s.text[at:])
}

// Delete takes a whole entry out of a file.
func Delete(data []byte, e Entry) ([]byte, error) {
	s, err := newSource(data, e)
	if err != nil {
		return nil, err
	}
	// Seen from the list, the entry is one of the parts.
	list := e.Keys[:len(e.Keys)-1]
	parts := jsonParts(s.document, list)
	if s.document.toml {
		parts = tomlParts([]byte(s.text), list)
	}
	text := s.text
	for _, p := range slices.Backward(parts) {
		if p.keys[0] == e.Name() {
			text = remove(text, p)
		}
	}
	return s.withEntryChanged(text)
}

func (s *source) lineEnd() string {
	if strings.Contains(s.text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// withEntryChanged returns the file for an edited text, once it is sure that nothing but the entry has changed.
func (s *source) withEntryChanged(text string) ([]byte, error) {
	edited, err := newSource([]byte(s.mark+text), s.Entry)
	if err != nil || !reflect.DeepEqual(s.otherValues(), edited.otherValues()) {
		return nil, s.errorf("its list is written in a way that cannot be changed safely")
	}
	return []byte(s.mark + text), nil
}

// otherValues returns all that the file says, less the entry and any object that holds nothing else.
func (s *source) otherValues() map[string]any {
	all := s.values(func(string) bool { return true })
	pruneEmpty(all, s.Keys)
	return all
}

func pruneEmpty(object map[string]any, keys []string) {
	if len(keys) == 0 {
		return
	}
	if inner, ok := object[keys[0]].(map[string]any); ok {
		if pruneEmpty(inner, keys[1:]); len(inner) == 0 {
			delete(object, keys[0])
		}
	}
}
