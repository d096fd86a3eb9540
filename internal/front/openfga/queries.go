package openfga

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// An outcome has one of its two fields.
type outcome struct {
	Allowed *bool       `json:"allowed,omitzero"`
	Error   *checkError `json:"error,omitzero"`
}

type checkError struct {
	Input    string `json:"input_error,omitzero"`
	Internal string `json:"internal_error,omitzero"`
	Message  string `json:"message"`
}

type batchResponse struct {
	Result map[string]outcome `json:"result"`
}

type objectList struct {
	Objects []string `json:"objects"`
}

// A userBody has one of its three fields.
type userBody struct {
	Object   service.Name `json:"object,omitzero"`
	Userset  service.Name `json:"userset,omitzero"`
	Wildcard service.Name `json:"wildcard,omitzero"`
}

type userList struct {
	Users []userBody `json:"users"`
}

var (
	allowedBody = []byte(`{"allowed":true,"resolution":""}`)
	deniedBody  = []byte(`{"allowed":false,"resolution":""}`)
)

// sendVerdict sends one of two ready answers, since Check is the busiest endpoint.
func sendVerdict(x *rest.Exchange, allowed bool) error {
	if allowed {
		x.Send(http.StatusOK, allowedBody)
	} else {
		x.Send(http.StatusOK, deniedBody)
	}
	return nil
}

func sendOutcomes(x *rest.Exchange, outcomes map[string]service.Outcome) error {
	out := batchResponse{Result: make(map[string]outcome, len(outcomes))}
	for id, o := range outcomes {
		if o.Err == nil {
			out.Result[id] = outcome{Allowed: &o.Allowed}
		} else if failure := x.Report(o.Err); failure.Kind == service.Invalid {
			out.Result[id] = outcome{Error: &checkError{Input: failure.Code, Message: failure.Message}}
		} else {
			out.Result[id] = outcome{Error: &checkError{Internal: failure.Code, Message: failure.Message}}
		}
	}
	return rest.Reply(x, out)
}

func sendObjects(x *rest.Exchange, objects []string) error { return rest.Reply(x, objectList{objects}) }

// streamObjects sends a line for each object, once it has them all: a stream that starts is complete.
func streamObjects(x *rest.Exchange, objects []string) (err error) {
	var body []byte
	for _, object := range objects {
		if body, err = jsontext.AppendQuote(append(body, `{"result":{"object":`...), object); err != nil {
			return err
		}
		body = append(body, "}}\n"...)
	}
	x.Send(http.StatusOK, body)
	return nil
}

// readStreamedQuery also has an error sent twice: as OpenFGA's streams do, with gRPC's number for its code, and as SDKs read all others.
func readStreamedQuery(x *rest.Exchange, in *service.ListObjectsRequest) error {
	if err := rest.Lenient(x, in); err != nil {
		return err
	}
	x.ErrorBody = func(failure service.Error) any {
		const invalidArgument, internal = 3, 13
		var out struct {
			service.Error
			Streamed struct {
				Code    int        `json:"code"`
				Message string     `json:"message"`
				Details []struct{} `json:"details"`
			} `json:"error"`
		}
		out.Error, out.Streamed.Code, out.Streamed.Message = failure, internal, failure.Message
		if failure.Kind == service.Invalid {
			out.Streamed.Code = invalidArgument
		}
		return out
	}
	return nil
}

func sendUsers(x *rest.Exchange, users []string) error {
	out := userList{Users: make([]userBody, len(users))}
	for i, user := range users {
		switch typ, id, relation := tuples.Split(user); {
		case relation != "":
			out.Users[i].Userset = service.Name{Type: typ, ID: id, Relation: relation}
		case id == "*":
			out.Users[i].Wildcard = service.Name{Type: typ}
		default:
			out.Users[i].Object = service.Name{Type: typ, ID: id}
		}
	}
	return rest.Reply(x, out)
}

func sendTree(x *rest.Exchange, e service.Expansion) error {
	document, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(describeExpansion(e))
	if err != nil {
		return err
	}
	return rest.Reply(x, jsontext.Value(document))
}

func describeExpansion(e service.Expansion) *openfgav1.ExpandResponse {
	return &openfgav1.ExpandResponse{Tree: &openfgav1.UsersetTree{Root: describeTree(e.Userset, e.Tree)}}
}

func describeTree(name string, tree engine.Tree) *openfgav1.UsersetTree_Node {
	children := make([]*openfgav1.UsersetTree_Node, len(tree.Children))
	for i, child := range tree.Children {
		children[i] = describeTree(name, child)
	}
	users, leaf := slices.Sorted(slices.Values(tree.Users)), new(openfgav1.UsersetTree_Leaf)
	node := &openfgav1.UsersetTree_Node{Name: name, Value: &openfgav1.UsersetTree_Node_Leaf{Leaf: leaf}}
	switch tree.Op {
	case model.Direct:
		leaf.Value = &openfgav1.UsersetTree_Leaf_Users{Users: &openfgav1.UsersetTree_Users{Users: users}}
	case model.Computed:
		leaf.Value = &openfgav1.UsersetTree_Leaf_Computed{Computed: &openfgav1.UsersetTree_Computed{Userset: users[0]}}
	case model.From:
		from := &openfgav1.UsersetTree_TupleToUserset{Tupleset: tree.Tupleset}
		for _, userset := range users {
			from.Computed = append(from.Computed, &openfgav1.UsersetTree_Computed{Userset: userset})
		}
		leaf.Value = &openfgav1.UsersetTree_Leaf_TupleToUserset{TupleToUserset: from}
	case model.Union:
		node.Value = &openfgav1.UsersetTree_Node_Union{Union: &openfgav1.UsersetTree_Nodes{Nodes: children}}
	case model.Intersection:
		node.Value = &openfgav1.UsersetTree_Node_Intersection{Intersection: &openfgav1.UsersetTree_Nodes{Nodes: children}}
	case model.Exclusion:
		node.Value = &openfgav1.UsersetTree_Node_Difference{Difference: &openfgav1.UsersetTree_Difference{Base: children[0], Subtract: children[1]}}
	}
	return node
}
