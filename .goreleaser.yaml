# Static binaries for Linux and macOS. `goreleaser release --snapshot --clean` builds the archives into dist/.
version: 2
project_name: toolgate

builds:
  - main: ./cmd/toolgate
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files:
      [README.md, CHANGELOG.md, CONTRIBUTING.md, SECURITY.md, docs/*, config/*.schema.json,
       deploy/apparmor/toolgate, deploy/nginx.conf, deploy/alerts.yaml, deploy/helm,
       {src: internal/front/console/page/preact/LICENSE, dst: licenses/preact.txt}]

checksum:
  name_template: checksums.txt

changelog:
  disable: true
