package authzen

import (
	"cmp"

	authzenv1 "github.com/openfga/api/proto/authzen/v1"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/front/rpc"
	"github.com/toolgate/toolgate/internal/service"
)

// Methods adds OpenFGA's AuthZEN service to the gRPC port.
func Methods(m *rpc.Mux) {
	const prefix = "/authzen.v1.AuthZenService/"
	rpc.Route(m, prefix+"Evaluation", service.Evaluate, decodeEvaluation, replyDecision)
	rpc.Route(m, prefix+"Evaluations", service.EvaluateMany, decodeEvaluations, replyDecisions)
	rpc.Route(m, prefix+"SubjectSearch", service.SearchSubjects, decodeSubjectSearch, replySubjects)
	rpc.Route(m, prefix+"ResourceSearch", service.SearchResources, decodeResourceSearch, replyResources)
	rpc.Route(m, prefix+"ActionSearch", service.SearchActions, decodeActionSearch, replyActions)
	rpc.Route(m, prefix+"GetConfiguration", service.GetDecisionPoint, rpc.NoInput[*authzenv1.GetConfigurationRequest], replyDecisionPoint)
}

// An entityMessage is a pointer to a subject or a resource, or to a filter for one.
type entityMessage interface {
	comparable
	GetType() string
	GetId() string
	GetProperties() *structpb.Struct
}

func decodeEntity[Message entityMessage](m Message, in **service.Entity) error {
	var absent Message
	if m == absent {
		return nil
	}
	*in = &service.Entity{Type: m.GetType(), ID: m.GetId()}
	return rpc.DecodeContext(m.GetProperties(), &(*in).Properties)
}

func decodeAction(m *authzenv1.Action, in **service.Action) error {
	if m == nil {
		return nil
	}
	*in = &service.Action{Name: m.GetName()}
	return rpc.DecodeContext(m.GetProperties(), &(*in).Properties)
}

func decodeParts[Subject, Resource entityMessage](subject Subject, action *authzenv1.Action, resource Resource, context *structpb.Struct, in *service.Evaluation) error {
	return cmp.Or(decodeEntity(subject, &in.Subject), decodeAction(action, &in.Action), decodeEntity(resource, &in.Resource), rpc.DecodeContext(context, &in.Context))
}

func decodeEvaluation(c *rpc.Call, m *authzenv1.EvaluationRequest, in *service.EvaluationRequest) error {
	in.ModelID = c.Header.Get(service.ModelHeader)
	return decodeParts(m.GetSubject(), m.GetAction(), m.GetResource(), m.GetContext(), &in.Evaluation)
}

func replyDecision(c *rpc.Call, allowed bool) error {
	return c.Reply(&authzenv1.EvaluationResponse{Decision: allowed})
}

func decodeEvaluations(c *rpc.Call, m *authzenv1.EvaluationsRequest, in *service.EvaluationsRequest) error {
	in.ModelID, in.Options.Semantic = c.Header.Get(service.ModelHeader), service.Semantic(m.GetOptions().GetEvaluationsSemantic())
	in.Evaluations = make([]service.Evaluation, len(m.GetEvaluations()))
	for i, item := range m.GetEvaluations() {
		if err := decodeParts(item.GetSubject(), item.GetAction(), item.GetResource(), item.GetContext(), &in.Evaluations[i]); err != nil {
			return err
		}
	}
	return decodeParts(m.GetSubject(), m.GetAction(), m.GetResource(), m.GetContext(), &in.Evaluation)
}

func replyDecisions(c *rpc.Call, decisions service.Decisions) (err error) {
	out := &authzenv1.EvaluationsResponse{Evaluations: make([]*authzenv1.EvaluationResponse, len(decisions.Outcomes))}
	for i, o := range decisions.Outcomes {
		if out.Evaluations[i] = (&authzenv1.EvaluationResponse{Decision: o.Allowed}); o.Err == nil {
			continue
		}
		reported := c.Report(o.Err)
		context := map[string]any{"error": map[string]any{"status": rest.Status(reported.Kind), "message": reported.Message}}
		if out.Evaluations[i].Context, err = structpb.NewStruct(context); err != nil {
			return err
		}
	}
	return c.Reply(out)
}

func decodeSearch(c *rpc.Call, page *authzenv1.PageRequest, in *service.SearchRequest) {
	in.ModelID, in.Page.Token, in.Page.Limit = c.Header.Get(service.ModelHeader), page.GetToken(), service.PageLimit(page.GetLimit())
}

func decodeSubjectSearch(c *rpc.Call, m *authzenv1.SubjectSearchRequest, in *service.SearchRequest) error {
	decodeSearch(c, m.GetPage(), in)
	return decodeParts(m.GetSubject(), m.GetAction(), m.GetResource(), m.GetContext(), &in.Evaluation)
}

// replySubjects leaves out those whom a wildcard excludes, since OpenFGA's message has no field for them.
func replySubjects(c *rpc.Call, subjects service.Subjects) error {
	out := new(authzenv1.SubjectSearchResponse)
	for _, subject := range subjects.Results {
		out.Results = append(out.Results, &authzenv1.Subject{Type: subject.Type, Id: subject.ID})
	}
	return c.Reply(out)
}

func decodeResourceSearch(c *rpc.Call, m *authzenv1.ResourceSearchRequest, in *service.SearchRequest) error {
	decodeSearch(c, m.GetPage(), in)
	return decodeParts(m.GetSubject(), m.GetAction(), m.GetResource(), m.GetContext(), &in.Evaluation)
}

func replyResources(c *rpc.Call, resources []service.Entity) error {
	out := new(authzenv1.ResourceSearchResponse)
	for _, resource := range resources {
		out.Results = append(out.Results, &authzenv1.Resource{Type: resource.Type, Id: resource.ID})
	}
	return c.Reply(out)
}

func decodeActionSearch(c *rpc.Call, m *authzenv1.ActionSearchRequest, in *service.SearchRequest) error {
	decodeSearch(c, m.GetPage(), in)
	return decodeParts(m.GetSubject(), nil, m.GetResource(), m.GetContext(), &in.Evaluation)
}

func replyActions(c *rpc.Call, actions []service.Action) error {
	out := new(authzenv1.ActionSearchResponse)
	for _, action := range actions {
		out.Results = append(out.Results, &authzenv1.Action{Name: action.Name})
	}
	return c.Reply(out)
}

func replyDecisionPoint(c *rpc.Call, point service.DecisionPoint) error {
	return c.Reply(&authzenv1.GetConfigurationResponse{
		PolicyDecisionPoint: point.URL, AccessEvaluationEndpoint: point.Evaluation, AccessEvaluationsEndpoint: point.Evaluations,
		SearchSubjectEndpoint: point.SearchSubject, SearchResourceEndpoint: point.SearchResource, SearchActionEndpoint: point.SearchAction,
	})
}
