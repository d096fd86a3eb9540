package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/toolgate/toolgate/internal/authz"
)

// Anyone in a key's For means that each request names its user.
const Anyone = "user:*"

// DefaultTaskLife and MaxTaskLife bound a task token, which is meant for one piece of work.
const (
	DefaultTaskLife = time.Hour
	MaxTaskLife     = 7 * 24 * time.Hour
)

// ConsoleOperator is the principal of a console login that is nobody's own.
const ConsoleOperator = "operator:console"

// consoleLife is how long a login to the console lasts.
const consoleLife = 8 * time.Hour

// Errors of making and revoking keys.
var (
	ErrInvalidKey = errors.New("invalid key")
	ErrNoKey      = errors.New("no such key")
)

// A Key is what the gate knows of an API key or a task token. It never knows the secret. Its JSON is a stored format.
type Key struct {
	// ID is the start of SHA256.
	ID        string `json:"id"`
	SHA256    string `json:"sha256,omitempty"`
	Principal string `json:"principal"`
	// For is a user, [Anyone], or empty for a key that acts alone.
	For string `json:"for,omitempty"`
	// AnswersFor is the person to whom the key's client shows questions. Whoever has the key can answer as them.
	AnswersFor string    `json:"answers_for,omitempty"`
	Role       Role      `json:"role,omitempty"`
	Expires    time.Time `json:"expires,omitzero"`
	Created    time.Time `json:"created,omitzero"`
	// Store, unless empty, is the id of the only store that the role holds for.
	Store string `json:"store,omitempty"`
	// Own marks a key that the person in For made for an agent of their own.
	Own bool `json:"own,omitzero"`
	// By is who made it, or "config".
	By string `json:"by,omitempty"`

	// Console marks a key that a login to the console made. It opens nothing on the gate's port.
	Console bool `json:"console,omitzero"`
	// Origin is the [Caller.Credential] that a console login stands on: the key that made its link, or its person's issuer.
	// It is empty for a link of the server's own or the admin token's.
	Origin string `json:"origin,omitempty"`
	// AdminTokenID is set if the admin token made a console login's link. The login has its role from that token, and ends when it is replaced.
	AdminTokenID string `json:"admin_token_id,omitempty"`
	// Task marks a task token, whose user, Intent and Tools no header changes.
	Task   bool     `json:"task,omitzero"`
	Intent string   `json:"intent,omitempty"`
	Tools  []string `json:"tools,omitempty"`
}

var (
	keys = authz.Table[Key]{Kind: "key"}
	// revokedKeys has the ids of keys that were revoked while the config listed them.
	revokedKeys = authz.Table[bool]{Kind: "key.revoked"}
)

const (
	// KeyPrefix starts the secret of every key that the gate makes.
	KeyPrefix = "tg_"
	idLength  = 16
)

// KeyPattern finds the secrets of those keys in a text.
var KeyPattern = regexp.MustCompile(KeyPrefix + `[A-Z2-7]{52}`)

// KeyID returns the id of a key that is given by its id, by its name in the audit log, or by its secret.
func KeyID(name string) string {
	if strings.HasPrefix(name, KeyPrefix) {
		return Hash(name)[:idLength]
	}
	return name[strings.IndexByte(name, ':')+1:]
}

// NewSecret returns a random secret for a key.
func NewSecret() string { return KeyPrefix + rand.Text() + rand.Text() }

