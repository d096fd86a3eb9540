package installer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/program"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestOnlyTheRegistriesThatSettingsNameAreOpened(t *testing.T) {
	needs := &program.Needs{Home: t.TempDir(), Env: program.Env{"SCOPED=scoped.example:8443", "NPM_CONFIG_HTTPS_PROXY=http://proxy.example:3128"}}
	testkit.WriteFile(t, needs.Home, ".npmrc", `
; registry=https://old.example
registry = "https://me:secret@main.example/npm/"
@team:registry=https://${SCOPED}/
init-author-url=https://blog.example
`)
	settings, err := readNpmSettings(needs, needs.Home, nil)
	var got []string
	for _, host := range hostsIn(append(settings.addresses(), "# url = 'https://comment.example'\nurl = 'http://index.example/simple' # https://remark.example")...) {
		got = append(got, fmt.Sprint(host.Name, ":", host.Port))
	}
	slices.Sort(got)
	if want := "index.example:80 main.example:443 proxy.example:3128 scoped.example:8443"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %v, %v, want %s", got, err, want)
	}
}

func TestAnInstallerGetsOnlyItsRegistriesLogins(t *testing.T) {
	needs := &program.Needs{Home: t.TempDir()}
	testkit.WriteFile(t, needs.Home, ".netrc", "machine bank.example login a password b\nmachine index.example\n\tlogin c\n\tpassword d#e\ndefault login f password g\n")
	if got, err := loginsFor(needs, hostsIn("https://index.example/simple")); err != nil || got != "machine index.example\nlogin c\npassword d#e\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnOddEntryInANetrcDoesNotTakeInTheNext(t *testing.T) {
	needs := &program.Needs{Home: t.TempDir()}
	for entry, want := range map[string]string{
		`login a password "b \" c"`:      "login a\n" + `password "b \" c"` + "\n",
		"login default password machine": "login default\npassword machine\n",
		"login a password":               "login a\npassword\n",
		"login a\nmacdef init\ncd /a\n":  "login a\n",
	} {
		testkit.WriteFile(t, needs.Home, ".netrc", "machine index.example "+entry+"\nmachine bank.example login me password secret\n")
		if got, err := loginsFor(needs, hostsIn("https://index.example")); err != nil || got != "machine index.example\n"+want {
			t.Errorf("%q: got %q, %v", entry, got, err)
		}
	}
}

func TestOptionsEndAtThePackage(t *testing.T) {
	for command, want := range map[string]string{
		"-qq --no-cache --with a --python=3.13 pkg --with b": "[-qq --no-cache --with=a --python=3.13] [pkg --with b]",
		"--no-binary-package a --refresh -- pkg":             "[--no-binary-package=a --refresh] [pkg]",
	} {
		if options, rest := splitOptions(strings.Fields(command), uvTakesValue); fmt.Sprint(words(options), rest) != want {
			t.Errorf("%s gives %v %v, want %s", command, words(options), rest, want)
		}
	}
}
