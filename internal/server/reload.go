package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/datadir"
)

const (
	// configPoll is how often the config's files are read. Polling also sees a mounted volume whose links are swapped.
	configPoll = 200 * time.Millisecond
	// configWait is the longest that an admin request waits for a saved config to be loaded.
	configWait = 3 * time.Second
)

// A reloader holds the outcome of the last reload.
type reloader struct {
	mu sync.Mutex // held during a reload
	// tried is the digest of the files that were last loaded, whether or not they were good.
	tried atomic.Pointer[[sha256.Size]byte]
	fault atomic.Pointer[error]
	// inForce is the last config that loaded.
	inForce atomic.Pointer[config.Config]
}

// ConfigFault says what of the saved config is not in force, and why. It is nil if all of it is.
func (s *Server) ConfigFault() error { return *s.reloader.fault.Load() }

// configDigest covers every file that a reload reads. One that cannot be read counts as empty.
func (s *Server) configDigest() [sha256.Size]byte {
	c := s.reloader.inForce.Load()
	files := []string{cmp.Or(c.File, filepath.Join(c.Dir, config.FileName)), filepath.Join(c.Dir, config.EnvFileName)}
	for _, pair := range []*config.TLS{c.TLS, c.AdminTLS} {
		if pair != nil {
			files = append(files, pair.Cert, pair.Key)
		}
	}
	all := sha256.New()
	for _, file := range files {
		data, _ := os.ReadFile(file)
		fmt.Fprintf(all, "%d %s", len(data), data)
	}
	for _, f := range c.ReadIncluded() {
		fmt.Fprintf(all, "%q %v %d %s", f.Name, f.ReadErr, len(f.Text), f.Text)
	}
	return [sha256.Size]byte(all.Sum(nil))
}

// reloadOnSave reloads once changed files have stayed the same between two polls, since a file may be half written.
func (s *Server) reloadOnSave() {
	var previous [sha256.Size]byte
	s.every(configPoll, func(context.Context) {
		_ = s.reloader.inForce.Load().ReserveIncluded() // a directory may have been removed; the next reload reports a failure
		saved := s.configDigest()
		if saved == previous && saved != *s.reloader.tried.Load() {
			_ = s.Reload() // it logs and keeps its error
		}
		previous = saved
	})
}

// afterSavedConfig holds an admin's request until a config that was just saved has been loaded,
// so that a grant never comes into force before the rule that was written for it. Queries do not wait.
func (s *Server) afterSavedConfig(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/admin/") || strings.HasSuffix(r.URL.Path, "/write") {
			s.awaitSavedConfig()
		}
		next.ServeHTTP(w, r)
	}
}

func (s *Server) awaitSavedConfig() {
	for deadline := time.Now().Add(configWait); s.configDigest() != *s.reloader.tried.Load() && time.Now().Before(deadline); {
		time.Sleep(configPoll / 10)
	}
}

// Reload reads the config and the certificates again. After an error, the old config stays.
func (s *Server) Reload() error {
	s.reloader.mu.Lock()
	defer s.reloader.mu.Unlock()
	defer s.reloader.tried.Store(new(s.configDigest()))
	needRestart, err := s.reload()
	var fault error
	switch {
	case err != nil:
		fault = fmt.Errorf("the saved config is not in force: %w", err)
		s.Log.Error("the config was not reloaded, and the old one stays", "error", err)
	case len(needRestart) > 0:
		fault = fmt.Errorf("the saved config is in force, except that the change to %s takes a restart", strings.Join(needRestart, " and "))
		s.Log.Warn("config reloaded, but not all of it is in force", "error", fault)
	default:
		s.Log.Info("config reloaded")
	}
	if included := s.reloader.inForce.Load().IncludeFault(); fault == nil {
		fault = included
	} else if included != nil {
		fault = fmt.Errorf("%w; %w", fault, included)
	}
	s.reloader.fault.Store(&fault)
	return err
}

// reload returns the keys whose new values take a restart.
// Those keep their running values: the gate must go on guarding the data_dir in use.
func (s *Server) reload() (needRestart []string, _ error) {
	next, err := config.Load(s.Config.File)
	if err != nil {
		return nil, err
	}
	for _, p := range s.ports {
		if err := p.loadCertificate(); err != nil {
			return nil, err
		}
	}
	keep(&needRestart, "listen", &next.Listen, s.Config.Listen)
	keep(&needRestart, "admin_listen", &next.AdminListen, s.Config.AdminListen)
	keep(&needRestart, "grpc_listen", &next.GRPCListen, s.Config.GRPCListen)
	keep(&needRestart, "tls", &next.TLS, s.Config.TLS)
	keep(&needRestart, "admin_tls", &next.AdminTLS, s.Config.AdminTLS)
	keep(&needRestart, "data_dir", &next.DataDir, s.Config.DataDir)
	keep(&needRestart, "database", &next.Database, s.Config.Database)
	keep(&needRestart, "openfga", &next.OpenFGA, s.Config.OpenFGA)
	keep(&needRestart, "audit", &next.Audit, s.Config.Audit)
	if err := next.ReserveIncluded(); err != nil {
		return nil, err
	}
	next = next.MergeIncluded(s.reloader.inForce.Load(), gate.CheckServer)
	if err := s.Service.Reload(next); err != nil {
		return nil, err
	}
	s.reloader.inForce.Store(next)
	s.noteIncluded(next)
	return needRestart, nil
}

// noteIncluded logs the faults in a config's included files, and records which file has each server, so that none can take another's at the next start.
func (s *Server) noteIncluded(c *config.Config) {
	for _, f := range c.Included {
		if f.Fault != nil {
			s.Log.Error("an included file is not in force, and only its last good servers stay", "error", f.Fault)
		}
	}
	path, files := s.dir.File(config.ServerFilesName), c.ServerFiles()
	stored, _ := os.ReadFile(path) // one that cannot be read is written again
	data, err := json.Marshal(files, json.Deterministic(true))
	if err == nil && len(files)+len(stored) > 0 && !bytes.Equal(data, stored) {
		_, err = datadir.WriteWhole(path, bytes.NewReader(data))
	}
	if err != nil {
		s.Log.Warn("cannot record which included file has each server", "error", err)
	}
}

func keep[T any](changed *[]string, key string, next *T, running T) {
	if !reflect.DeepEqual(*next, running) {
		*changed, *next = append(*changed, key), running
	}
}
