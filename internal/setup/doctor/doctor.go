// Package doctor finds what is broken in a set-up, and what silently does nothing. Start with [Examine].
// It needs no running server, and changes no table or audit record.
package doctor

import (
	"context"
	"crypto/tls"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/intent"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/text/term"
	"github.com/toolgate/toolgate/model"
)

// A Status is how a finding counts.
type Status string

// The statuses. Only Fail fails the report.
const (
	OK   Status = "ok"
	Warn Status = "warn"
	Fail Status = "fail"
)

// A Finding is one thing that was checked. Unless it is OK, it has a fix.
type Finding struct {
	Status  Status `json:"status"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Fix     string `json:"fix,omitempty"`
}

// A Report is all findings, in the order of the checks.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// An exam is one run of the checks, with what the earlier ones have learnt.
type exam struct {
	config   *config.Config
	findings []Finding
	// server is nil, and live and logins empty, unless the config's gate is running.
	server *client.Client
	live   service.ToolList
	logins service.LoginList
	// model and grants are nil if they could not be read.
	model  *model.Model
	grants *grants
	// offers is nil for a server that was not reached.
	offers map[string]*offer
	// rules is nil for a server whose rules do not compile.
	rules map[string]*rule.Server
}

// Examine checks the config at a path, as [config.Load] finds it, and all that it names.
// It calls progress before each step that may be slow.
func Examine(ctx context.Context, path string, progress func(step string)) *Report {
	e := &exam{offers: map[string]*offer{}, rules: map[string]*rule.Server{}}
	var err error
	if e.config, err = config.Load(path); err != nil {
		e.add(Fail, "config", err.Error(), "correct that and run this again; `toolgate init` writes a first config")
		if salvaged, _, err := config.Salvage(path); err == nil && datadir.Dir(salvaged.DataDir).Owned() {
			e.add(Fail, "gate", "running on an earlier config, since the saved one does not load", "correct the config; the gate reloads it when it is saved")
		}
		return e.report()
	}
	e.config = e.config.MergeIncluded(nil, gate.CheckServer)
	e.checkFiles()
	e.checkIncluded()
	e.checkGate(ctx)
	progress("reading the grants")
	e.grants = e.readGrants(ctx)
	progress("connecting to " + term.Count(len(e.config.Servers), "server"))
	e.checkServers(ctx)
	e.checkUnconfined()
	e.checkGrants(ctx, e.grants)
	e.checkAnswerers(ctx)
	for _, issuer := range e.config.OIDC {
		progress("reading the keys of " + issuer.Issuer)
		e.checkIssuer(ctx, issuer)
	}
	e.checkJudge(ctx)
	progress("verifying the audit log")
	e.checkAudit(ctx)
	return e.report()
}

func (e *exam) add(status Status, subject, text, fix string) {
	e.findings = append(e.findings, Finding{status, subject, text, fix})
}

func (e *exam) report() *Report {
	return &Report{OK: !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Status == Fail }), Findings: e.findings}
}

func (e *exam) checkFiles() {
	c := e.config
	if c.File == "" {
		e.add(Warn, "config", "there is no "+config.FileName+" here, so nothing is gated", "name it with --config, or write one with `toolgate init`")
	} else {
		e.add(OK, "config", c.File, "")
	}
	secrets := filepath.Join(c.Dir, config.EnvFileName)
	if info, err := os.Stat(secrets); err == nil && info.Mode()&0o077 != 0 {
		e.add(Fail, "config", "other users can read or change "+config.EnvFileName, term.Command("chmod", "600", secrets))
	}
	for _, pair := range []*config.TLS{c.TLS, c.AdminTLS} {
		if pair == nil {
			continue
		}
		if _, err := tls.LoadX509KeyPair(pair.Cert, pair.Key); err != nil {
			e.add(Fail, "config", "TLS: "+err.Error(), "set cert and key to a certificate and its key, as PEM files")
		}
	}
}

// checkGate asks a running gate what it offers, or else makes sure that one could listen.
func (e *exam) checkGate(ctx context.Context) {
	c := e.config
	if address, running := datadir.Dir(c.DataDir).Running(); running {
		var err error
		var info service.Info
		if e.server, err = client.FindOwn(c); err == nil {
			server.AwaitUpstreams(ctx, e.server)
			info, err = e.server.Info(ctx)
		}
		if err == nil {
			err = e.server.Call(ctx, http.MethodGet, "/admin/tools", nil, &e.live)
		}
		if err == nil {
			err = e.server.Call(ctx, http.MethodGet, "/admin/logins", nil, &e.logins)
		}
		switch {
		case err != nil:
			e.add(Fail, "gate", err.Error(), fmt.Sprintf("see the log of process %d, or restart it", address.PID))
		case info.ConfigFault != "" && c.IncludeFault() != nil: // a restart would lose the last good servers
			e.add(Fail, "gate", info.ConfigFault, "correct that; the gate reloads each file when it is saved")
		case info.ConfigFault != "":
			e.add(Fail, "gate", info.ConfigFault, fmt.Sprintf("correct that, or restart process %d", address.PID))
		default:
			e.add(OK, "gate", fmt.Sprintf("running at %s, as process %d", address.Gate, address.PID), "")
		}
		if info.ConfigMismatch != "" {
			e.add(Warn, "gate", info.ConfigMismatch, "finish the roll-out, or roll it back")
		}
		if info.KeyMismatch != "" {
			e.add(Warn, "gate", info.KeyMismatch, "give every replica the same TOOLGATE_SECRET_KEY")
		}
		e.checkRouting(info.Routing)
		return
	}
	e.add(OK, "gate", "not running; `toolgate serve` or a stdio client starts it", "")
	for _, port := range c.Ports() {
		if listener, err := net.Listen("tcp", *port.Address); err != nil {
			e.add(Fail, "gate", err.Error(), "stop what listens there, or set "+port.Key+" to another port; 127.0.0.1:0 takes any free one")
		} else {
			listener.Close()
		}
	}
}

func (e *exam) checkIssuer(ctx context.Context, issuer config.Issuer) {
	subject := "issuer " + issuer.Issuer
	switch keys, err := identity.CheckIssuer(ctx, issuer); {
	case err != nil:
		e.add(Fail, subject, err.Error(), "check its entry under oidc, and that it is running; until then, its logins may get 503")
	case keys == 0:
		e.add(Fail, subject, "it has no signing key that the gate can use, so all its tokens are refused", "publish its public keys in its JWKS")
	default:
		e.add(OK, subject, term.Count(keys, "signing key"), "")
	}
}

// checkJudge asks a model for one verdict. Which it gives does not matter.
func (e *exam) checkJudge(ctx context.Context) {
	settings := e.config.Intent
	if settings.Judge == "keywords" {
		return
	}
	judge, err := intent.New(settings)
	if err == nil {
		_, err = judge.Serves(ctx, "What time is it?", []intent.Tool{{Name: "clock/now", Description: "Tells the time."}})
	}
	if err != nil {
		e.add(Fail, "judge", err.Error(), "check url, model and api_key under intent; until it answers, the tools behind it are refused")
	} else {
		e.add(OK, "judge", settings.Model+" answers", "")
	}
}

func (e *exam) checkAudit(ctx context.Context) {
	if logs, _ := fs.Glob(os.DirFS(e.config.DataDir), "*.jsonl"); len(logs) == 0 {
		e.add(OK, "audit", "no log yet", "")
		return
	}
	verified, err := audit.Trail{Dir: e.config.DataDir}.Verify(ctx, audit.Proof{})
	if err != nil {
		e.add(Fail, "audit", err.Error(), "see `toolgate audit verify --help`")
		return
	}
	for _, chain := range verified.Chains {
		if chain.Fault != nil {
			e.add(Fail, "audit", fmt.Sprintf("record %d: %s", chain.Fault.Seq, chain.Fault.Reason), "keep a copy of "+chain.Source+", then see `toolgate audit verify`")
		} else {
			e.add(OK, "audit", fmt.Sprintf("the chain holds up to record %d", chain.Last), "")
		}
	}
}

// few names the first of many.
func few(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
