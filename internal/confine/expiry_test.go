package confine_test

import (
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/tuples"
)

func TestAChildEndsWithAGrantThatGotItsExpiryAfterTheStart(t *testing.T) {
	t.Parallel()
	r := start(t, "sandbox: true", "a/file", "b/file")
	const lasting = "agent:a reader DIR/b"
	r.grant("agent:a writer DIR/a", lasting)
	contains(t, r.caller("agent:a").during("touch a/running; sleep 40; cat b/file", r.dir+"/a", func() {
		expiring := servertest.Tuples(r.inDir([]string{lasting})...)[0]
		expiring.Condition = tuples.Until(time.Now().Add(2 * time.Second))
		r.Write(expiring)
	}), "lost access", "!text of b")
}
