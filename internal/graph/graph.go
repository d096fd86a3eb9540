// Package graph is the interface through which the gate and its explanations query tuples, whether those are in memory or on an OpenFGA cluster.
// It is apart from package authz so that the public library can use it without linking a database driver.
package graph

import (
	"context"
	"iter"
	"slices"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A Graph answers questions about one set of tuples under one model. A list is complete, or an error.
type Graph interface {
	Model() *model.Model
	Check(ctx context.Context, q engine.Query) (bool, error)
	ListObjects(ctx context.Context, q engine.Query) (engine.Objects, error)
	ListUsers(ctx context.Context, q engine.Query) (engine.Users, error)
	Expand(ctx context.Context, q engine.Query) (engine.Tree, error)
	Read(ctx context.Context, f tuples.Filter) ([]tuples.Tuple, error)
	// Names returns, in no set order, the names of a type that are at either end of some tuple.
	Names(ctx context.Context, typ string) ([]string, error)
	// With returns the graph as it would be after the overlay, and changes nothing.
	With(ctx context.Context, o engine.Overlay) (Graph, error)
}

// A Walker is a Graph in memory, whose tuples can be read one at a time, without a copy of them all.
type Walker interface {
	Walk(f tuples.Filter) iter.Seq[tuples.Tuple]
}

// InMemory returns the Graph that answers from a view of the engine.
func InMemory(v *engine.View) Graph { return memoryGraph{v} }

type memoryGraph struct{ *engine.View }

func (g memoryGraph) Read(_ context.Context, f tuples.Filter) ([]tuples.Tuple, error) {
	return slices.Collect(g.View.Read(f)), nil
}

func (g memoryGraph) Walk(f tuples.Filter) iter.Seq[tuples.Tuple] { return g.View.Read(f) }

func (g memoryGraph) Names(_ context.Context, typ string) ([]string, error) {
	return g.View.Names(typ), nil
}

func (g memoryGraph) With(_ context.Context, o engine.Overlay) (Graph, error) {
	return memoryGraph{g.View.With(o)}, nil
}
