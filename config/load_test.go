package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

// parseBeside parses a config in a directory that has this toolgate.env.
func parseBeside(t *testing.T, env, text string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, EnvFileName), []byte(env), 0o600); err != nil {
		t.Fatal(err)
	}
	return Parse([]byte(text), dir)
}

func TestLoadReadsEveryKindOfValue(t *testing.T) {
	c, err := Load("testdata/toolgate.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs("testdata")
	hr, fs := c.Servers["hr"], c.Servers["fs"]
	equal(t, "public_url", c.PublicURL, "https://gate.example.com")
	equal(t, "bootstrap", c.Bootstrap, Bootstrap{Model: dir + "/model.fga", Tuples: []string{dir + "/grants.yaml"}})
	equal(t, "for", c.Keys[0].For, "user:alice")
	equal(t, "retention", c.Audit.Retention, 30*24*time.Hour)
	equal(t, "the header", hr.Headers["Authorization"], "Bearer ${KEPT}")
	equal(t, "oauth", hr.OAuth.Mode, "per_user")
	equal(t, "the child", []string{fs.Name, fs.Command, fs.Cwd}, []string{"fs", dir + "/bin/server", dir})
	equal(t, "args", fs.Args, []string{"-y", "1.10", "010", "no"})
	equal(t, "checks: []", fs.Rules[1].Checks, []Check{})
	equal(t, "the last rule", fs.Rules[2], Rule{
		Tools: []string{"*"}, When: `args.path.endsWith(".sh")`, Unless: &Unless{Relation: "member", Object: "team:stewards"},
		Rate: &Rate{Calls: 600, Per: time.Minute}, Obligations: []Obligation{{MaskPII: []string{"email", "phone"}}, {MaxItems: new(0)}},
		Origin: "toolgate.yaml:33",
	})
	equal(t, "own files", c.OwnFiles(), []string{dir + "/state", dir + "/toolgate.yaml", dir + "/toolgate.env", dir + "/tls/key.pem", dir + "/model.fga", dir + "/grants.yaml"})
}

func TestOnlyANamedFileMustExist(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TOOLGATE_CONFIG", "")
	c, err := Load("")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the defaults", []string{c.File, c.Listen, c.AdminListen, c.DataDir, c.Intent.Judge},
		[]string{"", "127.0.0.1:8900", "127.0.0.1:8080", filepath.Join(c.Dir, ".toolgate"), "keywords"})

	t.Setenv("TOOLGATE_CONFIG", "gone.yaml")
	_, err = Load("")
	equal(t, "the error", fmt.Sprint(err), "cannot read gone.yaml: no such file or directory")
}

func TestTheFileWinsOverTheVariablesForPorts(t *testing.T) {
	t.Setenv(ListenVariable, "127.0.0.1:1")
	t.Setenv(AdminListenVariable, "127.0.0.1:2")
	c, err := Parse([]byte("listen: 127.0.0.1:3\noidc: [{issuer: 'https://a.example', audience: b, ca_file: ca.pem}]"), "/etc/gate")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "ports", c.Listen+" "+c.AdminListen, "127.0.0.1:3 127.0.0.1:2")
	equal(t, "ca_file", c.OIDC[0].CAFile, "/etc/gate/ca.pem")
}

