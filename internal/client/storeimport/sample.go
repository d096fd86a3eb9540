package storeimport

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A sample has up to perShape tuples of each of maxShapes shapes, and is asked about maxSampled of them.
const (
	perShape   = 16
	maxShapes  = 500
	maxSampled = 100
	// maxHops is how far a group or a parent is followed to find someone in it.
	maxHops = 3
)

// A shape is a tuple's relation and its two types. Sampling by shape gives a store's few blocks the same chance as its many grants.
type shape struct{ object, relation, user string }

// A sample is a random choice from a store's tuples. The zero value is empty.
type sample struct {
	keys    map[shape][]tuples.Key
	offered map[shape]int
}

func (s *sample) offer(k tuples.Key) {
	if s.keys == nil {
		s.keys, s.offered = map[shape][]tuples.Key{}, map[shape]int{}
	}
	objectType, _, _ := tuples.Split(k.Object)
	userType, _, _ := tuples.Split(k.User)
	of := shape{objectType, k.Relation, userType}
	if s.offered[of] == 0 && len(s.offered) == maxShapes {
		return
	}
	if s.offered[of]++; len(s.keys[of]) < perShape {
		s.keys[of] = append(s.keys[of], k)
	} else if i := rand.N(s.offered[of]); i < perShape {
		s.keys[of][i] = k
	}
}

// chosen returns one tuple of each shape, then a second of each, and so on.
func (s *sample) chosen() (keys []tuples.Key) {
	lists := slices.Collect(maps.Values(s.keys))
	for i := range perShape {
		for _, list := range lists {
			if i < len(list) && len(keys) < maxSampled {
				keys = append(keys, list[i])
			}
		}
	}
	return keys
}

// throughGroups returns a key with someone in place of its user: a member if that is a group, or one who is related to it if it is a parent.
func (s *store) throughGroups(ctx context.Context, k tuples.Key) (tuples.Key, error) {
	for range maxHops {
		typ, id, relation := tuples.Split(k.User)
		if id == "*" {
			k.User = typ + ":anyone"
			break
		}
		above := tuples.Filter{Object: typ + ":" + id, Relation: relation}
		if tuples.ValidateObject(above.Object) != nil {
			break
		}
		found, _, err := s.source.ReadPage(ctx, above, authz.Page{Size: perShape})
		if err != nil || len(found) == 0 {
			return k, fromSource(err)
		}
		k.User = found[rand.N(len(found))].User
	}
	return k, nil
}

// questions returns up to limit checks about some tuples that make sense under a model. For each tuple there is its own relation,
// another of its object's, which may be derived from it, and the same for another tuple's user, who is most often denied.
func questions(m *model.Model, keys []tuples.Key, limit int) (asked []tuples.Key) {
	for _, k := range keys {
		objectType, _, _ := tuples.Split(k.Object)
		typ := m.Type(objectType)
		if typ == nil || len(typ.Relations) == 0 {
			continue
		}
		relation, stranger := typ.Relations[rand.N(len(typ.Relations))].Name, keys[rand.N(len(keys))].User
		for _, q := range []tuples.Key{k, {User: k.User, Relation: relation, Object: k.Object}, {User: stranger, Relation: relation, Object: k.Object}} {
			if len(asked) < limit && m.Knows(q) == nil && !slices.Contains(asked, q) {
				asked = append(asked, q)
			}
		}
	}
	return asked
}

// someContext gives each parameter of a model's conditions a value of its type, so that a conditional tuple gives an answer and not an error.
func someContext(document authz.ModelDocument) (tuples.Context, error) {
	values := tuples.Context{
		"TYPE_NAME_ANY": "a", "TYPE_NAME_BOOL": true, "TYPE_NAME_STRING": "a", "TYPE_NAME_INT": 1, "TYPE_NAME_UINT": 1, "TYPE_NAME_DOUBLE": 1,
		"TYPE_NAME_DURATION": "1m", "TYPE_NAME_TIMESTAMP": time.Now().UTC().Format(time.RFC3339), "TYPE_NAME_IPADDRESS": "192.0.2.1",
		"TYPE_NAME_MAP": map[string]any{}, "TYPE_NAME_LIST": []any{},
	}
	var parsed struct {
		Conditions map[string]struct {
			Parameters map[string]struct {
				Type string `json:"type_name"`
			} `json:"parameters"`
		} `json:"conditions"`
	}
	err := json.Unmarshal(document.JSON, &parsed)
	parameters := tuples.Context{}
	for _, condition := range parsed.Conditions {
		for name, parameter := range condition.Parameters {
			parameters[name] = values[parameter.Type]
		}
	}
	return parameters, err
}
