package compat

import (
	"flag"
	"os"
	"strings"
	"testing"

	openfgav1 "github.com/openfga/api/proto/openfga/v1"
	"github.com/openfga/openfga/tests"
	"github.com/openfga/openfga/tests/check"
	"github.com/openfga/openfga/tests/listobjects"
	"github.com/openfga/openfga/tests/listusers"
)

// exceptions are the cases of OpenFGA's suites that toolgate answers otherwise, on purpose.
var exceptions = []string{
	// Work is bounded, and depth is not.
	"resolution_too_complex_throws_error",
	// Inline conditions are an experiment of OpenFGA's.
	"inline_expression_alongside_named_condition",
	"inline_expression_basic",
	"inline_expression_exclusion_subtract_missing_param",
	"inline_expression_inferred_string_param",
	"inline_expression_int_param",
	"inline_expression_ipaddress_param",
	"inline_expression_timestamp_param",
	"inline_expression_ttu",
	"inline_expression_userset_subject",
}

// TestMain leaves out the exceptions by -skip, as the suites have no way of their own.
func TestMain(m *testing.M) {
	flag.Parse()
	skip := "^TestSuite/./^RunAll/./^(" + strings.Join(exceptions, "|") + ")(_ctxTuples)?$"
	if given := flag.Lookup("test.skip").Value.String(); given != "" {
		skip += "|" + given
	}
	if err := flag.Set("test.skip", skip); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func overBothPorts(t *testing.T, suite func(*testing.T, tests.ClientInterface)) {
	t.Parallel()
	t.Run("HTTP", func(t *testing.T) {
		t.Parallel()
		suite(t, startToolgate(t))
	})
	t.Run("gRPC", func(t *testing.T) {
		t.Parallel()
		suite(t, openfgav1.NewOpenFGAServiceClient(startToolgateGRPC(t, "")))
	})
}

func TestSuiteCheck(t *testing.T) {
	overBothPorts(t, func(t *testing.T, toolgate tests.ClientInterface) {
		check.RunAllTests(t, toolgate)
		check.RunMatrixTests(t, "toolgate", "none", toolgate)
	})
}

func TestSuiteListObjects(t *testing.T) {
	overBothPorts(t, func(t *testing.T, toolgate tests.ClientInterface) {
		listobjects.RunAllTests(t, toolgate)
		listobjects.RunMatrixTests(t, "toolgate", "none", toolgate)
	})
}

func TestSuiteListUsers(t *testing.T) { overBothPorts(t, listusers.RunAllTests) }
