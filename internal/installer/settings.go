// This file reads the user's own settings for a package manager. A project's are never read, since a caller may be able to write those.

package installer

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/program"
	"github.com/toolgate/toolgate/tuples"
)

// userVariables returns the gate's variables, and then the server's, which win.
func userVariables(needs *program.Needs) program.Env {
	return program.Env(os.Environ()).With(needs.Env...)
}

// plainVariables returns those of the server's variables that any program needs. The others may be its secrets.
func plainVariables(needs *program.Needs) program.Env {
	return needs.Env.Only(func(name string) bool {
		return name == "PATH" || name == "LANG" || name == "USER" || slices.Contains(program.CertificateVariables, name)
	})
}

func configDir(needs *program.Needs) string {
	return cmp.Or(userVariables(needs).Get("XDG_CONFIG_HOME"), needs.Home+"/.config")
}

// readSettings joins the text of the files that exist.
func readSettings(files ...string) (string, error) {
	var all []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		all = append(append(all, text...), '\n')
	}
	return string(all), nil
}

var (
	webAddress = regexp.MustCompile(`https?://[^\s"',|]+`)
	comment    = regexp.MustCompile(`(?m)(^|\s)#.*$`)
)

// hostsIn returns the host and port of each URL in some settings.
func hostsIn(settings ...string) (hosts []tuples.Host) {
	for _, address := range webAddress.FindAllString(comment.ReplaceAllString(strings.Join(settings, "\n"), ""), -1) {
		u, err := url.Parse(address)
		if err != nil {
			continue // the tool itself will say so
		}
		port, _ := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
		if host, err := tuples.NewHost(u.Hostname(), uint16(port)); err == nil {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// loginsFor returns the entries of the user's .netrc that are for some hosts.
func loginsFor(needs *program.Needs, hosts []tuples.Host) (string, error) {
	text, err := readSettings(cmp.Or(userVariables(needs).Get("NETRC"), needs.Home+"/.netrc"))
	var kept strings.Builder
	for _, entry := range netrcEntries(text) {
		if len(entry) < 2 || entry[0] != "machine" {
			continue
		}
		named, _ := tuples.ParseHost(entry[1]) // one that is no host matches none
		if slices.ContainsFunc(hosts, func(host tuples.Host) bool { return host.Name == named.Name }) {
			for pair := range slices.Chunk(entry, 2) {
				kept.WriteString(strings.Join(pair, " ") + "\n")
			}
		}
	}
	return kept.String(), err
}

var netrcWord = regexp.MustCompile(`"(?:\\.|[^"\\])*"|\S+`)

// netrcEntries returns the words of each entry. A word that starts an entry does so unless it is the value of a key on the same line,
// so an entry with a word too many or too few does not take in the next one's password.
func netrcEntries(text string) (entries [][]string) {
	for line := range strings.Lines(comment.ReplaceAllString(text, "")) {
		isValue := false
		for _, word := range netrcWord.FindAllString(line, -1) {
			key := strings.ToLower(word)
			if entries == nil || !isValue && slices.Contains([]string{"machine", "default", "macdef"}, key) {
				entries = append(entries, nil)
			}
			entries[len(entries)-1] = append(entries[len(entries)-1], word)
			isValue = !isValue && slices.Contains([]string{"login", "password", "account"}, key)
		}
	}
	return entries
}
