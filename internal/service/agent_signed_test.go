package service

import (
	"bytes"
	"testing"

	"github.com/toolgate/toolgate/internal/upstream"
)

// A session's id gives back what was signed, only as it was written, and only to the same holder for the same purpose.
func FuzzSignedText(f *testing.F) {
	f.Add([]byte(`{"n":"a"}`), "agent:a", "user:b", "session", "")
	f.Add([]byte{}, `agent:a" "user:b`, "", "session", "=")
	s, holder := &Service{signingKey: []byte("key")}, Holder{Owner: upstream.Owner{Principal: "agent:a", User: "user:b"}}
	f.Fuzz(func(t *testing.T, data []byte, principal, user, purpose, added string) {
		signed, other := s.Sign(holder, "session", data), Holder{Owner: upstream.Owner{Principal: principal, User: user}}
		want := other == holder && purpose == "session" && added == ""
		for _, text := range []string{signed + added, added + signed} {
			if got, ok := s.Verify(other, purpose, text); ok != want || ok && !bytes.Equal(got, data) {
				t.Fatalf("%q gives %q, %t", text, got, ok)
			}
		}
	})
}
