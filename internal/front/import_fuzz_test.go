package front_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/internal/server/servertest"
)

// A batch is refused and makes no store, or is stored so that all of it can be read back.
func FuzzImportBatch(f *testing.F) {
	const start, modelID = `{"from":"x","run":"y","created_at":"2024-01-01T00:00:00Z","ready":true,`, "01JABCDEFGHJKMNPQRSTVWXYZ1"
	f.Add(start + `"progress":{},"writes":[{"user":"user:a","relation":"r","object":"doc:1","condition":{"name":"c","context":{"n":1}}}],"deletes":[]}`)
	f.Add(start + `"models":{"` + modelID + `":{"schema_version":"1.1","type_definitions":[{"type":"user"}]}},"assertions":{"` + modelID + `":{"assertions":[{}]}}}`)
	serve := serveDirectly(servertest.Start(f, ""))
	f.Fuzz(func(t *testing.T, batch string) {
		id := ulid.Make().String()
		expect := func(status int, method, path, body string) {
			if got := serve(httptest.NewRequest(method, path, strings.NewReader(body))); got.Code != status {
				t.Fatalf("after %s, %s %s gives %d %s", batch, method, path, got.Code, got.Body)
			}
		}
		switch answer := serve(httptest.NewRequest(http.MethodPost, "/admin/imports/"+id, strings.NewReader(batch))); {
		case answer.Code >= http.StatusInternalServerError:
			t.Fatalf("%s gives %d %s", batch, answer.Code, answer.Body)
		case answer.Code != http.StatusOK:
			expect(http.StatusNotFound, http.MethodGet, "/stores/"+id, "")
		default:
			for _, path := range []string{"/admin/imports/" + id, "/stores/" + id, "/stores/" + id + "/authorization-models"} {
				expect(http.StatusOK, http.MethodGet, path, "")
			}
			expect(http.StatusOK, http.MethodPost, "/admin/imports/"+id+"/keys", "{}")
			expect(http.StatusNoContent, http.MethodDelete, "/stores/"+id, "")
		}
	})
}
