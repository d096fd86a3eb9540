package relay

import (
	"io"
	"os"
	"runtime"
	"syscall"
)

// OnOneThread prepares a process that only relays, and returns its standard input. Call restore before the process ends.
//
// A message passes through several goroutines, and waking another thread for each takes longer than their work.
// One thread can run them all only if it never blocks in a read, so the input is made non-blocking.
func OnOneThread() (stdin io.Reader, restore func()) {
	if !mayPollStdin() || syscall.SetNonblock(syscall.Stdin, true) != nil {
		return os.Stdin, func() {}
	}
	runtime.GOMAXPROCS(1)
	polled := os.NewFile(uintptr(syscall.Stdin), os.Stdin.Name())
	return polled, func() {
		_ = syscall.SetNonblock(syscall.Stdin, false) // for a program that reads on from the same pipe
		runtime.KeepAlive(polled)                     // collecting it would close the descriptor
	}
}

// mayPollStdin is false for a terminal, and for a socket that is an output too, since their other users expect them to block.
// It is also false outside Linux, where polling may miss the end of a named pipe.
func mayPollStdin() bool {
	in, err := os.Stdin.Stat()
	out, _ := os.Stdout.Stat() // nil is the same as no file
	log, _ := os.Stderr.Stat()
	return runtime.GOOS == "linux" && err == nil && in.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 && !os.SameFile(in, out) && !os.SameFile(in, log)
}
