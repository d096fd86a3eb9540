package speed

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
	"golang.org/x/text/number"
)

var tables = flag.String("tables", "/dev/stdout", "the `file` to add the tables to")

// A table is in Markdown.
type table struct{ strings.Builder }

// newTable returns a table that is printed when the benchmark ends, if it has got any rows.
func newTable(b *testing.B, title string, headings ...string) *table {
	t := new(table)
	fmt.Fprintf(t, "\n### %s\n\n", title)
	t.row(headings...)
	t.row(slices.Repeat([]string{"---"}, len(headings))...)
	empty := t.Len()
	b.Cleanup(func() {
		if t.Len() == empty {
			return
		}
		file, err := os.OpenFile(*tables, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		check(b, err)
		defer file.Close()
		_, err = file.WriteString(t.String())
		check(b, err)
	})
	return t
}

func (t *table) row(cells ...string) { fmt.Fprintf(t, "| %s |\n", strings.Join(cells, " | ")) }

// figure gives so many significant digits.
func figure(value float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', digits-1, 64), 64)
	return message.NewPrinter(language.English).Sprint(number.Decimal(rounded))
}

func perSecond(rate float64) string { return figure(rate, 3) + "/s" }

func ratio[T float64 | time.Duration](a, b T) string { return figure(float64(a)/float64(b), 2) + "x" }

func span(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return figure(d.Seconds()*1e6, 2) + " µs"
	case d < time.Second:
		return figure(d.Seconds()*1e3, 2) + " ms"
	}
	return figure(d.Seconds(), 2) + " s"
}
