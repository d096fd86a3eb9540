package arguments

import (
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/toolgate/toolgate/internal/sandbox"
)

// This file has what a sandbox needs to know of git.

// gitCommandsOf returns the innermost .git/hooks or .git/config that a name is, or lies in. Git runs what they say, outside any sandbox.
func (s *Server) gitCommandsOf(n name) (top name, found bool) {
	for i := len(n.segments) - 1; i > 0 && n.file; i-- {
		if n.segments[i-1] == ".git" && (n.segments[i] == "hooks" || n.segments[i] == "config") {
			return s.file(n.segments[:i+1]), true
		}
	}
	return name{}, false
}

// RepositoryOf returns the object of the repository that a project is a linked work tree of, if it is one.
// A program may have written the project's .git, so the repository must name that in turn.
func (s *Server) RepositoryOf(project string) []string {
	firstLine := func(name string) string {
		if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 4096 {
			return ""
		}
		text, _ := os.ReadFile(name)
		return strings.TrimSpace(string(text))
	}
	pointer := s.file(parseObject(project).segments).path() + "/.git"
	own := strings.TrimPrefix(firstLine(pointer), "gitdir: ")
	repository, _, isLinked := strings.Cut(own, "/worktrees/")
	if n := s.file(split(repository)); isLinked && path.IsAbs(own) && path.Clean(own) == own && firstLine(own+"/gitdir") == pointer && path.Ext(repository) == ".git" && s.mayOffer(n, WriteRelation) {
		return []string{n.object()}
	}
	return nil
}

// IgnorePatterns returns gitignore lines for the secrets, never, the gate's own files and some blocked paths. `git add -A` fails on a covered file that it does not ignore.
// Git knows no absolute pattern, so each of those is written from the top of the repository that it lies in, or else left out.
func (s *Server) IgnorePatterns(blocked ...string) []string {
	lines := slices.Clone(secretNames)
	addAbsolute := func(glob string) {
		base, _ := doublestar.SplitPattern(glob)
		for dir := base; dir != "/"; dir = path.Dir(dir) {
			if _, err := os.Lstat(dir + "/.git"); err == nil {
				lines = append(lines, strings.TrimPrefix(glob, escapeGlob.Replace(dir)))
			}
		}
		// It may also reach into repositories below its start.
		if _, rest, found := strings.Cut(glob, "/**/"); found {
			lines = append(lines, "**/"+rest)
		}
	}
	for _, glob := range s.never {
		for strings.HasSuffix(glob, "/**") {
			glob = strings.TrimSuffix(glob, "/**")
		}
		for _, glob := range expandBraces(glob) {
			if strings.HasPrefix(glob, "**/") {
				lines = append(lines, glob)
			} else {
				addAbsolute("/" + glob)
			}
		}
	}
	files := slices.Concat(s.homeSecrets, blocked)
	for _, own := range s.OwnMounts() {
		if own.Access == sandbox.Closed {
			files = append(files, own.Path)
		}
	}
	for _, file := range files {
		if _, err := os.Lstat(file); err == nil {
			addAbsolute(escapeGlob.Replace(file))
		}
	}
	slices.Sort(lines)
	return slices.DeleteFunc(slices.Compact(lines), func(line string) bool { return strings.Contains(line, "\n") })
}

// BlockedPaths returns the paths that the caller's blocks name.
func (f *Files) BlockedPaths() (paths []string) {
	for _, b := range f.written {
		paths = append(paths, f.server.file(parseObject(b.object).segments).path())
	}
	return paths
}

// braceSyntax matches the characters that make alternatives, such as {pem,key}, and each escaped character, which does not.
var braceSyntax = regexp.MustCompile(`(?s)\\.|[{,}]`)

// expandBraces returns a glob for each alternative, since git knows none.
func expandBraces(glob string) (globs []string) {
	var marks []int // the last opening brace, and the commas since
	for _, at := range braceSyntax.FindAllStringIndex(glob, -1) {
		switch c := glob[at[0]]; {
		case c == '{':
			marks = []int{at[0]}
		case c == ',' && marks != nil:
			marks = append(marks, at[0])
		case c == '}' && marks != nil:
			for i, end := range append(marks[1:], at[0]) {
				globs = append(globs, expandBraces(glob[:marks[0]]+glob[marks[i]+1:end]+glob[at[1]:])...)
			}
			return globs
		}
	}
	return []string{glob}
}

// IsClosed reports whether a file is, or leads to, a secret or something that no grant opens.
func (s *Server) IsClosed(file string) bool {
	var d disk
	return slices.ContainsFunc(d.writtenAndResolved(file), func(segments []string) bool {
		_, guarded := s.guardOf(s.file(segments), ReadRelation)
		return guarded != "" || s.whyForbidden(s.file(segments)) != ""
	})
}
