package speed

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	authzenv1 "github.com/openfga/api/proto/authzen/v1"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

// timeOpenFGA asks about the company through OpenFGA's HTTP API.
func timeOpenFGA(b *bench, s store, queries []engine.Query) {
	batches, users, reads, changes := new(contender), new(contender), new(contender), new(contender)
	for batch := range slices.Chunk(queries, 50) {
		var checks []string
		for i, q := range batch {
			checks = append(checks, fmt.Sprintf(`{"correlation_id":"%d",%s`, i, encode(checkBody(q))[1:]))
		}
		batches.post(s.url("batch-check"), s.header(), []byte(`{"checks":[`+strings.Join(checks, ",")+`]}`))
	}
	for _, q := range queries {
		users.post(s.url("list-users"), s.header(), fmt.Appendf(nil, `{"object":{"type":"tool","id":%q},"relation":"can_use","user_filters":[{"type":"user"}],"context":%s}`,
			strings.TrimPrefix(q.Object, "tool:"), encode(q.Context)))
		reads.post(s.url("read"), s.header(), fmt.Appendf(nil, `{"tuple_key":{"user":%q}}`, q.User))
	}
	changes.add(http.MethodGet, s.url("changes?type=tool&page_size=100"), s.header(), nil)
	b.request("batch-check of 50", batches)
	b.request("list-users of a tool", users)
	b.request("read of a user's tuples", reads)
	b.request("changes, a page of 100", changes)
}

// timeAuthZEN asks the company's checks as evaluations, and as each of the searches.
func timeAuthZEN(b *bench, s store, queries []engine.Query) {
	entity := func(name string) *service.Entity {
		typ, id, _ := tuples.Split(name)
		return &service.Entity{Type: typ, ID: id}
	}
	var evaluations []service.Evaluation
	for _, q := range queries {
		evaluations = append(evaluations, service.Evaluation{Subject: entity(q.User), Action: &service.Action{Name: q.Relation}, Resource: entity(q.Object), Context: q.Context})
	}
	batches := new(contender)
	for batch := range slices.Chunk(evaluations, 50) {
		batches.post(s.url("access/v1/evaluations"), s.header(), encode(service.EvaluationsRequest{Evaluations: batch}))
	}
	b.request("AuthZEN evaluations of 50", batches)
	for _, endpoint := range []string{"evaluation", "search/subject", "search/resource", "search/action"} {
		c := new(contender)
		for _, e := range evaluations {
			c.post(s.url("access/v1/"+endpoint), s.header(), encode(e))
		}
		b.request("AuthZEN "+endpoint+"", c)
	}
}

// timeGRPC asks the same through the generated clients of both APIs.
func timeGRPC(b *bench, s store, queries []engine.Query) {
	conn, err := grpc.NewClient("passthrough:///"+s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	check(b.B, err)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(b.Context(), "authorization", "Bearer "+s.Token)
	fga, zen := openfgav1.NewOpenFGAServiceClient(conn), authzenv1.NewAuthZenServiceClient(conn)
	b.repeat("Check over gRPC", len(queries), func(i int) error {
		_, err := fga.Check(ctx, &openfgav1.CheckRequest{StoreId: s.id, TupleKey: keyMessage(queries[i]), Context: contextMessage(queries[i])})
		return err
	})
	b.repeat("ListUsers of a tool over gRPC", 100, func(i int) error {
		typ, id, _ := tuples.Split(queries[i].Object)
		_, err := fga.ListUsers(ctx, &openfgav1.ListUsersRequest{
			StoreId: s.id, Object: &openfgav1.Object{Type: typ, Id: id}, Relation: queries[i].Relation,
			UserFilters: []*openfgav1.UserTypeFilter{{Type: "user"}}, Context: contextMessage(queries[i]),
		})
		return err
	})
	b.repeat("Read of a user's tuples over gRPC", len(queries), func(i int) error {
		_, err := fga.Read(ctx, &openfgav1.ReadRequest{StoreId: s.id, TupleKey: &openfgav1.ReadRequestTupleKey{User: queries[i].User}})
		return err
	})
	b.repeat("AuthZEN evaluation over gRPC", len(queries), func(i int) error {
		userType, user, _ := tuples.Split(queries[i].User)
		objectType, object, _ := tuples.Split(queries[i].Object)
		_, err := zen.Evaluation(ctx, &authzenv1.EvaluationRequest{
			StoreId: s.id, Subject: &authzenv1.Subject{Type: userType, Id: user}, Action: &authzenv1.Action{Name: queries[i].Relation},
			Resource: &authzenv1.Resource{Type: objectType, Id: object}, Context: contextMessage(queries[i]),
		})
		return err
	})
}
