// This file parses a client's message, and refuses any that a server could read differently.

package wire

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on a client's message.
const (
	// MaxDepth is how deeply it may nest.
	MaxDepth = 128
	// MaxID is the length of its id, in bytes.
	MaxID = 1024
	// MaxMembers is how many members one of the protocol's own objects may have. An [Object] of small members takes ten times their size.
	MaxMembers = 4096
)

// The gate decides on these members, so each is accepted in this case only.
var (
	envelopeNames = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramNames    = []string{"name", "arguments", "_meta", "uri", "ref", "task", "notifications", "inputResponses", "requestState"}
	refNames      = []string{"type", "name", "uri"}
	metaNames     = []string{MetaProgress, MetaVersion, MetaCapabilities, MetaClientInfo, MetaLogLevel, MetaSubscription}
)

// ParseStrict reads one message from a client. It refuses whatever an upstream could read otherwise than the gate does:
// a batch, duplicate names, bad UTF-8, trailing bytes, and names that differ only in case. The result points into data.
func ParseStrict(data []byte) (*Message, *Error) {
	if jsontext.Value(data).Kind() == '[' {
		return nil, Errorf(CodeInvalidRequest, "batches are not supported: send one message in each request")
	}
	if failure := checkLimits(data); failure != nil {
		return nil, failure
	}
	m := new(Message)
	envelope, err := readObject(data, m)
	if err != nil {
		return nil, Errorf(CodeParse, "the message is not one JSON object: %v", err)
	}
	if err = m.takeEnvelope(envelope); err == nil {
		err = checkMessage(envelope, m)
	}
	if err != nil {
		return nil, Errorf(CodeInvalidRequest, "%v", err)
	}
	return m, nil
}

// checkLimits applies [MaxDepth] to the whole message, and [MaxMembers] to each object that the gate may take apart.
// It runs before the message is parsed, and leaves syntax errors for the parser to name.
func checkLimits(data []byte) *Error {
	const deepestSplit = 4 // the depth of a response in params.inputResponses
	if len(data) <= MaxMembers*len(`"":0,`) && bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= MaxDepth {
		return nil // it is too short, and has too few brackets, to pass either limit
	}
	r := NewReader(data, Lenient)
	defer r.Release()
	for {
		if _, err := r.ReadToken(); err != nil {
			return nil
		}
		depth := r.StackDepth()
		if depth > MaxDepth {
			return Errorf(CodeInvalidRequest, "the message nests more than %d levels deep", MaxDepth)
		}
		// The decoder counts names and values alike, so this is the name of the first member too many.
		if kind, read := r.StackIndex(depth); kind != '{' || read != 2*MaxMembers+1 || depth > deepestSplit {
			continue
		}
		if !jsontext.Pointer("/params/arguments").Contains(r.StackPointer().Parent()) {
			return Errorf(CodeInvalidRequest, "outside its arguments, the message has an object of more than %d members", MaxMembers)
		}
	}
}

func checkMessage(envelope Object, m *Message) error {
	if id := envelope.Get("id"); id != nil && (id.Kind() != '"' && id.Kind() != '0' || len(id) > MaxID) {
		return fmt.Errorf("an id is a string or a number, of at most %d bytes", MaxID)
	}
	if err := envelope.CheckFolds(envelopeNames...); err != nil {
		return err
	}
	if err := m.Params.CheckFolds(paramNames...); err != nil {
		return err
	}
	if err := m.Params.Object("ref").CheckFolds(refNames...); err != nil {
		return err
	}
	return m.Params.Object("_meta").CheckFolds(metaNames...)
}

// CheckFolds refuses a name that differs only in case from another of the object's, or from a known one.
// Go's encoding/json, for one, reads {"path":1,"PATH":2} as a path of 2.
func (o Object) CheckFolds(known ...string) error {
	// Comparing every pair is quicker than hashing for the few names of an ordinary object.
	const few = 16
	if len(o) > few {
		return o.checkManyFolds(known)
	}
	for i, member := range o {
		for _, name := range known {
			if name != member.Name && strings.EqualFold(name, member.Name) {
				return foldError(member.Name, name)
			}
		}
		for _, earlier := range o[:i] {
			if strings.EqualFold(earlier.Name, member.Name) {
				return foldError(member.Name, earlier.Name)
			}
		}
	}
	return nil
}

func (o Object) checkManyFolds(known []string) error {
	spelling := make(map[string]string, len(o))
	for _, member := range o {
		folded := Fold(member.Name)
		if earlier, ok := spelling[folded]; ok {
			return foldError(member.Name, earlier)
		}
		spelling[folded] = member.Name
	}
	for _, name := range known {
		if used, ok := spelling[Fold(name)]; ok && used != name {
			return foldError(used, name)
		}
	}
	return nil
}

func foldError(name, other string) error {
	return fmt.Errorf("%.64q differs from %.64q only in case, and a server could take one for the other", name, other)
}

// Fold returns the same text for all names that are equal by [strings.EqualFold], which is how encoding/json matches them.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		// SimpleFold returns a letter's cases in rising order, and then the smallest, which stands for all.
		for {
			next := unicode.SimpleFold(r)
			if next <= r {
				return next
			}
			r = next
		}
	}, name)
}
