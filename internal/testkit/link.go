package testkit

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A Link is the network between a server and its PostgreSQL, for a test to break.
type Link struct {
	// URL reaches the database through the link.
	URL string
	// Delay, if it is set before the first connection, is added to each round trip.
	Delay time.Duration

	mu    sync.Mutex
	down  bool
	trap  []byte
	conns map[net.Conn]bool
	// silenceAt is the text at which the link falls silent. While it is silent, silence is a channel that closes at the end.
	silenceAt []byte
	silence   chan struct{}
}

// NewLink returns a working link to a database URL that has a host and a port.
func NewLink(t testing.TB, database string) *Link {
	t.Helper()
	address, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	target := address.Host
	address.Host = listener.Addr().String()
	l := &Link{URL: address.String(), conns: map[net.Conn]bool{}}
	t.Cleanup(func() { listener.Close(); l.Mend(); l.Cut() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client, target)
		}
	}()
	return l
}

func (l *Link) carry(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	l.mu.Lock()
	down := l.down
	l.conns[client] = true
	l.mu.Unlock()
	if down {
		return
	}
	go func() {
		_, _ = io.Copy(wire{l, client}, server)
		l.awaitMend() // silence also hides that the server has closed
		client.Close()
	}()
	for buffer := make([]byte, 32<<10); ; {
		n, err := client.Read(buffer)
		pause(l.Delay)
		if l.springs(buffer[:n]) {
			client.Close()
		}
		if _, failed := (wire{l, server}).Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

// pause is time.Sleep to within microseconds. Go's timers can be a millisecond late.
func pause(d time.Duration) {
	for end := time.Now().Add(d); d > 0; d = time.Until(end) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(int64(d)))) // a signal ends it early
	}
}

// A wire is one direction of a connection. It holds its bytes back while the link is silent.
type wire struct {
	link *Link
	to   net.Conn
}

func (w wire) Write(p []byte) (int, error) {
	w.link.awaitMend()
	n, err := w.to.Write(p[:w.link.audible(p)])
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := w.Write(p[n:])
	return n + rest, err
}

// audible returns how many of the bytes pass before the link falls silent.
func (l *Link) audible(sent []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := bytes.Index(sent, l.silenceAt)
	if l.silenceAt == nil || at < 0 {
		return len(sent)
	}
	l.silenceAt, l.silence = nil, make(chan struct{})
	return at
}

func (l *Link) awaitMend() {
	l.mu.Lock()
	silence := l.silence
	l.mu.Unlock()
	if silence != nil {
		<-silence
	}
}

// FallSilentAt carries bytes up to the text. From there until [Link.Mend], no connection carries anything, and none is closed.
func (l *Link) FallSilentAt(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silenceAt = []byte(text)
}

// Silent reports whether the link has fallen silent.
func (l *Link) Silent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.silence != nil
}

func (l *Link) springs(sent []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trap == nil || !bytes.Contains(sent, l.trap) {
		return false
	}
	l.trap = nil
	return true
}

// LoseAnswerTo delivers the next statement that holds the text, but cuts its connection before the answer.
func (l *Link) LoseAnswerTo(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trap = []byte(text)
}

// Cut breaks every connection, and each new one until [Link.Mend].
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for conn := range l.conns {
		conn.Close()
	}
	clear(l.conns)
}

// Mend lets new connections through, and delivers what silence held back.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
	if l.silence != nil {
		close(l.silence)
		l.silence = nil
	}
}
