package service

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/model"
)

// ModelID is the id of a model that was just written.
type ModelID struct {
	ID string `json:"authorization_model_id"`
}

func (r *Request) writeModel(ctx context.Context, body *jsontext.Value) (out ModelID, _ error) {
	backend, store := r.backend()
	if !ulidPattern.MatchString(store) {
		return out, notULID("store", store)
	}
	if len(*body) == 0 {
		*body = jsontext.Value("{}")
	}
	m, err := model.FromJSON(*body)
	if errors.Is(err, model.ErrMalformed) {
		return out, fieldFault(err)
	} else if err != nil {
		return out, err
	}
	out.ID, err = backend.WriteModel(ctx, store, m, r.author(), false)
	return out, err
}

func (r *Request) getModel(ctx context.Context, _ *None) (*model.Model, error) {
	graph, err := r.graph(ctx, r.Target.Model, 0)
	if err != nil {
		return nil, err
	}
	return graph.Model(), nil
}

func (r *Request) listModels(ctx context.Context, in *Paging) (out Page[authz.ModelDocument], _ error) {
	page, err := in.page()
	if err != nil {
		return out, err
	}
	backend, store := r.backend()
	out.Items, out.Token, err = backend.Models(ctx, store, page)
	return out, unlessGone(store, err)
}

// A fieldError is what the Validate methods of OpenFGA's types return.
type fieldError interface {
	error
	Field() string
	Cause() error
}

// fieldCodes are the fields whose faults have codes of their own.
var fieldCodes = map[string]string{
	"Assertions":      "assertions_too_many_items",
	"Base":            "difference_base_missing_value",
	"Relations":       "relations_invalid_pattern",
	"Subtract":        "subtract_base_missing_value",
	"TupleKey":        "tuple_key_value_not_specified",
	"TypeDefinitions": "type_definitions_too_few_items",
	"Type":            "type_invalid_pattern",
}

// fieldFault returns the innermost cause of a Validate method's error, with its code.
func fieldFault(err error) error {
	field, ok := errors.AsType[fieldError](err)
	if !ok {
		return invalid("%v", err)
	}
	if field.Cause() != nil {
		return fieldFault(field.Cause())
	}
	name, _, _ := strings.Cut(field.Field(), "[")
	if code, ok := fieldCodes[name]; ok {
		return refuse(code, "%v", err)
	}
	return invalid("%v", err)
}

// CodeVoids is the code of a refusal that [ModelChange.Force] overrides.
const CodeVoids = "model_voids_tuples"

// A ModelChange moves the gate to a new model.
type ModelChange struct {
	Model jsontext.Value `json:"model"`
	// Force accepts that stored tuples will no longer count.
	Force bool `json:"force"`
}

func (r *Request) changeModel(ctx context.Context, in *ModelChange) (out ModelID, _ error) {
	m, err := parseModel(in.Model)
	if err != nil {
		return out, err
	}
	out.ID, err = r.service.Store.WriteModel(ctx, m, r.author(), in.Force)
	return out, withVoidsCode(err)
}

// parseModel reads the "model" of a request to one of toolgate's own endpoints.
func parseModel(document jsontext.Value) (*model.Model, error) {
	if err := checkModelMembers(document); err != nil {
		return nil, err
	}
	m, err := model.FromJSON(document)
	if err != nil {
		return nil, refuse("invalid_authorization_model", "%v", err)
	}
	return m, nil
}

// withVoidsCode gives [CodeVoids] to the refusal of a model that voids tuples.
func withVoidsCode(err error) error {
	if _, ok := errors.AsType[*authz.VoidsError](err); ok {
		return refuse(CodeVoids, "%v", err)
	}
	return err
}

// checkModelMembers refuses an unknown member in a request's "model", which the model's own parser would drop.
func checkModelMembers(document jsontext.Value) error {
	if len(document) == 0 {
		return nil
	}
	return checkMessage(jsontext.NewDecoder(bytes.NewReader(document)), new(openfgav1.AuthorizationModel).ProtoReflect().Descriptor(), false)
}

// checkMessage reads one value: a message, a list of them or, with inMap, a map of them. A nil message stands for any other value.
func checkMessage(d *jsontext.Decoder, message protoreflect.MessageDescriptor, inMap bool) error {
	kind := d.PeekKind()
	if message == nil || kind != '{' && kind != '[' {
		return d.SkipValue()
	}
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != '}' && d.PeekKind() != ']' {
		if kind == '[' {
			err = checkMessage(d, message, false)
		} else {
			err = checkMember(d, message, inMap)
		}
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// checkMember reads one name and its value.
func checkMember(d *jsontext.Decoder, message protoreflect.MessageDescriptor, inMap bool) error {
	name, err := d.ReadToken()
	if err != nil {
		return err
	}
	if inMap {
		return checkMessage(d, message, false)
	}
	var known []string
	for i := range message.Fields().Len() {
		switch field := message.Fields().Get(i); {
		case name.String() != field.JSONName() && name.String() != field.TextName():
			known = append(known, field.JSONName())
		case field.IsMap():
			return checkMessage(d, field.MapValue().Message(), true)
		default:
			return checkMessage(d, field.Message(), false)
		}
	}
	return UnknownMember("/model"+d.StackPointer(), known)
}

// UnknownMember returns the refusal of the member at a place in a request's body.
func UnknownMember(at jsontext.Pointer, known []string) error {
	name := at.LastToken()
	if at.Parent() == "" {
		return invalid("unknown member %.80q%s", name, Hint(name, known))
	}
	return invalid("unknown member %.80q in %.200s%s", name, at.Parent(), Hint(name, known))
}

// Hint ends the refusal of an unknown name with the known one that was likely meant.
func Hint(name string, known []string) string {
	if len(known) == 0 {
		return ": leave it out, as this takes none"
	}
	return suggest.HintOrList(name, known)
}
