package gate_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

func (o *office) status(key, id string) (s approval.Status, _ error) {
	err := o.Client.As(key).Call(o.t.Context(), http.MethodGet, "/admin/approvals/"+id, nil, &s)
	return s, err
}

func TestARequestsEndIsKeptForThoseWhoMaySeeIt(t *testing.T) {
	o := newOffice(t, "approvals: {hold: 1ms}")
	id, bob := o.approve(`{"note":"hunter2"}`), o.Key("user:bob")
	expect := func(outcome string) approval.Status {
		t.Helper()
		_, unknown := o.status(bob, "nosuchid")
		if _, err := o.status(bob, id); err == nil || err.Error() != unknown.Error() {
			t.Errorf("someone who may not answer is told %v, and of no request %v", err, unknown)
		}
		s, err := o.status(o.alice, id)
		if check(t, err); s.Outcome != outcome || len(s.Choices) > 0 {
			t.Errorf("got %q with %v, want %q", s.Outcome, s.Choices, outcome)
		}
		return s
	}
	expect("Allowed once by user:alice. The call has not run yet.")
	o.expect(t, o.agent, "one", `{"note":"hunter2"}`, allowed)
	decision := lastDecision(o.Kit).ID
	o.Restart()
	if s := expect("Allowed once by user:alice. The call ran."); s.Ended.Decision != decision || s.Arguments != "" {
		t.Errorf("it ended as %+v with the arguments %q, and the decision is %s", s.Ended, s.Arguments, decision)
	}
}

func TestAnExpiredRequestReadsTheSameOncePruned(t *testing.T) {
	o := newOffice(t, "approvals: {expires: 1ms}")
	_, held := request(t, o.Kit, o.Key("agent:a")).CallOrHold(t.Context(), "s", "one", []byte(`{"note":"hunter2"}`))
	id := held.Pending.ID
	expired := func() bool {
		s, err := o.status(o.AdminToken, id)
		return err == nil && strings.HasPrefix(s.Outcome, "Expired with no answer") && s.Arguments == ""
	}
	testkit.Eventually(t, "it expires", expired)
	if check(t, o.Service.Setup().Gate.Approvals.Prune(t.Context())); !expired() {
		t.Error("its end was pruned with it")
	}
}

func TestAnotherReplicaKnowsThatTheCallRan(t *testing.T) {
	o := newOffice(t, fmt.Sprintf("approvals: {hold: 1ms}\ndatabase: %q", need.Postgres(t)))
	if o.Config.OpenFGA != nil {
		t.Skip("the test kit gives each server its own OpenFGA store")
	}
	other := servertest.StartFile(t, o.File)
	id := o.approve(`{}`)
	o.expect(t, o.agent, "one", `{}`, allowed)
	var s approval.Status
	if check(t, other.Client.As(o.alice).Call(t.Context(), http.MethodGet, "/admin/approvals/"+id, nil, &s)); s.Outcome != "Allowed once by user:alice. The call ran." {
		t.Errorf("got %q", s.Outcome)
	}
}

func TestAGrantedRequestSaysThatItsHeldCallRan(t *testing.T) {
	o := newDesk(t, "")
	agent := o.requester()
	var called sync.WaitGroup
	called.Go(func() { o.expect(t, agent, "one", `{}`, allowed) })
	id := o.newest().ID
	o.choose(o.alice, id, approval.Always)
	called.Wait()
	if s, err := o.status(o.alice, id); err != nil || s.Outcome != "Granted by user:alice until revoked. The call ran." {
		t.Errorf("got %q, %v", s.Outcome, err)
	}
}

func TestARequestForADroppedToolSaysSo(t *testing.T) {
	o := newDesk(t, noHold)
	o.expect(t, o.requester(), "one", `{}`, pending)
	id := o.newest().ID
	o.server.RemoveTools("one")
	testkit.Eventually(t, "the request says that its tool is gone", func() bool {
		s, err := o.status(o.alice, id)
		check(t, err)
		return strings.Contains(s.Outcome, "no longer in the catalog")
	})
}
