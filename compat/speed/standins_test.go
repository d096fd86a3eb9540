package speed

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/wire"
)

// roleVariable makes this test binary a stand-in: empty, empty grpc, upstream, stdio, stdio records, or the URL to be a bare proxy for.
const roleVariable = "SPEED_ROLE"

func TestMain(m *testing.M) {
	var handler http.Handler
	switch role := os.Getenv(roleVariable); role {
	case "":
		os.Exit(m.Run())
	case "stdio":
		serveStdio("20")
		return
	case "stdio records":
		serveStdio("records")
		return
	case "empty grpc":
		log.Fatal(serveEmptyGRPC())
	case "empty":
		handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	case "upstream":
		handler = http.HandlerFunc(serveUpstream)
	default:
		handler = bareProxy(role)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("http://" + listener.Addr().String())
	log.Fatal(http.Serve(listener, handler))
}

// standIn returns the URL of a process in a role, or for gRPC its address.
func standIn(b *testing.B, role string) string {
	process := exec.CommandContext(b.Context(), os.Args[0])
	process.Env = append(os.Environ(), roleVariable+"="+role)
	out, err := process.StdoutPipe()
	check(b, err)
	check(b, process.Start())
	b.Cleanup(func() { _ = process.Wait() }) // the context has killed it
	address, err := bufio.NewReader(out).ReadString('\n')
	check(b, err)
	return strings.TrimSpace(address)
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[32 << 10]byte)(buffer)) }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[32 << 10]byte); ok {
		return buffer[:]
	}
	return make([]byte, 32<<10)
}

func bareProxy(target string) http.Handler {
	to, _ := url.Parse(target) // it is a stand-in's
	proxy := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(to) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
		BufferPool: new(bufferPool),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Else a quick answer can close the request's body while the transport still reads it.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	})
}

// serveUpstream is an MCP server at /ERA/TOOLS that costs next to nothing, and so hides nothing of what stands before it.
func serveUpstream(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	era, tools, _ := strings.Cut(r.URL.Path[1:], "/")
	switch response := respond(request, era, tools); {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case response == nil:
		w.WriteHeader(http.StatusAccepted)
	case tools == "records": // as the SDKs answer, with no length ahead
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: %s\n\n", response)
	default:
		if era == wire.LegacyVersion {
			w.Header().Set(wire.HeaderSession, "session")
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(response)))
		_, _ = w.Write(response)
	}
}

func serveStdio(tools string) {
	in := bufio.NewScanner(os.Stdin)
	for in.Buffer(nil, wire.MaxMessage); in.Scan(); {
		if response := respond(in.Bytes(), wire.LegacyVersion, tools); response != nil {
			_, _ = os.Stdout.Write(append(response, '\n'))
		}
	}
}

// respond returns nil for a notification. A tool's result has as many rows as its argument asks for.
func respond(request []byte, era, tools string) []byte {
	var in struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Arguments struct {
				Rows int `json:"rows"`
				Size int `json:"size"`
			} `json:"arguments"`
		} `json:"params"`
	}
	if json.Unmarshal(request, &in) != nil || in.ID == nil {
		return nil
	}
	const capabilities = `"capabilities":{"tools":{}}`
	var result string
	switch modern := era == wire.ModernVersion; {
	case in.Method == wire.CallTool && tools == "records":
		result = once("records "+strconv.Itoa(in.Params.Arguments.Size), func() string { return recordsResult(in.Params.Arguments.Size) })
	case in.Method == wire.ListTools && tools == "records":
		result = recordsTool
	case in.Method == wire.CallTool:
		result = once("rows "+strconv.Itoa(in.Params.Arguments.Rows), func() string { return toolResult(in.Params.Arguments.Rows) })
	case in.Method == wire.ListTools:
		result = once("tools "+tools, func() string { return toolList(tools) })
	case in.Method == wire.Discover && modern:
		result = `"supportedVersions":["` + era + `"],` + capabilities
	case in.Method == wire.Initialize && !modern:
		result = `"protocolVersion":"` + era + `","serverInfo":{"name":"stand-in","version":"1"},` + capabilities
	default:
		return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`, in.ID)
	}
	typed := ""
	if era == wire.ModernVersion {
		typed = `"resultType":"complete",`
	}
	return append(append(fmt.Appendf(make([]byte, 0, len(result)+128), `{"jsonrpc":"2.0","id":%s,"result":{%s`, in.ID, typed), result...), "}}"...)
}

var made sync.Map

func once(name string, build func() string) string {
	text, ok := made.Load(name)
	if !ok {
		text, _ = made.LoadOrStore(name, build())
	}
	return text.(string)
}

// toolList has tool_0 and on, of which two in four are read-only, one is not destructive and one is: as in the company workload.
func toolList(count string) string {
	n, _ := strconv.Atoi(count)
	tools := make([]string, n)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool_%d","description":"Looks a record up by a query, and returns the rows that match it.","inputSchema":{"type":"object",`+
			`"properties":{"query":{"type":"string","description":"What to look for"},"rows":{"type":"integer"},"paths":{"type":"array","items":{"type":"string"}}},`+
			`"required":["query"]},"annotations":{"readOnlyHint":%t,"destructiveHint":%t}}`, i, i%4 < 2, i%4 == 3)
	}
	return `"tools":[` + strings.Join(tools, ",") + `]`
}

// rowBytes is about the size of a row of a result.
const rowBytes = 128

func toolResult(rows int) string {
	var text bytes.Buffer
	for i := range rows {
		fmt.Fprintf(&text, `{"id":%d,"email":"person%d@example.com","salary":%d,"note":"Joined on 2024-03-01, and works on billing."},`, 100_000+i, 100_000+i, 50_000+i)
	}
	return `"content":[{"type":"text","text":` + string(encode(`{"rows":[`+text.String()+`{}],"status":"done"}`)) + `}]`
}
