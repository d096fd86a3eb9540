package identity_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server/servertest"
)

// wantCaller requires "PRINCIPAL", "PRINCIPAL for USER", or with "" a refusal.
func wantCaller(t *testing.T, k *servertest.Kit, c identity.Credentials, want string) {
	t.Helper()
	got := ""
	caller, _, err := k.Service.Identity().Authenticate(t.Context(), c)
	if err == nil {
		got = strings.TrimSuffix(caller.Principal+" for "+caller.User, " for ")
	} else if !errors.Is(err, identity.ErrUnknown) && !errors.Is(err, identity.ErrForbidden) {
		t.Fatal(err)
	}
	if got != want {
		t.Errorf("X-User-Id %q: the caller is %q (%v), want %q", c.UserID, got, err, want)
	}
}

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`

// statusOf begins a session at the gate with these headers.
func statusOf(t *testing.T, k *servertest.Kit, header http.Header) int {
	t.Helper()
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	status, _ := post(t, k.Gate+"/mcp", initialize, header)
	return status
}

func TestHeadersMustFitTheKey(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "keys: [{principal: 'agent:listed', sha256: "+identity.Hash("listed-secret")+"}]")
	alone, forAlice := k.Key("agent:a"), k.Mint(&identity.Key{Principal: "agent:a", For: "alice"})
	forAnyone := k.Mint(&identity.Key{Principal: "agent:a", For: identity.Anyone})
	task := k.Mint(&identity.Key{Principal: "agent:a", For: "alice", Task: true, Intent: "tidy up"})
	for _, c := range []struct{ token, user, want string }{
		{"listed-secret", "", "agent:listed"},
		{alone, "", "agent:a"}, {alone, "alice", ""},
		{forAlice, "", "agent:a for user:alice"}, {forAlice, "user:alice", "agent:a for user:alice"}, {forAlice, "bob", ""},
		{forAnyone, "bob", "agent:a for user:bob"}, {forAnyone, "", ""}, {forAnyone, "*", ""}, {forAnyone, "eng#member", ""},
		{task, "", "agent:a for user:alice"}, {task, "bob", ""},
		{alone + "x", "", ""}, {identity.Hash(alone), "", ""}, {"", "", ""},
	} {
		wantCaller(t, k, identity.Credentials{Token: c.token, UserID: c.user}, c.want)
	}
	caller, _, err := k.Service.Identity().Authenticate(t.Context(), identity.Credentials{Token: task, Intent: "read the salaries"})
	if err != nil || caller.Intent != "tidy up" || caller.Person {
		t.Errorf("a header changed a task token: %+v, %v", caller, err)
	}

	for _, c := range []struct {
		header http.Header
		want   int
	}{
		{http.Header{"X-Api-Key": {alone}}, http.StatusOK},
		{http.Header{"Authorization": {"bearer " + alone}, "X-User-Intent": {strings.Repeat("a", identity.MaxIntent)}}, http.StatusOK},
		{http.Header{"Authorization": {"Bearer " + alone}, "X-User-Intent": {strings.Repeat("a", identity.MaxIntent+1)}}, http.StatusForbidden},
		{http.Header{"Authorization": {"Bearer " + alone}, "X-Api-Key": {forAlice}}, http.StatusUnauthorized},
		{http.Header{"X-Api-Key": {forAnyone}, "X-User-Id": {"alice", "bob"}}, http.StatusUnauthorized},
		{http.Header{"X-Api-Key": {k.AdminToken}}, http.StatusUnauthorized},
		{http.Header{"X-Api-Key": {k.Mint(&identity.Key{Principal: "user:alice", Console: true})}}, http.StatusUnauthorized},
	} {
		if got := statusOf(t, k, c.header); got != c.want {
			t.Errorf("%.200v: status %d, want %d", c.header, got, c.want)
		}
	}
}

func TestKeysEndAndAreNeverStored(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	a, ctx := k.Service.Identity(), t.Context()
	key, task := &identity.Key{Principal: "agent:a"}, &identity.Key{Principal: "agent:a", Task: true, Intent: "x"}
	secret, token := k.Mint(key), k.Mint(task)
	files, _ := filepath.Glob(filepath.Join(k.Config.DataDir, "*"))
	for _, file := range files {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte(secret)) {
			t.Errorf("%s holds the secret", file)
		}
	}
	if err := a.Revoke(ctx, key.ID, true, authz.Author{Name: "an issuer"}); !errors.Is(err, identity.ErrNoKey) {
		t.Errorf("revoking a key as a task token: %v", err)
	}
	if err := a.Revoke(ctx, key.ID, false, authz.Author{Name: "test"}); err != nil {
		t.Fatal(err)
	}
	wantCaller(t, k, identity.Credentials{Token: secret}, "")
	wantCaller(t, k, identity.Credentials{Token: token}, "agent:a")
	k.Expire(task)
	wantCaller(t, k, identity.Credentials{Token: token}, "")
	if err := a.Prune(ctx); err != nil {
		t.Fatal(err)
	}
	if left, err := a.Keys(ctx); err != nil || len(left) != 0 {
		t.Errorf("left: %v, %v", left, err)
	}

	for name, bad := range map[string]*identity.Key{
		"untyped":              {Principal: "ci"},
		"a wildcard":           {Principal: "agent:*"},
		"a person for another": {Principal: "user:alice", For: "bob"},
		"a role for someone":   {Principal: "agent:a", For: "bob", Role: identity.Admin},
		"a task for anyone":    {Principal: "agent:a", Task: true, Intent: "x", For: identity.Anyone},
		"a person's task":      {Principal: "user:alice", Task: true, Intent: "x"},
		"too long a task":      {Principal: "agent:a", Task: true, Intent: "x", Expires: time.Now().Add(identity.MaxTaskLife + time.Hour)},
		"a bad glob":           {Principal: "agent:a", Task: true, Intent: "x", Tools: []string{"["}},
	} {
		if _, err := a.Create(ctx, bad, authz.Author{Name: "test"}); !errors.Is(err, identity.ErrInvalidKey) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFailedLoginsAreThrottledAndValidOnesAreNot(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	failures := 0
	for statusOf(t, k, http.Header{"X-Api-Key": {"wrong"}}) == http.StatusUnauthorized {
		if failures++; failures > 5000 {
			t.Fatal("never throttled")
		}
	}
	if recorded := len(k.Records(audit.Decision)); failures < 100 || recorded != failures {
		t.Errorf("%d failures before the throttle, %d recorded", failures, recorded)
	}
	if status := statusOf(t, k, http.Header{"X-Api-Key": {k.Key("agent:a")}}); status != http.StatusOK {
		t.Errorf("a valid key from the same address: status %d", status)
	}
}
