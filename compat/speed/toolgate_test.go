package speed

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/workload"
)

// A toolgate is the built binary, serving.
type toolgate struct {
	*client.Client
	b           *testing.B
	binary, dir string
	process     *exec.Cmd
}

// startToolgate serves a config, on SQLite unless the database is PostgreSQL's URL.
func startToolgate(b *testing.B, database, yaml string) *toolgate {
	g := &toolgate{b: b, binary: testkit.Build(b, testkit.Toolgate), dir: b.TempDir()}
	if database != "" {
		yaml += "\ndatabase: " + database
	}
	testkit.WriteFile(b, g.dir, "toolgate.yaml", yaml+"\nlisten: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0\n")
	g.start()
	b.Cleanup(g.stop)
	return g
}

// start returns how long it took to be healthy.
func (g *toolgate) start() time.Duration {
	began, data := time.Now(), filepath.Join(g.dir, ".toolgate")
	g.process = exec.Command(g.binary, "serve")
	g.process.Dir = g.dir
	check(g.b, g.process.Start())
	for ; time.Since(began) < 5*time.Minute; time.Sleep(2 * time.Millisecond) {
		if _, running := datadir.Dir(data).Running(); running {
			var err error
			if g.Client, err = client.FindOwn(&config.Config{DataDir: data}); err == nil && g.Call(context.Background(), http.MethodGet, "/healthz", nil, nil) == nil {
				return time.Since(began)
			}
		}
	}
	g.b.Fatal("toolgate did not start")
	return 0
}

// grpc returns the address of the gRPC port.
func (g *toolgate) grpc() string {
	address, _ := datadir.Dir(filepath.Join(g.dir, ".toolgate")).Running()
	return address.GRPC
}

func (g *toolgate) stop() {
	check(g.b, g.process.Process.Signal(syscall.SIGTERM))
	check(g.b, g.process.Wait())
}

// resident returns the bytes of memory that the server holds.
func (g *toolgate) resident() float64 { return g.memory("VmRSS") }

// memory returns a size from the process's status, in bytes.
func (g *toolgate) memory(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.process.Process.Pid))
	check(g.b, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	check(g.b, err)
	return kib * 1024
}

// cli runs a command, with these variables. A denial is an answer too.
func (g *toolgate) cli(variables []string, args ...string) (output string, took time.Duration) {
	var out, complaints bytes.Buffer
	command := exec.Command(g.binary, args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = g.dir, append(os.Environ(), variables...), &out, &complaints
	began := time.Now()
	if err := command.Run(); err != nil && command.ProcessState.ExitCode() != 1 {
		g.b.Fatalf("%v: %v: %s", args, err, &complaints)
	}
	return strings.TrimSpace(out.String()), time.Since(began)
}

func (g *toolgate) run(args ...string) string {
	output, _ := g.cli(nil, args...)
	return output
}

// timed returns the median time of a command over several runs.
func timed(runs int, run func(i int) time.Duration) time.Duration {
	took := make([]time.Duration, runs)
	for i := range took {
		took[i] = run(i)
	}
	slices.Sort(took)
	return took[runs/2]
}

// A store is on toolgate or on OpenFGA.
type store struct {
	*client.Client
	id, model string
	// grpc is the address of the server's gRPC port.
	grpc string
}

func (s store) url(call string) string { return s.URL + "/stores/" + s.id + "/" + call }

func (s store) header() http.Header { return http.Header{"Authorization": {"Bearer " + s.Token}} }

// gateStore returns the store that the gate decides on.
func (g *toolgate) gateStore() store {
	info, err := g.Info(g.b.Context())
	check(g.b, err)
	return store{Client: g.Client, id: info.StoreID}
}

// newStore makes a store with a workload's model.
func newStore(b *testing.B, server *client.Client, w workload.Workload) store {
	var made struct {
		ID    string `json:"id"`
		Model string `json:"authorization_model_id"`
	}
	check(b, server.Call(b.Context(), http.MethodPost, "/stores", map[string]string{"name": "speed"}, &made))
	document, err := w.Model.JSON()
	check(b, err)
	check(b, server.Call(b.Context(), http.MethodPost, "/stores/"+made.ID+"/authorization-models", jsontext.Value(document), &made))
	return store{Client: server, id: made.ID, model: made.Model}
}

// A tupleFile is a workload's tuples, in JSON Lines.
type tupleFile struct {
	path  string
	count int
}

func writeTuples(b *testing.B, w workload.Workload, divisions int) tupleFile {
	f := tupleFile{path: filepath.Join(b.TempDir(), "tuples.jsonl")}
	file, err := os.Create(f.path)
	check(b, err)
	defer file.Close()
	out := bufio.NewWriter(file)
	for t := range w.Tuples(*seed, divisions) {
		out.Write(append(encode(t), '\n')) //nolint:errcheck // Flush reports it
		f.count++
	}
	check(b, out.Flush())
	return f
}

// load runs `tuple write --file`, and returns the tuples per second.
func (g *toolgate) load(s store, f tupleFile) float64 {
	_, took := g.cli([]string{"FGA_API_URL=" + s.URL, "FGA_API_TOKEN=" + s.Token, "FGA_STORE_ID=" + s.id}, "tuple", "write", "--file", f.path)
	return float64(f.count) / took.Seconds()
}
