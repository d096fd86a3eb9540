package disk

import (
	"path/filepath"
	"syscall"
	"testing"
)

func TestUnlockDoesNotWaitForAChildThatHasTheFileOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		file, err := Lock(path, syscall.LOCK_EX|syscall.LOCK_NB)
		if err != nil {
			t.Fatal(err)
		}
		inherited, err := syscall.Dup(int(file.Fd())) // as a child has it until its exec
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { syscall.Close(inherited) })
		if err := Unlock(file); err != nil {
			t.Fatal(err)
		}
	}
}
