package hostlist

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ape/internal/testing/property"
	"ape/profile"
)

func fromFile(text string) ([]profile.Host, error) {
	return Load(Sources{File: "-", Stdin: strings.NewReader(text)})
}

func brief(hosts []profile.Host) string {
	var words []string
	for _, h := range hosts {
		word := fmt.Sprintf("%s*%d", h.Name, h.Slots)
		if h.User != "" || h.Port != 0 {
			word += fmt.Sprintf("(%s,%d)", h.User, h.Port)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestLinesAndArguments(t *testing.T) {
	for text, want := range map[string]string{
		"a,b c, d":                          "a*1 b*1 c*1 d*1",
		"a b A":                             "a*2 b*1",
		"a, b Slots = 4 max_slots=8":        "a*4 b*4",
		"a max_slots=8":                     "a*8",
		"a np=16 gpus=2":                    "a*16",
		"a:4 ifhn=a-ib":                     "a*4",
		"a:4,b:2 c":                         "a*4 b*2 c*1",
		"a 22 b 2":                          "a*22 b*2",
		"a 4 all.q@a UNDEFINED":             "a*4",
		"a 2 all.q@a.example.org 0,0:0,1":   "a*2",
		"ops@a port=2222":                   "a*1(ops,2222)",
		"ssh://ops@a:22 ssh://[::1]:2222/":  "a*1(ops,22) ::1*1(,2222)",
		"192.0.2.[1-2] 2001:db8::1":         "192.0.2.1*1 192.0.2.2*1 2001:db8::1*1",
		"n1.a.example.org n1.b.example.org": "n1.a.example.org*1 n1.b.example.org*1",
		"n[9-10],m[099-100]:2":              "n9*1 n10*1 m099*2 m100*2",
		"n[1-5/2,08]-ib":                    "n1-ib*1 n3-ib*1 n5-ib*1 n08-ib*1",
		"r[1-2]n[01-02] slots=8":            "r1n01*8 r1n02*8 r2n01*8 r2n02*8",
	} {
		if hosts, err := fromFile(text); err != nil || brief(hosts) != want {
			t.Errorf("file %q: got %s, %v; want %s", text, brief(hosts), err, want)
		}
		if hosts, err := Load(Sources{Args: strings.Fields(text)}); err != nil || brief(hosts) != want {
			t.Errorf("arguments %q: got %s, %v; want %s", text, brief(hosts), err, want)
		}
	}
}

func TestFilesAsSaved(t *testing.T) {
	for _, text := range []string{
		"# rack A\n\na  # spare\n\tb", "\ufeffa\r\nb\r\n", "a\rb\r", "\xff\xfea\x00\r\x00\n\x00b\x00", "a\u00a0\nb,,\n,,\n", "a # K\xf6ln\nb",
	} {
		if hosts, err := fromFile(text); err != nil || brief(hosts) != "a*1 b*1" {
			t.Errorf("%q: got %s, %v", text, brief(hosts), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"a slots=many": "slots", "a slots=0": "slots", "a:2 slots=4": "twice", "a slot=4": "unknown setting", "a port=70000": "port",
		"a:22": "port=22 or slots=22", "a:2222": "port=2222", "ok port=2": "another user or port", "slots=4": "not a host",
		"a b slots=4": "ambiguous", "a np=4 bigmem": "ambiguous", "192.0.2.1 a": "/etc/hosts", "a,4": "neither", "192.0.2.1-4": "neither",
		"n[3-1]": "backwards", "n[1-": "bracket", "n1]": "bracket", "n[]": "range", "n[1-03]": "zeros", "n[1-3/0]": "step",
		"n[1-1000000000]": "limit", "a[1-200]b[1-200]": "limit", "n[1-16384]": "limit", strings.Repeat("a", 254): "longer",
		"-oProxyCommand=true": "not a host", "-v": "not a host", "-l@a": "user name", "a;true": "not a host", "$(true)": "not a host",
		"a/gpu0": "not a host", "..": "not a host", "fe80::1%$x": "not a host", "a\u200b": `\u200b`, "ops@": "not a host",
	} {
		_, err := fromFile("ok\n" + line + "\n")
		input, ok := errors.AsType[*profile.InputError](err)
		if !ok || input.Line != 2 || input.Hint == "" || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want line 2, a hint and %q", line, err, want)
		}
	}
}

func TestSources(t *testing.T) {
	if hosts, err := Load(Sources{}); hosts != nil || err != nil {
		t.Errorf("no sources: %v, %v", hosts, err)
	}
	if _, err := Load(Sources{Args: []string{""}}); err == nil {
		t.Error("an empty argument, as from an unset variable, passed for no hosts")
	}
	if hosts, err := Load(Sources{Args: []string{"n[1-16384]"}}); len(hosts) != MaxHosts {
		t.Errorf("at the limit: %d hosts, %v", len(hosts), err)
	}
	path := filepath.Join(t.TempDir(), "hosts.txt")
	load := func() string {
		hosts, err := Load(Sources{Args: []string{"b"}, File: path})
		return fmt.Sprint(brief(hosts), err)
	}
	if got := load(); !strings.HasPrefix(got, path+": no such file") {
		t.Errorf("missing file: %s", got)
	}
	for text, want := range map[string]string{"# nothing\n": path + ": the file names no hosts", "a\nb\n": "b*2 a*1"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := load(); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestRangeEqualsItsNames(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		prefix := rapid.StringMatching(`[a-z][a-z0-9.-]{0,8}`).Draw(r, "prefix")
		first, count := rapid.IntRange(0, 1100).Draw(r, "first"), rapid.IntRange(1, 120).Draw(r, "count")
		width, slots := rapid.IntRange(1, 5).Draw(r, "width"), rapid.IntRange(1, 21).Draw(r, "slots")
		form := rapid.SampledFrom([]string{":", " ", " slots=", "\tnp = "}).Draw(r, "form")
		var want []profile.Host
		for i := range count {
			want = append(want, profile.Host{Name: fmt.Sprintf("%s%0*d", prefix, width, first+i), Slots: slots})
		}
		got, err := fromFile(fmt.Sprintf("%s[%0*d-%0*d]%s%d", prefix, width, first, width, first+count-1, form, slots))
		if err != nil || !slices.Equal(got, want) {
			r.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

// Whatever is accepted is safe for ssh and a shell, and reads back the same once printed.
func FuzzLoad(f *testing.F) {
	for _, seed := range []string{"ops@r[1-2]n[01-05/2]:4 port=22\n", "ssh://[::1]:22 # x", "a 4 q@a UNDEFINED"} {
		f.Add(seed)
	}
	safe := regexp.MustCompile(`^[\w:][\w.:%-]* (\w[\w.@-]*)?$`)
	f.Fuzz(func(t *testing.T, text string) {
		hosts, err := fromFile(text)
		if err != nil {
			if !errors.As(err, new(*profile.InputError)) {
				t.Fatalf("not an InputError: %v", err)
			}
			return
		}
		var printed strings.Builder
		for _, h := range hosts {
			if !safe.MatchString(h.Name+" "+h.User) || h.Slots < 1 {
				t.Fatalf("accepted %+v", h)
			}
			fmt.Fprintf(&printed, "%s slots=%d\n", h.Name, h.Slots)
		}
		again, err := fromFile(printed.String())
		if err != nil || !slices.EqualFunc(hosts, again, func(a, b profile.Host) bool { return a.Name == b.Name && a.Slots == b.Slots }) {
			t.Fatalf("%v read back as %v, %v", hosts, again, err)
		}
	})
}
