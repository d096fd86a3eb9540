package console

import (
	"html/template"
	"net/http"
	"strings"

	"github.com/toolgate/toolgate/internal/identity"
)

// The cause is in the page and not in an address, so nobody can send a link that makes the console say their words.
var failedPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Not logged in · toolgate</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="style.css">
<header><span class="brand"><img src="icon.svg" alt="" width="22" height="22">toolgate</span></header>
<main><section class="card login stack">
<h1>Not logged in</h1>
<p class="notice bad" role="alert">Company login failed: {{.}}</p>
<a class="button primary" href="./#login">Back to the console</a>
</section></main>
</html>
`))

// loginFailed tells a browser why its company login failed. It does not speak of a key, since the person gave none.
func loginFailed(w http.ResponseWriter, status int, cause string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_ = failedPage.Execute(w, strings.TrimPrefix(cause, identity.ErrUnknown.Error()+": ")) // the browser has gone
}
