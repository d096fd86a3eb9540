package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestABodyMayBeSlowButMustMove(t *testing.T) {
	t.Parallel()
	const timeout, pause, piece = 3 * time.Second, 250 * time.Millisecond, 64 << 10
	c, err := config.Load(testkit.WriteFile(t, t.TempDir(), "toolgate.yaml", "listen: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	s, err := server.Start(t.Context(), server.Options{Config: c, Log: slog.New(slog.DiscardHandler), ClientTimeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Shutdown(context.Background()) })

	// send posts a body, in parts of a size that are a pause apart. It returns the response's status.
	send := func(url, body string, size int) (int, error) {
		host, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
		conn, err := net.Dial("tcp", host)
		if err != nil {
			return 0, err
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n",
			path, host, s.AdminToken, len(body))
		go func() {
			for rest := strings.NewReader(body); ; time.Sleep(pause) {
				if _, err := io.CopyN(conn, rest, int64(size)); err != nil {
					return
				}
			}
		}()
		_ = conn.SetReadDeadline(time.Now().Add(10 * timeout))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	// Even at a piece for each pause, the large body takes longer than the timeout.
	small, large := strings.Repeat(" ", 200), strings.Repeat(" ", 15*piece)+`{"source":"s","allow_empty":true}`
	var sending sync.WaitGroup
	for _, c := range []struct {
		url, body  string
		size, want int
	}{
		{s.Admin + "/admin/keys", small, 1, http.StatusRequestTimeout},
		{s.Admin + "/stores", large, 1, http.StatusRequestTimeout},
		{s.Admin + "/admin/tuples/apply", large, piece / 64, http.StatusRequestTimeout},
		{s.Admin + "/admin/restore", large, 1, http.StatusRequestTimeout},
		{s.Admin + "/console/login", small, 1, http.StatusUnauthorized},
		{s.Gate + "/oauth/callback", small, 1, http.StatusForbidden},
		{s.Gate + "/oauth/login/wiki", small, 1, http.StatusForbidden},
		{s.Admin + "/admin/tuples/apply", large, piece, http.StatusOK},
	} {
		sending.Go(func() {
			if status, err := send(c.url, c.body, c.size); status != c.want {
				t.Errorf("%s, %d bytes at a time: %d, %v; want %d", c.url, c.size, status, err, c.want)
			}
		})
	}
	sending.Wait()
}
