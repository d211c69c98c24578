package profile

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
)

const (
	samplePath = "testdata/format1.jsonl"
	headerLine = `{"kind":"header","format":1,"hosts":[{"name":"a"}]}` + "\n"
	goodTiming = `{"kind":"timing","pattern":"transit","from":"a","to":"a","bytes":8,"median":1e-6,"conditions":{"transport":"tcp"}}` + "\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantInputError(t *testing.T, err error, line int, text string) {
	t.Helper()
	input, ok := errors.AsType[*InputError](err)
	if !ok || input.Line != line || input.Hint == "" || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want an InputError on line %d with %q and a hint", err, line, text)
	}
}

// The samples hold every key of format 1. They are never edited: files like them are on users' disks.
var samplePaths = []string{samplePath, "testdata/format1-gpu.jsonl", "testdata/format1-jobs.jsonl"}

func TestFormat1OpensWhole(t *testing.T) {
	for _, path := range samplePaths {
		dir := t.TempDir()
		if err := Save(dir, must(Load(path))); err != nil {
			t.Fatal(err)
		}
		got, want := must(os.ReadFile(filepath.Join(dir, FileName))), must(os.ReadFile(path))
		if string(got) != string(want) {
			t.Errorf("saved again as\n%s\nwant\n%s", got, want)
		}
	}
}

func TestDocsNameEveryKey(t *testing.T) {
	docs := string(must(os.ReadFile("../docs/formats.md")))
	for _, path := range samplePaths {
		for _, key := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
			if !strings.Contains(docs, "`"+key[1]+"`") {
				t.Errorf("docs/formats.md lacks the key %s", key[1])
			}
		}
	}
}

func TestFileCutAnywhereKeepsWholeLines(t *testing.T) {
	text := string(must(os.ReadFile(samplePath)))
	for n := strings.Index(text, "\n"); n < len(text); n++ {
		got, err := Read(strings.NewReader(text[:n]))
		want := must(Read(strings.NewReader(text[:strings.LastIndex(text[:n+1], "\n")])))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("cut at %d: got %+v, %v; want %+v", n, got, err, want)
		}
	}
}

func TestReadSkipsWhatItDoesNotKnow(t *testing.T) {
	run := must(Read(strings.NewReader(headerLine + `{"time":7,"bytes":"x","kind":"later"}` + "\n\n" +
		goodTiming + strings.Replace(goodTiming, `"bytes"`, `"later":[1],"bytes"`, 1))))
	if len(run.Timings) != 2 || run.Timings[0] != run.Timings[1] || run.Timings[0].Conditions.Transport != TCP {
		t.Errorf("got %+v; want two equal timings that share their conditions", run.Timings)
	}
}

func TestReadRefuses(t *testing.T) {
	changed := func(old, bad string) string { return headerLine + strings.Replace(goodTiming, old, bad, 1) }
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"", 0, "empty"},
		{"sender,receiver\n", 1, "ape import"},
		{`{"kind":"header","format":2,"hosts":7}`, 1, "newer ape"},
		{headerLine + headerLine, 2, "second run"},
		{headerLine + "{}\n", 2, "kind"},
		{headerLine + goodTiming[:30] + "\n" + goodTiming, 2, "not a JSON record"},
		{changed("1e-6", "-1"), 2, "impossible"},
		{changed("1e-6", "NaN"), 2, "not a JSON record"},
		{changed("1e-6", "1e999"), 2, "median"},
		{changed("1e-6", "null"), 2, "missing"},
		{changed("1e-6", `1e-6,"low":1`), 2, "above"},
		{changed(":8", ":-8"), 2, "negative"},
		{changed(`"to":"a",`, ""), 2, "receiver"},
		{changed(`"tcp"`, "7"), 2, "transport"},
		{headerLine + `{"kind":"inventory","host":"a","memory_bytes":-1}`, 2, "negative"},
	} {
		_, err := Read(strings.NewReader(c.text))
		wantInputError(t, err, c.line, c.want)
	}
	_, err := Load(t.TempDir())
	wantInputError(t, err, 0, FileName)
}

func TestConcurrentWritesAreReadableBeforeClose(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "run")
	w := must(Create(dir, Header{}))
	var writers sync.WaitGroup
	for i := range 200 {
		writers.Go(func() {
			if err := w.Write(Timing{Pattern: Transit, From: "a", To: "b", Bytes: int64(i), Stats: Stats{Median: 1}}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if w.Write(Timing{Pattern: Transit, From: "a", To: "b", Stats: Stats{Median: math.NaN()}}) == nil {
		t.Error("stored a NaN")
	}
	if _, err := Create(dir, Header{}); !errors.Is(err, ErrExists) {
		t.Errorf("second Create: %v", err)
	}
	if err := Save(dir, &Run{}); !errors.Is(err, ErrExists) {
		t.Errorf("Save over a run: %v", err)
	}
	if run := must(Load(dir)); len(run.Timings) != 200 || run.End != nil || run.Header.Format != Format {
		t.Errorf("got %d timings, end %v, format %d", len(run.Timings), run.End, run.Header.Format)
	}
	if err := w.Close(); err != nil {
		t.Error(err)
	}
}

func TestFailedSaveLeavesNothing(t *testing.T) {
	root := t.TempDir()
	if Save(filepath.Join(root, "a", "b"), &Run{Timings: []Timing{{}}}) == nil {
		t.Error("saved an empty timing")
	}
	if left := must(os.ReadDir(root)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(string(must(os.ReadFile(samplePath))))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Read(strings.NewReader(text)); err != nil && !errors.As(err, new(*InputError)) {
			t.Errorf("not an InputError: %v", err)
		}
	})
}

// The time per row should be the same at both sizes.
func BenchmarkAllPairs(b *testing.B) {
	for _, hosts := range []int{256, 1024} {
		var text strings.Builder
		text.WriteString("sender,receiver,nbytes,seconds,transport\n")
		for i := range hosts * hosts {
			fmt.Fprintf(&text, "n%04d,n%04d,1048576,2.345e-05,mpi\n", i/hosts, i%hosts)
		}
		file := writeTemp(b, text.String())
		run, _, err := Import([]string{file}, ImportOptions{})
		dir := b.TempDir()
		if err = errors.Join(err, Save(dir, run)); err != nil {
			b.Fatal(err)
		}
		step := func(name string, do func() error) {
			b.Run(fmt.Sprintf("%s/hosts=%d", name, hosts), func(b *testing.B) {
				for b.Loop() {
					if err := do(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*hosts*hosts), "ns/row")
			})
		}
		step("import", func() error { _, _, err := Import([]string{file}, ImportOptions{}); return err })
		step("save", func() error { return Save(b.TempDir(), run) })
		step("load", func() error { _, err := Load(dir); return err })
	}
}
