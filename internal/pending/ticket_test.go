package pending_test

import (
	"errors"
	"testing"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/pending"
	"github.com/toolgate/toolgate/internal/server/servertest"
)

// However a ticket is respelt or changed, it gives no other value, and none once it has been used.
func FuzzTicket(f *testing.F) {
	store := servertest.Start(f, "").Store
	tickets, err := pending.NewTickets[string](store, "secret", "test")
	if err != nil {
		f.Fatal(err)
	}
	fresh, _ := tickets.Issue("fresh")
	used, _ := tickets.Issue("used")
	_, use, err := tickets.Open(f.Context(), used)
	if err == nil {
		err = store.Write(f.Context(), authz.Change{Records: use})
	}
	if err != nil {
		f.Fatal(err)
	}
	f.Add(uint8(0), uint8(0), "")
	f.Add(uint8(9), uint8(0), "\n")
	f.Add(uint8(255), uint8(1), "A")
	f.Fuzz(func(t *testing.T, at, removed uint8, inserted string) {
		edit := func(ticket string) string {
			start := min(int(at), len(ticket))
			return ticket[:start] + inserted + ticket[min(start+int(removed), len(ticket)):]
		}
		if value, _, err := tickets.Open(t.Context(), edit(fresh)); err == nil && value != "fresh" {
			t.Errorf("%q gives %q", edit(fresh), value)
		}
		if _, _, err := tickets.Open(t.Context(), edit(used)); !errors.Is(err, pending.ErrNoTicket) {
			t.Errorf("%q, from a used ticket, gives %v", edit(used), err)
		}
	})
}
