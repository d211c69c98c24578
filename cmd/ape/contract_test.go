package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/model"
)

// Whatever ape writes of a run, as a draft or as a topology.conf, that run must meet.
func TestSampleRunsMeetTheirOwnDrafts(t *testing.T) {
	runs, _ := filepath.Glob("testdata/golden/*.jsonl.gz")
	var drafts, wirings int
	for _, run := range runs {
		dir := unzipRun(t, run)
		ape := func(command string) (string, int) {
			var stdout strings.Builder
			status := execute(append(strings.Fields(command), dir), nil, &stdout, io.Discard)
			return stdout.String(), status
		}
		judge := func(contract string) (v model.Verdict) {
			must(t, os.WriteFile(filepath.Join(dir, "c.yaml"), []byte(contract), 0o600))
			text, _ := ape("check --json --expect " + filepath.Join(dir, "c.yaml"))
			must(t, json.Unmarshal([]byte(text), &v))
			return v
		}
		plain := judge("")
		draft, status := ape("check --write-expect")
		if refused := status == exitProblem && draft == ""; refused != (plain.Outcome == model.Fail) {
			t.Errorf("%s is a %s, and its draft exits %d", run, plain.Outcome, status)
		} else if v := judge(draft); !refused {
			drafts++
			if v.Outcome != plain.Outcome || len(v.Checks) == 0 || slices.ContainsFunc(v.Checks, func(c model.ItemCheck) bool { return !c.Pass }) {
				t.Errorf("%s does not meet\n%s%+v", run, draft, v)
			}
		}
		if wiring, _ := ape("export --format slurm"); strings.Count(wiring, "Nodes=") > 1 && !strings.Contains(wiring, "not measured") {
			wirings++
			must(t, os.WriteFile(filepath.Join(dir, "t.conf"), []byte(wiring), 0o600))
			if v := judge("topology: t.conf"); len(v.Checks) == 0 || slices.ContainsFunc(v.Checks, func(c model.ItemCheck) bool { return !c.Pass }) {
				t.Errorf("%s is not wired as\n%s%+v", run, wiring, v.Checks)
			}
		}
	}
	if drafts < 5 || wirings < 2 {
		t.Errorf("only %d drafts and %d wirings were tried", drafts, wirings)
	}
}