func TestEachMistakeIsOneLineWithItsPlace(t *testing.T) {
	const rule = "servers:\n  a:\n    command: x\n    rules:\n      - tools: [t]\n        "
	for text, want := range map[string]string{
		"\nlisen: x":                        `:2: unknown key "lisen": did you mean "listen"?`,
		"servers:\n  a:\n    comand: x":     `:3: unknown key "comand" in servers.a: did you mean "command"?`,
		"listen: a:1\nlisten: a:2":          `:2: the key "listen" is also on line 1`,
		"listen: a:1\n---\nlisten: a:2":     ":3: a second YAML document",
		"servers:\n\ta: b":                  "indent with spaces",
		"data_dir:":                         ":1: this key has no value",
		"listen:\u00a0a:1\ntls: {}":         "line 1 has a no-break space",
		"- a":                               "must be keys with values",
		"listen: 8900":                      ":1: listen must be HOST:PORT",
		"listen: 127.0.0.1:8080":            "give each its own port",
		"database: mysql://me:secret@h/d":   ":1: database must be a postgres:// URL",
		"database: ${TOOLGATE_UNSET}":       ":1: ${TOOLGATE_UNSET} is not set",
		"data_dir: ${A:-b}":                 "write a variable as ${NAME}",
		"grpc_listen: 8081":                 "grpc_listen must be HOST:PORT",
		"{listen: ':1', grpc_listen: ':1'}": "listen and grpc_listen are both :1",
		"tls: {cert: a}":                    "needs both cert and key",
		"intent: {judge: opnai}":            `did you mean "openai"?`,
		"keys: [{principal: ci}]":           "needs a principal such as agent:ci",
		"allowed_origins: [https://a.b/]":   "is not an origin",
		"servers:\n  My_FS: {command: x}":   `:2: "My_FS" is not a server name`,
		"servers:\n  a: {shared: true}":     ":2: server a needs a url or a command",
		"servers:\n  a:":                    ":2: servers.a has an empty entry",
		"servers: {a: {url: 'h:1/secret'}}": "url must be a URL",

		"admin_public_url: authz.example.com":       "must be a URL",
		"admin_public_url: https://me:secret@h":     "no user, query or fragment",
		"admin_public_url: https://h/?tenant=first": "no user, query or fragment",

		"servers: {a: {url: 'http://h', env: {A: b}}}": "are for a command",
		"servers: {a: {command: x, args: -y foo}}":     "servers.a.args must be a list",
		"servers: {a: {command: x, args: [~]}}":        "quote a literal ~",
		"servers: {a: {command: x, timeout: 30}}":      `"30" is not a length of time`,
		"servers: {a: {command: x, never: ['[a']}}":    "is not a glob",
		"servers: {a: {command: x, rules: [{}]}}":      "a rule needs tools",

		"servers: {a: {url: 'http://h', shared: true, oauth: per_user}}": "cannot hold each person's login",

		rule + "require: !args.force":                 ":6: servers.a.rules.require starts with !",
		rule + "require:":                             ":6: this key has no value",
		rule + "approval:":                            ":6: servers.a.rules.approval has an empty entry",
		rule + "approval: maybe":                      "write true, false, or other",
		rule + "rate:":                                ":6: this key has no value",
		rule + "access: ''":                           ":6: this key has no value",
		rule + "keywords: []":                         ":6: this key has no value",
		rule + "checks:":                              ":6: checks has no value",
		rule + "rate: 600":                            "such as 600/min",
		rule + "access: readonly":                     "access must be read, write or destructive",
		rule + "checks: [{host: a, needs: can_read}]": "always needs can_reach",
		rule + "checks: [{host: a, recursive: true}]": "remove recursive",
		"servers:\n  a:\n    command: x\n    sandbox:\n      hosts:\n        - a.example:443\n        - https://b.example": ":7: this is not a host",
		"servers: {a: {command: x, sandbox: {hosts: ['*:443']}}}":                                                          "no port after a wildcard",
		"servers: {a: {command: x, sandbox: {hosts: [10.0.0.0/8]}}}":                                                       "this is not a host",
		rule + "checks: [{path: a}]":             "a check needs a relation",
		rule + "checks: [{path: a, url: b}]":     "exactly one of path",
		rule + "obligations: [{mask_pii: []}]":   "this obligation is empty",
		rule + "unless: {relation: member}":      "unless needs a relation and an object",
		rule + "obligations: [strip_inferences]": "must be keys with values",
	} {
		_, err := Parse([]byte(text), t.TempDir())
		if got := fmt.Sprint(err); !strings.HasPrefix(got, FileName) || !strings.Contains(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "secret") {
			t.Errorf("%q\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAVariableIsOnlyEverAValue(t *testing.T) {
	const hostile = "x\"]\n    shared: true # ${OTHER}"
	t.Setenv("HOSTILE", hostile)
	t.Setenv("BOTH", "environment")
	c, err := parseBeside(t,
		"\ufeff# secrets\r\nBOTH=file\r\nexport A = 'it $is # \\n'\nB=\"two\\nlines\" # remark\nC=a#b=c # remark\nD=\nE= # remark\nON=yes\n",
		`servers: {a: {command: x, roots: "${ON}", args: ["${HOSTILE}", "${BOTH}", "${A}", "${B}", "${C}", "${D}${E}", "$${A} $A"]}}`)
	if err != nil {
		t.Fatal(err)
	}
	s := c.Servers["a"]
	equal(t, "args", s.Args, []string{hostile, "environment", `it $is # \n`, "two\nlines", "a#b=c", "", "${A} $A"})
	equal(t, "shared and roots", []bool{s.Shared, s.Roots}, []bool{false, true})

	_, err = parseBeside(t, "A=b\nTOKEN=\"secret", "")
	if got := fmt.Sprint(err); !strings.Contains(got, "toolgate.env:2: write NAME=value") || strings.Contains(got, "secret") {
		t.Errorf("got %s", got)
	}
}

func TestAnEmptyVariableSwitchesNoSafeguardOff(t *testing.T) {
	for _, text := range []string{
		`servers: {a: {command: x, rules: [{tools: [t], policy: "${EMPTY}"}]}}`,
		`servers: {a: {command: x, rules: [{tools: [t], approval: "${EMPTY}"}]}}`,
		`servers: {a: {command: x, never: ["${EMPTY}"]}}`,
		`servers: {a: {command: x, preset: "${EMPTY}"}}`,
		`database: ${EMPTY}`,
	} {
		if _, err := parseBeside(t, "EMPTY=", text); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestAnUnsetVariableStopsOnlyTheServersThatUseIt(t *testing.T) {
	c, err := Parse([]byte(`
servers:
  a: &base {url: "${TOOLGATE_UNSET}", timeout: "${TOOLGATE_UNSET}"}
  b: {<<: *base, shared: true}
  c: {<<: *base, url: "http://h", timeout: 1d}`), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b"} {
		equal(t, name, fmt.Sprint(c.Servers[name].Err), "toolgate.yaml:3: ${TOOLGATE_UNSET} is not set: export it, or add TOOLGATE_UNSET=... to toolgate.env")
	}
	equal(t, "c's error", c.Servers["c"].Err, nil)
	equal(t, "c's timeout", c.Servers["c"].Timeout, 24*time.Hour)
}

func TestAPresetsRulesComeFirst(t *testing.T) {
	c, err := Parse([]byte("servers: {a: {command: x, preset: filesystem, rules: [{tools: [t]}]}}"), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	rules := c.Servers["a"].Rules
	own := slices.IndexFunc(rules, func(r Rule) bool { return r.Origin == "toolgate.yaml:1" })
	if own < 1 || own != len(rules)-1 {
		t.Errorf("the server's own rule is number %d of %d", own+1, len(rules))
	}
}

func FuzzParse(f *testing.F) {
	full, _ := os.ReadFile("testdata/toolgate.yaml")
	f.Add(full)
	f.Add([]byte("servers: &a {x: {<<: *a}}"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse(data, dir); err != nil && !strings.HasPrefix(err.Error(), FileName) {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
