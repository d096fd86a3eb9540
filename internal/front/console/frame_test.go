package console_test

import "testing"

func TestALoginWithAKey(t *testing.T) {
	t.Parallel()
	k, _ := startCompany(t, "")
	p, b := startProxy(t, k.Admin), newBrowser(t)
	b.logIn(p.URL, k.Key("user:alice"))
	b.click("#logout", "")
	b.sees("h1", "Log in")
	b.look("login")
}
