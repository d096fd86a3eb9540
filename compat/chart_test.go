package compat

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// helm runs a command on the chart, with the values of a small installation. It has no cluster to reach.
func helm(t *testing.T, command string, flags ...string) (string, error) {
	args := append([]string{command, "../deploy/helm/toolgate", "--values", "testdata/chart-values.yaml"}, flags...)
	process := exec.CommandContext(t.Context(), need.Program(t, "helm"), args...)
	process.Env = []string{"HOME=" + t.TempDir()}
	out, err := process.CombinedOutput()
	return string(out), err
}

// A release holds the chart's objects.
type release struct {
	deployment *apps.Deployment
	config     *core.ConfigMap
	budget     *policy.PodDisruptionBudget
	ingress    *networking.Ingress
	services   map[string]*core.Service
}

// renderChart decodes as the API server does under strict validation, so an unknown, repeated or miscased field fails.
func renderChart(t *testing.T, flags ...string) release {
	t.Helper()
	text, err := helm(t, "template", flags...)
	if err != nil {
		t.Fatalf("helm template: %v\n%s", err, text)
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(apps.AddToScheme(scheme), core.AddToScheme(scheme), networking.AddToScheme(scheme), policy.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	r := release{services: map[string]*core.Service{}}
	for document := range strings.SplitSeq(text, "\n---\n") {
		decoded, _, err := decoder.Decode([]byte(document), nil, nil)
		if err != nil {
			t.Fatalf("%v\n%s", err, document)
		}
		switch object := decoded.(type) {
		case *apps.Deployment:
			r.deployment = object
		case *core.ConfigMap:
			r.config = object
		case *policy.PodDisruptionBudget:
			r.budget = object
		case *networking.Ingress:
			r.ingress = object
		case *core.Service:
			r.services[object.Name] = object
		default:
			t.Fatalf("the chart has a %T", object)
		}
	}
	return r
}

func TestTheChartPassesLint(t *testing.T) {
	t.Parallel()
	if out, err := helm(t, "lint", "--strict"); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestTheChartsObjectsFitTogether(t *testing.T) {
	t.Parallel()
	r := renderChart(t)
	pod := r.deployment.Spec.Template
	container := pod.Spec.Containers[0]

	variables := map[string]string{"TOOLGATE_DATABASE": "postgres://toolgate@db.example.com/toolgate", "HR_TOKEN": "hush"}
	c, err := config.LoadText(filepath.Join(t.TempDir(), config.FileName), []byte(r.config.Data[config.FileName]), variables)
	if err != nil {
		t.Fatalf("%v\n%s", err, r.config.Data[config.FileName])
	}
	if c.PublicURL != "https://"+r.ingress.Spec.Rules[0].Host || c.Database != variables["TOOLGATE_DATABASE"] || len(c.TrustedProxies) != 1 || c.Servers["hr"] == nil {
		t.Errorf("the config is\n%s", r.config.Data[config.FileName])
	}
	if !slices.ContainsFunc(container.VolumeMounts, func(m core.VolumeMount) bool { return m.MountPath == c.DataDir && !m.ReadOnly }) {
		t.Errorf("%s cannot be written", c.DataDir)
	}

	listens := map[string]string{}
	for _, port := range container.Ports {
		listens[port.Name] = fmt.Sprintf("0.0.0.0:%d", port.ContainerPort)
	}
	for _, probe := range []*core.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if get := probe.HTTPGet; listens[get.Port.StrVal] != c.AdminListen || (get.Path == "/healthz") != (probe == container.ReadinessProbe) {
			t.Errorf("a probe asks %v; only readiness may depend on the database", get)
		}
	}
	backend := r.ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service
	if port := r.services[backend.Name].Spec.Ports[0]; port.Name != backend.Port.Name || listens[port.TargetPort.StrVal] != c.Listen {
		t.Errorf("the Ingress leads to %v", port)
	}
	if key := r.ingress.Annotations["nginx.ingress.kubernetes.io/upstream-hash-by"]; key != "$http_authorization$http_x_api_key" {
		t.Errorf("the Ingress routes by %q", key)
	}

	selectors := []*meta.LabelSelector{r.deployment.Spec.Selector, r.budget.Spec.Selector}
	for _, service := range r.services {
		selectors = append(selectors, &meta.LabelSelector{MatchLabels: service.Spec.Selector})
	}
	for _, selector := range selectors {
		if len(selector.MatchLabels) == 0 || !labels.SelectorFromSet(selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
			t.Errorf("%v does not select the pods", selector)
		}
	}

	const drainSeconds = 25
	if update := r.deployment.Spec.Strategy.RollingUpdate; update.MaxUnavailable.String() != "0" || r.budget.Spec.MaxUnavailable.String() != "1" {
		t.Errorf("an update may stop %v pods, and an eviction %v", update.MaxUnavailable, r.budget.Spec.MaxUnavailable)
	}
	if grace := *pod.Spec.TerminationGracePeriodSeconds; grace <= container.Lifecycle.PreStop.Sleep.Seconds+drainSeconds {
		t.Errorf("a pod is killed after %d seconds, before it has drained", grace)
	}
	for _, name := range []string{"TOOLGATE_ADMIN_TOKEN", "TOOLGATE_SECRET_KEY", "TOOLGATE_DATABASE"} {
		if !slices.ContainsFunc(container.Env, func(v core.EnvVar) bool {
			return v.Name == name && v.Value == "" && v.ValueFrom.SecretKeyRef.Key == name && v.ValueFrom.SecretKeyRef.Optional == nil
		}) {
			t.Errorf("a pod starts without %s from the Secret", name)
		}
	}

	other := renderChart(t, "--set", "ingress.enabled=false,ingress.tlsSecret=,config.audit.arguments=true")
	if other.ingress != nil || other.deployment.Spec.Template.Annotations["checksum/config"] == pod.Annotations["checksum/config"] {
		t.Errorf("with no Ingress and another config: %v, %v", other.ingress, other.deployment.Spec.Template.Annotations)
	}
}

func TestTheChartServesGRPCOnlyIfAskedAndOnlyInside(t *testing.T) {
	t.Parallel()
	for _, enabled := range []bool{false, true} {
		r := renderChart(t, "--set", fmt.Sprint("grpc.enabled=", enabled))
		listens := strings.Contains(r.config.Data[config.FileName], "grpc_listen: 0.0.0.0:8081")
		named := slices.Contains(r.deployment.Spec.Template.Spec.Containers[0].Ports, core.ContainerPort{Name: "grpc", ContainerPort: 8081})
		if listens != enabled || named != enabled {
			t.Errorf("with grpc.enabled=%v, the config has the port: %v, and the pod: %v", enabled, listens, named)
		}
		for name, service := range r.services {
			leads := slices.ContainsFunc(service.Spec.Ports, func(p core.ServicePort) bool { return p.TargetPort.StrVal == "grpc" })
			if leads != (enabled && strings.HasSuffix(name, "-admin")) {
				t.Errorf("with grpc.enabled=%v, %s has %v", enabled, name, service.Spec.Ports)
			}
		}
	}
}

func TestTheChartRefusesMissingAndConflictingValues(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		`existingSecret=""`: "set existingSecret", `host=""`: "set host", `trustedProxies=[]`: "set trustedProxies", `image.tag=""`: "set image.tag",
		`ingress.tlsSecret=""`: "set ingress.tlsSecret", `config.database="local.db"`: "remove config.database",
		`image.tag=1.10`: "schema", `host="https://tools.example.com"`: "schema", `replicaCount=2`: "replicaCount", `ingress.tls="x"`: "schema",
	} {
		if out, err := helm(t, "template", "--set-json", value); err == nil || !strings.Contains(out, want) {
			t.Errorf("with %s: %v\n%s", value, err, out)
		}
	}
}
