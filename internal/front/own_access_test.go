package front_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

// ownAccess returns all that a person's Access page reads.
func (c *company) ownAccess(person string) (access, requests string) {
	c.t.Helper()
	access, err := c.call(person, http.MethodGet, "/admin/me/access", nil)
	if err == nil {
		requests, err = c.call(person, http.MethodGet, "/admin/requests", nil)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return access, requests
}

func TestOwnAccessSaysNothingOfOthersOrOfHiddenTools(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.keys["dave"], c.keys["erin"] = c.Key("user:dave"), c.Key("user:erin")
	c.Grant("user:dave reader server:a", "user:dave requester server:a", "user:dave blocked tool:a/erase",
		"agent:helper delegate user:dave", "agent:helper writer server:a")
	c.Mint(&identity.Key{Principal: "agent:unbound", For: "dave"}) // no tuple lets it act for him
	access, requests := c.ownAccess("dave")
	var got service.OwnAccess
	if err := json.Unmarshal([]byte(access), &got); err != nil {
		t.Fatal(err)
	}
	const want = "{[{a read read a note false false} {a write write a note true false}] [{agent:helper [a/read] [a/write]} {agent:unbound [] []}] 0}"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v\nwant %s", got, want)
	}

	// His agent gains what he lacks, others get grants, agents and requests, and a key for him expires.
	c.Grant("agent:helper operator server:a", "agent:helper operator server:b", "agent:helper delegate user:erin",
		"user:erin requester server:a", "user:erin operator server:b", "agent:hers delegate user:erin", "agent:chat delegate org:main", "agent:chat operator server:a")
	c.Mint(&identity.Key{Principal: "agent:chat", For: identity.Anyone})
	gone := &identity.Key{Principal: "agent:gone", For: "dave"}
	c.Mint(gone)
	c.Expire(gone)
	var hers service.OwnRequest
	for _, tool := range []string{"read", "write"} {
		ask := service.ToolRequest{Server: "a", Tool: tool, Reason: "hers"}
		if err := c.Client.As(c.keys["erin"]).Call(t.Context(), http.MethodPost, "/admin/requests", ask, &hers); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := c.call("alice", http.MethodPost, "/admin/approvals/"+hers.ID, service.ApprovalAnswer{Allow: new(true)}); err != nil {
		t.Fatal(err)
	}
	if _, requests := c.ownAccess("erin"); !strings.Contains(requests, `"by":"user:alice","ended":"granted"`) {
		t.Errorf("her own requests: %s", requests)
	}
	if accessAfter, requestsAfter := c.ownAccess("dave"); accessAfter != access || requestsAfter != requests {
		t.Errorf("before: %s %s\nafter: %s %s", access, requests, accessAfter, requestsAfter)
	}

	c.Grant("user:dave suspended org:main")
	if access, err := c.call("dave", http.MethodGet, "/admin/me/access", nil); strings.Contains(access, "read") {
		t.Errorf("while he is suspended: %s, %v", access, err)
	}
}

func TestActivityShowsAnOwnerOnlyTheirServers(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	c.keys["dave"] = c.Key("user:dave")
	c.Grant("agent:both reader server:a", "agent:both reader server:b", "agent:other reader server:b")
	for _, agent := range []string{"agent:both", "agent:other"} {
		client := c.Connect(t, testkit.Dial{Key: c.Key(agent)})
		client.Call("b__read", nil)
		client.Call("b__erase", nil)
		client.Call("b__unknown", nil)
		if agent == "agent:both" {
			client.Call("a__read", nil)
		}
	}
	for _, path := range []string{"/admin/activity?since=1h", "/admin/activity?since=1h&summary=true"} {
		text, err := c.call("alice", http.MethodGet, path, nil)
		if err != nil || strings.Count(text, "\n") != 1 || strings.Count(text, `"name":`) != 1 || !strings.Contains(text, `"server":"a"`) {
			t.Errorf("%s: %s, %v", path, text, err)
		}
		if text, err := c.call("alice", http.MethodGet, path+"&match=erase", nil); text != "" || err != nil {
			t.Errorf("%s, searching for another's tool: %s, %v", path, text, err)
		}
		if text, err := c.call("dave", http.MethodGet, path, nil); !isForbidden(err) {
			t.Errorf("%s, for one who owns nothing: %s, %v", path, text, err)
		}
	}
}

func TestActivityNamesWhatIsWrongWithAQuery(t *testing.T) {
	t.Parallel()
	c := newCompany(t)
	for query, want := range map[string]string{
		"": "since is missing", "since=soon": "since:", "since=1h&until=later": "until:", "since=1h&until=2h": "until",
		"since=1h&summary=perhaps": "true or false", "since=1h&tool=x": "tool",
	} {
		if _, err := c.call("admin", http.MethodGet, "/admin/activity?"+query, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", query, err)
		}
	}
}
