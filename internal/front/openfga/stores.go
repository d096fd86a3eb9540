package openfga

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

type storeBody struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created_at"`
	Updated time.Time `json:"updated_at"`
}

// A readStore has the field that OpenFGA adds when a store is read. It is always null.
type readStore struct {
	storeBody
	Deleted *time.Time `json:"deleted_at"`
}

type storesPage struct {
	Stores []readStore `json:"stores"`
	Token  string      `json:"continuation_token"`
}

func describeStore(info authz.StoreInfo) storeBody {
	return storeBody{ID: info.ID, Name: info.Name, Created: info.Created.UTC(), Updated: info.Created.UTC()}
}

type modelBody struct {
	Model jsontext.Value `json:"authorization_model"`
}

type modelsPage struct {
	Models []jsontext.Value `json:"authorization_models"`
	Token  string           `json:"continuation_token"`
}

// A tupleBody is a tuple as OpenFGA sends it, with a null for no condition.
type tupleBody struct {
	tuples.Key
	Condition *conditionBody `json:"condition"`
}

type conditionBody struct {
	Name    string         `json:"name"`
	Context tuples.Context `json:"context"`
}

func describeTuple(t tuples.Tuple) tupleBody {
	return tupleBody{Key: t.Key, Condition: (*conditionBody)(t.Condition)}
}

type storedTuple struct {
	Tuple tupleBody `json:"key"`
	At    time.Time `json:"timestamp"`
}

type tuplesPage struct {
	Tuples []storedTuple `json:"tuples"`
	Token  string        `json:"continuation_token"`
}

type tupleChange struct {
	Tuple     tupleBody `json:"tuple_key"`
	Operation string    `json:"operation"`
	At        time.Time `json:"timestamp"`
}

type changesPage struct {
	Changes []tupleChange `json:"changes"`
	Token   string        `json:"continuation_token"`
}

func sendNewStore(x *rest.Exchange, info authz.StoreInfo) error {
	return rest.Created(x, describeStore(info))
}

func sendStore(x *rest.Exchange, info authz.StoreInfo) error {
	return rest.Reply(x, readStore{storeBody: describeStore(info)})
}

func sendStores(x *rest.Exchange, page service.Page[authz.StoreInfo]) error {
	out := storesPage{Token: page.Token}
	for _, info := range page.Items {
		out.Stores = append(out.Stores, readStore{storeBody: describeStore(info)})
	}
	return rest.Reply(x, out)
}

func sendModel(x *rest.Exchange, m *model.Model) error {
	document, err := m.JSON()
	if err != nil {
		return err
	}
	return rest.Reply(x, modelBody{document})
}

func sendModels(x *rest.Exchange, page service.Page[authz.ModelDocument]) error {
	out := modelsPage{Models: make([]jsontext.Value, len(page.Items)), Token: page.Token}
	for i, m := range page.Items {
		out.Models[i] = m.JSON
	}
	return rest.Reply(x, out)
}

func sendTuples(x *rest.Exchange, page service.Page[authz.Written]) error {
	out := tuplesPage{Tuples: make([]storedTuple, len(page.Items)), Token: page.Token}
	for i, written := range page.Items {
		out.Tuples[i] = storedTuple{Tuple: describeTuple(written.Tuple), At: written.At.UTC()}
	}
	return rest.Reply(x, out)
}

func operationOf(w authz.Written) openfgav1.TupleOperation {
	if w.Deleted {
		return openfgav1.TupleOperation_TUPLE_OPERATION_DELETE
	}
	return openfgav1.TupleOperation_TUPLE_OPERATION_WRITE
}

func sendChanges(x *rest.Exchange, page service.Page[authz.Written]) error {
	out := changesPage{Changes: make([]tupleChange, len(page.Items)), Token: page.Token}
	for i, written := range page.Items {
		out.Changes[i] = tupleChange{Tuple: describeTuple(written.Tuple), Operation: operationOf(written).String(), At: written.At.UTC()}
		if written.Deleted {
			out.Changes[i].Tuple.Condition = nil
		}
	}
	return rest.Reply(x, out)
}
