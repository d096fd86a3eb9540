// Package term writes for people at a terminal. Pass whatever a user or an upstream wrote through [Text].
package term

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text returns s on one line, with whatever could steer a terminal or hide from a reader spelt as an escape.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, Hidden) {
		return s
	}
	var text strings.Builder
	for _, r := range s {
		if Hidden(r) {
			text.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}

// Lines is [Text] that keeps line breaks.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

// Hidden reports whether a character steers a terminal, shows as nothing, or passes for a space.
func Hidden(r rune) bool {
	const blankBraille = '\u2800'
	return !unicode.IsPrint(r) || r > unicode.MaxASCII && (r == blankBraille || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector))
}

var rightToLeft = regexp.MustCompile(`[\x{590}-\x{8ff}\x{fb1d}-\x{fdff}\x{fe70}-\x{fefc}\x{10800}-\x{10fff}\x{1e800}-\x{1efff}]+`)

// InOrder puts left-to-right marks around each right-to-left word, so that a terminal does not swap the parts of a path. Apply it after [Text].
func InOrder(s string) string { return rightToLeft.ReplaceAllString(s, "\u200e${0}\u200e") }

var bareWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Command returns a line that a POSIX shell reads as exactly these words.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !bareWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// A Color is an ANSI style.
type Color string

// The styles in use.
const (
	Red    Color = "31;1"
	Green  Color = "32;1"
	Yellow Color = "33"
	Dim    Color = "2"
)

// On returns s in this style if w is a terminal that wants colour.
func (c Color) On(w io.Writer, s string) string {
	if os.Getenv("NO_COLOR") != "" || !Is(w) {
		return s
	}
	return "\x1b[" + string(c) + "m" + s + "\x1b[0m"
}

// maxAligned is how many bytes of a table are aligned together.
const maxAligned = 1 << 20

// A Table aligns rows of text. A very long one is written in parts, each aligned by itself, so that it is never held whole.
type Table struct {
	out     *bufio.Writer // keeps its first error for Flush
	aligner *tabwriter.Writer
	held    int
}

// NewTable starts a table with these headings.
func NewTable(w io.Writer, headings ...string) *Table {
	out := bufio.NewWriter(w)
	t := &Table{out: out, aligner: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	t.Row(headings...)
	return t
}

// Row adds a row. Its cells pass through [Text], and an empty one shows as "-".
func (t *Table) Row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(Text(cell), "-")
	}
	n, _ := fmt.Fprintln(t.aligner, strings.Join(shown, "\t"))
	if t.held += n; t.held >= maxAligned {
		t.held = 0
		_ = t.aligner.Flush() // out keeps the error
	}
}

// Flush writes the table.
func (t *Table) Flush() error { return cmp.Or(t.aligner.Flush(), t.out.Flush()) }

// Count returns "1 tuple" or "2 tuples".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
