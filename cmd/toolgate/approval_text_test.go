package main

import (
	"testing"

	"github.com/toolgate/toolgate/gate/approval"
)

func TestNoTextPassesForAnArgument(t *testing.T) {
	q := &approval.Question{Request: &approval.Request{
		Intent:    "tidy\nforce: false",
		Arguments: `{"sql":"DELETE FROM t\nforce: false\n-- WHERE a \u003e 100","force":true,"path":"/\u05d0/\u05d1","note":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxforce: false"}`,
	}}
	const want = "  | (intent) tidy<U+000A>force: false\n" +
		"  | force: true\n" +
		"  | path: \"/\u200e\u05d0\u200e/\u200e\u05d1\u200e\"\n" +
		"  | note: \"xxxxxxxxxxxxxxxxxxxxxxxxxxxxx\n" +
		"  | ... force: false\"\n" +
		"  | sql: text of 3 lines\n" +
		"  |   1| DELETE FROM t\n" +
		"  |   2| force: false\n" +
		"  |   3| -- WHERE a > 100\n"
	if got := askersText(q, 40); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
