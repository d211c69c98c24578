package profile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"ape/internal/testing/property"
)

const (
	csvHead  = "sender,receiver,nbytes,seconds\n"
	semiHead = "sender;receiver;nbytes;seconds\n"
	cleanCSV = csvHead + "b,a/gpu0,8,1.5e-06\na,b,1024,1.234\n"
)

func writeTemp(tb testing.TB, text string) string {
	path := filepath.Join(tb.TempDir(), "in.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func importText(tb testing.TB, text string) (*Run, []string, error) {
	return Import([]string{writeTemp(tb, text)}, ImportOptions{})
}

func TestImportAsSpreadsheetsSave(t *testing.T) {
	want := []Timing{
		{Pattern: Transit, From: "b", To: "a/gpu0", Bytes: 8, Stats: Stats{Median: 1.5e-6}},
		{Pattern: Transit, From: "a", To: "b", Bytes: 1024, Stats: Stats{Median: 1.234}},
	}
	for name, text := range map[string]string{
		"clean":        cleanCSV,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(cleanCSV, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(cleanCSV, "\n", "\r"),
		"UTF-16 tabs":  must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanCSV, ",", "\t"))),
		"German":       "sep=;\n" + semiHead + "b;a/gpu0;8,00;1,5E-06\n;;;\na;b;1.024;1,234\n",
		"grouped":      csvHead + "b,a/gpu0,8.0,1.5e-06\na,b,\"1,024\",1.234",
		"title":        "Rack \"A, in May\n,,,\n\n" + cleanCSV + "# the end\n",
		"original APE": ", Time ,NBytes,Receiver,Sender,\n0, 1.5e-06 ,8,a/gpu0,b,\n1,1.234,1.024e3,B,A,\n",
		"fenced":       "```csv\n" + cleanCSV + "```\n",
		"joined":       csvHead + "b,a/gpu0,8,1.5e-06\n\ufeff" + csvHead + "a,b,1 024,1.234\n",
	} {
		run, _, err := importText(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(run.Timings, want) || !reflect.DeepEqual(run.Header.Hosts, []Host{{Name: "b"}, {Name: "a"}}) || run.End == nil {
			t.Errorf("%s: got %+v", name, run)
		}
	}
}

func TestImportOptionalColumns(t *testing.T) {
	run, notes, err := importText(t, "sender,receiver,nbytes,seconds,low,high,min,p99,count,memory,transport,library,rack\n"+
		"'=a,''b,0,3,2,4,1,5,60,pageable,UCX,\"'@lib,\u00a02\",r1\n'c,'c,8,3,,,,,,,,,\n")
	if err != nil {
		t.Fatal(err)
	}
	want := []Timing{
		{
			Pattern: Transit, From: "=a", To: "'b", Stats: Stats{Count: 60, Min: 1, Low: 2, Median: 3, High: 4, P99: 5},
			Conditions: &Conditions{Transport: "ucx", Library: "@lib, 2", Memory: Pageable},
		},
		{Pattern: Transit, From: "'c", To: "'c", Bytes: 8, Stats: Stats{Median: 3}},
	}
	if !reflect.DeepEqual(run.Timings, want) {
		t.Errorf("got %+v", run.Timings)
	}
	if len(notes) != 3 || !strings.Contains(notes[0], "rack") || !strings.Contains(notes[1], "ucx") || !strings.Contains(notes[2], "in seconds") {
		t.Errorf("notes: %q", notes)
	}
}

func TestImportRefuses(t *testing.T) {
	var manyHosts strings.Builder
	for i := range maxImportHosts {
		fmt.Fprintf(&manyHosts, "a,n%d,8,1\n", i)
	}
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"", 0, "empty"},
		{"PK\x03\x04\x00", 0, "workbook"},
		{"a,b,8,1\n", 1, "no header"},
		{csvHead, 1, "no rows"},
		{"title\nsender,receiver,nbytes,time (us)\n", 2, "no column seconds"},
		{"sender,receiver,nbytes,seconds,Seconds\n", 1, "two columns"},
		{csvHead + "a,b,8,1,5e-06\n", 2, "5 cells"},
		{"sender,receiver,nbytes,seconds,low,high\na,b,8,1,5e-06,,\n", 2, "7 cells"},
		{csvHead + "\na,b,8\n", 3, "3 cells"},
		{csvHead + "a,b,,1\n", 2, "nbytes is empty"},
		{csvHead + "a,b,8,0.00\n", 2, "zero"},
		{csvHead + "a,b,8,-1\n", 2, "impossible"},
		{csvHead + "a,b,8,NaN\n", 2, "not a number"},
		{csvHead + "a,b,8,3 us\n", 2, "not a number"},
		{csvHead + "a,b,-8,1\n", 2, "whole number"},
		{csvHead + "a,b,8.5,1\n", 2, "whole number"},
		{csvHead + "a,b,1.05E+06,1\n", 2, "rounded"},
		{csvHead + "a,b,256.000,1\n", 2, "ambiguous"},
		{csvHead + "a,b,256.000,0.1\n", 2, "disagree"},
		{semiHead + "a;b;8;1,234\n", 2, "ambiguous"},
		{semiHead + "a;b;8;0,5\na;b;9;1.234\n", 3, "disagree"},
		{csvHead + "a,\"b,8,1\na,b,8,1\n", 2, "quote"},
		{csvHead + "#a,b,8,1\n", 2, "comment"},
		{csvHead + "a\x1b[2J,b,8,1\n", 2, `\x1b`},
		{csvHead + "k\xf6ln,b,8,1\n", 2, "UTF-8"},
		{csvHead + "/gpu0,b,8,1\n", 2, "endpoint"},
		{csvHead + manyHosts.String(), maxImportHosts + 1, "limit"},
		{csvHead + strings.Repeat("\n", maxImportTimings+1), 0, "limit"},
	} {
		_, _, err := importText(t, c.text)
		wantInputError(t, err, c.line, c.want)
	}
}

func TestImportRefusesHugeFile(t *testing.T) {
	path := writeTemp(t, cleanCSV)
	if err := os.Truncate(path, maxImportBytes+1); err != nil {
		t.Fatal(err)
	}
	_, _, err := Import([]string{path}, ImportOptions{})
	wantInputError(t, err, 0, path+": the file is larger than the limit")
}

func TestImportKeepsNumbersExactly(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		size, seconds := rapid.Int64Min(0).Draw(r, "size"), rapid.Float64Range(1e-9, 1e4).Draw(r, "seconds")
		text := csvHead + "a,b,0,0.5\n" + fmt.Sprintf("a,b,%d,%g\n", size, seconds)
		marks := rapid.SampledFrom([]string{",.", ";.", ";,", "\t.", "\t,"}).Draw(r, "separator and decimal mark")
		run, _, err := importText(t, strings.NewReplacer(",", marks[:1], ".", marks[1:]).Replace(text))
		if err != nil || run.Timings[1].Bytes != size || run.Timings[1].Median != seconds {
			r.Fatalf("got %+v, %v", run, err)
		}
	})
}

func FuzzImport(f *testing.F) {
	f.Add(cleanCSV)
	f.Add("title\n" + semiHead + "a;\"b\";1.024;1,5E-06\n")
	f.Fuzz(func(t *testing.T, text string) {
		run, _, err := importText(t, text)
		if err == nil {
			err = writeRun(io.Discard, run)
		}
		if err != nil && !errors.As(err, new(*InputError)) {
			t.Errorf("neither stored nor refused as input: %v", err)
		}
	})
}
