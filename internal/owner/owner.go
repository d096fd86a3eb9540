// Package owner says what a person may administer by the graph alone: the servers and teams on which they have can_manage.
// Start with [Find]. changes.go has the limits on what they write.
package owner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// An Owner is a person, with what they own on one view.
type Owner struct {
	Person string
	// Servers are names, and Teams are objects such as "team:payments". Both are sorted.
	Servers, Teams []string
}

// Find returns what a person owns, which may be nothing.
func Find(ctx context.Context, view *authz.View, person string) (*Owner, error) {
	o, m, now := &Owner{Person: person}, view.Model(), time.Now()
	for _, typ := range []string{"server", "team"} {
		if m.Relation(typ, model.CanManage) == nil {
			continue
		}
		objects, err := view.ListObjects(ctx, engine.Query{User: person, Relation: model.CanManage, Object: typ, Facts: engine.Facts{Now: now}})
		if err != nil {
			return nil, err
		}
		for _, object := range slices.Sorted(slices.Values(objects.IDs)) {
			if typ == "team" {
				o.Teams = append(o.Teams, object)
				continue
			}
			name := strings.TrimPrefix(object, "server:")
			if manages, err := managesServer(ctx, view, person, name, now); err != nil {
				return nil, err
			} else if manages {
				o.Servers = append(o.Servers, name)
			}
		}
	}
	return o, nil
}

// ConfirmServer returns [ErrForbidden] unless a person owns a server. It asks only one Check, so it may run under the write lock.
func ConfirmServer(ctx context.Context, view *authz.View, person, server string) error {
	manages, err := managesServer(ctx, view, person, server, time.Now())
	if err == nil && !manages {
		err = fmt.Errorf("%w: %s no longer owns server %s", ErrForbidden, person, server)
	}
	return err
}

func managesServer(ctx context.Context, view *authz.View, person, server string, now time.Time) (bool, error) {
	// A block reaches a server through its catalog tuples, which one that has never been reached lacks.
	facts := engine.Facts{Now: now, Tuples: catalog.ServerTuples(view.Model(), server)}
	return view.Check(ctx, engine.Query{User: person, Relation: model.CanManage, Object: tuples.Server(server), Facts: facts})
}

// OwnsAny reports whether the person owns a server or a team.
func (o *Owner) OwnsAny() bool { return len(o.Servers)+len(o.Teams) > 0 }

// OwnsServer reports whether the person owns the server of this name.
func (o *Owner) OwnsServer(name string) bool {
	_, found := slices.BinarySearch(o.Servers, name)
	return found
}

// Owns reports whether an object is one of the person's teams or servers, or a tool, prompt, resource or host of such a server.
func (o *Owner) Owns(object string) bool {
	_, isTeam := slices.BinarySearch(o.Teams, object)
	return isTeam || o.OwnsServer(tuples.ServerOf(object))
}
