package front_test

import (
	"net/http"
	"testing"
	"time"

	authzenv1 "github.com/openfga/api/proto/authzen/v1"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestAHalfCopiedStoreAnswersAtNoDoor(t *testing.T) {
	t.Parallel()
	const (
		key        = `"user":"user:a","relation":"viewer","object":"doc:1"`
		evaluation = `"subject":{"type":"user","id":"a"},"action":{"name":"viewer"},"resource":{"type":"doc","id":"1"}`
	)
	s := storeAPI{servertest.Start(t, withGRPC), t, "01JABCDEFGHJKMNPQRSTVWXYZ0"}
	s.expect("POST /admin/imports/"+s.id, `{"from":"x","run":"y","created_at":"2024-01-01T00:00:00Z","writes":[{`+key+`}],
		"models":{"01JABCDEFGHJKMNPQRSTVWXYZ1":`+s.modelJSON("type doc\n relations\n  define viewer: [user]\n")+`}}`, http.StatusOK)

	objects := `{"user":"user:a","relation":"viewer","type":"doc"}`
	for _, c := range [][2]string{
		{"POST check", `{"tuple_key":{` + key + `}}`},
		{"POST batch-check", `{"checks":[{"correlation_id":"a","tuple_key":{` + key + `}}]}`},
		{"POST expand", `{"tuple_key":{` + key + `}}`},
		{"POST list-objects", objects},
		{"POST streamed-list-objects", objects},
		{"POST list-users", `{"object":{"type":"doc","id":"1"},"relation":"viewer","user_filters":[{"type":"user"}]}`},
		{"POST read", `{}`},
		{"GET changes", ``},
		{"POST write", `{"deletes":{"tuple_keys":[{` + key + `}]}}`},
		{"POST why", `{` + key + `}`},
		{"POST why", `{` + key + `,"at":"` + time.Now().UTC().Format(time.RFC3339Nano) + `"}`},
		{"POST who", `{"relation":"viewer","object":"doc:1"}`},
		{"POST access/v1/evaluation", `{` + evaluation + `}`},
		{"POST access/v1/evaluations", `{"evaluations":[{` + evaluation + `}]}`},
		{"POST access/v1/evaluations", `{"evaluations":[{` + evaluation + `}],"options":{"evaluations_semantic":"permit_on_first_permit"}}`},
		{"POST access/v1/search/subject", `{` + evaluation + `}`},
		{"POST access/v1/search/resource", `{` + evaluation + `}`},
		{"POST access/v1/search/action", `{` + evaluation + `}`},
	} {
		s.expect(c[0], c[1], http.StatusServiceUnavailable, "still being imported")
	}

	conn := testkit.DialGRPC(t, s.GRPC, s.AdminToken)
	for method, in := range map[string]any{
		checkMethod: &openfgav1.CheckRequest{StoreId: s.id, TupleKey: &openfgav1.CheckRequestTupleKey{User: "user:a", Relation: "viewer", Object: "doc:1"}},
		openfgav1.OpenFGAService_Read_FullMethodName: &openfgav1.ReadRequest{StoreId: s.id},
		authzenv1.AuthZenService_ActionSearch_FullMethodName: &authzenv1.ActionSearchRequest{
			StoreId: s.id, Subject: &authzenv1.Subject{Type: "user", Id: "a"}, Resource: &authzenv1.Resource{Type: "doc", Id: "1"},
		},
	} {
		if err := conn.Invoke(t.Context(), method, in, new(emptypb.Empty)); status.Code(err) != codes.Unavailable {
			t.Errorf("%s: %v", method, err)
		}
	}
}
