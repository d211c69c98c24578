package main

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"ape/internal/testing/testpty"
)

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func wantToFit(t *testing.T, columns int, text string) {
	t.Helper()
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > columns {
			t.Errorf("wider than %d columns: %s", columns, line)
		}
	}
}

func printedTo(t *testing.T, columns int, args ...string) (terminal, pipe string) {
	var piped strings.Builder
	execute(args, nil, &piped, &piped)
	return testpty.Capture(t, columns, func(terminal *os.File) { execute(args, nil, terminal, terminal) }), piped.String()
}

func TestProseIsWrappedOnlyOnATerminal(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	healthy, slow := unzipRun(t, "testdata/golden/healthy.jsonl.gz"), unzipRun(t, "testdata/golden/slow-host.jsonl.gz")
	for _, args := range [][]string{
		{"check", slow}, {"diff", healthy, slow}, {"show", slow}, {"show", slow, "n04"},
		{"show", slow, strings.Repeat("no such host ", 9)}, {"diff", "--help"},
	} {
		terminal, pipe := printedTo(t, 80, args...)
		wantToFit(t, 80, strings.ReplaceAll(terminal, slow, "DIR"))
		if terminal == pipe || !slices.Equal(strings.Fields(terminal), strings.Fields(pipe)) {
			t.Errorf("ape %v: want the same words on more lines; got\n%s\nand in a pipe\n%s", args, terminal, pipe)
		}
	}
	summary, _ := printedTo(t, 80, "report", slow)
	wantToFit(t, 80, strings.ReplaceAll(summary, slow, "DIR"))
	wantAll(t, summary, "Between hosts (median, range over 30 links)", "5.91 MB/s to 12.4 MB/s\n", "of\n    similar hosts.")
	for _, args := range [][]string{{"check", slow, "--json"}, {"show", slow, "--json"}} {
		if terminal, pipe := printedTo(t, 30, args...); terminal != pipe {
			t.Errorf("ape %v: a terminal got\n%s", args, terminal)
		}
	}
}

func TestShowIsColouredOnlyOnATerminal(t *testing.T) {
	dir := unzipRun(t, "testdata/golden/slow-host.jsonl.gz")
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	coloured, pipe := printedTo(t, 200, "show", dir)
	wantAll(t, coloured, "\x1b[31mFAIL\x1b[0m", "\x1b[31mdrain\x1b[0m", "\x1b[31m5.91\x1b[0m", "\x1b[32m11.9\x1b[0m")
	t.Setenv("NO_COLOR", "1")
	if plain, _ := printedTo(t, 200, "show", dir); strings.Contains(plain+pipe, "\x1b") {
		t.Errorf("colour in\n%q", plain+pipe)
	}
}
