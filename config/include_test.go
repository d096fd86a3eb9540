package config

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// saveAll writes each name's text below dir, and removes a file whose text is "-".
func saveAll(t *testing.T, dir string, nameText ...string) {
	t.Helper()
	for pair := range slices.Chunk(nameText, 2) {
		path := filepath.Join(dir, pair[0])
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if pair[1] == "-" {
			err = os.Remove(path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(pair[1]), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func loadDir(t *testing.T, dir string) *Config {
	t.Helper()
	c, err := Load(filepath.Join(dir, FileName))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAnIncludedServerIsReadAsIfItWereInTheConfig(t *testing.T) {
	dir := t.TempDir()
	saveAll(t, dir, FileName, "include: [teams/**/*.yaml, teams/pay/*.yaml, one.yaml]", EnvFileName, "PAY_TOKEN=secret", "one.yaml", "servers: {one: {command: x}}",
		"teams/.#lock.yaml", "[", "teams/..2027/pay.yaml", "[", "teams/README.md", "[",
		"teams/pay/servers.yaml", "servers:\n  pay:\n    command: bin/pay\n    env: {T: '${PAY_TOKEN}'}\n    rules:\n      - {tools: [a], approval: true}\n  unset: {url: '${PAY_UNSET}'}")
	c := loadDir(t, dir)
	if err := c.IncludeFault(); err != nil || len(c.Servers) != 3 {
		t.Fatal(c.Servers, err)
	}
	if s := c.Servers["pay"]; s.Command != filepath.Join(dir, "bin/pay") || s.Cwd != dir || s.Env["T"] != "secret" || s.Rules[0].Origin != "teams/pay/servers.yaml:6" {
		t.Errorf("got %+v", s)
	}
	if err := c.Servers["unset"].Err; err == nil || !strings.HasPrefix(err.Error(), "teams/pay/servers.yaml:7: ${PAY_UNSET}") {
		t.Errorf("got %v", err)
	}
	if own := c.OwnFiles(); !slices.Contains(own, filepath.Join(dir, "teams")) || !slices.Contains(own, filepath.Join(dir, "one.yaml")) {
		t.Errorf("the gate's own files are %v", own)
	}
}

func TestAGlobNeedsADirectoryOfItsOwn(t *testing.T) {
	for glob, want := range map[string]string{
		"*.yaml": "whole directory", "../**/s.yaml": "whole directory", "{a,b}/s.yaml": "whole directory", ".toolgate/**/s.yaml": "data_dir",
		"teams/*/../../s.yaml": "after a wildcard", "teams/[a": "not a glob", "": "not a glob",
	} {
		if _, err := Parse([]byte("\ninclude: ['"+glob+"']"), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), ":2:") {
			t.Errorf("%q: got %v, want %s", glob, err, want)
		}
	}
}

// Whatever a team writes in its file, the other servers stay as they are, and a fault names the team's file.
func FuzzIncludedFile(f *testing.F) {
	f.Add("servers: {team: {command: x, rules: [{tools: [a], approval: true}]}}")
	f.Add("servers: {main: {command: y}, other: &a {url: '${UNSET}'}, b: *a}")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		saveAll(t, dir, FileName, "include: [t/*]\nservers: {main: {command: main}}", "t/other", "servers: {other: {command: other}}", "t/team", "servers: {}")
		running := loadDir(t, dir)
		saveAll(t, dir, "t/team", text+"\n")
		c := loadDir(t, dir).MergeIncluded(running, nil)
		for name, file := range map[string]string{"main": "", "other": "t/other"} {
			if s := c.Servers[name]; s == nil || s.Command != name || c.FileOf(name) != file {
				t.Fatalf("%s is now %+v, from %q", name, s, c.FileOf(name))
			}
		}
		if err := c.IncludeFault(); err != nil && !strings.HasPrefix(err.Error(), "an included file is not in force: t/team") {
			t.Fatal(err)
		}
	})
}

func TestAFaultStaysInItsFile(t *testing.T) {
	dir := t.TempDir()
	saveAll(t, dir, FileName, "include: [t/*]", "t/good", "servers: {good: {command: x}}", "outside", "servers: {out: {command: x}}",
		"t/key", "servers: {k: {command: x}}\nkeys: []", "t/nested", "include: [x]", "t/value", "servers:\n  v: {command: x}\n  w: {}", "t/big", strings.Repeat("#", maxIncludedSize+1))
	if err := os.Symlink("../outside", filepath.Join(dir, "t/link")); err != nil {
		t.Fatal(err)
	}
	c := loadDir(t, dir)
	for _, want := range []string{"t/key:2: ", "t/nested:1: ", "t/value:3: server w needs", "t/big: cannot be read: it is over", "t/link: cannot be read: a link leads out"} {
		if err := c.IncludeFault(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if len(c.Servers) != 1 || c.Servers["good"] == nil {
		t.Errorf("the servers are %v", c.Servers)
	}
}

func TestANameStaysWithTheFileThatHadIt(t *testing.T) {
	dir := t.TempDir()
	// servers takes words of the form NAME=COMMAND.
	servers := func(words string) string {
		return "servers: {" + strings.NewReplacer("=", ": {command: ", " ", "}, ").Replace(words) + "}}"
	}
	saveAll(t, dir, FileName, "include: [t/*]")
	running := loadDir(t, dir)
	for _, step := range []struct {
		what         string
		save         []string
		want, faulty string
	}{
		{"two files", []string{"t/m", servers("x=m1"), "t/n", servers("y=n1")}, "x=m1 y=n1", ""},
		{"a new file repeats a name", []string{"t/a", servers("x=a1 z=a1"), "t/m", servers("x=m2")}, "x=m2 y=n1", "t/a"},
		{"its holder breaks", []string{"t/m", "[", "t/n", servers("y=n2")}, "x=m2 y=n2", "t/a t/m"},
		{"its holder gives it up in a save that is refused", []string{"t/m", servers("y=m3")}, "x=m2 y=n2", "t/a t/m"},
		{"its holder is removed", []string{"t/m", "-"}, "x=a1 y=n2 z=a1", ""},
		{"two files swap names", []string{"t/a", servers("y=a2"), "t/n", servers("x=n3")}, "x=n3 y=a2", ""},
		{"two files add one name", []string{"t/a", servers("y=a3 w=a3"), "t/n", servers("x=n4 w=n4")}, "x=n3 y=a2", "t/a t/n"},
		{"the main config takes a name", []string{FileName, "include: [t/*]\n" + servers("x=main"), "t/a", servers("y=a4")}, "x=main y=a4", "t/n"},
	} {
		saveAll(t, dir, step.save...)
		running = loadDir(t, dir).MergeIncluded(running, nil)
		var got, faulty []string
		for _, name := range slices.Sorted(maps.Keys(running.Servers)) {
			got = append(got, name+"="+running.Servers[name].Command)
		}
		for _, f := range running.Included {
			if f.Fault != nil {
				faulty = append(faulty, f.Name)
			}
		}
		if strings.Join(got, " ") != step.want || strings.Join(faulty, " ") != step.faulty {
			t.Fatalf("%s: got %v with faults in %v, want %s with faults in %q", step.what, got, faulty, step.want, step.faulty)
		}
	}
}

func TestAtAStartTheRecordSaysWhoHadAName(t *testing.T) {
	dir := t.TempDir()
	saveAll(t, dir, FileName, "include: [t/*]", "t/a", "servers: {x: {command: a}}", "t/m", "servers: {x: {command: m}}")
	if c := loadDir(t, dir); len(c.Servers) != 0 {
		t.Errorf("with no record, the servers are %v", c.Servers)
	}
	saveAll(t, dir, ".toolgate/"+ServerFilesName, `{"x": "t/m"}`)
	if s := loadDir(t, dir).Servers["x"]; s.Command != "m" {
		t.Errorf("got %+v", s)
	}
	saveAll(t, dir, "t/m", "[")
	if s := loadDir(t, dir).Servers["x"]; !errors.Is(s.Err, ErrFileFault) || s.Command != "" {
		t.Errorf("with a fault in its file, got %+v", s)
	}
}

func TestLinksWithinTheDirectoryAreFollowedAsInAKubernetesVolume(t *testing.T) {
	dir := t.TempDir()
	saveAll(t, dir, FileName, "include: [t/*.yaml]", "volume/..1/a.yaml", "servers: {x: {command: a}}")
	for link, target := range map[string]string{"t": "volume", "volume/..data": "..1", "volume/a.yaml": "..data/a.yaml"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	if c := loadDir(t, dir); c.IncludeFault() != nil || c.FileOf("x") != "t/a.yaml" {
		t.Error(c.ServerFiles(), c.IncludeFault())
	}
}
