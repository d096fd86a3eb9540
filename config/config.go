// Package config reads and checks toolgate.yaml. Start with [Load] and [Config].
package config

import "time"

// Config is toolgate.yaml after [Load]: defaults set, variables replaced, paths absolute and presets merged in.
type Config struct {
	// Listen is the address where agents connect; by default 127.0.0.1:8900.
	Listen string `yaml:"listen"`
	// AdminListen is the address of the OpenFGA API, the console, /metrics and /healthz; by default 127.0.0.1:8080.
	AdminListen string `yaml:"admin_listen"`
	// GRPCListen is the address of the OpenFGA API over gRPC, such as 127.0.0.1:8081; by default that is off.
	GRPCListen string `yaml:"grpc_listen"`
	// PublicURL is where agents reach the gate, if it is behind a proxy.
	PublicURL string `yaml:"public_url"`
	// AdminPublicURL is where clients reach the admin port. AuthZEN's discovery publishes it.
	AdminPublicURL string `yaml:"admin_public_url"`
	// TrustedProxies lists the addresses or CIDR ranges of the proxies whose X-Forwarded-For header is believed.
	TrustedProxies []string `yaml:"trusted_proxies"`
	// TLS makes the agents' port serve HTTPS.
	TLS *TLS `yaml:"tls"`
	// AdminTLS makes the admin port serve HTTPS, and the gRPC port TLS.
	AdminTLS *TLS `yaml:"admin_tls"`
	// DataDir holds the SQLite database, the audit log and the admin token; by default .toolgate.
	DataDir string `yaml:"data_dir"`
	// Database is a postgres:// URL or the path of a SQLite file; if empty, SQLite in the data directory.
	Database string `yaml:"database"`
	// OpenFGA is an existing cluster to decide on.
	OpenFGA *OpenFGA `yaml:"openfga"`
	// Bootstrap is what the gate's store starts with. It is read once, so a restart never undoes a revocation.
	Bootstrap Bootstrap `yaml:"bootstrap"`
	// Keys are API keys beside those from `toolgate key create`.
	Keys []Key `yaml:"keys"`
	// OIDC lists the identity providers whose tokens the gate accepts.
	OIDC []Issuer `yaml:"oidc"`
	// Intent chooses the judge of whether a tool serves what the person asked for.
	Intent Intent `yaml:"intent"`
	// Approvals says how calls wait for a person.
	Approvals Approvals `yaml:"approvals"`
	// Audit says what the audit log records, where its checkpoints go, and how long records are kept.
	Audit Audit `yaml:"audit"`
	// Servers are the MCP servers behind the gate, by name: a-z, 0-9 and -.
	//
	// After [Load], they include those of the included files.
	Servers map[string]*Server `yaml:"servers"`
	// Include lists globs of files that each hold servers and nothing else, such as teams/*.yaml.
	Include []string `yaml:"include"`
	// Never lists globs of paths that no grant opens, on any server.
	Never []string `yaml:"never"`
	// AllowedOrigins are the web origins, beside the gate's own, whose pages may call it.
	AllowedOrigins []string `yaml:"allowed_origins"`

	// File is the file that was read; empty if there was none.
	File string `yaml:"-"`
	// Dir is where relative paths start, and where toolgate.env is.
	Dir string `yaml:"-"`
	// Included are the files that Include matched. A fault in one is no error of [Load]: see [Config.IncludeFault].
	Included []IncludedFile `yaml:"-"`
	// EnvFile has the values in toolgate.env, by name.
	EnvFile map[string]string `yaml:"-"`
}

// TLS names a port's certificate and key, as PEM files.
type TLS struct {
	// Cert is the PEM file of the certificate chain.
	Cert string `yaml:"cert"`
	// Key is the PEM file of the private key.
	Key string `yaml:"key"`
}

// OpenFGA is an existing cluster to decide on.
type OpenFGA struct {
	// URL is the cluster's HTTP API.
	URL string `yaml:"url"`
	// StoreID names the store to decide on.
	StoreID string `yaml:"store_id"`
	// Token is a preshared key.
	Token string `yaml:"token"`
	// ClientID logs in by OAuth client credentials, in place of a token.
	ClientID string `yaml:"client_id"`
	// ClientSecret goes with the client id.
	ClientSecret string `yaml:"client_secret"`
	// TokenIssuer is where the client's credentials are exchanged for a token.
	TokenIssuer string `yaml:"token_issuer"`
	// Audience is the audience to ask that issuer for.
	Audience string `yaml:"audience"`
}

// Bootstrap is read once, when the gate's store is created.
type Bootstrap struct {
	// Model is a .fga, .json or fga.mod file; by default, the built-in model.
	Model string `yaml:"model"`
	// Tuples lists tuple files.
	Tuples []string `yaml:"tuples"`
}

// A Key is an API key, known by its hash.
type Key struct {
	// Principal is who the key stands for, such as agent:ci.
	Principal string `yaml:"principal"`
	// SHA256 is what `toolgate key hash` prints for the key.
	SHA256 string `yaml:"sha256"`
	// For is the user that the key acts for, or "user:*" for whoever X-User-Id names.
	For string `yaml:"for"`
	// AnswersFor is the person who sees the questions that the key's client shows, and answers them.
	AnswersFor string `yaml:"answers_for"`
	// Role opens the admin port: admin, auditor, checker, writer, issuer or offboarder.
	Role string `yaml:"role"`
	// Store is the id of the only store that the role holds for.
	Store string `yaml:"store"`
}

// Intent chooses the judge of whether a tool serves what the person asked for.
type Intent struct {
	// Judge is keywords (the default), openai or anthropic.
	Judge string `yaml:"judge"`
	// URL is the model server's address; by default, the vendor's.
	URL string `yaml:"url"`
	// Model names the model that judges.
	Model string `yaml:"model"`
	// APIKey is sent to the model server.
	APIKey string `yaml:"api_key"`
	// Timeout is how long a verdict may take.
	Timeout time.Duration `yaml:"timeout"`
}

// Approvals says how calls wait for a person.
type Approvals struct {
	// Webhook is a URL that hears of each request.
	Webhook string `yaml:"webhook"`
	// TextOnly has the webhook get the member text alone, for a chat service that refuses any other.
	TextOnly bool `yaml:"text_only"`
	// Desktop, if false, turns off the desktop notification that a request waits.
	Desktop *bool `yaml:"desktop"`
	// Hold is how long a call waits before it answers "pending"; by default and at most 45s.
	Hold time.Duration `yaml:"hold"`
	// Expires is how long a request and its approval last.
	Expires time.Duration `yaml:"expires"`
}

// Audit says what is recorded, where checkpoints go beside the anchor file, and how long records and history are kept.
type Audit struct {
	// Arguments records the arguments of every call, cut short and with keys masked.
	Arguments bool `yaml:"arguments"`
	// AnchorStdout also writes each signed checkpoint to standard output.
	AnchorStdout bool `yaml:"anchor_stdout"`
	// AnchorWebhook is a URL that also gets each signed checkpoint.
	AnchorWebhook string `yaml:"anchor_webhook"`
	// Retention is how long PostgreSQL keeps records.
	Retention time.Duration `yaml:"retention"`
	// FileRetention is how long the log's files in data_dir are kept.
	FileRetention time.Duration `yaml:"file_retention"`
	// HistoryRetention is how long the database keeps the history of changes to tuples.
	HistoryRetention time.Duration `yaml:"history_retention"`
}
