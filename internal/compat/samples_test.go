package compat

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"ape/internal/testing/fabric"
	"ape/profile"
)

// saveSamples stores made-up runs that bring out every metric: a healthy cluster, the same cluster
// a day later with faults, and a training benchmark. After a change here, record the release again.
func saveSamples(t *testing.T, dir string) {
	t.Helper()
	started := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	for day, sample := range []struct {
		name string
		run  *profile.Run
	}{{"trained", trainedRun()}, {"healthy", clusterRun()}, {"faulty", faultyRun()}} {
		header := &sample.run.Header
		header.Format, header.Version, header.Started = 1, "v0.1.0", started.AddDate(0, 0, day)
		sample.run.Add(profile.End{Time: header.Started.Add(time.Minute)})
		check(t, profile.Save(filepath.Join(dir, sample.name), sample.run))
	}
}

// clusterRun has two racks of four hosts, of which the first has two GPUs.
func clusterRun(slow ...fabric.SlowHost) *profile.Run {
	config := fabric.InfiniBand(1, 2, 4)
	config.Uplink, config.SlowHosts = config.Link, slow
	f := fabric.New(config)
	f.Survey(len(f.Hosts) - 1)
	for from, host := range f.Hosts {
		f.Run.Add(profile.Inventory{Host: host, Hostname: host, BootID: host})
		addTransfers(f.Run, host, host, profile.Pageable)
		for to := range f.Hosts {
			if from != to {
				f.Sweep(0, fabric.Pair{From: from, To: to})
			}
		}
	}
	addGPUs(f.Run, f.Hosts[0])
	addAllreduces(f.Run, f.Hosts, profile.ScopeAll)
	addAllreduces(f.Run, f.Hosts[:3], profile.ScopeValidation)
	return f.Run
}

func faultyRun() *profile.Run {
	run := clusterRun(fabric.SlowHost{Host: 5, Out: 0.3})
	run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: "down"})
	run.Add(profile.Failure{Host: "down", Cause: profile.CauseLogin, Error: "no route to host"})
	run.Add(profile.GPU{Host: "n0001", Index: 2, Name: "Example GPU", UUID: "GPU-2"})
	run.Add(profile.Failure{Host: "n0001", Device: "gpu2", Cause: profile.CauseStalled, Error: "no reply"})
	return run
}

func trainedRun() *profile.Run {
	hosts := []profile.Host{{Name: "n0001", Slots: 2}}
	run := &profile.Run{Header: profile.Header{Hosts: hosts}}
	run.Header.Options.Probes = []profile.Section{profile.SectionTraining}
	run.Header.Options.Training = &profile.Training{Model: "resnet50", BatchSize: 32, BatchesPerIteration: 10, ModelParallel: 1}
	run.Add(profile.Layout{Hosts: hosts, Library: "MPICH 4.0.2", AloneSeconds: 0.1})
	run.Add(profile.Iteration{Seconds: 1.25, ComputeSeconds: 1})
	return run
}

func addTransfers(run *profile.Run, from, to string, memory profile.Memory) {
	for bytes := int64(8); bytes <= 64<<20; bytes *= 4 {
		for _, pattern := range []profile.Pattern{profile.Transit, profile.Stream} {
			run.Add(transfer(pattern, from, to, memory, bytes))
		}
	}
}

func transfer(pattern profile.Pattern, from, to string, memory profile.Memory, bytes int64) profile.Timing {
	return profile.Timing{
		Pattern: pattern, From: from, To: to, Bytes: bytes,
		Stats: profile.Stats{Median: 8e-6 + float64(bytes)/20e9}, Conditions: &profile.Conditions{Memory: memory},
	}
}

func addGPUs(run *profile.Run, host string) {
	addMatmuls(run, profile.Matmul, host, 3e-7, 1e12)
	for i := range 2 {
		link := profile.PCIeLink{Generation: 4, Width: 16}
		gpu := profile.GPU{Host: host, Index: i, Name: "Example GPU", UUID: fmt.Sprint("GPU-", i), MemoryBytes: 80 << 30, Link: link, BestLink: link}
		run.Add(gpu)
		for from, to := range map[string]string{host: gpu.Endpoint(), gpu.Endpoint(): host} {
			addTransfers(run, from, to, profile.Pinned)
			addTransfers(run, from, to, profile.Pageable)
			run.Add(transfer(profile.UnderLoad, from, to, profile.Pinned, 32<<20))
		}
		addTransfers(run, gpu.Endpoint(), fmt.Sprintf("%s/gpu%d", host, 1-i), profile.Peer)
		addMatmuls(run, profile.Matmul, gpu.Endpoint(), 1e-5, 20e12)
		addMatmuls(run, profile.MatmulCopied, gpu.Endpoint(), 4e-5, 10e12)
	}
}

func addMatmuls(run *profile.Run, pattern profile.Pattern, endpoint string, delay, flops float64) {
	for _, n := range []int{10, 100, 1000, 5000} {
		run.Add(profile.Timing{
			Pattern: pattern, From: endpoint, N: n,
			Stats: profile.Stats{Median: delay + 2*float64(n*n*n)/flops}, Conditions: &profile.Conditions{Library: "Example BLAS"},
		})
	}
}

func addAllreduces(run *profile.Run, hosts []string, scope profile.Scope) {
	for bytes := int64(1 << 20); bytes <= 64<<20; bytes *= 4 {
		run.Add(profile.Collective{
			Operation: profile.Allreduce, Scope: scope, Hosts: hosts, Ranks: len(hosts), Bytes: bytes,
			Stats: profile.Stats{Median: 2e-5 + float64(bytes)/5e9},
		})
	}
}
