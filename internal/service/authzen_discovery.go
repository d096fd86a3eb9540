package service

import (
	"context"
	"strings"
)

// The paths of AuthZEN's endpoints, below that of a store.
const (
	EvaluationPath     = "/access/v1/evaluation"
	EvaluationsPath    = "/access/v1/evaluations"
	SearchSubjectPath  = "/access/v1/search/subject"
	SearchResourcePath = "/access/v1/search/resource"
	SearchActionPath   = "/access/v1/search/action"
)

// A DecisionPoint is AuthZEN's metadata for one store: its URL, and those of its endpoints.
type DecisionPoint struct {
	URL            string `json:"policy_decision_point"`
	Evaluation     string `json:"access_evaluation_endpoint"`
	Evaluations    string `json:"access_evaluations_endpoint"`
	SearchSubject  string `json:"search_subject_endpoint"`
	SearchResource string `json:"search_resource_endpoint"`
	SearchAction   string `json:"search_action_endpoint"`
}

// getDecisionPoint takes the URL from the config alone. Clients send their keys to it, so no header of a request may choose it.
func (r *Request) getDecisionPoint(context.Context, *None) (out DecisionPoint, _ error) {
	base, store := r.setup.Config.AdminPublicURL, r.Target.Store
	if !ulidPattern.MatchString(store) {
		return out, notULID("store", store)
	}
	if base == "" {
		return out, &Error{Internal, "failed_precondition", "AuthZEN's discovery needs the URL at which clients reach the admin port: set admin_public_url in toolgate.yaml"}
	}
	url := strings.TrimRight(base, "/") + "/stores/" + store
	return DecisionPoint{url, url + EvaluationPath, url + EvaluationsPath, url + SearchSubjectPath, url + SearchResourcePath, url + SearchActionPath}, nil
}
