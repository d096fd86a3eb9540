package service

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

// The limits of requests. All but maxWrite are OpenFGA's defaults.
const (
	maxWrite       = 10_000
	maxBatch       = 50
	maxContextual  = 100
	maxPage        = 100
	defaultPage    = 50
	maxToken       = 5120
	maxTypeName    = 254
	maxAssertBytes = 64_000
)

var (
	ulidPattern  = regexp.MustCompile(`^[0-9A-HJKMNP-TV-Z]{26}$`)
	tokenPattern = regexp.MustCompile(`^([\w-]+={0,2})?$`)
)

func notULID(kind, id string) error {
	return invalid("%.40q is not a %s id: give a ULID, of 26 digits and capital letters", id, kind)
}

// A Consistency is OpenFGA's ConsistencyPreference, by name or by number. A name that it lacks is the default.
type Consistency authz.Consistency

func (c *Consistency) UnmarshalJSON(value []byte) error {
	switch text := string(value); {
	case text == `"MINIMIZE_LATENCY"`, text == "100":
		*c = Consistency(authz.MinimizeLatency)
	case text == "null", text == "0", text == "200", jsontext.Value(value).Kind() == '"':
	default:
		return invalid("consistency must be MINIMIZE_LATENCY or HIGHER_CONSISTENCY")
	}
	return nil
}

// Paging is the part of a request that asks for one page.
type Paging struct {
	// Size is a number, bare or in quotes.
	Size  jsontext.Value `json:"page_size"`
	Token string         `json:"continuation_token"`
}

func (p Paging) page() (authz.Page, error) {
	page := authz.Page{Size: defaultPage, Cursor: p.Token}
	if text := strings.Trim(string(p.Size), `"`); text != "" && text != "null" {
		var err error
		if page.Size, err = strconv.Atoi(text); err != nil {
			return page, invalid("page_size %.20q is not a whole number", text)
		}
	}
	switch {
	case page.Size < 1 || page.Size > maxPage:
		return page, refuse("page_size_invalid", "page_size must be from 1 to %d", maxPage)
	case len(p.Token) > maxToken || !tokenPattern.MatchString(p.Token):
		return page, invalid("continuation_token is malformed: send back the one that the last page gave")
	}
	return page, nil
}

// OpenFGA checks a request's syntax before its meaning, and gives the two faults different codes.
// The functions below are that first check. The model makes the second.

// fits reports whether text has from least to most characters, and no white space or any of banned.
func fits(text string, least, most int, banned string) bool {
	length := utf8.RuneCountInString(text)
	return least <= length && length <= most && !strings.ContainsAny(text, " \t\n\f\r") && !strings.ContainsAny(text, banned)
}

func validateType(name string) error {
	if !fits(name, 1, maxTypeName, ":#@") {
		return refuse("type_invalid_pattern", "%.60q is not a type: write one word, such as tool", name)
	}
	return nil
}

func validateRelation(name string) error {
	if !fits(name, 0, tuples.MaxRelation, ":#@") {
		return invalid("%.60q is not a relation: write one word, such as reader", name)
	}
	return nil
}

func validateKey(k tuples.Key) error {
	switch {
	case len(k.User) > tuples.MaxUser:
		return invalid("user %.40q... is longer than %d bytes: use a shorter id", k.User, tuples.MaxUser)
	case k.Object != "" && !fits(k.Object, 2, tuples.MaxObject, ""):
		return invalid("%.60q is not an object: write TYPE:ID, in at most %d characters and with no space", k.Object, tuples.MaxObject)
	}
	return validateRelation(k.Relation)
}

// validateWholeKey is [validateKey] for a key that needs all three parts.
func validateWholeKey(k tuples.Key) error {
	if k.Relation == "" || k.Object == "" || !fits(k.User, 2, tuples.MaxUser, "") {
		return invalid("%.200q is not a tuple: give a user, a relation and an object, none with a space", k)
	}
	return validateKey(k)
}

func validateContextual(contextual []tuples.Tuple) error {
	if len(contextual) > maxContextual {
		return invalid("a query takes at most %d contextual tuples: store the rest", maxContextual)
	}
	for _, t := range contextual {
		if err := validateKey(t.Key); err != nil {
			return err
		}
		if t.Condition != nil && !fits(t.Condition.Name, 2, tuples.MaxObject, "") {
			return invalid("%.60q is not the name of a condition", t.Condition.Name)
		}
	}
	return nil
}

// hasControl reports whether any key or string in a decoded JSON value holds a control character.
func hasControl(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.ContainsFunc(value, unicode.IsControl)
	case []any:
		return slices.ContainsFunc(value, hasControl)
	case map[string]any:
		for key, item := range value {
			if hasControl(key) || hasControl(item) {
				return true
			}
		}
	}
	return false
}

// A Page is a part of a list. Token asks for the next part, and is empty after the last.
type Page[T any] struct {
	Items []T
	Token string
}
