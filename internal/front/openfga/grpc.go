package openfga

import (
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/front/rpc"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

// WriteMethod is the method that changes tuples.
const WriteMethod = openfgav1.OpenFGAService_Write_FullMethodName

// Methods adds OpenFGA's service to the gRPC port.
func Methods(m *rpc.Mux) {
	const prefix = "/openfga.v1.OpenFGAService/"
	rpc.Route(m, prefix+"CreateStore", service.CreateStore, decodeNewStore, replyNewStore)
	rpc.Route(m, prefix+"ListStores", service.ListStores, decodeStoresQuery, replyStores)
	rpc.Route(m, prefix+"GetStore", service.GetStore, rpc.NoInput[*openfgav1.GetStoreRequest], replyStore)
	rpc.Route(m, prefix+"DeleteStore", service.DeleteStore, rpc.NoInput[*openfgav1.DeleteStoreRequest], rpc.NoOutput[openfgav1.DeleteStoreResponse])
	// OpenFGA declares this one, and does not implement it.
	rpc.Route(m, prefix+"UpdateStore", service.Undefined, decodeStoreUpdate, rpc.NoOutput[openfgav1.UpdateStoreResponse])

	rpc.Route(m, prefix+"WriteAuthorizationModel", service.WriteModel, decodeDocument[*openfgav1.WriteAuthorizationModelRequest], replyModelID)
	rpc.Route(m, prefix+"ReadAuthorizationModels", service.ListModels, decodeModelsQuery, replyModels)
	rpc.Route(m, prefix+"ReadAuthorizationModel", service.GetModel, decodeModelQuery, replyModel)
	rpc.Route(m, prefix+"WriteAssertions", service.WriteAssertions, decodeAssertions, rpc.NoOutput[openfgav1.WriteAssertionsResponse])
	rpc.Route(m, prefix+"ReadAssertions", service.ReadAssertions, decodeAssertionsQuery, replyAssertions)

	rpc.Route(m, WriteMethod, service.WriteTuples, decodeWrite, rpc.NoOutput[openfgav1.WriteResponse])
	rpc.Route(m, prefix+"Read", service.ReadTuples, decodeRead, replyTuples)
	rpc.Route(m, prefix+"ReadChanges", service.ReadChanges, decodeChangesQuery, replyChanges)

	rpc.Route(m, prefix+"Check", service.Check, decodeCheck, replyVerdict)
	rpc.Route(m, prefix+"BatchCheck", service.BatchCheck, decodeBatch, replyOutcomes)
	rpc.Route(m, prefix+"Expand", service.Expand, decodeExpand, replyTree)
	rpc.Route(m, prefix+"ListObjects", service.ListObjects, decodeObjectsQuery[*openfgav1.ListObjectsRequest], replyObjects)
	rpc.Route(m, prefix+"StreamedListObjects", service.ListObjects, decodeObjectsQuery[*openfgav1.StreamedListObjectsRequest], replyEachObject)
	rpc.Route(m, prefix+"ListUsers", service.ListUsers, decodeUsersQuery, replyUsers)
}

// The functions below decode the parts that several requests have.

type pagedMessage interface {
	GetPageSize() *wrapperspb.Int32Value
	GetContinuationToken() string
}

func pagingOf(m pagedMessage) service.Paging {
	paging := service.Paging{Token: m.GetContinuationToken()}
	if size := m.GetPageSize(); size != nil {
		paging.Size = jsontext.Value(strconv.Itoa(int(size.GetValue())))
	}
	return paging
}

func decodeConsistency(preference openfgav1.ConsistencyPreference, in *service.Consistency) error {
	switch preference {
	case openfgav1.ConsistencyPreference_MINIMIZE_LATENCY:
		*in = service.Consistency(authz.MinimizeLatency)
	case openfgav1.ConsistencyPreference_UNSPECIFIED, openfgav1.ConsistencyPreference_HIGHER_CONSISTENCY:
	default:
		return rest.Invalid("consistency is %d: use MINIMIZE_LATENCY or HIGHER_CONSISTENCY", preference)
	}
	return nil
}

type scopedMessage interface {
	GetAuthorizationModelId() string
	GetConsistency() openfgav1.ConsistencyPreference
}

func decodeScope(m scopedMessage, in *service.Scope) error {
	in.ModelID = m.GetAuthorizationModelId()
	return decodeConsistency(m.GetConsistency(), &in.Consistency)
}

type keyMessage interface {
	GetUser() string
	GetRelation() string
	GetObject() string
}

func keyOf(m keyMessage) tuples.Key {
	return tuples.Key{User: m.GetUser(), Relation: m.GetRelation(), Object: m.GetObject()}
}

func decodeTuples(keys []*openfgav1.TupleKey, in *[]tuples.Tuple) error {
	*in = make([]tuples.Tuple, len(keys))
	for i, key := range keys {
		t := &(*in)[i]
		if t.Key = keyOf(key); key.GetCondition() != nil {
			t.Condition = &tuples.Condition{Name: key.GetCondition().GetName()}
			if err := rpc.DecodeContext(key.GetCondition().GetContext(), &t.Condition.Context); err != nil {
				return err
			}
		}
	}
	return nil
}

type factsMessage interface {
	GetContextualTuples() *openfgav1.ContextualTupleKeys
	GetContext() *structpb.Struct
}

func decodeFacts(m factsMessage, in *service.Facts) error {
	return cmp.Or(decodeTuples(m.GetContextualTuples().GetTupleKeys(), &in.Contextual.Tuples), rpc.DecodeContext(m.GetContext(), &in.Context))
}
