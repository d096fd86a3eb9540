// This file lists the operations of the admin port, with who may call each, and runs them.

package service

import (
	"context"
	"errors"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/tracing"
)

// OpenFGA's operations, on any store.
var (
	CreateStore     = operation(Admins, (*Request).createStore).spanning(everyStore)
	ListStores      = operation(Auditors, (*Request).listStores).spanning(reachedStores)
	GetStore        = operation(ModelReaders, (*Request).getStore).orOwners()
	DeleteStore     = operation(Admins, (*Request).deleteStore)
	WriteModel      = operation(Admins, (*Request).writeModel)
	ListModels      = operation(ModelReaders, (*Request).listModels).orOwners()
	GetModel        = operation(ModelReaders, (*Request).getModel).orOwners()
	WriteAssertions = operation(Admins, (*Request).writeAssertions)
	ReadAssertions  = operation(Auditors, (*Request).readAssertions)
	WriteTuples     = operation(Writers, (*Request).writeTuples).orOwners()
	ReadTuples      = operation(TupleReaders, (*Request).readTuples).orOwners()
	ReadChanges     = operation(Auditors, (*Request).readChanges)
	Check           = operation(Checkers, (*Request).check)
	BatchCheck      = operation(Checkers, (*Request).batchCheck)
	Expand          = operation(Checkers, (*Request).expand)
	ListObjects     = operation(Checkers, (*Request).listObjects)
	ListUsers       = operation(Checkers, (*Request).listUsers)
)

// AuthZEN's operations, on any store.
var (
	Evaluate         = operation(Checkers, (*Request).evaluate)
	EvaluateMany     = operation(Checkers, (*Request).evaluateMany)
	SearchSubjects   = operation(Checkers, (*Request).searchSubjects)
	SearchResources  = operation(Checkers, (*Request).searchResources)
	SearchActions    = operation(Checkers, (*Request).searchActions)
	GetDecisionPoint = operation(Checkers, (*Request).getDecisionPoint)
)

