// Package servertest runs the real server inside a test. Start with [Start].
//
// With TOOLGATE_TEST_OPENFGA set to the URL of an OpenFGA server, every gate decides on a new store there.
package servertest

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/tuples"
)

// A Kit is a running server. Its Gate and Admin are the URLs of its two ports.
type Kit struct {
	*server.Server
	// Client calls the admin port with the admin token; Client.As takes another.
	Client *client.Client
	// File is the config file.
	File string

	t       testing.TB
	dataDir string
	cluster *config.OpenFGA
	log     logBuffer
	// addresses are those of the two ports, which nothing else takes while the server is stopped.
	addresses []string
}

// Start runs a server on this toolgate.yaml, on free ports and a new data directory,
// until the test ends. It returns once the upstreams have been tried.
func Start(t testing.TB, yaml string) *Kit {
	t.Helper()
	return StartFile(t, testkit.WriteFile(t, t.TempDir(), "toolgate.yaml", yaml))
}

// StartFile is [Start] for a config file that exists, such as an example's. It writes nothing beside the file.
func StartFile(t testing.TB, file string) *Kit {
	t.Helper()
	k := Prepare(t, file)
	k.Launch()
	<-k.Service.Ready()
	return k
}

// Prepare is [StartFile] without the starting, which [Kit.Launch] does.
func Prepare(t testing.TB, file string) *Kit {
	k := &Kit{File: file, t: t, dataDir: filepath.Join(t.TempDir(), "data"), cluster: newClusterStore(t), addresses: testkit.FreeAddresses(t, 2)}
	t.Cleanup(func() {
		k.Stop()
		if t.Failed() {
			t.Logf("the server's log:\n%s", k.Logged())
		}
	})
	return k
}

// Launch starts the server, on the ports that it last had, and does not wait for the upstreams.
func (k *Kit) Launch() {
	k.t.Helper()
	c, err := config.Load(k.File)
	k.must(err)
	c.DataDir, c.Listen, c.AdminListen = k.dataDir, k.addresses[0], k.addresses[1]
	if k.Server != nil {
		c.GRPCListen = cmp.Or(k.GRPC, c.GRPCListen)
	}
	if c.OpenFGA == nil {
		c.OpenFGA = k.cluster
	}
	s, err := server.Start(k.t.Context(), server.Options{
		Config: c, Log: slog.New(slog.NewTextHandler(&k.log, nil)), Version: "test",
		ClientTimeout: 5 * time.Minute, // a test may leave a transfer paused while a slow machine does other work
	})
	k.must(err)
	k.Server = s
	found, err := client.FindOwn(c)
	k.must(err)
	k.Client = found.As(s.AdminToken)
}

// Stop shuts the server down.
func (k *Kit) Stop() {
	if k.Server == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := k.Shutdown(ctx); err != nil {
		k.t.Errorf("shutdown: %v", err)
	}
	k.Client.HTTP.CloseIdleConnections()
}

// Restart stops the server and starts it again, on the same ports and data.
func (k *Kit) Restart() {
	k.t.Helper()
	k.Stop()
	http.DefaultClient.CloseIdleConnections()
	k.Launch()
	<-k.Service.Ready()
}

// Grant writes tuples, each given as "USER RELATION OBJECT".
func (k *Kit) Grant(lines ...string) {
	k.t.Helper()
	k.Write(Tuples(lines...)...)
}

// Write writes tuples, and renews those that exist.
func (k *Kit) Write(writes ...tuples.Tuple) {
	k.t.Helper()
	k.must(k.Store.Write(k.t.Context(), authz.Change{By: authz.Author{Name: "test"}, Writes: writes, OnDuplicate: authz.Replace}))
}

// Revoke deletes tuples, each given as "USER RELATION OBJECT".
func (k *Kit) Revoke(lines ...string) {
	k.t.Helper()
	change := authz.Change{By: authz.Author{Name: "test"}}
	for _, t := range Tuples(lines...) {
		change.Deletes = append(change.Deletes, t.Key)
	}
	k.must(k.Store.Write(k.t.Context(), change))
}

// Tuples reads lines of the form "USER RELATION OBJECT".
func Tuples(lines ...string) []tuples.Tuple {
	all := make([]tuples.Tuple, len(lines))
	for i, line := range lines {
		words := strings.Fields(line)
		all[i] = tuples.New(words[0], words[1], words[2])
	}
	return all
}

// Key returns a new key for a principal that acts alone.
func (k *Kit) Key(principal string) string {
	k.t.Helper()
	return k.Mint(&identity.Key{Principal: principal})
}

// Mint returns the secret of a new key or task token, and fills in its ID.
func (k *Kit) Mint(key *identity.Key) string {
	k.t.Helper()
	secret, err := k.Service.Identity().Create(k.t.Context(), key, authz.Author{Name: "test"})
	k.must(err)
	return secret
}

// Expire makes a key or task token from [Kit.Mint] expire now. Mint refuses a time that has passed.
func (k *Kit) Expire(key *identity.Key) {
	k.t.Helper()
	key.Expires = time.Now()
	k.must(k.Store.Write(k.t.Context(), authz.Change{Records: []authz.RecordChange{authz.Table[identity.Key]{Kind: "key"}.Put(key.ID, key)}}))
}

// Connect connects a go-sdk client until the test ends.
func (k *Kit) Connect(t testing.TB, d testkit.Dial) *testkit.Agent {
	t.Helper()
	agent, err := d.Connect(t, k.Gate)
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

// AuditText returns the audit log as it is on disk.
func (k *Kit) AuditText() string {
	k.t.Helper()
	data, err := os.ReadFile(filepath.Join(k.dataDir, "audit.jsonl"))
	k.must(err)
	return string(data)
}

// Records returns the audit records of one kind, oldest first.
func (k *Kit) Records(kind audit.Kind) []audit.Record {
	k.t.Helper()
	var records []audit.Record
	for line := range strings.Lines(k.AuditText()) {
		var r audit.Record
		k.must(json.Unmarshal([]byte(line), &r))
		if r.Kind == kind {
			records = append(records, r)
		}
	}
	return records
}

// Logged returns what the server has logged.
func (k *Kit) Logged() string {
	k.log.mu.Lock()
	defer k.log.mu.Unlock()
	return k.log.text.String()
}

func (k *Kit) must(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// newClusterStore makes a store on the OpenFGA server under test, if there is one.
func newClusterStore(t testing.TB) *config.OpenFGA {
	t.Helper()
	url := os.Getenv("TOOLGATE_TEST_OPENFGA")
	if url == "" {
		return nil
	}
	var store struct {
		ID   string `json:"id,omitempty"`
		Name string `json:"name"`
	}
	store.Name = "toolgate-test"
	cluster := &client.Client{URL: url, HTTP: http.DefaultClient}
	if err := cluster.Call(t.Context(), http.MethodPost, "/stores", store, &store); err != nil {
		t.Fatal(err)
	}
	return &config.OpenFGA{URL: url, StoreID: store.ID}
}

// StartExample is [Start] for the toolgate.yaml and grants.yaml in dir, with each old text replaced by the new one after it,
// such as a fixed port by a free one.
func StartExample(t testing.TB, dir string, oldNew ...string) *Kit {
	t.Helper()
	scratch, file := t.TempDir(), ""
	for _, name := range []string{"grants.yaml", "toolgate.yaml"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		file = testkit.WriteFile(t, scratch, name, strings.NewReplacer(oldNew...).Replace(string(text)))
	}
	return StartFile(t, file)
}
