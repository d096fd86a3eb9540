package server

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/disk"
	"github.com/toolgate/toolgate/internal/upstream"
)

type metrics struct {
	registry  *prometheus.Registry
	decisions *prometheus.CounterVec
	calls     *prometheus.HistogramVec
	api       *prometheus.HistogramVec
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "toolgate_decisions_total", Help: "Decisions, by verdict and by the stage that denied.",
		}, []string{"verdict", "stage"}),
		calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "toolgate_call_seconds", Help: "Time from an allowed request's arrival to its outcome.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 11),
		}, []string{"server", "outcome"}),
		api: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "toolgate_openfga_request_seconds", Help: "Time to answer a request to the OpenFGA API.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"endpoint", "code"}),
	}
	m.registry.MustRegister(m.decisions, m.calls, m.api, gauges{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// observe counts a record. No label holds text that a caller chose.
func (m *metrics) observe(r *audit.Record) {
	if r.Kind == audit.Decision {
		m.decisions.WithLabelValues(r.Verdict, r.Stage).Inc()
		return
	}
	_, id, _ := strings.Cut(r.Tool, ":")
	server, _, _ := strings.Cut(id, "/")
	m.calls.WithLabelValues(server, r.Verdict).Observe((time.Duration(r.Micros) * time.Microsecond).Seconds())
}

// observeAPI counts a request to the OpenFGA API. The pattern is a route's, so it names no store.
func (m *metrics) observeAPI(pattern string, status int, took time.Duration) {
	if strings.Contains(pattern, " /stores") {
		m.observeCall(pattern, status, took)
	}
}

// observeCall counts an answer of an HTTP route or a gRPC method.
func (m *metrics) observeCall(endpoint string, status int, took time.Duration) {
	m.api.WithLabelValues(endpoint, strconv.Itoa(status/100)+"xx").Observe(took.Seconds())
}

// gauges are read at each scrape, so a server that a reload removes leaves no series behind.
type gauges struct{ *Server }

// Describe sends nothing, which tells Prometheus that the set of series may change.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	var gauge gaugeFunc = func(name, help string, labels prometheus.Labels, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	for _, u := range g.Service.Setup().Upstreams.Statuses() {
		server := prometheus.Labels{"server": u.Name}
		gauge("toolgate_upstream_up", "Whether a server gives its catalog, and answers calls.", server, oneIf(u.State == upstream.Up))
		gauge("toolgate_upstream_sessions", "Sessions or processes open to a server.", server, float64(u.Sessions))
		failures := prometheus.NewDesc("toolgate_upstream_failures_total", "Times that a server went down or could not be brought up.", nil, server)
		out <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(u.Failures))
		evictions := prometheus.NewDesc("toolgate_upstream_evictions_total", "Sessions or processes that ended to keep within max_sessions.", nil, server)
		out <- prometheus.MustNewConstMetric(evictions, prometheus.CounterValue, float64(u.Evictions))
	}
	gauge("toolgate_config_in_force", "Whether the config as it is saved is wholly in force.", nil, oneIf(g.ConfigFault() == nil))
	mismatch := g.Service.Catalog.Mismatch()
	gauge("toolgate_config_mismatch", "Whether another running replica has other servers or rules.", nil, oneIf(len(mismatch.Replicas) > 0))
	gauge("toolgate_config_behind", "Whether a newer config than this replica's writes the catalog of one of its servers.", nil, oneIf(len(mismatch.Behind) > 0))
	gauge("toolgate_audit_copy_lag_seconds", "Time since the database was last known to have all of this replica's audit log.", nil, g.Audit.CopyLag().Seconds())
	health := g.Local.Health()
	if health.Err == nil {
		g.collectWaiting(gauge)
	}
	gauge("toolgate_database_up", "Whether this replica is keeping up with the database.", nil, oneIf(health.Err == nil))
	gauge("toolgate_replica_lag_seconds", "Time since memory was last known to equal the database.", nil, health.Lag.Seconds())
	gauge("toolgate_revision", "The revision of the database that memory holds.", nil, float64(health.Revision))
	for _, part := range disk.Parts {
		fault := g.writeFault(part)
		for _, cause := range disk.Causes {
			gauge("toolgate_write_fault", "Whether the audit log or the database cannot be written, by cause.",
				prometheus.Labels{"part": string(part), "cause": string(cause)}, oneIf(fault != nil && fault.Cause == cause))
		}
	}
	const unsent = "Lines that the reader of stdout or stderr has not got, whether lost or waiting."
	gauge("toolgate_output_unsent_lines", unsent, prometheus.Labels{"stream": "stdout"}, float64(g.Audit.Unsent()))
	if g.Stderr != nil {
		gauge("toolgate_output_unsent_lines", unsent, prometheus.Labels{"stream": "stderr"}, float64(g.Stderr.Unsent()))
	}
}

type gaugeFunc func(name, help string, labels prometheus.Labels, value float64)

// storeWait is how long a scrape waits for the store.
const storeWait = 2 * time.Second

// collectWaiting gives what waits for a person. What cannot be read is left out, so that the other metrics can say why.
func (g gauges) collectWaiting(gauge gaugeFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), storeWait)
	defer cancel()
	view, err := g.Store.View(ctx)
	if err != nil {
		return
	}
	setup := g.Service.Setup()
	if snapshot, err := setup.Gate.Catalog(view); err == nil {
		for server := range setup.Config.Servers {
			held := map[string]bool{} // a tool may have many variants
			for _, d := range snapshot.Review(server).Differences {
				if d.Change.Holds() {
					held[d.Tool] = true
				}
			}
			gauge("toolgate_held_tools", "Tools that are hidden until their new definitions are accepted.", prometheus.Labels{"server": server}, float64(len(held)))
		}
	}
	if waiting, err := setup.Gate.Approvals.Waiting(ctx, view, ""); err == nil {
		var oldest time.Duration
		for _, q := range waiting {
			oldest = max(oldest, time.Since(q.Created))
		}
		gauge("toolgate_waiting_requests", "Requests that wait for a person's answer, on all replicas.", nil, float64(len(waiting)))
		gauge("toolgate_oldest_waiting_request_seconds", "How long the oldest of those has waited.", nil, oldest.Seconds())
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
