package upstream_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
)

func TestCatalogIsReadWholeAndFollowed(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		c.Shared = true
		r := open(t, c).watch()
		equal(t, r.Status().Error, "")
		equal(t, r.Modern(), strings.Contains(t.Name(), "modern"))
		contains(t, t.Name(), r.Status().Transport)
		equal(t, r.names(catalog.Tools), "add echo elicit hang hangs report swap touch")
		testkit.Eventually(t, "the other lists are declared", func() bool { return r.names(catalog.Prompts)+" "+r.names(catalog.Resources) == "greet a" })
		testkit.Eventually(t, "the new tool is declared", func() bool {
			r.text(tool(alice, "add", "zebra")) // the server announces it each time, and the gate's stream may open late
			return strings.HasSuffix(r.names(catalog.Tools), "zebra")
		})
	}, legacyWays, modernWays)
}

func TestJunkIsSkippedAndARepeatedCursorEndsTheWalk(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		equal(t, open(t, c).watch().names(catalog.Tools), "one two three")
	}, rawWays)
}

func TestCallersWithOneTokenGetTheirOwnProgress(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		c.Shared = true
		r := open(t, c)
		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				name, peer := fmt.Sprintf("caller %d.", i), new(transcript)
				call := tool(upstream.Owner{Principal: name}, "report", name)
				call.Peer = peer
				equal(t, r.text(call), name)
				contains(t, peer.String(), `"progressToken":9007199254740993`, name)
				equal(t, strings.Count(peer.String(), "\n"), 1)
			})
		}
		callers.Wait()
	}, legacyWays, modernWays)
}

// A quitter is a caller that gives its call up when it is asked something.
type quitter struct {
	transcript
	quit context.CancelFunc
}

func (q *quitter) Ask(ctx context.Context, _ *wire.Message) (*wire.Message, error) {
	q.quit()
	return nil, ctx.Err()
}

func TestACallThatIsGivenUpAtAQuestionEndsAsCancelled(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		r := open(t, c)
		for range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			call := tool(alice, "elicit", "")
			call.Peer, call.Client.Capabilities = &quitter{quit: cancel}, jsontext.Value(`{"elicitation":{}}`)
			if response, err := r.Call(ctx, call); !errors.Is(err, context.Canceled) {
				t.Fatalf("got %+v, %v", response, err)
			}
		}
	}, legacyWays)
}

func TestLogsArriveAtTheCallersLevel(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		r := open(t, c)
		for _, level := range []string{"debug", "warning"} {
			call, peer := tool(alice, "report", "trouble"), new(transcript)
			call.Peer, call.Client.LogLevel = peer, level
			r.text(call)
			contains(t, peer.String(), `"data":"trouble"`)
			equal(t, strings.Contains(peer.String(), "detail"), level == "debug")
		}
	}, legacyWays, modernWays)
}

func TestOwnersShareStateOnlyIfTheServerIsShared(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		r := open(t, c)
		r.text(tool(alice, "swap", "secret"))
		equal(t, r.text(tool(bob, "swap", "")), "<nil>")
		equal(t, r.text(tool(alice, "swap", "")), "secret")

		c.Shared = true
		r = open(t, c)
		r.text(tool(alice, "swap", "common"))
		equal(t, r.text(tool(bob, "swap", "")), "common")
	}, legacyWays, ways{"modern stdio": modernWays["modern stdio"]})
}

func TestAStatelessServerNeedsNoSessionPerOwner(t *testing.T) {
	t.Parallel()
	c := modernWays["modern http"](t)
	c.MaxSessions = 1
	r := open(t, c).watch()
	for i := range 5 {
		equal(t, r.text(tool(upstream.Owner{Principal: fmt.Sprint(i)}, "echo", "hi")), "hi")
	}
	equal(t, r.Status().Sessions, 1)
}

func eliciting(owner upstream.Owner, action string) (*upstream.Request, *transcript) {
	call, peer := tool(owner, "elicit", "question for "+owner.User), &transcript{answer: `{"action":"` + action + `"}`}
	call.Peer, call.Client.Capabilities = peer, jsontext.Value(`{"elicitation":{}}`)
	return call, peer
}

func TestAServersRequestReachesItsCaller(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		r := open(t, c)
		var callers sync.WaitGroup
		for owner, action := range map[upstream.Owner]string{alice: "decline", bob: "cancel"} {
			callers.Go(func() {
				call, peer := eliciting(owner, action)
				equal(t, r.text(call), action)
				contains(t, peer.String(), "question for "+owner.User)
			})
		}
		callers.Wait()
		contains(t, r.text(tool(alice, "elicit", "")), "does not support")
	}, legacyWays)
}

// hang starts a call that runs until the returned function gives it up.
func (r *rig) hang(call *upstream.Request) (giveUp func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = r.Call(ctx, call)
	}()
	probe := tool(call.Owner, "hangs", "")
	probe.Client = call.Client
	testkit.Eventually(r.t, "the call runs", func() bool { return strings.HasPrefix(r.text(probe), "1 began") })
	return func() {
		cancel()
		<-done
	}
}

