// Package admin is the door for toolgate's own endpoints on the admin port. This file lists them.
// Each refuses a member or a parameter that it does not know, since a misspelt expiry or filter that is passed over would mislead.
package admin

import (
	"net/http"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/service"
)

// Routes adds the endpoints to the admin port.
func Routes(m *rest.Mux, metrics http.Handler) {
	rest.Route(m, "GET /admin/info", service.GetInfo, rest.Strict, rest.Reply)
	rest.Route(m, "GET /metrics", service.ReadMetrics, rest.Lenient, func(x *rest.Exchange, _ service.None) error {
		metrics.ServeHTTP(x.W, x.Request)
		return nil
	})
	rest.Route(m, "GET /admin/backup", service.Backup, rest.Strict, sendBackup)
	rest.Route(m, "POST /admin/restore", service.Restore, readRestore, rest.Reply)

	rest.Route(m, "GET /admin/imports", service.ListImports, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/imports/{store}", service.GetImport, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/imports/{store}", service.WriteImport, rest.Large[authz.ImportBatch]("send smaller batches"), rest.Reply)
	rest.Route(m, "POST /admin/imports/{store}/keys", service.ListImported, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/imports/{store}/compare", service.CompareImported, rest.Large[service.ImportComparison]("send smaller batches"), rest.Reply)

	rest.Route(m, "POST /admin/tuples/apply", service.ApplyTuples, rest.Large[service.Apply]("split the tuples among several sources"), rest.LongReply)
	rest.Route(m, "POST /admin/tuples/plan", service.PlanApply, rest.Large[service.Apply]("split the tuples among several sources"), rest.LongReply)
	rest.Route(m, "POST /admin/tuples/read", service.ReadSources, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/servers/{server}/grants", service.ListGrants, readGrantsQuery, rest.Reply)
	rest.Route(m, "POST /admin/models", service.ChangeModel, rest.Strict, rest.Created)

	rest.Route(m, "POST /admin/keys", service.CreateKey, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/keys", service.ListKeys, readKeyFilter, rest.Reply)
	rest.Route(m, "DELETE /admin/keys/{id}", service.RevokeKey, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/tasks", service.CreateTask, rest.Strict, rest.Reply)
	rest.Route(m, "DELETE /admin/tasks/{id}", service.RevokeTask, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/offboard", service.Offboard, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/console", service.CreateConsoleCode, rest.Strict, sendConsoleLink)
	rest.Route(m, "GET /admin/me", service.GetMe, rest.Strict, rest.Reply)
	rest.Route(m, "DELETE /admin/me", service.LogOut, rest.Strict, rest.Reply)

	rest.Route(m, "GET /admin/tools", service.ListTools, readToolsQuery, rest.Reply)
	rest.Route(m, "GET /admin/servers", service.ListServers, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/servers/{server}/tools/{id}", service.ShowTool, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/servers/{server}/held", service.ReviewTools, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/servers/{server}/accept", service.AcceptTools, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/servers/{server}/login", service.BeginLogin, rest.Strict, rest.Reply)
	rest.Route(m, "DELETE /admin/servers/{server}/login", service.ForgetLogin, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/logins", service.ListLogins, rest.Strict, rest.Reply)
	rest.Route(m, "DELETE /admin/logins/{server}", service.DeleteLogin, rest.Strict, rest.Reply)
	rest.Route(m, "DELETE /admin/logins/{server}/{id}", service.DeleteLogin, rest.Strict, rest.Reply)

	rest.Route(m, "POST /stores/{store}/why", service.WhyRelation, rest.Strict, rest.Reply)
	rest.Route(m, "POST /stores/{store}/who", service.Who, rest.Strict, streamJSON)
	rest.Route(m, "POST /admin/why", service.WhyCall, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/decisions", service.SearchDecisions, readDecisionSearch, rest.Reply)
	rest.Route(m, "GET /admin/decisions/{id}", service.WhyDecision, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/matrix", service.Matrix, rest.Strict, streamMatrix)
	rest.Route(m, "POST /admin/plan", service.Plan, rest.Large[review.Proposal]("plan the change in parts"), streamJSON)
	rest.Route(m, "POST /admin/unused", service.Unused, rest.Strict, rest.Reply)

	rest.Route(m, "GET /admin/approvals", service.ListApprovals, readApprovalQuery, rest.Reply)
	rest.Route(m, "GET /admin/approvals/{id}", service.GetApproval, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/approvals/{id}", service.AnswerApproval, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/requests", service.ListRequests, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/requests", service.RequestTool, rest.Strict, rest.Reply)
	rest.Route(m, "POST /admin/me/why", service.WhyOwnCall, rest.Strict, rest.Reply)
	rest.Route(m, "GET /admin/me/access", service.GetOwnAccess, rest.Strict, rest.Reply)

	rest.Route(m, "GET /admin/activity", service.ReadActivity, readActivityQuery, sendActivity)

	rest.Route(m, "GET /admin/audit", service.QueryAudit, readAuditQuery, sendLines)
	rest.Route(m, "GET /admin/audit/tail", service.TailAudit, untilShutdown(readAuditTail), sendTail)
	rest.Route(m, "GET /admin/audit/verify", service.VerifyAudit, rest.Strict, rest.Reply)
}
