package config

import (
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/text/suggest"
	"github.com/toolgate/toolgate/internal/text/yamlfile"
	"github.com/toolgate/toolgate/tuples"
)

// A checker keeps the first fault in a decoded config. Its messages never repeat a value that could be a secret.
type checker struct {
	*yamlfile.Decoder
	err error
}

// require notes a fault, on the line of the field at this address, unless ok.
func (c *checker) require(ok bool, address any, format string, args ...any) {
	if !ok && c.err == nil {
		c.err = c.Errorf(address, format, args...)
	}
}

// filled refuses a key that is written with no value: an empty variable must not switch a safeguard off.
func (c *checker) filled(fields ...*string) {
	for _, field := range fields {
		c.require(!c.written(field) || strings.TrimSpace(*field) != "", field, noValue)
	}
}

const noValue = "this key has no value: give it one, or remove it"

// written reports whether the file has a key for the field at this address.
func (c *checker) written(address any) bool {
	_, written := c.Lines[address]
	return written
}

func (c *checker) oneOf(field *string, what string, choices ...string) {
	c.require(*field == "" || slices.Contains(choices, *field), field, "unknown %s %q%s", what, *field, suggest.HintOrList(*field, choices))
}

func (c *checker) url(field *string, key string) {
	u, err := url.Parse(*field)
	ok := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
	c.require(ok || *field == "", field, "%s must be a URL that starts with http:// or https://", key)
}

func (c *checker) address(field *string, key string) {
	_, port, err := net.SplitHostPort(*field)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	c.require(err == nil, field, "%s must be HOST:PORT, such as 127.0.0.1:8900, not %q", key, *field)
}

func (c *checker) ports(ports []Port) {
	for i, port := range ports {
		c.address(port.Address, port.Key)
		for _, earlier := range ports[:i] {
			c.require(*earlier.Address != *port.Address || strings.HasSuffix(*port.Address, ":0"), earlier.Address,
				"%s and %s are both %s: give each its own port", earlier.Key, port.Key, *port.Address)
		}
	}
}

func (c *checker) config(config *Config) {
	c.ports(config.Ports())
	c.filled(&config.DataDir, &config.Database, &config.Bootstrap.Model)
	c.url(&config.PublicURL, "public_url")
	c.url(&config.AdminPublicURL, "admin_public_url")
	c.require(!strings.ContainsAny(config.AdminPublicURL, "@?#, "), &config.AdminPublicURL,
		"admin_public_url must be one URL with no user, query or fragment, such as https://authz.example.com")
	c.proxies(config.TrustedProxies)
	for _, tls := range config.certificates() {
		c.require(tls.Cert != "" && tls.Key != "", tls, "TLS needs both cert and key, as PEM files")
	}
	c.require(config.OnPostgres() || !strings.ContainsAny(config.Database, ":="), &config.Database,
		"database must be a postgres:// URL or the path of a SQLite file; leave it out for SQLite in data_dir")
	if cluster := config.OpenFGA; cluster != nil {
		c.require(cluster.URL != "", cluster, "openfga needs a url")
		c.url(&cluster.URL, "openfga.url")
		c.require(cluster.Token == "" || cluster.ClientID == "", cluster, "openfga takes a token or a client_id, not both")
	}
	c.keys(config.Keys)
	for i := range config.OIDC {
		c.issuer(&config.OIDC[i])
	}
	c.oneOf(&config.Intent.Judge, "judge", "keywords", "openai", "anthropic")
	c.url(&config.Intent.URL, "intent.url")
	c.require(config.Intent.Judge == "keywords" || config.Intent.Model != "", &config.Intent, "the %s judge needs a model", config.Intent.Judge)
	c.url(&config.Approvals.Webhook, "approvals.webhook")
	c.require(config.Approvals.Hold <= maxHold, &config.Approvals.Hold, "approvals.hold is at most %v, since clients give up at about a minute", maxHold)
	c.url(&config.Audit.AnchorWebhook, "audit.anchor_webhook")
	for i, origin := range config.AllowedOrigins {
		c.require(originPattern.MatchString(origin), &config.AllowedOrigins[i], "%q is not an origin: write one such as https://app.example.com, with no path", origin)
	}
	c.globs(config.Never)
}

var (
	originPattern = regexp.MustCompile(`^[a-z][a-z0-9+.-]*://[^/?#*\s]+$`)
	hashPattern   = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (c *checker) keys(keys []Key) {
	seen := map[string]bool{}
	for i := range keys {
		key := &keys[i]
		c.require(tuples.ValidateObject(key.Principal) == nil, key, "a key needs a principal such as agent:ci, not %q", key.Principal)
		c.require(hashPattern.MatchString(key.SHA256), key, "a key needs sha256, the 64 hex digits that `toolgate key hash` prints")
		c.require(!seen[key.SHA256], key, "an earlier key has the same sha256: give each principal its own key")
		seen[key.SHA256] = true
		c.filled(&key.For)
		c.require(key.For == "" || key.For == "user:*" || strings.HasPrefix(key.For, "user:") && tuples.ValidateObject(key.For) == nil,
			&key.For, "for must be one user, such as user:alice, or \"user:*\", not %q", key.For)
		c.role(&key.Role, &key.Store)
	}
}

var storeIDPattern = regexp.MustCompile(`^[0-9A-HJKMNP-TV-Z]{26}$`)

// role checks a role, and the store that it may be held to.
func (c *checker) role(role, store *string) {
	c.oneOf(role, "role", "admin", "auditor", "checker", "writer", "issuer", "offboarder")
	c.filled(store)
	c.require(*store == "" || storeIDPattern.MatchString(*store), store, "store must be a store's id, of 26 capitals and digits, not %q", *store)
	c.require(*store == "" || *role != "", store, "store limits a role: give a role too, or remove store")
}
