package model

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"ape/profile"
)

func matmul(pattern profile.Pattern, on string, seconds func(n float64) float64, orders ...int) (timings []profile.Timing) {
	for _, n := range orders {
		timings = append(timings, profile.Timing{
			Pattern: pattern, From: on, N: n, Stats: profile.Stats{Median: seconds(float64(n))},
			Conditions: &profile.Conditions{Library: "some BLAS"},
		})
	}
	return timings
}

var defaultOrders = []int{10, 20, 50, 100, 1000, 5000, 10000}

func cpuSeconds(n float64) float64    { return 1e-7 + 2e-11*n*n*n }
func gpuSeconds(n float64) float64    { return 8e-6 + 4e-14*n*n*n }
func copiedSeconds(n float64) float64 { return 3e-5 + 4.8e-10*n*n + 4e-14*n*n*n }

// gpuRun has two hosts of three GPUs. On each, the first two share a switch.
func gpuRun(failures ...profile.Failure) *profile.Run {
	run := &profile.Run{Failures: failures}
	add := func(pattern profile.Pattern, from, to string, memory profile.Memory, latency, rate float64) {
		for _, bytes := range powersOfTwo(16 * mib) {
			run.Add(profile.Timing{
				Pattern: pattern, From: from, To: to, Bytes: bytes, Stats: profile.Stats{Median: latency + float64(bytes)/rate},
				Conditions: &profile.Conditions{Memory: memory},
			})
		}
	}
	add(profile.Transit, "a", "b", profile.Pageable, 2e-6, 10e9)
	add(profile.Transit, "a/gpu0", "a/gpu1", profile.Peer, 5e-6, 200e9)
	for _, host := range []string{"a", "b"} {
		run.Timings = append(run.Timings, matmul(profile.Matmul, host, cpuSeconds, defaultOrders...)...)
		for index, loaded := range []float64{12.5e9, 12.5e9, 24e9} {
			g := profile.GPU{Host: host, Index: index}
			run.Add(g)
			g.BusID, g.UUID = "0000:17:00.0", "GPU-1"
			run.Add(g)
			for _, ends := range [][2]string{{host, g.Endpoint()}, {g.Endpoint(), host}} {
				add(profile.Transit, ends[0], ends[1], profile.Pinned, 8e-6, 25e9)
				add(profile.Transit, ends[0], ends[1], profile.Pageable, 12e-6, 5e9)
				add(profile.Stream, ends[0], ends[1], profile.Pinned, 0, 25e9)
				add(profile.UnderLoad, ends[0], ends[1], profile.Pinned, 0, loaded)
			}
			run.Timings = slices.Concat(run.Timings, matmul(profile.Matmul, g.Endpoint(), gpuSeconds, defaultOrders...),
				matmul(profile.MatmulCopied, g.Endpoint(), copiedSeconds, defaultOrders...))
		}
	}
	return run
}

func TestGPUTransfers(t *testing.T) {
	const pinned, pageable, network, peer = 8e-6 + mib/25e9, 12e-6 + mib/5e9, 2e-6 + mib/10e9, 5e-6 + mib/200e9
	built, decoded := Build(gpuRun()), new(Model)
	text, err := json.Marshal(built)
	if err := errors.Join(err, json.Unmarshal(text, decoded)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		from, to         string
		pinned, pageable float64
		links            int
	}{
		{"a/gpu0", "a", pinned, pageable, 1},
		{"a", "b", network, network, 1},
		{"a/gpu0", "a/gpu1", peer, peer, 1},
		{"a/gpu0", "a/gpu2", 2 * pinned, 2 * pageable, 2},
		{"a/gpu0", "b", pinned + network, pageable + network, 2},
		{"a", "b/gpu1", pinned + network, pageable + network, 2},
		{"a/gpu0", "b/gpu1", 2*pinned + network, 2*pageable + network, 3},
	} {
		for _, m := range []*Model{built, decoded} {
			for usePageable, want := range map[bool]float64{false: c.pinned, true: c.pageable} {
				var p Prediction
				allocations := testing.AllocsPerRun(5, func() { p, err = m.predict(c.from, c.to, mib, usePageable) })
				if err != nil || allocations > 0 || math.Abs(p.Seconds/want-1) > 1e-6 || p.Staged != (c.links > 1) ||
					p.Staged == (p.Basis == Measured) || len(m.Route(c.from, c.to, usePageable)) != c.links {
					t.Errorf("%+v, pageable %t: got %+v, %v, %g allocations", c, usePageable, p, err, allocations)
				}
			}
		}
	}
	if built.Library != "" || len(built.GPUs) != 6 {
		t.Errorf("library %q, GPUs %+v", built.Library, built.GPUs)
	}
	if got := built.GPUs; !slices.Equal(got[0].SlowedWith, []string{"a/gpu1"}) || got[2].SlowedWith != nil {
		t.Errorf("slowed: %+v", got)
	}
}

