package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"ape/profile"
)

func troubledRun() *profile.Run {
	return &profile.Run{
		Header:  profile.Header{Hosts: []profile.Host{{Name: "b"}, {Name: "a"}, {Name: "down"}, {Name: "c"}, {Name: "late"}}},
		Timings: append(sweep(shaped, powersOfTwo(mib), 0.01, 1), transit("a", "a/gpu0", 8, 1e-6), transit("b", "a", 8, 1e-5)),
		Failures: []profile.Failure{
			{Host: "a", Peer: "c", Cause: profile.CauseUnreachable, Error: "no reply"},
			{Host: "down", Cause: profile.CauseLogin, Error: "key refused\nhint: add your key"},
			{Host: "down", Cause: profile.CauseLost, Error: "EOF"},
			{Host: "b", Peer: "a", Cause: profile.CauseWrongBytes, Error: "byte 7 differs"},
		},
	}
}

func TestFailures(t *testing.T) {
	m := Build(troubledRun())
	hosts := []Host{
		{Name: "b", Status: StatusOK}, {Name: "a", Status: StatusOK}, {Name: "down", Status: StatusFailed, Error: "key refused\nhint: add your key"},
		{Name: "c", Status: StatusOK}, {Name: "late", Status: StatusUnmeasured},
	}
	for i, h := range m.Hosts {
		m.Hosts[i] = Host{Name: h.Name, Status: h.Status, Error: h.Error}
	}
	if !reflect.DeepEqual(m.Hosts, hosts) || !reflect.DeepEqual(m.Groups, []Group{{Hosts: []string{"b", "a", "c"}}}) {
		t.Errorf("hosts %+v, groups %+v", m.Hosts, m.Groups)
	}
	findings := []Finding{
		{Kind: WrongBytes, Severity: Problem, Part: PartLink, Hosts: []string{"b", "a"}, Direction: Out, Summary: "the link from b to a delivered wrong bytes", Message: "The link from b to a delivered wrong bytes: byte 7 differs. Next step: keep jobs off it, and test the memory, network cards and cables."},
		{Kind: FailedHost, Severity: Problem, Part: PartHost, Hosts: []string{"down"}, Summary: "down failed", Message: "down failed: key refused. Next step: add your key."},
		{Kind: FailedLink, Severity: Problem, Part: PartLink, Hosts: []string{"a", "c"}, Direction: Out, Summary: "the link from a to c failed", Message: "The link from a to c failed: no reply. Next step: check the firewall, the routes and the MTU between the hosts."},
	}
	if !reflect.DeepEqual(m.Findings, findings) {
		t.Errorf("findings %+v", m.Findings)
	}
	if link, _ := m.Link("b", "a"); !strings.Contains(link.Warning, "wrong-bytes") {
		t.Errorf("the corrupting link has the warning %q", link.Warning)
	}
}

