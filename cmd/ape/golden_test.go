package main

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"

	"ape/profile"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// TestGolden holds all that is computed from a stored run to what it was. Each NAME.jsonl.gz is a run in format 1,
// measured or simulated, and NAME.txtar has its outputs. After a change that is meant, run it with -update and read the diff.
func TestGolden(t *testing.T) {
	runs, _ := filepath.Glob("testdata/golden/*.jsonl.gz")
	if len(runs) < 12 {
		t.Fatalf("found only %d runs", len(runs))
	}
	for _, run := range runs {
		golden := strings.TrimSuffix(run, ".jsonl.gz") + ".txtar"
		t.Run(filepath.Base(golden), func(t *testing.T) {
			got := outputsOf(t, unzipRun(t, run))
			if *update {
				must(t, os.WriteFile(golden, got, 0o644))
			}
			want, err := os.ReadFile(golden)
			must(t, err)
			if changes := diff.Diff(golden, want, "now", got); len(changes) > 0 {
				t.Errorf("%.3000s", changes)
			}
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unzipRun(t *testing.T, path string) (dir string) {
	zipped, err := os.ReadFile(path)
	must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(zipped))
	must(t, err)
	records, err := io.ReadAll(reader)
	must(t, err)
	dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, profile.FileName), records, 0o644))
	return dir
}

func outputsOf(t *testing.T, dir string) []byte {
	var archive txtar.Archive
	add := func(name, text string) {
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(shortened(strings.ReplaceAll(text, dir, "DIR")))})
	}
	for _, command := range []string{
		"report", "check", "check --json --tolerance 10% --min-bandwidth 90Mb/s --max-latency 1.5us", "place",
		"export --format csv", "export --format ape", "export --format slurm", "export --format dot", "export --format simgrid",
	} {
		var output strings.Builder
		status := execute(append(strings.Fields(command), dir), nil, &output, &output)
		add(fmt.Sprintf("ape %s: exit %d", command, status), output.String())
	}
	for _, name := range []string{"model.json", "metrics.prom"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		add(name, string(text))
	}
	return txtar.Format(&archive)
}

var (
	longNumber = regexp.MustCompile(`(\d+\.\d{6,}|\d{7,}\.\d+)(e[-+]\d+)?`)
	deepIndent = regexp.MustCompile(`\n {6,}([^\s<])`)
)

// shortened rounds away the digits in which processors differ, and puts each element of a JSON list on few lines.
func shortened(text string) string {
	return longNumber.ReplaceAllStringFunc(deepIndent.ReplaceAllString(text, " $1"), func(digits string) string {
		number, _ := strconv.ParseFloat(digits, 64)
		return strconv.FormatFloat(number, 'g', 6, 64)
	})
}
