package compat

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"ape/profile"
)

var profileKey = regexp.MustCompile(`(?m)^profile\.\w+ \S*\.(\w+) `)

// Package profile has most of the samples, and this one has the keys that those lack.
func TestFormat1OpensWholeInEveryCommand(t *testing.T) {
	paths, err := filepath.Glob("../../profile/testdata/format1*.jsonl")
	check(t, err)
	w := newWorkspace(t)
	var all []byte
	for _, path := range append(paths, "testdata/format1-limits.jsonl") {
		sample, err := os.ReadFile(path)
		check(t, err)
		all = append(all, sample...)
		run, err := profile.Load(path)
		check(t, err)
		dir := filepath.Base(path)
		check(t, profile.Save(filepath.Join(w.dir, dir), run))
		if saved, err := os.ReadFile(filepath.Join(w.dir, dir, profile.FileName)); err != nil || !bytes.Equal(saved, sample) {
			t.Errorf("%s was saved again as\n%s%v", path, saved, err)
		}
		for _, line := range []string{"report " + dir, "check " + dir + " --json"} {
			if stdout, status := w.ape(line); len(stdout) == 0 || status != 0 && status != 4 {
				t.Errorf("`ape %s` exited %d: %s", line, status, stdout)
			}
		}
	}
	record, err := os.ReadFile("testdata/keys.txt")
	check(t, err)
	for _, key := range profileKey.FindAllSubmatch(record, -1) {
		if !bytes.Contains(all, []byte(`"`+string(key[1])+`":`)) {
			t.Errorf("no sample has the released key %s", key[1])
		}
	}
}
