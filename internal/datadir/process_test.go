package datadir

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestBuildsHaveOneOrder(t *testing.T) {
	rising := []Build{{}, {"(devel)", 5}, {"(devel)", 9}, {"v0.9.0", 8}, {"0.10.0", 1}, {"v0.10.0", 2}}
	for i, a := range rising {
		for j, b := range rising {
			if a.After(b) != (i > j) {
				t.Errorf("%v after %v is %v", a, b, a.After(b))
			}
		}
	}
}

func TestAStartOutlastsASlowLookAtTheLock(t *testing.T) {
	d := Dir(t.TempDir())
	look, err := d.lock(ownerFile, unix.LOCK_SH)
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(300*time.Millisecond, func() { look.Close() })
	owner, err := Own(d)
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Close()
	if _, err := Own(d); err == nil || !strings.Contains(err.Error(), "another toolgate") {
		t.Errorf("a second owner: %v", err)
	}
}

func TestOnlyTheHolderOfTheLockIsSignalled(t *testing.T) {
	owner, err := Own(Dir(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	defer owner.Close()
	other := exec.Command("sleep", "60")
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	for _, pid := range []int{other.Process.Pid, 0} {
		if owner.HeldBy(pid) {
			t.Fatalf("process %d holds the lock", pid)
		}
	}
	if err := owner.Terminate(Address{PID: other.Process.Pid}); err == nil || !strings.Contains(err.Error(), "left alone") {
		t.Errorf("a process without the lock: %v", err)
	}
	if err := other.Process.Kill(); err != nil || !strings.Contains(other.Wait().Error(), "killed") {
		t.Errorf("the other process had ended already: %v", err)
	}
	if !owner.HeldBy(os.Getpid()) || owner.InBackground(Address{PID: os.Getpid()}) {
		t.Error("this process holds the lock, and was not started in the background")
	}
}
