package terminal

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"ape/internal/testing/property"
	"ape/internal/testing/testpty"
)

func TestOf(t *testing.T) {
	for _, c := range []struct {
		columns             int
		term, noColor, wide string
		want                Output
	}{
		{132, "xterm", "", "50", Output{true, true, 132}},
		{132, "xterm", "1", "", Output{true, false, 132}},
		{132, "dumb", "", "", Output{true, false, 132}},
		{0, "xterm", "", "50", Output{true, true, 50}},
		{0, "xterm", "", "wide", Output{true, true, 80}},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		t.Setenv("COLUMNS", c.wide)
		testpty.Capture(t, c.columns, func(terminal *os.File) {
			if got := Of(terminal); got != c.want {
				t.Errorf("%+v: got %+v", c, got)
			}
		})
	}
	if got := Of(&strings.Builder{}); got != (Output{Width: 80}) {
		t.Errorf("a buffer is %+v", got)
	}
}

func TestWrap(t *testing.T) {
	narrow := Output{IsTerminal: true, Width: 30}
	for text, want := range map[string]string{
		"exactly thirty columns of text":                     "exactly thirty columns of text",
		"  problem: n03 sends at 12.0 MB/s, see --bad-hosts": "  problem: n03 sends at\n    12.0 MB/s, see --bad-hosts",
		"n01   47.8 MB/s   47.8 MB/s   slow-host":            "n01   47.8 MB/s   47.8 MB/s   slow-host",
		"no\x1b[2J\nhint: try it again with more time":       "no[2J\nhint: try it again with more\n  time",
	} {
		if got := narrow.Wrap(text); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
	const fact = "none resolved, since no flow slowed another"
	if got := narrow.Hang("Groups  ", fact); got != "Groups  none resolved, since\n        no flow slowed another" {
		t.Errorf("got\n%s", got)
	}
	if file := (Output{Width: 30}); file.Wrap(fact) != fact || file.Hang("", fact) != fact {
		t.Error("text was wrapped for a file")
	}
}

func TestWrapKeepsTheWordsAndFits(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		o := Output{IsTerminal: true, Width: rapid.IntRange(30, 200).Draw(t, "width")}
		words := rapid.SliceOfN(rapid.StringMatching(`[a-z0-9µ/-]{1,10}|MB/s`), 0, 80).Draw(t, "words")
		wrapped := o.Wrap("  " + strings.Join(words, " "))
		tooLong := func(line string) bool { return utf8.RuneCountInString(line) > o.Width }
		if !slices.Equal(strings.Fields(wrapped), words) || slices.ContainsFunc(strings.Split(wrapped, "\n"), tooLong) {
			t.Fatalf("got\n%s", wrapped)
		}
	})
}