func TestWhatCannotBeAttributedToOneCallerIsRefusedOrDropped(t *testing.T) {
	t.Parallel()
	c := child("legacy")
	c.Shared = true
	r := open(t, c)
	call, peer := eliciting(alice, "decline")
	equal(t, r.text(call), "decline")

	bobs, bobsPeer := eliciting(bob, "accept")
	bobs.Params, bobs.Client.LogLevel = tool(bob, "hang", "").Params, "debug"
	giveUp := r.hang(bobs)
	contains(t, r.text(call), "cannot be tied")
	giveUp()
	contains(t, r.text(call), "cannot be tied") // bob's call may still be running

	logging := tool(alice, "report", "private")
	logging.Peer, logging.Client.LogLevel = peer, "debug"
	r.text(logging)
	contains(t, peer.String(), wire.Progress, "!"+wire.Log)
	equal(t, bobsPeer.String(), "")
}

func TestALogCannotEscapeARequestsFilterThroughAnotherCall(t *testing.T) {
	t.Parallel()
	r := open(t, child("legacy"))
	masked, plain := tool(alice, "hang", ""), tool(alice, "report", "text")
	masked.Filter = "hang"
	masked.Peer, plain.Peer = new(transcript), new(transcript)
	masked.Client.LogLevel, plain.Client.LogLevel = "error", "error"
	giveUp := r.hang(masked)
	r.text(plain)
	giveUp()
	r.text(plain)
	equal(t, strings.Count(fmt.Sprint(masked.Peer), wire.Log), 1)
	contains(t, fmt.Sprint(plain.Peer), "!"+wire.Log)
}

func TestATimeoutOrALeavingCallerCancelsUpstream(t *testing.T) {
	t.Parallel()
	all := maps.Clone(legacyWays)
	maps.Copy(all, modernWays)
	together(t, all, func(t *testing.T, way func(*testing.T) config.Server) {
		c := way(t)
		c.Timeout = 4 * time.Second // a call must reach the server within it
		r := open(t, c)
		testkit.Eventually(t, "the session is up", func() bool { return r.text(tool(alice, "echo", "up")) == "up" })
		r.hang(tool(alice, "hang", ""))()
		if _, err := r.Call(t.Context(), tool(alice, "hang", "")); !errors.Is(err, upstream.ErrTimeout) {
			t.Errorf("got %v, want a timeout", err)
		}
		testkit.Eventually(t, "both are cancelled", func() bool { return r.text(tool(alice, "hangs", "")) == "2 began, 2 cancelled" })
	})
}

func TestACallOutlastsTheIdleTimeoutAndADrain(t *testing.T) {
	t.Parallel()
	c := child("legacy")
	c.IdleTimeout, c.Timeout = 200*time.Millisecond, never
	r := open(t, c)
	call, _ := eliciting(alice, "decline")
	drained := make(chan struct{})
	call.Peer = slowPeer{call.Peer, func() {
		time.Sleep(3 * c.IdleTimeout)
		go func() {
			r.Drain()
			close(drained)
		}()
		testkit.Eventually(t, "the drain begins", func() bool { return r.Status().Sessions == 0 })
	}}
	equal(t, r.text(call), "decline")
	<-drained
	contains(t, r.text(tool(alice, "echo", "")), "failed")
}

type slowPeer struct {
	upstream.Peer
	first func()
}

func (p slowPeer) Ask(ctx context.Context, m *wire.Message) (*wire.Message, error) {
	p.first()
	return p.Peer.Ask(ctx, m)
}

func TestPayloadsKeepTheirBytes(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		const params = `{"name":"params","arguments":{"n":9007199254740993, "f":1.10,"s":"\u00e9<"},"unknown":[1e400],"_meta":{"n":9007199254740993}}`
		response, err := open(t, c).Call(t.Context(), request(alice, params))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, string(response.Result), params)
	}, rawWays)
}

func TestALargeResultArrivesWholeAndOnePastTheLimitFailsAlone(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		r := open(t, c)
		large := func(name string, size int) *upstream.Request {
			return request(alice, fmt.Sprintf(`{"name":%q,"arguments":{"size":%d}}`, name, size))
		}
		for _, name := range []string{"large", "large, id first"} {
			if _, err := r.Call(t.Context(), large(name, wire.MaxMessage)); !errors.Is(err, upstream.ErrTooLarge) {
				t.Errorf("%s: got %v, want ErrTooLarge", name, err)
			}
		}
		contains(t, r.text(large("broken", 0)), "not valid JSON-RPC")
		equal(t, len(r.text(large("large", 5<<20))), 5<<20)
		equal(t, len(r.text(request(alice, `{"name":"params","text":"`+strings.Repeat("y", 1<<20)+`"}`))), 1<<20)
		equal(t, r.Status().Sessions, 1)
	}, rawWays)
}

func TestUpdatesReachOnlyTheirSubscribers(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		c.Shared = true
		r := open(t, c)
		listen := func(ctx context.Context, owner upstream.Owner, uri string) *transcript {
			heard := new(transcript)
			if err := r.Listen(ctx, owner, upstream.Client{}, []string{uri}, heard.Notify); err != nil {
				t.Fatal(err)
			}
			return heard
		}
		ctx, leave := context.WithCancel(t.Context())
		left := listen(ctx, bob, "note://a")
		a, b := listen(t.Context(), alice, "note://a"), listen(t.Context(), bob, "note://b")
		leave()
		testkit.Eventually(t, "the update arrives", func() bool {
			r.text(tool(alice, "touch", "note://a"))
			return a.String() != ""
		})
		contains(t, a.String(), wire.ResourceUpdated+` {"uri":"note://a"}`)
		equal(t, b.String()+left.String(), "")
	}, legacyWays, modernWays)
}
