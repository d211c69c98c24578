package e2e

import (
	"regexp"
	"strings"
	"testing"

	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
)

var progressBar = regexp.MustCompile(`\[[=>-]+\] +\d+% +\w+s left`)

func TestTerminalShowsProgressAndThenTheReport(t *testing.T) {
	t.Parallel()
	script := need.Tool(t, "script", "apt-get install bsdutils")
	// At this rate a step outlasts several redraws.
	s := newSite(t, testcluster.Spec{LinkMbit: 100})
	line := "stty cols 100 rows 30; TERM=xterm ape run -f hosts.txt -o out --transport tcp --sizes 2MiB"
	screen := s.start(script, "--quiet", "--return", "--command", line, "/dev/null").wait().exits(exitDone).stdout
	if !progressBar.MatchString(screen) {
		t.Errorf("no progress bar with the time left:\n%q", screen)
	}
	wantLastLine(t, screen, "out/report.html")
}

func TestPipesGetNoTerminalCodes(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	piped := s.start("env", "TERM=xterm", "ape", "run", "--probes", "network", "-o", "out", "--transport", "tcp", "--sizes", "8").wait().exits(exitDone)
	if text := piped.stdout + piped.stderr; strings.ContainsAny(text, "\x1b\r") {
		t.Errorf("terminal codes in a pipe:\n%q", text)
	}
}

func TestARunOutlivesTheReaderOfItsOutput(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	s.start("sh", "-c", "ape run --probes network -o out --transport tcp --sizes 8 2>&1 | head -1").wait().exits(exitDone)
	if out := s.load("out"); !out.model.Complete || out.file("report.html") == "" {
		t.Error("the run has no end, or no report")
	}
}
