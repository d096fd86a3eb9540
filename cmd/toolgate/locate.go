// This file finds the config and the running gate.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/job"
	"github.com/toolgate/toolgate/model"
)

// A localConfig is the config as a command that talks to a running gate reads it.
type localConfig struct {
	*config.Config
	// fault is why it did not load. It then has only what [config.Salvage] found, less the unreadable keys.
	fault      error
	unreadable []string
	// warning says what of the saved config is not in force.
	warning string
	// foundHere is set if nobody named it, and it is not the user's own.
	foundHere bool
}

// config returns the config, and says once if the gate is not running on it.
// A config that does not load is an error only if there is no gate to reach.
func (a *app) config() (*localConfig, error) {
	if a.loaded != nil {
		return a.loaded, nil
	}
	file := config.Find(a.configFile)
	if file == "" && !exists(config.FileName) && runningWithout(config.FileName) == nil && !exists(config.UserFile()) && runningWithout(config.UserFile()) != nil {
		file = config.UserFile()
	}
	if _, inside := job.Inside(); inside && file == "" && !exists(config.FileName) {
		return nil, errors.New("there is no config") // and the default port is not the gate's
	}
	c := &localConfig{foundHere: file == ""}
	if c.Config, c.fault = config.Load(file); c.fault != nil {
		var err error
		if c.Config, c.unreadable, err = config.Salvage(file); err != nil {
			if c.Config = runningWithout(cmp.Or(file, config.FileName)); c.Config == nil {
				return nil, c.fault
			}
		}
	}
	_, running := datadir.Dir(c.DataDir).Running()
	var warning string
	switch {
	case c.fault != nil && !running && os.Getenv("TOOLGATE_ADMIN_TOKEN")+os.Getenv("FGA_API_URL") == "":
		return nil, c.fault
	case c.fault != nil:
		warning = "the saved config is not in force: " + c.fault.Error()
	case running:
		warning = configFault(c.Config)
	default:
		if fault := c.MergeIncluded(nil, gate.CheckServer).IncludeFault(); fault != nil {
			warning = fault.Error()
		}
	}
	if c.warning = warning; warning != "" {
		a.note("warning: %s", warning)
	}
	a.loaded = c
	return c, nil
}

// runningWithout returns the defaults for a config that is gone or cannot be read, if a gate runs from the data directory beside it.
func runningWithout(file string) *config.Config {
	if file == "" {
		return nil
	}
	path, err := filepath.Abs(file)
	if err != nil {
		return nil
	}
	c, err := config.LoadText(path, nil, nil)
	if err != nil {
		return nil
	}
	if _, running := datadir.Dir(c.DataDir).Running(); !running {
		return nil
	}
	return c
}

// configFault asks the running gate what of its saved config is not in force. If it does not answer, the command's own request says so.
func configFault(c *config.Config) string {
	own, err := client.FindOwn(c)
	if err != nil || own.Token == "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	info, _ := own.Info(ctx)
	return info.ConfigFault
}

// client returns a client of the server, with the admin's token. With FGA_API_URL, it starts none.
func (a *app) client() (*client.Client, error) {
	c, err := a.config()
	if err == nil && os.Getenv("FGA_API_URL") == "" {
		_, err = a.ownGate(a.ctx)
	}
	if err != nil {
		return nil, err
	}
	return client.Find(c.Config)
}

// personKey returns the key of the person who runs the command: TOOLGATE_KEY, or else the one kept in the server's own data directory.
// It is empty if there is neither, or if a variable gives the token, which may be a person's own key.
func personKey(server *client.Client) (string, error) {
	if key, err := callerKey(); err == nil {
		return key, nil
	}
	return keptPersonKey(server)
}

// keptPersonKey is [personKey] without TOOLGATE_KEY.
func keptPersonKey(server *client.Client) (string, error) {
	if strings.TrimSpace(os.Getenv("TOOLGATE_ADMIN_TOKEN")+os.Getenv("FGA_API_TOKEN")) != "" {
		return "", nil
	}
	return server.PersonKey()
}

// explain puts a command's error in plain words, and says why it started no gate if none answered.
func (a *app) explain(err error) error {
	if _, inside := job.Inside(); inside {
		return fmt.Errorf("%w. This is the sandbox of `toolgate run`, which cannot administer its gate: a person must do that outside", client.Plain(err))
	}
	if err = client.Plain(err); errors.Is(err, client.ErrNoAnswer) && a.notStarted != "" {
		return fmt.Errorf("%w. None was started, since %s", err, a.notStarted)
	}
	return err
}

// store returns the store that commands work on.
func (a *app) store(ctx context.Context) (*client.Store, error) {
	server, err := a.client()
	if err != nil {
		return nil, err
	}
	return server.Store(ctx)
}

// storeAndModel returns the store and its model of this id, or for "" the one in force.
func (a *app) storeAndModel(ctx context.Context, id string) (*client.Store, *model.Model, error) {
	store, err := a.store(ctx)
	if err != nil {
		return nil, nil, err
	}
	m, err := store.Model(ctx, id)
	return store, m, err
}

// admin makes one JSON call to the admin port.
func (a *app) admin(cmd *cobra.Command, method, path string, in, out any) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	return c.Call(cmd.Context(), method, path, in, out)
}

// stream is [app.admin] for a body and an answer that may be too long to hold.
func (a *app) stream(cmd *cobra.Command, method, path string, body io.Reader) (io.ReadCloser, error) {
	c, err := a.client()
	if err != nil {
		return nil, err
	}
	return c.Stream(cmd.Context(), method, path, body)
}
