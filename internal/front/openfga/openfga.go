// Package openfga is the door for OpenFGA's API. This file lists its HTTP endpoints, and grpc.go its gRPC methods. The others give answers OpenFGA's shapes.
// As in OpenFGA, a member or a parameter that is not known is ignored.
package openfga

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

// Routes adds the endpoints to the admin port.
func Routes(m *rest.Mux) {
	rest.Route(m, "POST /stores", service.CreateStore, rest.Lenient, sendNewStore)
	rest.Route(m, "GET /stores", service.ListStores, readStoresQuery, sendStores)
	rest.Route(m, "GET /stores/{store}", service.GetStore, rest.Lenient, sendStore)
	rest.Route(m, "DELETE /stores/{store}", service.DeleteStore, rest.Lenient, rest.NoContent)

	rest.Route(m, "POST /stores/{store}/authorization-models", service.WriteModel, rest.Lenient, rest.Created)
	rest.Route(m, "GET /stores/{store}/authorization-models", service.ListModels, readPaging, sendModels)
	rest.Route(m, "GET /stores/{store}/authorization-models/{model}", service.GetModel, rest.Lenient, sendModel)
	rest.Route(m, "PUT /stores/{store}/assertions/{model}", service.WriteAssertions, rest.Lenient, rest.NoContent)
	rest.Route(m, "GET /stores/{store}/assertions/{model}", service.ReadAssertions, rest.Lenient, rest.Reply)

	rest.Route(m, "POST /stores/{store}/write", service.WriteTuples, rest.Lenient, rest.Reply)
	rest.Route(m, "POST /stores/{store}/read", service.ReadTuples, rest.Lenient, sendTuples)
	rest.Route(m, "GET /stores/{store}/changes", service.ReadChanges, readChangesQuery, sendChanges)

	rest.Route(m, "POST /stores/{store}/check", service.Check, rest.Lenient, sendVerdict)
	rest.Route(m, "POST /stores/{store}/batch-check", service.BatchCheck, rest.Lenient, sendOutcomes)
	rest.Route(m, "POST /stores/{store}/expand", service.Expand, rest.Lenient, sendTree)
	rest.Route(m, "POST /stores/{store}/list-objects", service.ListObjects, rest.Lenient, sendObjects)
	rest.Route(m, "POST /stores/{store}/streamed-list-objects", service.ListObjects, readStreamedQuery, streamObjects)
	rest.Route(m, "POST /stores/{store}/list-users", service.ListUsers, rest.Lenient, sendUsers)
}

func readPaging(x *rest.Exchange, in *service.Paging) error {
	query := x.URL.Query()
	in.Size = jsontext.Value(cmp.Or(query.Get("page_size"), query.Get("pageSize")))
	in.Token = cmp.Or(query.Get("continuation_token"), query.Get("continuationToken"))
	return nil
}

func readStoresQuery(x *rest.Exchange, in *service.StoresRequest) error {
	in.Name = x.URL.Query().Get("name")
	return readPaging(x, &in.Paging)
}

func readChangesQuery(x *rest.Exchange, in *service.ChangesRequest) error {
	query := x.URL.Query()
	in.Type, in.StartTime = query.Get("type"), cmp.Or(query.Get("start_time"), query.Get("startTime"))
	return readPaging(x, &in.Paging)
}