// Hash returns what the gate stores of a secret.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// check validates the key, and types its user.
func (k *Key) check() error {
	err := ValidatePrincipal(k.Principal)
	if err == nil && k.For != Anyone {
		k.For, err = ParseUser(k.For)
	}
	if err == nil {
		k.AnswersFor, err = ParseUser(k.AnswersFor)
	}
	switch {
	case err != nil:
		return err
	case k.AnswersFor != "" && (k.Role != "" || strings.HasPrefix(k.Principal, "user:")):
		return errors.New("only an agent's key with no role answers for a person: make one such as agent:claude for the client")
	case k.AnswersFor != "" && k.For != "" && k.For != k.AnswersFor:
		return fmt.Errorf("a key that answers for %s cannot act for anyone else: name the same person, or let the agent act alone", k.AnswersFor)
	case k.Role != "" && !slices.Contains(Roles, k.Role):
		return fmt.Errorf("%q is not a role: use admin, auditor, checker, writer, issuer or offboarder", k.Role)
	case k.Store != "" && k.Role == "":
		return errors.New("a store limits a role: give a role too, or leave the store out")
	case k.Role != "" && (k.For != "" || k.Task):
		return errors.New("a key with a role acts for nobody: make two keys")
	case k.For != "" && strings.HasPrefix(k.Principal, "user:"):
		return fmt.Errorf("%s is a person, and only an agent acts for someone: name an agent, or leave the user out", k.Principal)
	case k.Task:
		return k.checkTask()
	}
	return nil
}

func (k *Key) checkTask() error {
	switch {
	case strings.HasPrefix(k.Principal, "user:"):
		return fmt.Errorf("a task token is for an agent: name one, and give %s as its user", k.Principal)
	case k.For == Anyone:
		return errors.New("a task token fixes its user: name one person")
	case strings.TrimSpace(k.Intent) == "":
		return errors.New("a task token needs an intent: give what the person asked for")
	case k.Tools != nil && len(k.Tools) == 0:
		return errors.New("the list of tools is empty: name one, or leave the list out for a token that is not limited to any")
	case k.Expires.Sub(k.Created) > MaxTaskLife:
		return errors.New("a task token lasts 7 days at most: ask for less, or make a key")
	}
	for _, glob := range k.Tools {
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return fmt.Errorf("%q is not a glob: write one such as hr/list_*", glob)
		}
	}
	return checkIntent(k.Intent)
}

// credential names the key in the audit log.
func (k *Key) credential() string {
	switch {
	case k.Task:
		return "task:" + k.ID
	case k.Console:
		return "console:" + k.ID
	}
	return "key:" + k.ID
}

// String says what the key opens.
func (k *Key) String() string {
	words := []string{k.credential(), "of", k.Principal}
	if k.For != "" {
		words = append(words, "for", k.For)
	}
	if k.AnswersFor != "" {
		words = append(words, "that answers for", k.AnswersFor)
	}
	if k.Role != "" {
		words = append(words, "with role", string(k.Role))
	}
	if k.Store != "" {
		words = append(words, "in store", k.Store)
	}
	if !k.Expires.IsZero() {
		words = append(words, "until", k.Expires.UTC().Format(time.RFC3339))
	}
	return strings.Join(words, " ")
}

// Involves reports whether the key is a principal's own, or acts or answers for them.
func (k *Key) Involves(principal string) bool {
	return k.Principal == principal || k.For == principal || k.AnswersFor == principal
}

// Maker returns who made the key, without their credential.
func (k *Key) Maker() string {
	name, _, _ := strings.Cut(k.By, " ")
	return name
}

func (k *Key) expired(now time.Time) bool { return !k.Expires.IsZero() && !now.Before(k.Expires) }

// Create stores k under a new random secret, which it returns and forgets. It fills in the rest of k.
// Any other changes are made in the same write.
func (a *Authenticator) Create(ctx context.Context, k *Key, by authz.Author, with ...authz.RecordChange) (secret string, err error) {
	if secret, err = k.issue(by); err != nil {
		return "", err
	}
	return secret, a.store.Write(ctx, authz.Change{By: by, Records: append([]authz.RecordChange{k.put()}, with...)})
}

func (k *Key) put() authz.RecordChange { return keys.Put(k.ID, k).Note(k.String()) }

