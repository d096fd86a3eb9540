package local_test

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/model"
)

// firstModel returns version 1 of the default model, with each old text replaced by the new one after it.
func firstModel(t *testing.T, oldNew ...string) *model.Model {
	dsl, err := os.ReadFile("../../../model/versions/v1.fga")
	check(t, err)
	m, err := model.Parse(strings.NewReplacer(oldNew...).Replace(string(dsl)))
	check(t, err)
	return m
}

func TestOnlyTheUneditedModelIsUpgraded(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r := open(t, database)
		moves := func(from *model.Model, want bool) {
			t.Helper()
			id, err := r.gate.WriteModel(t.Context(), from, authz.Author{Name: "test"}, true)
			check(t, err)
			r.UpgradeModel(t.Context())
			if now := r.view().Model(); (now.ID != id) != want || now.SameAs(model.Default()) != want {
				t.Fatalf("want moved = %v", want)
			}
		}
		r.write("agent:a grantee tool:s/t 2030")
		moves(firstModel(t), true)
		for _, ignored := range []string{"agent:a grantee host:s/*", "user:alice owner server:s", "agent:a requester tool:s/t"} {
			r.write(ignored)
			moves(firstModel(t), false)
			r.delete(ignored)
			moves(firstModel(t), true)
		}
		moves(firstModel(t, "now < expires", "now <= expires"), false)
		moves(firstModel(t, "type agent\n", "type agent\n\ntype robot\n"), false)
	})
}

func TestAnotherTypeNamedHostKeepsItsNames(t *testing.T) {
	t.Parallel()
	own := firstModel(t, "type agent\n", "type agent\n\ntype host\n  relations\n    define admin: [user]\n")
	r := openWith(t, local.Options{Database: databases["sqlite"](t)}, func() (authz.Bootstrap, error) { return authz.Bootstrap{Model: own}, nil })
	r.write("user:bob admin host:Paris/Rack/eth0")
	r.holds("user:bob admin host:Paris/Rack/eth0")
}

func TestReplicasUpgradeOnce(t *testing.T) {
	t.Parallel()
	database := databases["postgres"](t)
	var replicas []replica
	for range 3 {
		replicas = append(replicas, openWith(t, local.Options{Database: database}, func() (authz.Bootstrap, error) { return authz.Bootstrap{Model: firstModel(t)}, nil }))
	}
	var upgrading sync.WaitGroup
	for _, r := range replicas {
		upgrading.Go(func() { r.UpgradeModel(t.Context()) })
	}
	upgrading.Wait()
	r := replicas[0]
	models, _, err := r.Models(t.Context(), r.gate.ID(), authz.Page{Size: 10})
	if check(t, err); len(models) != 2 || models[0].ID != r.view().Model().ID || !r.view().Model().HasHosts() {
		t.Fatalf("there are %d models", len(models))
	}
	// The upgrade is no write of a user's that a restore would lose.
	check(t, r.restore(r.backup(), false))
}
