// Testreport turns the output of `go test -json` into that of plain `go test`,
// and ends it with the tests that were skipped and why, which plain `go test` hides.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// event is the part of an event of `go doc test2json` that matters here.
type event struct {
	Action, Package, Test, Output string
}

type report struct {
	out io.Writer
	// pending is each package's output, less that of the tests that have passed or been skipped.
	pending map[string][]event
	// skipped lists the tests by their reason.
	skipped map[string][]string
}

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "testreport:", err)
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer) error {
	r := report{out: out, pending: map[string][]event{}, skipped: map[string][]string{}}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<24)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Fprintln(out, lines.Text())
			continue
		}
		r.add(e)
	}
	r.printSkipped()
	return lines.Err()
}

func (r *report) add(e event) {
	switch e.Action {
	case "build-output":
		fmt.Fprint(r.out, e.Output)
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			r.pending[e.Package] = append(r.pending[e.Package], e)
		}
	case "pass", "skip", "fail":
		if e.Test == "" {
			r.endPackage(e)
		} else if e.Action != "fail" {
			r.dropTest(e)
		}
	}
}

// endPackage prints the summary line. For a failure it prints all that is pending,
// which includes the output of a test that timed out and so never ended.
func (r *report) endPackage(end event) {
	output := r.pending[end.Package]
	if end.Action != "fail" {
		output = output[max(len(output)-1, 0):]
	}
	for _, e := range output {
		fmt.Fprint(r.out, e.Output)
	}
	delete(r.pending, end.Package)
}

func (r *report) dropTest(end event) {
	var others []event
	var lastLog string
	for _, e := range r.pending[end.Package] {
		switch {
		case e.Test != end.Test:
			others = append(others, e)
		case strings.HasPrefix(e.Output, "        "):
			lastLog += e.Output
		case strings.Contains(e.Output, ".go:"):
			_, lastLog, _ = strings.Cut(e.Output, ": ")
		}
	}
	r.pending[end.Package] = others
	if end.Action == "skip" {
		reason := strings.TrimSpace(lastLog)
		r.skipped[reason] = append(r.skipped[reason], end.Package+" "+end.Test)
	}
}

func (r *report) printSkipped() {
	for _, reason := range slices.Sorted(maps.Keys(r.skipped)) {
		fmt.Fprintf(r.out, "\nSKIPPED: %s\n", reason)
		for _, test := range r.skipped[reason] {
			fmt.Fprintf(r.out, "    %s\n", test)
		}
	}
}
