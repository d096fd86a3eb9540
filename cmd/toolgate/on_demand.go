// This file decides whether a command may start a gate that is not running, and starts it.

package main

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server"
)

// ownGate returns a client of the config's own gate. The first call starts one where it may, or replaces an older background one,
// and keeps it running until the command ends. Later calls only find it, so that no command undoes a `stop`.
func (a *app) ownGate(ctx context.Context) (*client.Client, error) {
	c, err := a.config()
	if err != nil {
		return nil, err
	}
	if a.reached {
		return client.FindOwn(c.Config)
	}
	a.reached, a.notStarted = true, c.whyNotStart()
	dir := datadir.Dir(c.DataDir)
	if a.notStarted == "" {
		if err := dir.Make(); err != nil {
			return nil, err
		}
	}
	if isMine(c.DataDir) && (a.notStarted == "" || dir.Owned()) {
		if a.keepAlive, err = dir.KeepAlive(); err != nil {
			return nil, err
		}
	}
	if a.notStarted == "" {
		if _, err := server.Ensure(ctx, c.Config, a.replacingOlder()); err != nil {
			return nil, err
		}
	}
	own, err := client.FindOwn(c.Config)
	if err == nil && a.needsServers && own.Dir != "" {
		server.AwaitUpstreams(ctx, own)
	}
	return own, err
}

// replacingOlder returns the options by which [server.Ensure] also replaces a background gate of an older build.
func (a *app) replacingOlder() server.EnsureOptions {
	return server.EnsureOptions{Build: datadir.ThisBuild(version()), Replacing: func(old datadir.Address) {
		a.note("Replacing the background gate, which is of an older build (process %d). Its calls finish first.", old.PID)
	}}
}

// whyNotStart returns why a command other than serve must start no gate from the config, or "".
// Such a gate is for one person's own machine: a server that others use is started by whoever runs it.
func (c *localConfig) whyNotStart() string {
	dir := datadir.Dir(c.DataDir)
	served := exists(cmp.Or(c.Database, dir.File(datadir.DatabaseFile)))
	token := strings.TrimSpace(os.Getenv("TOOLGATE_ADMIN_TOKEN"))
	var ports []string
	for _, port := range c.Ports() {
		ports = append(ports, *port.Address)
	}
	switch {
	case c.File == "":
		return "there is no config"
	case c.foundHere:
		return "this config was only found in the working directory, where an agent could have put it"
	case c.fault != nil:
		return "the config does not load"
	case c.OnPostgres() || c.OpenFGA != nil:
		return "it would join the servers that share this config's PostgreSQL or OpenFGA"
	case slices.ContainsFunc(ports, offLoopback):
		return "this config serves other machines"
	case exists(c.DataDir) && !isMine(c.DataDir):
		return "its data_dir belongs to another user"
	case !exists(c.DataDir) && !mayCreate(c.DataDir, c.Dir):
		return "its data_dir does not exist, and may be meant for another user"
	case token != "" && (!served || !strings.HasPrefix(token, identity.KeyPrefix)):
		return "TOOLGATE_ADMIN_TOKEN is set, and may be for a gate that runs elsewhere"
	case served && (!exists(dir.File(datadir.AdminTokenFile)) || !exists(dir.File(datadir.SecretKeyFile)) && os.Getenv("TOOLGATE_SECRET_KEY") == ""):
		return "this gate gets its admin token or its secret key from its environment"
	case !served && !dir.Owned() && slices.ContainsFunc(ports, isTaken):
		return "something else listens on this config's ports"
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isMine(path string) bool {
	info, err := os.Stat(path)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// mayCreate is false for root unless the data_dir is beside root's own config, since a service could not use one that root had made.
func mayCreate(dataDir, configDir string) bool {
	return os.Geteuid() != 0 || filepath.Dir(dataDir) == configDir && isMine(configDir)
}

func offLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address) // the config has checked it
	return host != "localhost" && !net.ParseIP(host).IsLoopback()
}

func isTaken(address string) bool {
	return !strings.HasSuffix(address, ":0") && !datadir.Refuses(address)
}