func TestPredictErrors(t *testing.T) {
	m := Build(troubledRun())
	for _, c := range []struct {
		from, to string
		bytes    int64
		is       error
		says     string
	}{
		{"a", "x", 8, ErrUnknownEndpoint, "\"x\"\nhint: use a name as the run has it: b, a, down"},
		{"x", "a", 8, ErrUnknownEndpoint, `"x"`},
		{"a", "a/gpu1", 8, ErrUnknownEndpoint, `"a/gpu1"`},
		{"a", "down", 8, ErrUnmeasured, "host down failed: key refused\nhint: add your key"},
		{"a", "c", 8, ErrUnmeasured, "no reply"},
		{"c", "a", 8, ErrUnmeasured, "not measured in this run\nhint: "},
		{"a", "b", -1, nil, "negative size -1\nhint: "},
	} {
		_, err := m.Predict(c.from, c.to, c.bytes)
		if err == nil || !strings.Contains(err.Error(), c.says) || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestPredictAllocatesNothing(t *testing.T) {
	m := Build(troubledRun())
	sizes := append(powersOfTwo(gib), 0, 24000, 48000)
	allocations := testing.AllocsPerRun(100, func() {
		for _, n := range sizes {
			if _, err := m.Predict("a", "b", n); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%g allocations", allocations)
	}
}

func TestRepeatsAndStreams(t *testing.T) {
	other := transit("a", "b", 16, 1)
	other.Pattern = "under-load"
	link := modelOf(transit("a", "b", 8, 1e-6), transit("a", "b", 8, 90e-6), transit("a", "b", 8, 1.1e-6),
		stream(mib, 50e9), stream(8, 1e6), other, transit("a", "b", 32, 0), transit("a", "b", 64, math.NaN())).Links[0]
	if !reflect.DeepEqual(link.Points, []Point{{8, 1.1e-6, 1e-6, 90e-6}}) || miss(link.StreamBytesPerSecond, 50e9) > 1e-9 {
		t.Errorf("got %+v", link)
	}
}

func TestTransportsDoNotMix(t *testing.T) {
	timings := []profile.Timing{transit("a", "b", 8, 30e-6), transit("b", "a", 8, 30e-6)}
	for i := range timings {
		timings[i].Conditions = &profile.Conditions{Transport: profile.TCP}
	}
	for _, t := range sweep(infiniBand(kib), []int64{4, 8, 16}, 0, 0) {
		t.Conditions = &profile.Conditions{Transport: profile.MPI, Library: "MPICH 4.0.2"}
		timings = append(timings, t)
	}
	m := modelOf(timings...)
	if m.Transport != profile.MPI || m.Library != "MPICH 4.0.2" ||
		miss(m.Links[0].At(8).Seconds, 1e-6) > 0.01 || !strings.Contains(m.Links[1].Warning, "over tcp") {
		t.Errorf("got %+v", m)
	}
}

func TestJSON(t *testing.T) {
	for _, m := range []*Model{modelOf(), modelOf(stream(mib, 1e9)), Build(troubledRun())} {
		text, err := json.Marshal(m)
		if err != nil || strings.Count(string(text), "null") != 2*len(m.Groups)+2*len(m.GPUs)+1 {
			t.Fatalf("only uplinks, crossovers and the validation may be null: %s, %v", text, err)
		}
		var decoded Model
		if err := json.Unmarshal(text, &decoded); err != nil {
			t.Fatal(err)
		}
		for _, n := range powersOfTwo(gib) {
			want, _ := m.Predict("a", "b", n+1)
			if got, _ := decoded.Predict("a", "b", n+1); got != want {
				t.Errorf("%d bytes: decoded model gives %+v, want %+v", n+1, got, want)
			}
		}
	}
}

func allPairs(hosts int, sizes []int64) *profile.Run {
	names := make([]string, hosts)
	for i := range names {
		names[i] = fmt.Sprint("n", i)
	}
	run := &profile.Run{}
	for _, t := range sweep(shaped, sizes, 0.02, 1) {
		for i := range hosts * hosts {
			run.Timings = append(run.Timings, transit(names[i%hosts], names[i/hosts], t.Bytes, t.Median))
		}
	}
	return run
}

func TestEveryLinkIsFound(t *testing.T) {
	m := Build(allPairs(12, []int64{8, mib}))
	if len(m.Links) != 144 {
		t.Fatalf("%d links", len(m.Links))
	}
	for i, want := range m.Links {
		if got, _ := m.Link(want.From, want.To); got != &m.Links[i] {
			t.Errorf("%s to %s: got %+v", want.From, want.To, got)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for hosts, sizes := range map[int][]int64{1000: {8}, 64: powersOfTwo(64 * mib)} {
		b.Run(fmt.Sprintf("links=%d/sizes=%d", hosts*hosts, len(sizes)), func(b *testing.B) {
			run := allPairs(hosts, sizes)
			b.ReportAllocs()
			for b.Loop() {
				Build(run)
			}
		})
	}
}

func BenchmarkPredict(b *testing.B) {
	m := Build(allPairs(64, powersOfTwo(mib)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := m.Predict("n17", "n42", 100000); err != nil {
			b.Fatal(err)
		}
	}
}
