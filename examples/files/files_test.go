package files_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

func TestPublicAndPrivate(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(root, os.DirFS("data")); err != nil {
		t.Fatal(err)
	}
	k := servertest.StartExample(t, ".", "/tmp/toolgate-files", root, "npx", "node",
		`-y, "@modelcontextprotocol/server-filesystem"`, need.NodeModules(t)+"/@modelcontextprotocol/server-filesystem/dist/index.js")
	<-k.Service.Setup().Upstreams["fs"].Tried() // node may start more slowly than the gate waits for
	guest, editor := k.Connect(t, testkit.Dial{Key: k.Key("agent:guest")}), k.Connect(t, testkit.Dial{Key: k.Key("agent:editor")})
	for _, c := range []struct {
		agent      *testkit.Agent
		tool, path string
		ok         bool
		want       string
	}{
		{guest, "read_text_file", "/public/hours.txt", true, "nine to five"},
		{guest, "read_text_file", "/private/plans.txt", false, "no can_read on resource:fs" + root + "/private/plans.txt"},
		{guest, "directory_tree", "/public", true, "hours.txt"},
		{guest, "directory_tree", "", false, "name something narrower"},
		{guest, "write_file", "/public/new.txt", false, ""},
		{editor, "read_text_file", "/private/plans.txt", true, "first of May"},
		{editor, "write_file", "/public/new.txt", true, "new.txt"},
		{editor, "write_file", "/private/new.txt", false, "no can_write"},
		{editor, "write_file", "/public/.env", false, "no can_write"},
	} {
		text, ok := c.agent.Call("fs__"+c.tool, map[string]string{"path": root + c.path, "content": "new"})
		if ok != c.ok || !strings.Contains(text, c.want) {
			t.Errorf("%s %s: allowed is %v, want %v with %q: %s", c.tool, c.path, ok, c.ok, c.want, text)
		}
	}
}
