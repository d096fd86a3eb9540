package identity

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/pending"
)

// Errors of authentication. Their text is safe to show to whoever called.
var (
	// ErrUnknown is answered with 401.
	ErrUnknown = errors.New("no valid key or token")
	// ErrForbidden is answered with 403: the credential is good, but a header does not fit it, its user cannot be vouched for, or its holder is suspended.
	ErrForbidden = errors.New("refused")
	// ErrThrottled is answered with 429, and not recorded: it stands for one of the others, from an address that fails too often.
	ErrThrottled = errors.New("too many failed logins: wait a second, and send a valid key")
	// ErrUnavailable is answered with 503: the credential may be good, so its holder must not be told to log in again.
	ErrUnavailable = errors.New("the identity provider cannot be reached: try again later; the server's log has the cause")
)

// An unrecordedError keeps its own answer, though it is from an address that fails too often.
type unrecordedError struct{ error }

func (e unrecordedError) Unwrap() error { return e.error }

// Unrecorded reports whether a failed authentication is one of a flood, which stays out of the audit log.
func Unrecorded(err error) bool {
	_, unrecorded := errors.AsType[unrecordedError](err)
	return unrecorded || errors.Is(err, ErrThrottled)
}

// Refused reports whether err is one of the errors of authentication, and not a failure to find out.
func Refused(err error) bool {
	return errors.Is(err, ErrUnknown) || errors.Is(err, ErrForbidden) || errors.Is(err, ErrThrottled)
}

// An Authenticator turns credentials into callers.
type Authenticator struct {
	store      authz.Store
	lastKnown  func() (*authz.View, error)
	publicURL  string
	configured map[string]*Key // by id
	issuers    []*issuer
	verified   verifiedTokens
	// verifiedClients is kept apart, so that no token that passed for one port is found at the other.
	verifiedClients verifiedTokens
	browsers        *pending.Tickets[browserLogin]
	proxies         *proxies
	log             *slog.Logger
	failures        *throttle
	instances       *instance.Registry
	runs            *RunTokens
	adminTokenID    string
}

// Options are what an [Authenticator] needs beside the config. Only Store is required.
type Options struct {
	Store authz.Store
	// LastKnown returns the records as memory has them, without asking the database. See [Credentials.Scraping].
	LastKnown func() (*authz.View, error)
	// GateURL is where the gate's port listens. It stands in for a public_url that the config lacks.
	GateURL string
	// SecretKey seals the company logins that are under way.
	SecretKey string
	Log       *slog.Logger
	// AdminTokenID changes with the admin token, and does not reveal it. See [Key.AdminTokenID].
	AdminTokenID string
	// Instances knows the clients that run on this machine.
	Instances *instance.Registry
	// Runs has the tokens of the programs that `toolgate run` has started.
	Runs *RunTokens
	// Previous is the Authenticator that a reload replaces. The signing keys that it knows stay known.
	Previous *Authenticator
}

// New returns an Authenticator for the config's keys and issuers, and the store's keys and task tokens.
func New(c *config.Config, o Options) (*Authenticator, error) {
	log := cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	issuers, err := newIssuers(c.OIDC, log)
	if err != nil {
		return nil, err
	}
	a := &Authenticator{
		store: o.Store, lastKnown: o.LastKnown, publicURL: cmp.Or(c.PublicURL, o.GateURL), configured: map[string]*Key{}, issuers: issuers,
		proxies: newProxies(c.ProxyRanges(), log), log: log, failures: newThrottle(), instances: o.Instances, runs: o.Runs, adminTokenID: o.AdminTokenID,
	}
	if a.browsers, err = pending.NewTickets[browserLogin](o.Store, o.SecretKey, "toolgate company logins"); err != nil {
		return nil, err
	}
	if o.Previous != nil {
		for _, old := range o.Previous.issuers {
			if is, err := a.issuerAt(old.Issuer.Issuer); err == nil {
				is.inherit(old)
			}
		}
	}
	for _, listed := range c.Keys {
		k := &Key{SHA256: strings.ToLower(listed.SHA256), Principal: listed.Principal, For: listed.For, AnswersFor: listed.AnswersFor, Role: Role(listed.Role), Store: listed.Store, By: "config"}
		if len(k.SHA256) != len(Hash("")) || k.SHA256 == Hash("") {
			return nil, fmt.Errorf("keys: the sha256 of %s is not a key's hash: `toolgate key hash` makes one", k.Principal)
		}
		if err := k.check(); err != nil {
			return nil, fmt.Errorf("keys: %w", err)
		}
		if k.ID = k.SHA256[:idLength]; a.configured[k.ID] != nil {
			return nil, fmt.Errorf("keys: the key of %s is listed twice: give each principal its own", k.Principal)
		}
		a.configured[k.ID] = k
	}
	return a, nil
}

// Authenticate returns the caller, and the one view that the whole request is to be decided on.
// With [ErrForbidden] it returns the caller as far as it is known, for the record.
func (a *Authenticator) Authenticate(ctx context.Context, c Credentials) (*Caller, *authz.View, error) {
	var view *authz.View
	caller, err := (*Caller)(nil), c.present()
	if err == nil {
		view, err = a.viewFor(ctx, c)
	}
	if err == nil {
		caller, view, err = a.identify(ctx, view, c)
	}
	switch failed := Refused(err) || errors.Is(err, ErrUnavailable); {
	case !failed || a.failures.allow(c):
		return caller, view, err
	case c.Token == "" || errors.Is(err, ErrUnavailable): // a client with no token needs its 401 to begin a login
		return nil, nil, unrecordedError{err}
	}
	return nil, nil, ErrThrottled
}

