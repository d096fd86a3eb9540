package openfga

import (
	"cmp"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/internal/front/rpc"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

type questionMessage interface {
	factsMessage
	GetTupleKey() *openfgav1.CheckRequestTupleKey
}

func decodeQuestion(m questionMessage, in *service.Question) error {
	if key := m.GetTupleKey(); key != nil {
		in.Key = new(keyOf(key))
	}
	return decodeFacts(m, &in.Facts)
}

func decodeCheck(_ *rpc.Call, m *openfgav1.CheckRequest, in *service.CheckRequest) error {
	return cmp.Or(decodeScope(m, &in.Scope), decodeQuestion(m, &in.Question))
}

func replyVerdict(c *rpc.Call, allowed bool) error {
	return c.Reply(&openfgav1.CheckResponse{Allowed: allowed})
}

func decodeBatch(_ *rpc.Call, m *openfgav1.BatchCheckRequest, in *service.BatchRequest) error {
	in.Checks = make([]service.BatchQuestion, len(m.GetChecks()))
	for i, check := range m.GetChecks() {
		in.Checks[i].ID = check.GetCorrelationId()
		if err := decodeQuestion(check, &in.Checks[i].Question); err != nil {
			return err
		}
	}
	return decodeScope(m, &in.Scope)
}

// Every answer of a batch that is not an error is one of these, which nothing changes.
var (
	allowedResult = &openfgav1.BatchCheckSingleResult{CheckResult: &openfgav1.BatchCheckSingleResult_Allowed{Allowed: true}}
	deniedResult  = &openfgav1.BatchCheckSingleResult{CheckResult: &openfgav1.BatchCheckSingleResult_Allowed{Allowed: false}}
)

func replyOutcomes(c *rpc.Call, outcomes map[string]service.Outcome) error {
	results := make(map[string]*openfgav1.BatchCheckSingleResult, len(outcomes))
	for id, o := range outcomes {
		switch {
		case o.Err != nil:
			results[id] = &openfgav1.BatchCheckSingleResult{CheckResult: &openfgav1.BatchCheckSingleResult_Error{Error: checkErrorMessage(c.Report(o.Err))}}
		case o.Allowed:
			results[id] = allowedResult
		default:
			results[id] = deniedResult
		}
	}
	return c.Reply(&openfgav1.BatchCheckResponse{Result: results})
}

func checkErrorMessage(failure service.Error) *openfgav1.CheckError {
	out := &openfgav1.CheckError{Message: failure.Message}
	if failure.Kind == service.Invalid {
		code := openfgav1.ErrorCode(openfgav1.ErrorCode_value[failure.Code])
		out.Code = &openfgav1.CheckError_InputError{InputError: cmp.Or(code, openfgav1.ErrorCode_validation_error)}
	} else {
		code := openfgav1.InternalErrorCode(openfgav1.InternalErrorCode_value[failure.Code])
		out.Code = &openfgav1.CheckError_InternalError{InternalError: cmp.Or(code, openfgav1.InternalErrorCode_internal_error)}
	}
	return out
}

func decodeExpand(_ *rpc.Call, m *openfgav1.ExpandRequest, in *service.CheckRequest) error {
	if key := m.GetTupleKey(); key != nil {
		in.Key = &tuples.Key{Relation: key.GetRelation(), Object: key.GetObject()}
	}
	return cmp.Or(decodeScope(m, &in.Scope), decodeTuples(m.GetContextualTuples().GetTupleKeys(), &in.Contextual.Tuples))
}

func replyTree(c *rpc.Call, e service.Expansion) error { return c.Reply(describeExpansion(e)) }

type objectsMessage interface {
	scopedMessage
	factsMessage
	GetType() string
	GetRelation() string
	GetUser() string
}

func decodeObjectsQuery[Message objectsMessage](_ *rpc.Call, m Message, in *service.ListObjectsRequest) error {
	in.Type, in.Relation, in.User = m.GetType(), m.GetRelation(), m.GetUser()
	return cmp.Or(decodeScope(m, &in.Scope), decodeFacts(m, &in.Facts))
}

func replyObjects(c *rpc.Call, objects []string) error {
	return c.Reply(&openfgav1.ListObjectsResponse{Objects: objects})
}

func replyEachObject(c *rpc.Call, objects []string) error {
	return rpc.Stream(c, objects, func(object string) proto.Message { return &openfgav1.StreamedListObjectsResponse{Object: object} })
}

func decodeUsersQuery(_ *rpc.Call, m *openfgav1.ListUsersRequest, in *service.ListUsersRequest) error {
	if object := m.GetObject(); object != nil {
		in.Object = &service.Name{Type: object.GetType(), ID: object.GetId()}
	}
	in.Relation = m.GetRelation()
	for _, filter := range m.GetUserFilters() {
		in.Filters = append(in.Filters, service.Name{Type: filter.GetType(), Relation: filter.GetRelation()})
	}
	return cmp.Or(decodeScope(m, &in.Scope), decodeTuples(m.GetContextualTuples(), &in.Contextual), rpc.DecodeContext(m.GetContext(), &in.Context))
}

func replyUsers(c *rpc.Call, users []string) error {
	out := &openfgav1.ListUsersResponse{Users: make([]*openfgav1.User, len(users))}
	for i, name := range users {
		out.Users[i] = new(openfgav1.User)
		switch typ, id, relation := tuples.Split(name); {
		case relation != "":
			out.Users[i].User = &openfgav1.User_Userset{Userset: &openfgav1.UsersetUser{Type: typ, Id: id, Relation: relation}}
		case id == "*":
			out.Users[i].User = &openfgav1.User_Wildcard{Wildcard: &openfgav1.TypedWildcard{Type: typ}}
		default:
			out.Users[i].User = &openfgav1.User_Object{Object: &openfgav1.Object{Type: typ, Id: id}}
		}
	}
	return c.Reply(out)
}
