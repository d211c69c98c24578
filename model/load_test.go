package model

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/railrun"
	"ape/profile"
)

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unzipped copies a sample into a folder that holds nothing else.
func unzipped(t *testing.T, path, name string) (dir string) {
	file, err := os.Open(path)
	succeeds(t, err)
	defer func() { _ = file.Close() }()
	reader, err := gzip.NewReader(file)
	succeeds(t, err)
	text, err := io.ReadAll(reader)
	succeeds(t, err)
	dir = t.TempDir()
	succeeds(t, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	return dir
}

// simulatedRuns have what the sample runs lack.
func simulatedRuns() map[string]*profile.Run {
	racks, _ := newGPURacks(1, 2, 2, 4*portRate, 0.5)
	for i, from := range racks.Hosts {
		link := profile.NCCLLink{From: from + "/gpu0", To: racks.Hosts[(i+1)%len(racks.Hosts)] + "/gpu0"}
		for _, bytes := range probedSizes {
			link.Bytes, link.Median = bytes, 5e-6+float64(bytes)/portRate
			racks.Run.NCCL[i].Links = append(racks.Run.NCCL[i].Links, link)
		}
		racks.Run.Add(profile.GPU{Host: from})
	}
	sampled := fabric.New(fabric.InfiniBand(1, 2, 3))
	for i := range sampled.Hosts {
		sampled.Sweep(time.Millisecond, fabric.Pair{From: i, To: (i + 1) % len(sampled.Hosts)})
	}
	sampled.Survey(5)
	rails := railrun.Config{Hosts: []string{"a", "b", "c"}, Rails: []string{"eth0", "eth1"}, Dead: []string{"c/eth1"}}
	return map[string]*profile.Run{
		"rails": rails.Run(), "NCCL": racks.Run, "GPUs": gpuRun(), "allreduce": newTwoRacks(Ring).Run, "sampled": sampled.Run, "troubled": troubledRun(),
	}
}

// answers asks every kind of question, of the first few endpoints of each kind in the original. A refusal is an answer too.
func answers(m, original *Model, few int) (lines []string) {
	add := func(answer any, err error) {
		text, _ := json.Marshal(answer)
		lines = append(lines, fmt.Sprint(string(text), err))
	}
	hosts := lists.EvenSample(lists.Map(original.Hosts, func(h Host) string { return h.Name }), few)
	ports := slices.Sorted(maps.Keys(original.railOf))
	ends := slices.Concat(hosts, lists.EvenSample(lists.Map(original.GPUs, GPU.Endpoint), few), ports)
	for _, bytes := range []int64{8, 3 * mib} {
		var transfers []Transfer
		for _, from := range ends {
			add(m.PredictMatmul(from, 700))
			for _, to := range ends {
				add(m.Predict(from, to, bytes))
				add(m.PredictPageable(from, to, bytes))
				add(m.PredictDirect(from, to, bytes))
				add(lists.Map(m.Route(from, to, false), func(l *Link) string { return l.Warning }), nil)
				if _, err := m.PredictFlows([]Transfer{{from, to, bytes}}); err == nil {
					transfers = append(transfers, Transfer{from, to, bytes})
				}
			}
		}
		add(m.PredictFlows(transfers))
		add(m.PredictAllreduce(hosts, bytes))
		add(m.PredictAllreduce(nil, bytes))
		add(m.PredictCollective(profile.Allgather, m.HealthySlots(), bytes))
		add(m.PredictCollective(profile.Allreduce, lists.Map(hosts, func(name string) profile.Host { return profile.Host{Name: name, Slots: 2} }), bytes))
	}
	add(m.Place(2, mib))
	add(m.PlaceAmong(hosts, 0, mib))
	add(m.PredictTraining(100*mib, 0.1))
	add(m.PredictSteps(TrainingJob{Slots: true, Sharded: true, Overlap: 0.5, GradientBytes: gib, ComputeSeconds: 1}))
	add(m.Verdict(), nil)
	return lines
}

func TestModelJSONAloneGivesTheSameAnswers(t *testing.T) {
	models := map[string]*Model{}
	samples, _ := filepath.Glob("../cmd/ape/testdata/golden/*.jsonl.gz")
	if len(samples) < 12 {
		t.Fatalf("found only %d runs", len(samples))
	}
	for _, sample := range samples {
		m, err := Load(unzipped(t, sample, profile.FileName))
		succeeds(t, err)
		models[filepath.Base(sample)] = m
	}
	for name, run := range simulatedRuns() {
		models[name] = Build(run)
	}
	for name, built := range models {
		text, err := json.Marshal(built)
		succeeds(t, err)
		dir := t.TempDir()
		succeeds(t, os.WriteFile(filepath.Join(dir, FileName), text, 0o644))
		loaded, err := Load(dir)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := answers(loaded, built, 6)
		for i, want := range answers(built, built, 6) {
			if got[i] != want {
				t.Fatalf("%s: answer %d is\n%.500s\nwant\n%.500s", name, i, got[i], want)
			}
		}
	}
}

// The samples were written by the first release's `ape report`, and the figures are what that release printed.
func TestTheReleasesModelJSONLoads(t *testing.T) {
	for sample, unhealthy := range map[string]string{"slow-pair": "n0007", "slow-host": "n04"} {
		m, err := Load(unzipped(t, "testdata/release/"+sample+".json.gz", FileName))
		succeeds(t, err)
		p, err := m.Place(0, 64*mib)
		if err != nil || !slices.Equal(p.Unhealthy, []string{unhealthy}) {
			t.Errorf("%s: %+v, %v", sample, p, err)
		}
		if transfer, err := m.Predict("n0001", "n0002", mib); sample == "slow-pair" && miss(transfer.Seconds, 0.08719853535026409) > 1e-12 {
			t.Errorf("predicted %+v, %v", transfer, err)
		}
		if v := m.Verdict(); v.Outcome != Fail || !strings.Contains(fmt.Sprint(v.Missing), "earlier ape") {
			t.Errorf("%s: the file does not say what was left open, and its verdict is %+v", sample, v)
		}
	}
}

// edits lists, by key, ways to replace one value of a decoded JSON document. Each returns its undoing.
func edits(value any, key string, set func(any), byKey map[string][]func(any) (undo func())) {
	byKey[key] = append(byKey[key], func(edited any) func() {
		if list, isList := value.([]any); isList && edited == "shorter" {
			edited = list[min(1, len(list)):]
		}
		set(edited)
		return func() { set(value) }
	})
	switch parent := value.(type) {
	case []any:
		for i := range parent {
			edits(parent[i], key+"[]", func(v any) { parent[i] = v }, byKey)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(parent)) {
			childKey := key + "." + name
			if strings.HasSuffix(key, "estimates.hosts") {
				childKey = key + "[]"
			}
			edits(parent[name], childKey, func(v any) { parent[name] = v }, byKey)
		}
	}
}

// A few edits by lot of each model. APE_EVERY_EDIT tries each wrong value at each key, which takes 20 s.
func TestNoEditOfModelJSONPanics(t *testing.T) {
	lot := rand.New(rand.NewPCG(1, 1))
	wrong := []any{nil, -2, 0, 1, 99, 1e18, 1e308, 5e-324, "", "a", "shorter", []any{}, []any{nil}, map[string]any{}}
	var refused, loaded int
	runs := simulatedRuns()
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		built := Build(runs[name])
		text, err := json.Marshal(built)
		succeeds(t, err)
		var document any
		succeeds(t, json.Unmarshal(text, &document))
		byKey := map[string][]func(any) func(){}
		edits(document, "", func(v any) { document = v }, byKey)
		for _, key := range slices.Sorted(maps.Keys(byKey)) {
			for _, value := range wrong {
				if lot.IntN(40) > 0 && os.Getenv("APE_EVERY_EDIT") == "" {
					continue
				}
				undo := byKey[key][lot.IntN(len(byKey[key]))](value)
				edited, err := json.Marshal(document)
				undo()
				succeeds(t, err)
				func() {
					defer func() {
						if fault := recover(); fault != nil {
							t.Errorf("%s with %s = %#v: %v", name, key, value, fault)
						}
					}()
					m, err := read(strings.NewReader(string(edited)))
					if _, isInput := errors.AsType[*profile.InputError](err); isInput {
						refused++
						return
					}
					answers(m, built, 3)
					loaded++
				}()
			}
		}
	}
	if refused < 50 || loaded < 50 {
		t.Errorf("%d edits were refused and %d loaded", refused, loaded)
	}
}