// viewFor returns the view on which credentials are judged.
func (a *Authenticator) viewFor(ctx context.Context, c Credentials) (*authz.View, error) {
	switch {
	case c.Scraping && a.lastKnown != nil:
		// The metrics are how an outage is noticed, and they give nobody access.
		limited, cancel := context.WithTimeout(ctx, outageWait)
		defer cancel()
		if view, err := a.store.RecordsView(limited); err == nil {
			return view, nil
		}
		return a.lastKnown()
	case c.Revoking:
		return a.store.RecordsView(ctx)
	}
	return a.store.View(ctx)
}

// Recheck says whether credentials that were accepted before still hold on a view, as for a stream that stays open.
// It never waits for an issuer: without the keys to judge a token, it returns [ErrUnavailable] at once.
func (a *Authenticator) Recheck(ctx context.Context, view *authz.View, c Credentials) (*Caller, error) {
	c.rechecked = true
	caller, _, err := a.identify(ctx, view, c)
	return caller, err
}

func (a *Authenticator) identify(ctx context.Context, view *authz.View, c Credentials) (*Caller, *authz.View, error) {
	if IsRunToken(c.Token) {
		return a.identifyRun(ctx, view, c)
	}
	var caller *Caller
	k, err := a.key(view, c.Token)
	switch {
	case err == nil && k.Console && !c.AdminPort:
		err = ErrUnknown
	case err == nil && k.Store != "" && k.Store != a.store.ID() && !c.AdminPort:
		err = fmt.Errorf("%w: %s is held to a store that is not the gate's: use another key here", ErrUnknown, k.credential())
	case err == nil:
		caller = k.caller()
	case len(a.issuers) > 0 && strings.Count(c.Token, ".") == 2:
		if caller, view, err = a.bearer(ctx, view, c); err == nil {
			k = &Key{Principal: caller.Principal, For: caller.User} // headers fit a token as they would this key
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if err := caller.applyHeaders(k, c); err != nil {
		return caller, nil, fmt.Errorf("%w: %w", ErrForbidden, err)
	}
	if c.InstanceSecret != "" {
		running, err := a.instances.Find(c.InstanceSecret)
		if err != nil {
			return caller, nil, fmt.Errorf("%w: %w", ErrForbidden, err)
		}
		caller.Instance, caller.Directory = running.ID, running.Directory
	}
	if c.Revoking {
		return caller, view, DespiteOutage(ctx, func(ctx context.Context) error { return a.admit(ctx, view, caller, k, c.AdminPort) })
	}
	return caller, view, a.admit(ctx, view, caller, k, c.AdminPort)
}

// admit returns why a caller with a valid key is refused all the same, or nil.
// On the gate's port the pipeline judges a suspension, so only the admin port asks about it here.
func (a *Authenticator) admit(ctx context.Context, view *authz.View, caller *Caller, k *Key, adminPort bool) error {
	if adminPort {
		if err := a.ConfirmKey(ctx, view, k); err != nil {
			return err
		}
	}
	switch {
	case caller.User != "":
		return a.checkGroups(ctx, view, caller.User, true)
	case caller.Person && (caller.Role == "" || !adminPort): // an issuer that is down must not lock admins out
		return a.checkGroups(ctx, view, caller.Principal, false)
	case k.Console:
		return a.checkBlocks(ctx, view, caller.Principal, ErrForbidden)
	}
	return nil
}

func (a *Authenticator) keyByID(view *authz.View, id string) (*Key, error) {
	if k := a.configured[id]; k != nil {
		if revoked, err := revokedKeys.Get(view, id); revoked != nil || err != nil {
			return nil, err
		}
		return k, nil
	}
	return keys.Get(view, id)
}

func (a *Authenticator) key(view *authz.View, secret string) (*Key, error) {
	hash := Hash(secret)
	k, err := a.keyByID(view, hash[:idLength])
	if err != nil {
		return nil, err
	}
	if k == nil || subtle.ConstantTimeCompare([]byte(k.SHA256), []byte(hash)) != 1 {
		return nil, ErrUnknown
	}
	if k.expired(time.Now()) {
		return nil, fmt.Errorf("%w: %s has expired: ask for a new one", ErrUnknown, k.credential())
	}
	return k, nil
}

func (k *Key) caller() *Caller {
	return &Caller{
		Principal: k.Principal, AnswersFor: k.AnswersFor, Intent: k.Intent, Tools: k.Tools, Credential: k.credential(), Role: k.Role, Store: k.Store, Expires: k.Expires,
		Person: !k.Task && strings.HasPrefix(k.Principal, "user:"), Origin: k.Origin,
	}
}

// applyHeaders takes the user and the intent from the headers, as far as the key leaves them open.
// An agent that acts for someone gets less, so it must not be able to act alone by leaving a header out.
func (c *Caller) applyHeaders(k *Key, presented Credentials) error {
	named, err := ParseUser(presented.UserID)
	switch {
	case err != nil:
		return fmt.Errorf("X-User-Id: %w", err)
	case k.For == Anyone && named == "":
		return errors.New("this key acts for whichever user a request names: send X-User-Id")
	case k.For == Anyone:
		c.User = named
	case named == "" || named == k.For || named == k.Principal:
		c.User = k.For
	default:
		return fmt.Errorf("this key does not act for %s: leave X-User-Id out, or use a key made with --for", named)
	}
	if k.Task {
		return nil
	}
	if err := checkIntent(presented.Intent); err != nil {
		return fmt.Errorf("X-User-Intent: %w", err)
	}
	c.Intent = presented.Intent
	return nil
}
