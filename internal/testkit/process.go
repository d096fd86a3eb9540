package testkit

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

// FreeAddresses returns loopback addresses at which nothing listens, for a server that cannot say which port it got, or that restarts.
// On Linux, no other program is given their ports until the test ends.
func FreeAddresses(t testing.TB, count int) (addresses []string) {
	t.Helper()
	for range count {
		socket, port, err := reservePort()
		if err != nil {
			t.Fatal(err)
		}
		if runtime.GOOS == "linux" {
			t.Cleanup(func() { syscall.Close(socket) })
		} else {
			defer syscall.Close(socket) // elsewhere it would keep the server out too
		}
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
	}
	return addresses
}

// reservePort binds a socket that never listens. Linux then refuses connections to its port and gives it to nobody who asks
// for any port, but lets a server listen there that names it and sets SO_REUSEADDR, as servers do.
func reservePort() (socket, port int, err error) {
	syscall.ForkLock.RLock() // so that no child inherits it
	defer syscall.ForkLock.RUnlock()
	if socket, err = syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0); err != nil {
		return 0, 0, err
	}
	syscall.CloseOnExec(socket)
	reuseErr := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	bindErr := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	bound, err := syscall.Getsockname(socket)
	if err := errors.Join(reuseErr, bindErr, err); err != nil {
		return 0, 0, errors.Join(err, syscall.Close(socket))
	}
	return socket, bound.(*syscall.SockaddrInet4).Port, nil
}

// Serve runs another program's server until the test ends, and waits until it listens at an address.
func Serve(t testing.TB, server *exec.Cmd, address string) {
	t.Helper()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	Eventually(t, server.Path+" listens", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
}
