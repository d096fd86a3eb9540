package openfga

import (
	"cmp"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/front/rpc"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

func decodeNewStore(_ *rpc.Call, m *openfgav1.CreateStoreRequest, in *service.StoreRequest) error {
	in.Name = m.GetName()
	return nil
}

func replyNewStore(c *rpc.Call, info authz.StoreInfo) error {
	created := timestamppb.New(info.Created)
	return c.Reply(&openfgav1.CreateStoreResponse{Id: info.ID, Name: info.Name, CreatedAt: created, UpdatedAt: created})
}

func replyStore(c *rpc.Call, info authz.StoreInfo) error {
	created := timestamppb.New(info.Created)
	return c.Reply(&openfgav1.GetStoreResponse{Id: info.ID, Name: info.Name, CreatedAt: created, UpdatedAt: created})
}

func decodeStoreUpdate(_ *rpc.Call, m *openfgav1.UpdateStoreRequest, _ *service.None) error {
	if err := m.Validate(); err != nil {
		return rest.Invalid("%v", err)
	}
	return nil
}

func decodeStoresQuery(_ *rpc.Call, m *openfgav1.ListStoresRequest, in *service.StoresRequest) error {
	in.Paging, in.Name = pagingOf(m), m.GetName()
	return nil
}

func replyStores(c *rpc.Call, page service.Page[authz.StoreInfo]) error {
	out := &openfgav1.ListStoresResponse{ContinuationToken: page.Token}
	for _, info := range page.Items {
		created := timestamppb.New(info.Created)
		out.Stores = append(out.Stores, &openfgav1.Store{Id: info.ID, Name: info.Name, CreatedAt: created, UpdatedAt: created})
	}
	return c.Reply(out)
}

// decodeDocument gives the service a model or assertions as JSON, which is how it stores them.
func decodeDocument[Message proto.Message](_ *rpc.Call, m Message, in *jsontext.Value) (err error) {
	if *in, err = protojson.Marshal(m); err != nil {
		return rest.Invalid("%v", err)
	}
	return nil
}

// storedDocument reads such JSON back. On a cluster, a later OpenFGA may have written it.
var storedDocument = protojson.UnmarshalOptions{DiscardUnknown: true}

func replyModelID(c *rpc.Call, written service.ModelID) error {
	return c.Reply(&openfgav1.WriteAuthorizationModelResponse{AuthorizationModelId: written.ID})
}

func decodeModelQuery(c *rpc.Call, m *openfgav1.ReadAuthorizationModelRequest, _ *service.None) error {
	return c.SetModel(m.GetId())
}

func replyModel(c *rpc.Call, m *model.Model) error {
	document, err := m.JSON()
	if err != nil {
		return err
	}
	out := &openfgav1.ReadAuthorizationModelResponse{AuthorizationModel: new(openfgav1.AuthorizationModel)}
	if err := storedDocument.Unmarshal(document, out.AuthorizationModel); err != nil {
		return err
	}
	return c.Reply(out)
}

func decodeModelsQuery(_ *rpc.Call, m *openfgav1.ReadAuthorizationModelsRequest, in *service.Paging) error {
	*in = pagingOf(m)
	return nil
}

func replyModels(c *rpc.Call, page service.Page[authz.ModelDocument]) error {
	out := &openfgav1.ReadAuthorizationModelsResponse{ContinuationToken: page.Token}
	for _, stored := range page.Items {
		m := new(openfgav1.AuthorizationModel)
		if err := storedDocument.Unmarshal(stored.JSON, m); err != nil {
			return err
		}
		out.AuthorizationModels = append(out.AuthorizationModels, m)
	}
	return c.Reply(out)
}

func decodeAssertions(c *rpc.Call, m *openfgav1.WriteAssertionsRequest, in *jsontext.Value) error {
	return cmp.Or(c.SetModel(m.GetAuthorizationModelId()), decodeDocument(c, m, in))
}

func decodeAssertionsQuery(c *rpc.Call, m *openfgav1.ReadAssertionsRequest, _ *service.None) error {
	return c.SetModel(m.GetAuthorizationModelId())
}

func replyAssertions(c *rpc.Call, document jsontext.Value) error {
	out := new(openfgav1.ReadAssertionsResponse)
	if err := storedDocument.Unmarshal(document, out); err != nil {
		return err
	}
	return c.Reply(out)
}

func decodeWrite(_ *rpc.Call, m *openfgav1.WriteRequest, in *service.WriteRequest) error {
	in.ModelID = m.GetAuthorizationModelId()
	if deletes := m.GetDeletes(); deletes != nil {
		in.Deletes = &service.Deletes{OnMissing: deletes.GetOnMissing()}
		for _, key := range deletes.GetTupleKeys() {
			in.Deletes.Keys = append(in.Deletes.Keys, keyOf(key))
		}
	}
	if writes := m.GetWrites(); writes != nil {
		in.Writes = &service.Writes{OnDuplicate: writes.GetOnDuplicate()}
		return decodeTuples(writes.GetTupleKeys(), &in.Writes.Tuples)
	}
	return nil
}

func decodeRead(_ *rpc.Call, m *openfgav1.ReadRequest, in *service.ReadRequest) error {
	in.Paging, in.Filter = pagingOf(m), tuples.Filter(keyOf(m.GetTupleKey()))
	return decodeConsistency(m.GetConsistency(), &in.Consistency)
}

// tupleMessage gives a deleted tuple no condition, as OpenFGA does.
func tupleMessage(w authz.Written) (*openfgav1.TupleKey, error) {
	key := &openfgav1.TupleKey{User: w.User, Relation: w.Relation, Object: w.Object}
	if w.Condition == nil || w.Deleted {
		return key, nil
	}
	context, err := structpb.NewStruct(w.Condition.Context)
	key.Condition = &openfgav1.RelationshipCondition{Name: w.Condition.Name, Context: context}
	return key, err
}

func replyTuples(c *rpc.Call, page service.Page[authz.Written]) error {
	out := &openfgav1.ReadResponse{ContinuationToken: page.Token}
	for _, written := range page.Items {
		key, err := tupleMessage(written)
		if err != nil {
			return err
		}
		out.Tuples = append(out.Tuples, &openfgav1.Tuple{Key: key, Timestamp: timestamppb.New(written.At)})
	}
	return c.Reply(out)
}

func decodeChangesQuery(_ *rpc.Call, m *openfgav1.ReadChangesRequest, in *service.ChangesRequest) error {
	in.Paging, in.Type = pagingOf(m), m.GetType()
	if start := m.GetStartTime(); start != nil {
		if err := start.CheckValid(); err != nil {
			return rest.Invalid("start_time: %v", err)
		}
		in.StartTime = start.AsTime().Format(time.RFC3339Nano)
	}
	return nil
}

func replyChanges(c *rpc.Call, page service.Page[authz.Written]) error {
	out := &openfgav1.ReadChangesResponse{ContinuationToken: page.Token}
	for _, written := range page.Items {
		key, err := tupleMessage(written)
		if err != nil {
			return err
		}
		out.Changes = append(out.Changes, &openfgav1.TupleChange{TupleKey: key, Operation: operationOf(written), Timestamp: timestamppb.New(written.At)})
	}
	return c.Reply(out)
}
