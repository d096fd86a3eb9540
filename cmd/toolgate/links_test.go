package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	code        = regexp.MustCompile("`[^`\n]*`")
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

var repository = os.DirFS("../..")

func pages() (all []string) {
	for _, glob := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		found, _ := fs.Glob(repository, glob) // the globs are valid
		all = append(all, found...)
	}
	return all
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages() {
		prose := code.ReplaceAllString(fenced.ReplaceAllString(readPage(t, page), ""), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			file, anchor, _ := strings.Cut(m[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			switch _, err := fs.Stat(repository, target); {
			case err != nil:
				t.Errorf("%s links to %s, which does not exist", page, m[1])
			case anchor != "" && !slices.Contains(anchors(readPage(t, target)), anchor):
				t.Errorf("%s links to %s, but there is no such heading", page, m[1])
			}
		}
	}
}

func TestNoPageHoldsAnUnfinishedMerge(t *testing.T) {
	marker := regexp.MustCompile(`(?m)^(<{7}|>{7}) .*`)
	for _, page := range pages() {
		if line := marker.FindString(readPage(t, page)); line != "" {
			t.Errorf("%s has the line %q", page, line)
		}
	}
}

func anchors(page string) (all []string) {
	for _, m := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return all
}

func TestEachPageIsInTheIndexAndUsesRealCommands(t *testing.T) {
	index := readPage(t, "docs/README.md")
	for _, page := range pages() {
		if dir, name := filepath.Split(page); dir == "docs/" && name != "README.md" && !strings.Contains(index, "]("+name+")") {
			t.Errorf("docs/README.md does not link to %s", page)
		}
		for _, block := range fenced.FindAllStringSubmatch(readPage(t, page), -1) {
			if block[1] == "sh" {
				checkUses(t, page, block[2])
			}
		}
	}
}
