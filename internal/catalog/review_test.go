package catalog_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/service"
)

func (r rig) accept(digests ...string) error {
	return r.Service.Catalog.Accept(r.t.Context(), "s", authz.Author{Name: "test"}, digests...)
}

func TestEachDifferenceIsAcceptedAlone(t *testing.T) {
	r := start(t, "")
	r.declare(read, erase)
	altered := strings.Replace(read, `"title":`, `"secret":`, 1)
	r.declare(altered, extra)
	shown := r.review()
	if len(shown.Differences) != 2 || len(shown.Dropped) != 1 || shown.Dropped[0].Tool != "erase" {
		t.Fatalf("%+v", shown)
	}
	ofExtra, ofRead := shown.Differences[0].Digest, shown.Differences[1].Digest

	r.declare(strings.Replace(altered, "secret", "password", 1), extra)
	if err := r.accept(ofExtra, ofRead); !errors.Is(err, catalog.ErrMoved) {
		t.Fatalf("accepting two, of which one has moved: %v", err)
	}
	r.sees("agent:all")
	r.must(r.accept(ofExtra))
	r.sees("agent:all", extra)
	r.declare(read, erase, extra)
	r.sees("agent:all", erase, extra, read) // the other two pins are as they were

	r.declare(read, extra)
	r.must(r.accept(r.review().Dropped[0].Digest))
	r.declare(read, erase, extra)
	r.sees("agent:all", extra, read)
}

func TestAnOwnerWhoLosesTheServerMidwayAcceptsNothing(t *testing.T) {
	r := start(t, "")
	r.declare(read)
	r.declare(read, extra)
	r.Grant("user:olga owner server:s")
	credentials, acceptance := identity.Credentials{Token: r.Key("user:olga")}, &service.Acceptance{Digest: r.review().Digest}
	begin := func() *service.Request {
		request, err := service.AcceptTools.Begin(t.Context(), r.Service, "accept", credentials, service.Target{Server: "s"})
		r.must(err)
		return request
	}
	request := begin()
	r.Revoke("user:olga owner server:s")
	if _, err := service.AcceptTools.Run(t.Context(), request, acceptance); !errors.Is(err, owner.ErrForbidden) {
		t.Fatalf("accepting after the loss: %v", err)
	}
	r.sees("agent:all", read)
	r.Grant("user:olga owner server:s")
	_, err := service.AcceptTools.Run(t.Context(), begin(), acceptance)
	r.must(err)
	r.sees("agent:all", extra, read)
}
