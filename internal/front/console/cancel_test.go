package console_test

import (
	"context"
	"errors"
	"testing"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
)

// A page abandons its requests whenever its user moves on.
func TestAnAbandonedRequestIsNotRecordedAsADenial(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	alice := identity.Credentials{Token: k.Key("user:alice")}
	abandoned, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := service.GetMe.Begin(abandoned, k.Service, "GET /admin/me", alice, service.Target{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("an abandoned request gave %v", err)
	}
	if _, err := service.GetMe.Begin(t.Context(), k.Service, "GET /admin/me", identity.Credentials{Token: "wrong"}, service.Target{}); !identity.Refused(err) {
		t.Fatalf("a wrong key gave %v", err)
	}
	if records := k.Records(audit.Decision); len(records) != 1 || records[0].Caller != "" {
		t.Errorf("want only the wrong key's denial, got %+v", records)
	}
}
