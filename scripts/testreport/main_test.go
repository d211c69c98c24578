package main

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"
)

func TestReportOfRealGoTest(t *testing.T) {
	source := func(tests string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("package p\nimport \"testing\"\n" + tests)}
	}
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"go.mod": {Data: []byte("module m\n")},
		"good/p_test.go": source(`func TestPass(t *testing.T) { t.Log("chatter") }
			func TestSkip(t *testing.T) { t.Log("chatter"); t.Skip("needs x: install x") }`),
		"bad/p_test.go": source(`func TestPass(t *testing.T) { t.Log("chatter") }
			func TestFail(t *testing.T) { t.Error("wrong answer") }
			func TestPanic(t *testing.T) { go panic("last words"); select {} }`),
		"broken/p_test.go": source(`func TestBuild(t *testing.T) { absent() }`),
	})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("go", "test", "-json", "-vet=off", "./...")
	cmd.Dir = dir
	events, _ := cmd.Output() // It fails, as it should.

	var out strings.Builder
	if err := run(bytes.NewReader(events), &out); err != nil {
		t.Fatal(err)
	}
	got := out.String()
	for _, want := range []string{"ok  \tm/good", "wrong answer", "--- FAIL: TestFail", "panic: last words", "FAIL\tm/bad", "undefined: absent"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
	if strings.Contains(got, "chatter") {
		t.Errorf("the log of a test that did not fail is in:\n%s", got)
	}
	if want := "\nSKIPPED: needs x: install x\n    m/good TestSkip\n"; !strings.HasSuffix(got, want) {
		t.Errorf("%q is not the end of:\n%s", want, got)
	}
}
