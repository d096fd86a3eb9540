package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/testkit"
)

// A screen is a pseudo-terminal on which `toolgate approval watch` runs.
type screen struct {
	t              *testing.T
	process        *exec.Cmd
	keys, terminal *os.File
	mu             sync.Mutex
	unread         string
	// cuedKey is pressed once cue is printed.
	cue, cuedKey string
}

func check[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startWatch(t *testing.T, process *exec.Cmd) *screen {
	s := &screen{t: t, process: process, keys: check(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))}
	check(0, unix.IoctlSetPointerInt(int(s.keys.Fd()), unix.TIOCSPTLCK, 0))
	s.terminal = check(os.OpenFile(fmt.Sprint("/dev/pts/", check(unix.IoctlGetInt(int(s.keys.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	process.Stdin, process.Stdout, process.Stderr = s.terminal, s.terminal, s.terminal
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(0, process.Start())
	t.Cleanup(func() {
		_ = process.Process.Kill() // it may have ended
		_ = process.Wait()
		s.terminal.Close()
		s.keys.Close()
	})
	go func() { _, _ = io.Copy(s, s.keys) }() // until the terminal closes
	s.expect("Watching")
	return s
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread += string(p)
	if s.cue != "" && strings.Contains(s.unread, s.cue) {
		s.cue = ""
		s.press(s.cuedKey)
	}
	return len(p), nil
}

// pressAt presses a key once a text is printed, before the screen takes any more. A long text that follows is then still being printed.
func (s *screen) pressAt(text, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cue, s.cuedKey = text, key
}

// expect waits for a pattern, and returns what was printed up to its end, and then its groups.
func (s *screen) expect(pattern string) (match []string) {
	s.t.Helper()
	upTo := regexp.MustCompile(`(?s)^.*?` + pattern)
	testkit.Eventually(s.t, "the screen shows "+pattern, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if match = upTo.FindStringSubmatch(s.unread); match != nil {
			s.unread = s.unread[len(match[0]):]
		}
		return match != nil
	})
	return match
}

func (s *screen) prompt() (id string) { return s.expect(`Answer (\w+) \[[^]]*\]: `)[1] }

func (s *screen) press(keys string) { check(s.keys.WriteString(keys)) }

// A watchedGate has an owner, alice, and an agent that may ask for anything.
type watchedGate struct {
	*servertest.Kit
	t                  *testing.T
	file, alice, agent string
}

func startWatchedGate(t *testing.T) *watchedGate {
	t.Parallel()
	g := &watchedGate{t: t, Kit: servertest.Start(t, "approvals: {hold: 1ms}\nservers: {notes: {command: notes-server}}")}
	g.file = testkit.WriteFile(t, t.TempDir(), "toolgate.yaml", fmt.Sprintf("listen: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0\ndata_dir: %q", g.Service.Setup().Config.DataDir))
	g.Grant("user:alice owner server:notes", "agent:ci requester server:notes")
	g.alice, g.agent = g.Key("user:alice"), g.Key("agent:ci")
	return g
}

func (g *watchedGate) command(key string, args ...string) *exec.Cmd {
	command := exec.Command("toolgate", append(args, "--config", g.file)...)
	command.Env = append(os.Environ(), "TOOLGATE_KEY="+key)
	return command
}

func (g *watchedGate) ask(tool, text string) {
	if out, _ := g.command(g.agent, "call", "notes/"+tool, "--args", fmt.Sprintf(`{"text": %q}`, text)).CombinedOutput(); !strings.Contains(string(out), "is pending") {
		g.t.Fatalf("the call was not held: %s", out)
	}
}

func TestWatchTakesOnlyAKeyPressedAtThePrompt(t *testing.T) {
	g := startWatchedGate(t)
	g.ask("erase", "first")
	g.ask("write", strings.Repeat("long ", 8000)) // more than a terminal buffers
	s := startWatch(t, g.command(g.alice, "approval", "watch"))
	s.expect("\a.*notes/erase")
	first := s.prompt()
	for _, input := range []string{"\x1b[D", "always", "\x1b[200~a\x1b[201~", "y"} {
		if s.press(input); s.prompt() != first {
			t.Fatalf("%q answered", input)
		}
	}

	// A key that was meant for the first question does not answer the one that replaces it.
	s.pressAt(first+" no longer waits", "a")
	check(0, g.Client.As(g.alice).Call(t.Context(), http.MethodPost, approvalPath(first), service.ApprovalAnswer{Allow: new(false)}, nil))
	s.expect(first + " no longer waits. Denied by user:alice")
	shown := s.expect(`Answer (\w+) \[d deny, o once, h hour, a always, s skip, q quit\]: `)
	lines := strings.Split(shown[0], "\r\n")
	if last := strings.Join(lines[len(lines)-10:], "\n"); !strings.Contains(last, "agent:ci asks to call tool:notes/write") || !strings.Contains(last, "may call tool:notes/write") {
		t.Errorf("the question is not at the prompt:\n%s", last)
	}
	for _, line := range lines {
		if strings.Contains(line, "long long") && (!strings.HasPrefix(line, "  | ") || len(line) > 80) {
			t.Fatalf("the agent's text leaves its margin: %q", line)
		}
	}
	s.press("h")
	s.expect("allowed " + shown[1] + `[^\n]*\nwrote [^\n]*tool:notes/write[^\n]*20\d\d-`)
	s.press("q")
	check(0, s.process.Wait())
}

func TestWatchOutlastsARestartAndRestoresTheTerminal(t *testing.T) {
	g := startWatchedGate(t)
	s := startWatch(t, g.command(g.alice, "approval", "watch"))
	g.ask("erase", "first")
	first := s.prompt()
	g.Stop()
	s.expect("Still trying")
	g.Launch()
	<-g.Service.Ready()
	if s.expect("The gate is back"); s.prompt() != first {
		t.Fatal("another request is shown")
	}
	s.press("s")
	g.ask("write", "second")
	second := s.prompt()
	s.press("d")
	s.expect("denied " + second + ": tool:notes/write")

	other := startWatch(t, g.command(g.alice, "approval", "watch"))
	s.press("\x03")
	check(0, other.process.Process.Signal(syscall.SIGTERM))
	for _, s := range []*screen{s, other} {
		s.expect(regexp.QuoteMeta(stopMarkingPastes))
		check(0, s.process.Wait())
		if settings := check(unix.IoctlGetTermios(int(s.keys.Fd()), getTermios)); settings.Lflag&unix.ECHO == 0 || settings.Lflag&unix.ICANON == 0 {
			t.Error("the terminal is not restored")
		}
	}
}
