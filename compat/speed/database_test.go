package speed

import (
	"fmt"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/workload"
)

// BenchmarkDistance shows what it costs that each request on PostgreSQL waits for a read of the latest revision. It asks with a service's key.
func BenchmarkDistance(b *testing.B) {
	t := newTable(b, "Check, by the distance to PostgreSQL", "Connections", "Empty handler", "Same machine", "1 ms away", "Its p99", "Same machine to empty", "1 ms away to empty")
	w, database := workload.Company(), need.Postgres(b)
	link := testkit.NewLink(b, database)
	link.Delay = time.Millisecond
	near := startToolgate(b, database, "")
	s := newStore(b, near.Client, w)
	near.load(s, writeTuples(b, w, 1))
	key := near.run("key", "create", "agent:speed", "--role", "checker", "--store", s.id)
	at := func(url string) *contender {
		return asking(store{Client: &client.Client{URL: url, Token: key}, id: s.id, model: s.model}, "check", w, 1)
	}
	emptyURL, farURL := standIn(b, "empty"), startToolgate(b, link.URL, "").URL
	for _, connections := range []int{1, 8, 64} {
		empty, local, remote := at(emptyURL), at(near.URL), at(farURL)
		race(b, connections, empty, local, remote)
		agree(b, local, remote)
		t.row(fmt.Sprint(connections), perSecond(empty.rate()), perSecond(local.rate()), perSecond(remote.rate()), span(remote.p99()),
			ratio(local.rate(), empty.rate()), ratio(remote.rate(), empty.rate()))
	}
}
