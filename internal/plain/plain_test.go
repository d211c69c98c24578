package plain

import "testing"

func TestTextCannotSteerATerminal(t *testing.T) {
	for text, want := range map[string]string{
		"nœud 節点\nhint":       "nœud 節点\nhint",
		"a\x1b[2Jb\a\r\x7f":   "a[2Jb",
		"a\u009b2J\tb":        "a2J b",
		"a\u202eb\u2028c":     "abc",
		"not UTF-8: \x9b[31m": "not UTF-8: \ufffd[31m",
	} {
		if got := Lines(text); got != want {
			t.Errorf("Lines(%q) = %q, want %q", text, got, want)
		}
	}
	if got := Line("a\r\nb"); got != "a b" {
		t.Errorf("Line gives %q", got)
	}
}