// issue gives the key a secret, fills in the rest of it, and validates it.
func (k *Key) issue(by authz.Author) (secret string, _ error) {
	secret = NewSecret()
	k.SHA256, k.Created, k.By = Hash(secret), time.Now().UTC(), by.String()
	k.ID = k.SHA256[:idLength]
	if k.Task && k.Expires.IsZero() {
		k.Expires = k.Created.Add(DefaultTaskLife)
	} else if k.Console {
		k.Expires = k.Created.Add(consoleLife)
	}
	if k.expired(k.Created) {
		return "", fmt.Errorf("%w: it would have expired already: give a time in the future", ErrInvalidKey)
	}
	if err := k.check(); err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalidKey, err)
	}
	return secret, nil
}

// Keys returns the config's keys and then the stored ones, oldest first, without their hashes.
func (a *Authenticator) Keys(ctx context.Context) ([]Key, error) {
	view, err := a.store.RecordsView(ctx)
	if err != nil {
		return nil, err
	}
	return a.keysIn(view)
}

func (a *Authenticator) keysIn(view *authz.View) ([]Key, error) {
	all := make([]Key, 0, len(a.configured))
	for id := range a.configured {
		if k, err := a.keyByID(view, id); err != nil {
			return nil, err
		} else if k != nil {
			all = append(all, *k)
		}
	}
	for id := range keys.IDs(view) {
		k, err := keys.Get(view, id)
		if err != nil {
			return nil, err
		}
		all = append(all, *k)
	}
	for i := range all {
		all[i].SHA256, all[i].AdminTokenID = "", ""
	}
	slices.SortFunc(all, func(a, b Key) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return all, nil
}

// Revoke ends a key, or with tasksOnly a task token and nothing else.
func (a *Authenticator) Revoke(ctx context.Context, id string, tasksOnly bool, by authz.Author) error {
	return a.RevokeAmong(ctx, id, func(k *Key) bool { return k.Task || !tasksOnly }, by)
}

// RevokeAmong ends a key if it is among those that the author may end. Any other is no different from one that does not exist.
func (a *Authenticator) RevokeAmong(ctx context.Context, id string, among func(*Key) bool, by authz.Author) error {
	view, err := a.store.RecordsView(ctx)
	if err != nil {
		return err
	}
	k, err := a.keyByID(view, id)
	if err != nil {
		return err
	}
	if k == nil || !among(k) {
		return fmt.Errorf("%w: `toolgate key list` shows the ids", ErrNoKey)
	}
	return a.store.Write(ctx, authz.Change{By: by, Records: a.revocation(k)})
}

func (a *Authenticator) revocation(k *Key) []authz.RecordChange {
	changes := []authz.RecordChange{keys.Delete(k.ID).Note(k.String())}
	if a.configured[k.ID] != nil {
		changes = append(changes, revokedKeys.Put(k.ID, new(true)).Note(k.String()).Revocation())
	}
	return changes
}

// Revocations returns the keys that involve a person, with the console logins whose links they made, and the changes that end them all.
func (a *Authenticator) Revocations(view *authz.View, person string) (ended []Key, changes []authz.RecordChange, _ error) {
	all, err := a.keysIn(view)
	for _, k := range all {
		origin := func(maker Key) bool { return maker.Principal == person && maker.credential() == k.Origin }
		if k.Involves(person) || k.Console && slices.ContainsFunc(all, origin) {
			ended, changes = append(ended, k), append(changes, a.revocation(&k)...)
		}
	}
	return ended, changes, err
}

// Prune deletes the task tokens and console logins that have expired. An expired key stays listed until it is revoked.
func (a *Authenticator) Prune(ctx context.Context) error {
	all, err := a.Keys(ctx)
	change := authz.Change{By: authz.Author{Name: "toolgate"}}
	for _, k := range all {
		if (k.Task || k.Console) && k.expired(time.Now()) {
			change.Records = append(change.Records, keys.Delete(k.ID))
		}
	}
	if len(change.Records) == 0 {
		return err
	}
	return a.store.Write(ctx, change)
}