// toolgate's own operations.
var (
	GetInfo = operation(AnyRole, (*Request).getInfo).orOwners().spanning(reachedStores)
	// ReadMetrics only authorizes, since the metrics are the process's.
	ReadMetrics = duringOutage(Auditors, (*Request).nothing).onLastKnownState().spanning(everyStore)
	// DescribeAPI only authorizes, since gRPC's reflection tells nothing of any store.
	DescribeAPI = operation(AnyRole, (*Request).nothing).orOwners().spanning(reachedStores)
	// Undefined answers a request for an operation that does not exist.
	Undefined = operation(AnyRole, (*Request).undefined).spanning(reachedStores)
	Backup    = operation(Admins, (*Request).backup).spanning(everyStore).notInConsole()
	Restore   = operation(Admins, (*Request).restore).spanning(everyStore).notInConsole()

	ListImports     = operation(Auditors, (*Request).listImports).spanning(reachedStores)
	GetImport       = operation(Admins, (*Request).getImport).spanning(everyStore)
	WriteImport     = operation(Admins, (*Request).writeImport).spanning(everyStore)
	ListImported    = operation(Admins, (*Request).listImported).spanning(everyStore)
	CompareImported = operation(Admins, (*Request).compareImported).spanning(everyStore)

	ApplyTuples = operation(Writers, (*Request).applyTuples).orOwners()
	PlanApply   = operation(TupleReaders, (*Request).planApply).orOwners()
	ReadSources = operation(TupleReaders, (*Request).readSources).orOwners()
	ListGrants  = operation(Auditors, (*Request).listGrants).orOwners()
	ChangeModel = operation(Admins, (*Request).changeModel)

	CreateKey         = operation(PeopleOrAdmins, (*Request).createKey).notInConsole()
	ListKeys          = duringOutage(PeopleOrAuditors, (*Request).listKeys)
	RevokeKey         = duringOutage(PeopleOrAdmins, (*Request).revokeKey)
	CreateTask        = operation(TaskIssuers, (*Request).createTask).notInConsole()
	RevokeTask        = duringOutage(TaskIssuers, (*Request).revokeTask)
	Offboard          = operation(Offboarders, (*Request).offboard)
	CreateConsoleCode = operation(PeopleOrAuditors, (*Request).createConsoleCode).spanning(everyStore).notInConsole()
	GetMe             = operation(PeopleOrAuditors, (*Request).getMe)
	LogOut            = duringOutage(PeopleOrAuditors, (*Request).logOut)

	ListTools   = operation(Auditors, (*Request).listTools).orOwners()
	ShowTool    = operation(Auditors, (*Request).showTool).orOwners()
	ListServers = operation(Auditors, (*Request).listServers).orOwners()
	ReviewTools = operation(Auditors, (*Request).reviewTools).orOwners()
	AcceptTools = operation(Admins, (*Request).acceptTools).orOwners()
	BeginLogin  = operation(Admins, (*Request).beginLogin).notInConsole()
	ForgetLogin = operation(Admins, (*Request).forgetLogin)
	ListLogins  = operation(Auditors, (*Request).listLogins)
	DeleteLogin = operation(Admins, (*Request).deleteLogin)

	WhyRelation = operation(Auditors, (*Request).whyRelation).orOwners()
	Who         = operation(Auditors, (*Request).whoWithOrigins).orOwners()
	WhyCall     = operation(Auditors, (*Request).whyCall).orOwners()
	WhyDecision = operation(Auditors, (*Request).whyDecision).orOwners()
	Matrix      = operation(Auditors, (*Request).matrix)
	Plan        = operation(TupleReaders, (*Request).plan).orOwners()
	Unused      = operation(Auditors, (*Request).unused)

	ListApprovals  = operation(PeopleOrAuditors, (*Request).listApprovals)
	GetApproval    = operation(PeopleOrAuditors, (*Request).getApproval)
	AnswerApproval = operation(People, (*Request).answerApproval)
	ListRequests   = operation(People, (*Request).listRequests)
	RequestTool    = operation(People, (*Request).requestTool)
	WhyOwnCall     = operation(People, (*Request).whyOwnCall)
	GetOwnAccess   = operation(People, (*Request).getOwnAccess)

	ReadActivity = operation(Auditors, (*Request).readActivity).orOwners().spanning(everyStore)

	SearchDecisions = operation(Auditors, (*Request).searchDecisions).orOwners().spanning(everyStore)

	QueryAudit  = operation(Auditors, (*Request).queryAudit).orOwners().spanning(everyStore)
	TailAudit   = operation(Auditors, (*Request).tailAudit).orOwners().spanning(everyStore)
	VerifyAudit = operation(Auditors, (*Request).verifyAudit).spanning(everyStore)
)

// An Operation is one thing that an admin, a program or a person can ask for, from an input to an output.
// A door calls [Operation.Begin], decodes the input, and calls [Operation.Run].
type Operation[In, Out any] struct {
	Access Access
	// Owners is set if it is also open to the owners of servers and teams.
	Owners  bool
	revokes bool
	scrapes bool
	// closedToConsole is set if no console login may call it, whatever its role.
	closedToConsole bool
	span            span
	act             func(*Request, context.Context, *In) (Out, error)
}

// None is the input or output of an operation that has none.
type None = struct{}

func operation[In, Out any](a Access, act func(*Request, context.Context, *In) (Out, error)) Operation[In, Out] {
	return Operation[In, Out]{Access: a, act: act}
}

// duringOutage is [operation] for one that is needed to end a credential or to notice an outage, and gives nobody access. It works while OpenFGA is down.
func duringOutage[In, Out any](a Access, act func(*Request, context.Context, *In) (Out, error)) Operation[In, Out] {
	return Operation[In, Out]{Access: a, revokes: true, act: act}
}

// onLastKnownState makes an operation work while the database is down too, for the keys that were valid before.
func (op Operation[In, Out]) onLastKnownState() Operation[In, Out] {
	op.scrapes = true
	return op
}

// notInConsole closes an operation to console logins, so that one that is stolen from a browser gives no credential that outlasts it.
func (op Operation[In, Out]) notInConsole() Operation[In, Out] {
	op.closedToConsole = true
	return op
}

