package diff

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ape/internal/lists"
	"ape/profile"
)

// gpuCluster has five hosts of two GPUs, timed with 2% of noise. speeds gives a part's share of its usual speed, by a name such as "pair c".
func gpuCluster(seed uint64, speeds map[string]float64) *profile.Run {
	random, hosts, run := rand.New(rand.NewPCG(seed, 1)), []string{"a", "b", "c", "d", "e"}, new(profile.Run)
	took := func(work string, parts ...string) profile.Stats {
		speed := slices.Min(lists.Map(parts, func(part string) float64 { return cmp.Or(speeds[work+" "+part], speeds[work], 1) }))
		seconds := 0.01 / speed * (1 + 0.02*random.NormFloat64())
		return profile.Stats{Median: seconds, Low: 0.995 * seconds, High: 1.005 * seconds}
	}
	communicator := func(scope profile.Scope, work string, on ...string) profile.NCCL {
		return profile.NCCL{
			Scope: scope, Library: "NCCL 2.28.9", Timings: []profile.NCCLTiming{{Operation: profile.Allreduce, Bytes: 1 << 30, Stats: took(work, on...)}},
			Hosts: lists.Map(on, func(name string) profile.NCCLHost { return profile.NCCLHost{Name: name, GPUs: []int{0, 1}} }),
		}
	}
	for i, host := range hosts {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: host})
		run.Add(profile.Inventory{Host: host, BootID: host})
		run.Add(profile.Timing{Pattern: profile.MemoryPass, From: host + "/numa0", Bytes: 1 << 30, Stats: took("memory", host+"/numa0")})
		next := hosts[(i+1)%len(hosts)]
		pair := communicator(profile.ScopePair, "pair", host, next)
		for index := range 2 {
			gpu, peer := profile.GPU{Host: host, Index: index, UUID: fmt.Sprint(host, index)}, profile.GPU{Host: next, Index: index}.Endpoint()
			run.Add(gpu)
			run.Add(profile.Timing{Pattern: profile.MemoryPass, From: gpu.Endpoint(), Bytes: 1 << 30, Stats: took("memory", gpu.Endpoint())})
			run.Add(profile.Timing{Pattern: profile.MatmulBF16, From: gpu.Endpoint(), N: 8192, Stats: took("bf16", gpu.Endpoint())})
			for _, ends := range [][2]string{{gpu.Endpoint(), peer}, {peer, gpu.Endpoint()}} {
				pair.Links = append(pair.Links, profile.NCCLLink{From: ends[0], To: ends[1], Bytes: 1 << 26, Stats: took("from", ends[0])})
			}
		}
		run.Add(communicator(profile.ScopeHost, "within", host))
		run.Add(pair)
	}
	run.Add(communicator(profile.ScopeAll, "pair", hosts...))
	return run
}

func TestNCCLAndMemoryBlameTheSmallestPart(t *testing.T) {
	before := sideOf(gpuCluster(0, nil))
	for want, speeds := range map[string]map[string]float64{
		"":                       nil,
		"slower [b] gpu1":        {"bf16 b/gpu1": 0.75},
		"slower [c] gpu0":        {"memory c/gpu0": 0.75},
		"slower [d] numa0":       {"memory d/numa0": 0.6},
		"faster [e]":             {"within e": 2},
		"slower [c]":             {"pair c": 0.5},
		"slower [a]":             {"within a": 0.5, "pair a": 0.5},
		"slower [b] outgpu1":     {"from b/gpu1": 0.3, "pair b": 0.5},
		"slower []":              {"pair": 0.5},
		"slower [b]; slower [e]": {"within b": 0.5, "within e": 0.6},
	} {
		for seed := uint64(1); seed <= 10; seed++ {
			if d := Compare(before, sideOf(gpuCluster(seed, speeds))); brief(d) != want {
				t.Fatalf("got %q, want %q: %+v", brief(d), want, d)
			}
		}
	}
}

func TestWhatDoesNotCompareIsNoRegression(t *testing.T) {
	slow := map[string]float64{"memory d/numa0": 0.5, "pair c": 0.5}
	for name, change := range map[string]func(before, after *profile.Run){
		"the earlier run lacks the probes": func(before, after *profile.Run) {
			before.NCCL, before.Timings = nil, nil
			after.Add(profile.GPUHealth{Host: "a", Moment: profile.MomentAfter, GPUState: profile.GPUState{RemapFailed: true}})
		},
		"the later run lacks them": func(_, after *profile.Run) { after.NCCL, after.Timings = nil, nil },
		"other work ran": func(_, after *profile.Run) {
			after.Add(profile.Busy{Host: "a", Reason: "other traffic"})
			for i := range after.Timings {
				after.Timings[i].Disturbed = "other work"
			}
		},
	} {
		before, after := gpuCluster(1, nil), gpuCluster(2, slow)
		change(before, after)
		if d := Compare(sideOf(before), sideOf(after)); d.Regressions() > 0 {
			t.Errorf("%s: %+v", name, d)
		}
	}
}

func TestANewFaultOfAGPUIsARegression(t *testing.T) {
	before, after := gpuCluster(1, nil), gpuCluster(2, nil)
	before.Add(profile.GPUHealth{Host: "a", Moment: profile.MomentAfter})
	after.Add(profile.GPUHealth{Host: "a", Moment: profile.MomentAfter, GPUState: profile.GPUState{RemapFailed: true}})
	if d := Compare(sideOf(before), sideOf(after)); brief(d) != "failed [a] gpu0" {
		t.Errorf("got %+v", d)
	}
}

func TestFailedNCCLIsARegressionOnlyIfItRanBefore(t *testing.T) {
	before, after := gpuCluster(1, nil), gpuCluster(2, nil)
	for i, n := range after.NCCL {
		if slices.ContainsFunc(n.Hosts, func(h profile.NCCLHost) bool { return h.Name == "c" }) {
			after.NCCL[i] = profile.NCCL{Scope: n.Scope, Hosts: n.Hosts, Cause: profile.CauseWrongBytes, Error: "a wrong sum"}
		}
	}
	if d := Compare(sideOf(before), sideOf(after)); brief(d) != "failed [c]" {
		t.Errorf("got %+v", d)
	}
	before.NCCL = nil
	if d := Compare(sideOf(before), sideOf(after)); d.Regressions() > 0 {
		t.Errorf("against a run without NCCL: %+v", d)
	}
}
