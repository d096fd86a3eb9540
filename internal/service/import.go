// This file has the operations through which `toolgate store import` writes what it reads elsewhere. The server never calls the source.

package service

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"
	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// CodeNoImport is the code of the refusal of a store that an import must leave alone.
const CodeNoImport = "import_refused"

const (
	// maxImportText bounds a store's name, and each part of what it records of its import, in bytes.
	maxImportText = 16 << 10
	// importPage is how many keys an importer is given at once.
	importPage = 5000
	// lastImportYear leaves room for ids that sort after every imported one.
	lastImportYear = 9999
)

// validateImportedID refuses an id that no later one could follow, and the zero id, which stands for no store.
func validateImportedID(kind, id string) error {
	parsed, err := ulid.ParseStrict(id)
	if err != nil || !ulidPattern.MatchString(id) || parsed.IsZero() || parsed.Timestamp().Year() > lastImportYear {
		return notULID(kind, id)
	}
	return nil
}

// importTarget returns the store that the request names. The gate's is refused here, since the database does not know one that is on a cluster.
func (r *Request) importTarget() (string, error) {
	store := r.Target.Store
	if _, id := r.backend(); store == r.service.Store.ID() || id != store {
		return "", authz.GateImportError(store)
	}
	return store, validateImportedID("store", store)
}

// Imports lists the imported stores that the caller may see.
type Imports struct {
	Stores []authz.ImportedStore `json:"imports"`
}

func (r *Request) listImports(ctx context.Context, _ *None) (Imports, error) {
	list, err := r.service.Local.Imports(ctx)
	return Imports{slices.DeleteFunc(list, func(i authz.ImportedStore) bool { return !r.Caller.Reaches(i.ID) })}, err
}

func (r *Request) getImport(ctx context.Context, _ *None) (authz.ImportState, error) {
	store, err := r.importTarget()
	if err != nil {
		return authz.ImportState{}, err
	}
	return r.service.Local.ImportState(ctx, store)
}

func (r *Request) writeImport(ctx context.Context, in *authz.ImportBatch) (none authz.ImportState, _ error) {
	store, err := r.importTarget()
	if err != nil {
		return none, err
	}
	switch {
	case in.From == "" || in.Run == "":
		return none, invalid("give from and run in each batch")
	case in.Revision == 0 && in.Created.IsZero():
		return none, invalid("give created_at to make the store, or the revision of its last batch")
	case max(len(in.Name), len(in.From), len(in.Run), len(in.Progress)) > maxImportText:
		return none, invalid("name, from, run and progress each have at most %d bytes", maxImportText)
	}
	for _, k := range ledger.Keys(authz.Change{Writes: in.Writes, Deletes: in.Deletes}) {
		if err := k.Validate(); err != nil {
			return none, invalid("%.900q: %v", k, err)
		}
	}
	for id, document := range in.Models {
		if in.Models[id], err = importedModel(id, document); err != nil {
			return none, err
		}
	}
	for id, document := range in.Assertions {
		if in.Assertions[id], err = importedAssertions(id, document); err != nil {
			return none, err
		}
	}
	return r.service.Local.Import(ctx, store, *in, r.author())
}

// importedModel returns a model as it is stored. The limits of a new model do not apply, since the source may have had others.
func importedModel(id string, document jsontext.Value) (jsontext.Value, error) {
	if err := validateImportedID("model", id); err != nil {
		return nil, err
	}
	m, err := model.Stored(document)
	if err != nil {
		return nil, refuse("invalid_authorization_model", "model %s: %v", id, err)
	}
	return m.WithID(id).JSON()
}

// importedAssertions returns a model's assertions as they will be read back, or nil if there are none.
func importedAssertions(id string, document jsontext.Value) (jsontext.Value, error) {
	stored := new(openfgav1.ReadAssertionsResponse)
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: 200}).Unmarshal(document, stored); err != nil {
		return nil, invalid("the assertions of model %.40q: %v", id, err)
	}
	if stored.AuthorizationModelId = id; len(stored.GetAssertions()) == 0 {
		return nil, nil
	}
	return protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(stored)
}

// ImportKeys are keys of an imported store. Token asks for the next page of them, if there is one.
type ImportKeys struct {
	Keys  []tuples.Key `json:"keys"`
	Token string       `json:"continuation_token,omitzero"`
}

// An ImportPage asks for the keys after those that came with Token.
type ImportPage struct {
	Token string `json:"continuation_token"`
}

func (r *Request) listImported(ctx context.Context, in *ImportPage) (out ImportKeys, _ error) {
	store, err := r.importTarget()
	if err != nil {
		return out, err
	}
	page, next, err := r.service.Local.ImportedTuples(ctx, store, authz.Page{Size: importPage, Cursor: in.Token})
	for _, t := range page {
		out.Keys = append(out.Keys, t.Key)
	}
	out.Token = next
	return out, err
}

// An ImportComparison asks which of some tuples an imported store lacks, or has with another condition.
type ImportComparison struct {
	Tuples []tuples.Tuple `json:"tuples"`
}

func (r *Request) compareImported(ctx context.Context, in *ImportComparison) (out ImportKeys, _ error) {
	store, err := r.importTarget()
	if err == nil {
		out.Keys, err = r.service.Local.NotImported(ctx, store, in.Tuples)
	}
	return out, err
}
