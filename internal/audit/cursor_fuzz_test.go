package audit

import (
	"maps"
	"testing"
)

func FuzzCursorReadsBack(f *testing.F) {
	f.Add("v1.1798000000000000.0123456789ab-7.ba9876543210-0")
	f.Add(CursorStart)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parseCursor(text)
		if err != nil {
			return
		}
		if again, err := parseCursor(c.String()); err != nil || !again.complete.Equal(c.complete) || !maps.Equal(again.seen, c.seen) {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, c, again, err)
		}
	})
}
