package profile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReopenAfterEveryCut(t *testing.T) {
	whole := headerLine + goodTiming + goodTiming
	for cut := len(headerLine) - 1; cut <= len(whole); cut++ {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FileName), []byte(whole[:cut]), 0o600); err != nil {
			t.Fatal(err)
		}
		before, w, err := Reopen(dir)
		if err != nil {
			t.Fatalf("cut at %d: %v", cut, err)
		}
		if err := w.Write(End{}); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		kept := (cut - len(headerLine) + 1) / len(goodTiming)
		if after, err := Load(dir); err != nil || after.End == nil || len(after.Timings) != kept || len(before.Timings) != kept {
			t.Fatalf("cut at %d: %+v, %v; want %d timings and an end", cut, after, err, kept)
		}
	}
}

func TestARunUnderWayCannotBeReopened(t *testing.T) {
	dir := t.TempDir()
	w := must(Create(dir, Header{}))
	defer func() { _ = w.Close() }()
	_, _, err := Reopen(dir)
	wantInputError(t, err, 0, "still writing")
}

func TestResumingForgivesAllButWrongBytes(t *testing.T) {
	var run Run
	for _, record := range []Record{Failure{Host: "a", Cause: CauseLost}, Failure{Host: "b", Peer: "c", Cause: CauseWrongBytes}, End{}, Resumed{}} {
		run.Add(record)
	}
	if run.End != nil || len(run.Failures) != 1 || run.Failures[0].Host != "b" {
		t.Errorf("%+v", run)
	}
}

func TestResumingKeepsOnlyNoticesThatStillHold(t *testing.T) {
	var run Run
	lasting := Notice{Host: "a", Message: "no peer access"}
	for _, record := range []Record{Notice{Message: "cut short"}, Notice{Host: "a", Message: "busy", Transient: true}, lasting, Resumed{}} {
		run.Add(record)
	}
	if len(run.Notices) != 1 || run.Notices[0] != lasting {
		t.Errorf("%+v", run.Notices)
	}
}
