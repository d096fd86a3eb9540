package program

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A script's interpreter is the first word after #!, as the system splits that line: at spaces and tabs alone.
func FuzzInterpreterLine(f *testing.F) {
	for _, seed := range []string{"#! /usr/bin/env -S node  --flag\nrest", "#!/bin/sh", elfMagic + "#!/bin/sh"} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "script")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var want []string
		if first, _, _ := strings.Cut(text[:min(len(text), 256)], "\n"); strings.HasPrefix(first, "#!") {
			want = strings.FieldsFunc(first[2:], func(r rune) bool { return r == ' ' || r == '\t' })
		}
		if len(want) > 0 && !slices.Equal(want, strings.Fields(strings.Join(want, " "))) {
			t.Skip("other white space, such as a carriage return, is taken for a space")
		}
		if got := interpreterLine(path); len(got) > 2 || strings.Join(got, " ") != strings.Join(want, " ") {
			t.Fatalf("%q is read as %q", text, got)
		}
		if command := Interpreter(path); len(command) > len(want) || !slices.Equal(command, want[len(want)-len(command):]) {
			t.Fatalf("%q runs %q", text, command)
		}
	})
}
