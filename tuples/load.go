// Loading files and directories of tuples, in any format.

package tuples

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/preemptible"
	"github.com/toolgate/toolgate/internal/text/textfile"
)

// A Format is a way to keep tuples in a file.
type Format string

// The formats.
const (
	YAML      Format = "yaml"
	JSON      Format = "json"
	JSONLines Format = "jsonl"
	CSV       Format = "csv"
)

var formatByExtension = map[string]Format{
	".yaml": YAML, ".yml": YAML, ".json": JSON, ".jsonl": JSONLines, ".ndjson": JSONLines, ".csv": CSV, ".tsv": CSV,
}

// A Loader reads files of tuples: every row, or none. The zero value checks only their syntax.
type Loader struct {
	// Canonical rewrites names to the form that the gate's store needs. See [Canonical].
	Canonical bool
	// Hosts does the same for the names of hosts, under a model that has them. See [CanonicalHost].
	Hosts bool
	// Condition, if set, goes on every row. A row with one of its own is then refused.
	Condition *Condition
	// Admit, if set, may refuse a row, as a model's Admits does.
	Admit func(Tuple) error
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Skipped, if set, is called for each file in a directory that is not read.
	Skipped func(path string)
}

// Load reads files, and the tuple files anywhere below directories. It returns each tuple once, in the order read.
// If rows are bad, the error is [BadRows].
func (l Loader) Load(paths ...string) ([]Tuple, error) {
	c := &collector{Loader: l}
	for _, path := range paths {
		if err := c.path(path); err != nil {
			return nil, err
		}
	}
	return c.result()
}

// BadRows holds an error for every bad row. Each names its file and line.
type BadRows []error

func (b BadRows) Unwrap() []error { return b }

func (b BadRows) Error() string {
	const most = 100
	text := errors.Join(b[:min(len(b), most)]...).Error()
	if len(b) > most {
		text += fmt.Sprintf("\nand %d more bad rows", len(b)-most)
	}
	return text
}

// A collector gathers the rows of one load.
type collector struct {
	Loader
	files  []string
	tuples []Tuple
	places []place // of each tuple
	bad    BadRows
}

type place struct{ file, line int }

func (c *collector) path(path string) error {
	if path == "-" && c.Stdin != nil {
		data, err := io.ReadAll(c.Stdin)
		c.parse("stdin", textfile.Decode(data))
		return err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return c.directory(path)
	}
	data, err := textfile.Read(path)
	c.parse(path, data)
	return err
}

func (c *collector) directory(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return fmt.Errorf("cannot read %s: %w", dir, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
		case formatOf(name) != "" && !strings.HasSuffix(name, ".fga.yaml"):
			return c.path(path)
		case c.Skipped != nil:
			c.Skipped(path)
		}
		return nil
	})
}

func formatOf(name string) Format { return formatByExtension[strings.ToLower(filepath.Ext(name))] }

var (
	startsJSON = regexp.MustCompile(`^\s*[\[{][\s\[{]*["\]}]`)
	startsYAML = regexp.MustCompile(`^(\s*#.*\n)*\s*([-\[{%]|(tuples|user|relation|object):\s)`)
)

func (c *collector) parse(name string, data []byte) {
	c.files = append(c.files, name)
	switch format := formatOf(name); {
	case bytes.IndexByte(data, 0) >= 0:
		c.refuse(0, errors.New("this is not a text file: save it as CSV, JSON or YAML, in UTF-8"))
	case format == JSONLines && !bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")):
		c.jsonLines(data)
	case format == JSON, format == JSONLines, format == "" && startsJSON.Match(data):
		c.json(data)
	case format == YAML, format == "" && startsYAML.Match(data):
		c.yaml(data)
	default:
		c.csv(data)
	}
}

func (c *collector) file() string { return c.files[len(c.files)-1] }

// refuse records a bad row. The error gets this line, unless it already has a place.
func (c *collector) refuse(line int, err error) {
	if _, placed := errors.AsType[*textfile.Error](err); !placed {
		err = &textfile.Error{File: c.file(), Line: line, Err: err}
	}
	c.bad = append(c.bad, err)
}

func (c *collector) add(line int, row *Row) {
	t, err := c.Tuple(row)
	if err != nil {
		c.refuse(line, err)
	} else {
		c.tuples, c.places = append(c.tuples, t), append(c.places, place{len(c.files) - 1, line})
	}
}

// result drops repeated rows. Two that differ only in their condition cannot both be stored.
func (c *collector) result() ([]Tuple, error) {
	seen := make(map[Key]int, len(c.tuples))
	kept := 0
	for i, t := range c.tuples {
		first, repeated := seen[t.Key]
		if !repeated {
			seen[t.Key], c.tuples[kept], c.places[kept] = kept, t, c.places[i]
			kept++
		} else if !t.Condition.Equal(c.tuples[first].Condition) {
			here, there := c.places[i], c.places[first]
			c.bad = append(c.bad, textfile.Errorf(c.files[here.file], here.line,
				"%s is also at %s:%d, with another condition or expiry: keep one", t.Key, c.files[there.file], there.line))
		}
	}
	if len(c.bad) > 0 {
		return nil, c.bad
	}
	return c.tuples[:kept], nil
}

// Equal reports whether two conditions, either of which may be nil, say the same.
func (c *Condition) Equal(other *Condition) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.Name == other.Name && (len(c.Context)+len(other.Context) == 0 || reflect.DeepEqual(c.Context, other.Context))
}

// Keys returns the keys of tuples, in order.
func Keys(tuples []Tuple) []Key {
	keys := make([]Key, len(tuples))
	for i, t := range preemptible.All(tuples) {
		keys[i] = t.Key
	}
	return keys
}

// Sort orders tuples by object, relation and user.
func Sort(tuples []Tuple) {
	slices.SortFunc(tuples, func(a, b Tuple) int { return a.Compare(b.Key) })
}
