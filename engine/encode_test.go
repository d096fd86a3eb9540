package engine

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/tuples"
)

func TestAnEncodedGraphComesBackWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	g, want := new(Graph), mirror{}
	var last []tuples.Tuple
	for _, size := range []int{0, 1, 5000, 300} {
		add := make([]tuples.Tuple, size)
		for i := range add {
			add[i] = skewedTuple(random)
		}
		remove := tuples.Keys(last[:len(last)/2])
		g, want, last = g.Apply(add, remove), want.after(add, remove), add
		decoded, err := Decode(g.Encode())
		if err != nil {
			t.Fatal(err)
		}
		want.compare(t, decoded)
		g = decoded
	}
}

func TestADeletedTupleIsNotEncoded(t *testing.T) {
	all := facts(t, "user:0 member team:0; user:gone member team:0")
	if encoded := build(all).Apply(nil, tuples.Keys(all[1:])).Encode(); bytes.Contains(encoded, []byte("gone")) {
		t.Errorf("got %q", encoded)
	}
}

// firstEncoding must either go on meaning these tuples, or be refused by its version.
const firstEncoding = "\x01\x02" +
	"\x00\x06team:0" + "\x00\x06user:*" + "\x00\x06member" + "\x00\x00" +
	"\x01" + "\x00\x06team:1" + "\x00\x0dmember#member" + "\x00\x0a" + `"c"{"n":1}`

func TestTheEncodingKeepsItsMeaning(t *testing.T) {
	want := facts(t, "user:* member team:0; team:1#member member team:0")
	want[1].Condition = &tuples.Condition{Name: "c", Context: tuples.Context{"n": 1.0}}
	g, err := Decode([]byte(firstEncoding))
	if err != nil {
		t.Fatal(err)
	}
	mirror{}.after(want, nil).compare(t, g)
	for end := range len(firstEncoding) {
		if _, err := Decode([]byte(firstEncoding[:end])); err == nil {
			t.Errorf("the first %d bytes were taken", end)
		}
	}
	if _, err := Decode([]byte("\x02" + firstEncoding[1:])); err == nil {
		t.Error("another version was taken")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(firstEncoding))
	f.Fuzz(func(t *testing.T, data []byte) {
		if g, err := Decode(data); err == nil {
			if all := slices.Collect(g.Read(tuples.Filter{})); len(all) != g.Len() {
				t.Errorf("read %d of %d tuples", len(all), g.Len())
			}
		}
	})
}
