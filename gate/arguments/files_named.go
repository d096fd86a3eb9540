package arguments

import (
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/sandbox"
)

// This file finds what a sandbox keeps from a server where its error does not say: the files that its entry names, and its working directory.

var (
	// pathInSetting matches an absolute path that is a whole setting, an option's value, or the rest of a URL such as sqlite:///a.db.
	pathInSetting = regexp.MustCompile(`^(?:[\w.+-]+[=:])*(/[^?]*)`)
	// readOnlyDatabase matches SQLite's errors, which name no file.
	readOnlyDatabase = regexp.MustCompile(`attempt to write a readonly database|unable to open database file|SQLITE_(READONLY|CANTOPEN)`)
	databaseName     = regexp.MustCompile(`(?i)\.(db|sqlite)3?$`)
)

// pathsNamedBy returns the absolute paths in a child's arguments and variables.
func pathsNamedBy(server *config.Server) (paths []string) {
	for _, setting := range slices.Concat(server.Args, slices.Sorted(maps.Values(server.Env))) {
		if m := pathInSetting.FindStringSubmatch(setting); m != nil {
			paths = append(paths, path.Clean(m[1]))
		}
	}
	return paths
}

// isToBeMade reports whether a path is one that the server's entry names and that does not exist yet, or a temporary name for that.
// A server that fails on such a file was making it, though the error is the same as for a read.
func (s *Server) isToBeMade(file string) bool {
	return slices.ContainsFunc(s.named, func(named string) bool {
		if !strings.HasPrefix(file, named) || path.Dir(file) != path.Dir(named) {
			return false
		}
		_, err := os.Lstat(named)
		return absent(err)
	})
}

// journals returns the file that SQLite makes beside each database that the entry names, for which it must write the directory.
func (s *Server) journals() (paths []string) {
	for _, named := range s.named {
		if databaseName.MatchString(named) {
			paths = append(paths, named+"-journal")
		}
	}
	return paths
}

// HiddenDirectory returns the client's directory and its resource, if the child runs there and no grant opens it.
// It returns nothing for a server with path checks, whose calls ask for what they name, or for a directory that nobody may ask for.
func (w *WatchedFiles) HiddenDirectory() (dir, object string) {
	server := w.files.server
	cwd := server.file(server.cwd)
	if !server.cwdIsClients || server.checksPaths || !server.mayOffer(cwd, WriteRelation) || w.layout.opens(cwd.path()) || w.files.granted(cwd) != sandbox.Closed {
		return "", ""
	}
	return cwd.path(), cwd.object()
}