func TestABadLinkCountsOnlyBetweenGivenHosts(t *testing.T) {
	run := troubledRun()
	run.Failures = run.Failures[:2] // the link from a to c, and the host "down"
	m := Build(run)
	for given, want := range map[string]string{"a c": "[c]", "b c": "[b c]", "a": "[a]", "late a down": "[a]"} {
		if p, err := m.PlaceAmong(strings.Fields(given), 0, mib); err != nil || fmt.Sprint(p.Hosts) != want {
			t.Errorf("among %s: %+v, %v", given, p, err)
		}
	}
	for given, want := range map[string]error{"": ErrTooFewHosts, "a a": ErrRepeatedHost, "a a/gpu0": ErrUnknownEndpoint} {
		if _, err := m.PlaceAmong(strings.Fields(given), 0, mib); !errors.Is(err, want) {
			t.Errorf("among %q: %v", given, err)
		}
	}
}

func TestPlacingAmongGivenHostsKeepsToOneRack(t *testing.T) {
	c := newTwoRacks(Ring)
	// Two of one rack are free, and three of the other.
	free := c.names([]int{c.inOrder[0], c.inOrder[4], c.inOrder[1], c.inOrder[5], c.inOrder[6]})
	p, err := Build(c.Run).PlaceAmong(free, 3, 64*mib)
	if want := c.names(c.inOrder[4:7]); err != nil || !slices.Equal(slices.Sorted(slices.Values(p.Hosts)), want) {
		t.Errorf("%+v, %v; want %v", p, err, want)
	}
}