func TestDeviceFailureCostsThatDevice(t *testing.T) {
	m := Build(gpuRun(
		profile.Failure{Host: "a", Device: "gpu2", Cause: profile.CauseStalled, Error: "hung"},
		profile.Failure{Host: "a", Device: "gpu1", Cause: profile.CauseWrongBytes, Error: "byte 7 differs"},
		profile.Failure{Host: "b", Device: "cpu", Cause: profile.CauseWrongBytes, Error: "wrong product"},
	))
	if m.Hosts[0].Status != StatusOK || m.Hosts[1].Status != StatusOK || m.GPUs[0].Status != StatusOK || m.GPUs[1].Status != StatusFailed {
		t.Errorf("hosts %+v, GPUs %+v", m.Hosts, m.GPUs)
	}
	if f := m.Findings; len(f) != 3 || f[2].Kind != FailedDevice || f[0].Kind != WrongBytes ||
		!strings.Contains(f[0].Message, "a/gpu1 (bus id 0000:17:00.0, UUID GPU-1)") {
		t.Errorf("findings %+v", f)
	}
	for _, ends := range [][2]string{{"a", "a/gpu1"}, {"a/gpu0", "a/gpu1"}, {"a/gpu1", "b/gpu0"}} {
		if _, err := m.PredictPageable(ends[0], ends[1], 8); !errors.Is(err, ErrUnmeasured) || !strings.Contains(err.Error(), "byte 7") {
			t.Errorf("%v: %v", ends, err)
		}
	}
	for endpoint, want := range map[string]error{"a": nil, "b/gpu0": nil, "a/gpu1": ErrUnmeasured, "b": ErrUnmeasured, "a/gpu9": ErrUnknownEndpoint} {
		if _, err := m.PredictMatmul(endpoint, 100); !errors.Is(err, want) {
			t.Errorf("matmul on %s: %v, want %v", endpoint, err, want)
		}
	}
	if link, ok := m.Link("a", "a/gpu2"); !ok || !strings.Contains(link.Warning, "stalled") {
		t.Errorf("the hung GPU's link is %+v", link)
	}
}

func TestMatmulBetweenMeasuredOrders(t *testing.T) {
	for name, truth := range map[string]func(float64) float64{
		"cpu": cpuSeconds, "gpu": gpuSeconds, "copied": copiedSeconds,
		"power law":    func(n float64) float64 { return 1e-7 + 2e-10*math.Pow(n, 2.6) },
		"out of cache": func(n float64) float64 { return 1e-9 * math.Pow(n, 3.2) },
		"threads":      func(n float64) float64 { return 1e-7 + 2e-11*n*n*n/(1+15*n/(n+1000)) },
	} {
		m := Build(&profile.Run{Timings: matmul(profile.Matmul, "a", truth, defaultOrders...)})
		for n := 10; n <= 10000; n += 10 {
			p, err := m.PredictMatmul("a", n)
			if want := truth(float64(n)); err != nil || math.Abs(p.Seconds/want-1) > 0.25 || want < p.Low || want > p.High || p.Basis != Measured {
				t.Fatalf("%s at %d: got %+v, %v; want %g", name, n, p, err, want)
			}
		}
		var p Prediction
		allocations := testing.AllocsPerRun(5, func() { p, _ = m.PredictMatmul("a", 20000) })
		if allocations > 0 || p.Basis != Extrapolated || p.Seconds != 8*truth(10000) {
			t.Errorf("%s at 20000: %+v, %g allocations", name, p, allocations)
		}
	}
}

func TestCrossover(t *testing.T) {
	slowGPU := func(n float64) float64 { return 2e-2 + 4e-14*n*n*n }
	for _, c := range []struct {
		gpu       func(float64) float64
		cpuOrders []int
		want      Crossover
	}{
		{gpuSeconds, defaultOrders, Crossover{74, Measured}},
		{copiedSeconds, defaultOrders, Crossover{123, Measured}},
		{slowGPU, defaultOrders[:4], Crossover{1000, Extrapolated}},
		{func(n float64) float64 { return 2 * cpuSeconds(n) }, defaultOrders, Crossover{}},
	} {
		var got Crossover
		timings := append(matmul(profile.Matmul, "a", cpuSeconds, c.cpuOrders...), matmul(profile.Matmul, "a/gpu0", c.gpu, defaultOrders...)...)
		if found := Build(&profile.Run{Timings: timings}).GPUs[0].BeatsCPU; found != nil {
			got = *found
		}
		if got.Basis != c.want.Basis || math.Abs(float64(got.N-c.want.N)) > 0.01*float64(c.want.N) {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}
