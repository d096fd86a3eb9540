package front_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/tuples"
)

func TestAnOwnerListsTheGrantsOnTheirServer(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	const owns, timed, block, path = "user:olga owner server:own", "agent:x reader server:own", "agent:x blocked tool:own/drop", "agent:x reader resource:own/My%20Files"
	k.Grant(path, block, owns, "server:own reads tool:own/drop", "agent:x reader server:own-other", "agent:x grantee tool:own-other/drop")
	k.Write(tuples.Tuple{Key: servertest.Tuples(timed)[0].Key, Condition: tuples.Until(time.Now().Add(-time.Hour))})
	olga := k.Client.As(k.Key("user:olga"))
	for query, want := range map[string][]string{
		"": {owns, timed, block, path}, "offset=3": {path}, "offset=900": {owns, timed, block, path}, "search=other": nil,
		"only=grants": {owns, timed, path}, "only=blocks": {block}, "only=timed": {timed}, "search=AGENT+files": {path},
	} {
		var page service.GrantsPage
		err := olga.Call(t.Context(), http.MethodGet, "/admin/servers/own/grants?"+query, nil, &page)
		var got []string
		for _, g := range page.Grants {
			if got = append(got, g.String()); g.Block != (g.String() == block) || g.Expired != (g.String() == timed) || g.Sources[0].By != "test" {
				t.Errorf("%s: %+v", query, g)
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", query, got, err)
		}
	}
	for request, want := range map[string]string{"own-other/grants": "user:olga", "own/grants?only=x": "use grants, blocks or timed", "own/grants?offset=-1": "0 or more", "own/grants?offset=x": "whole number"} {
		if err := olga.Call(t.Context(), http.MethodGet, "/admin/servers/"+request, nil, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", request, err)
		}
	}
}

func TestAPlanRefusesTheNamesThatAWriteWould(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	for object, want := range map[string]string{"resource:fs/a//b": "the gate spells", "resource:fs/a/*": "holds a glob"} {
		proposal := review.Proposal{Write: servertest.Tuples("agent:x blocked " + object)}
		if err := k.Client.Call(t.Context(), http.MethodPost, "/admin/plan", proposal, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", object, err)
		}
	}
}