func (op Operation[In, Out]) authorize(ctx context.Context, r *Request) error {
	if _, inConsole := r.consoleLogin(); inConsole && op.closedToConsole {
		return r.refused(&Error{Forbidden, "forbidden", "a console login makes no key, token or link, and neither backs up nor restores: use a key, or the admin token"})
	}
	return r.authorize(ctx, op.Access, op.Owners, op.span)
}

// Begin authenticates and authorizes a caller, so that a door need not read a large input from one who will be refused.
// The name is the door's name for the operation, for the record of a refusal.
func (op Operation[In, Out]) Begin(ctx context.Context, s *Service, name string, c identity.Credentials, target Target) (*Request, error) {
	r, err := op.authenticate(ctx, s, name, c)
	if err != nil {
		return nil, err
	}
	r.Target = target
	return r, op.authorize(ctx, r)
}

// BeginWithoutTarget is [Operation.Begin] for a door that finds the target in the input. It refuses a caller who may use the operation on no store.
// The door then sets the request's Target, on which [Operation.Run] authorizes.
func (op Operation[In, Out]) BeginWithoutTarget(ctx context.Context, s *Service, name string, c identity.Credentials) (*Request, error) {
	r, err := op.authenticate(ctx, s, name, c)
	if err != nil {
		return nil, err
	}
	r.Target.Store = r.Caller.Store
	return r, op.authorize(ctx, r)
}

func (op Operation[In, Out]) authenticate(ctx context.Context, s *Service, name string, c identity.Credentials) (*Request, error) {
	c.AdminPort, c.Revoking, c.Scraping = true, op.revokes, op.scrapes
	r := &Request{service: s, name: name, credentials: c, trace: tracing.FromContext(ctx)}
	return r, r.Authenticate(ctx)
}

// Run authorizes the caller as the request now knows them, and acts. The store records each change, with its author.
func (op Operation[In, Out]) Run(ctx context.Context, r *Request, in *In) (out Out, err error) {
	if err := op.authorize(ctx, r); err != nil {
		return out, err
	}
	r.traceDecision("", "allow", "")
	if out, err = op.act(r, ctx, in); identity.Refused(err) || errors.Is(err, owner.ErrForbidden) {
		err = r.refused(err) // the store found that, once the change had the write lock
	}
	return out, err
}

// Info is what a server says of itself.
type Info struct {
	Version string `json:"version"`
	// StoreID is the gate's store.
	StoreID string `json:"store_id"`
	// ConfigFault says what of the saved config is not in force, and why. Only auditors and admins are told, and owners of their own files.
	ConfigFault string `json:"config_fault,omitempty"`
	// ConfigMismatch says which other replicas have another config. Only auditors and admins are told.
	ConfigMismatch string `json:"config_mismatch,omitempty"`
	// KeyMismatch says, to the same callers, which other replicas have another secret key.
	KeyMismatch string `json:"key_mismatch,omitempty"`
	// Routing is set, for the same callers, once this replica has seen that a load balancer does not route by credential.
	Routing *Routing `json:"routing,omitempty"`
}

func (r *Request) getInfo(context.Context, *None) (Info, error) {
	info := Info{Version: r.service.Version, StoreID: r.service.Store.ID()}
	if fault := r.service.ConfigFault(); fault != nil && Auditors.Allows(r.Caller) && r.Caller.Reaches(info.StoreID) {
		info.ConfigFault = fault.Error()
	}
	if Auditors.Allows(r.Caller) && r.Caller.Reaches(info.StoreID) {
		mismatch := r.service.Catalog.Mismatch()
		info.ConfigMismatch, info.KeyMismatch = mismatch.String(), mismatch.OfKeys()
	} else if r.owner != nil {
		info.ConfigFault = r.ownConfigFault()
	}
	if seen := r.service.Routing(); !seen.Last.IsZero() && Auditors.Allows(r.Caller) && r.Caller.Reaches(info.StoreID) {
		info.Routing = &seen
	}
	return info, nil
}

func (*Request) nothing(context.Context, *None) (None, error) { return None{}, nil }

func (*Request) undefined(context.Context, *None) (None, error) {
	return None{}, &Error{NotFound, "undefined_endpoint", "Not Found"}
}
