package service

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A client's reply holds a choice only if a plain JSON decoder finds the form accepted, with that answer.
func FuzzApprovalReply(f *testing.F) {
	f.Add(`{"action":"accept","content":{"answer":"\u0061lways"}}`)
	f.Add(`{"action":"decline","Action":"accept","content":{"answer":"always"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var reply map[string]any
		if json.Unmarshal([]byte(text), &reply) != nil {
			t.Skip()
		}
		content, _ := reply["content"].(map[string]any)
		if choice := choiceIn(jsontext.Value(text)); choice != "" && (reply["action"] != "accept" || content["answer"] != choice) {
			t.Fatalf("%s is taken for %q", text, choice)
		}
	})
}
