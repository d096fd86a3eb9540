package headroom

import "testing"

func TestOnlyLargeMessagesNarrowTheCollectorsHeadroom(t *testing.T) {
	for _, c := range []struct {
		liveMiB, messagesMiB int64
		want                 int
	}{{0, 0, 100}, {40, 0, 100}, {1000, 0, 100}, {1000, 40, 88}, {64, 40, 50}, {400, 120, 25}} {
		if got := gcPercent(c.liveMiB<<20, c.messagesMiB<<20); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
