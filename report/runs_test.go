package report

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ape/profile"
)

const (
	hostileName  = `</script><img src=x onerror="window.hacked=1">__f__{a|b}`
	hostileError = "denied <script>window.hacked=1</script>\x1b[2J\u009b\u202e\r\nAll hosts answered"
)

// cluster describes a made-up run: 1.2 µs and 12 GB/s between hosts, 0.3 µs and 80 GB/s within one.
type cluster struct {
	hosts []string
	// down hosts fail at login, and slow sends at a quarter of the rate.
	down []string
	slow string
	// noise is the largest relative error of a timing.
	noise float64
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("n%02d", i+1)
	}
	return names
}

func (c cluster) run() *profile.Run {
	started := time.Date(2026, 3, 14, 9, 30, 0, 0, time.UTC)
	run := &profile.Run{Header: profile.Header{Format: profile.Format, Version: "v0.1.0", Started: started}}
	var up []string
	for _, name := range c.hosts {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: name})
		if slices.Contains(c.down, name) {
			run.Add(profile.Failure{Host: name, Cause: profile.CauseLogin, Error: "connect: no route to host"})
			continue
		}
		run.Add(c.inventory(name, len(up)))
		up = append(up, name)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, from := range up {
		for _, to := range up {
			c.addLink(run, from, to, random)
		}
	}
	run.Add(profile.End{Time: started.Add(83 * time.Second)})
	return run
}

func (c cluster) addLink(run *profile.Run, from, to string, random *rand.Rand) {
	delay, rate := 1.2e-6, 12e9
	switch from {
	case to:
		delay, rate = 0.3e-6, 80e9
	case c.slow:
		rate /= 4
	}
	conditions := &profile.Conditions{Transport: profile.MPI, Library: "Open MPI 4.1.4", Memory: profile.Pageable}
	add := func(pattern profile.Pattern, bytes int64, seconds float64) {
		seconds *= 1 + c.noise*(2*random.Float64()-1)
		stats := profile.Stats{Count: 50, Median: seconds, Low: seconds * (1 - 3*c.noise), High: seconds * (1 + 3*c.noise)}
		run.Add(profile.Timing{Pattern: pattern, From: from, To: to, Bytes: bytes, Stats: stats, Conditions: conditions})
	}
	for bytes := int64(1); bytes <= 16<<20; bytes *= 2 {
		handshake := 0.0
		if bytes > 8<<10 {
			handshake = 2 * delay
		}
		add(profile.Transit, bytes, delay+handshake+float64(bytes)/rate)
	}
	add(profile.Stream, 1<<20, (1<<20)/rate)
}

func (c cluster) inventory(name string, i int) profile.Inventory {
	port := profile.RDMAPort{Device: "mlx5_0", Port: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 100e9}
	if name == c.slow {
		port.BitsPerSecond = 40e9
	}
	return profile.Inventory{
		Host: name, Hostname: name, BootID: name, Kernel: "6.1.0-18-amd64", Arch: "amd64",
		CPU:         profile.CPU{Model: "AMD EPYC 7543 32-Core Processor", Sockets: 2, Cores: 64, Threads: 128},
		MemoryBytes: 503<<30 + int64(i)<<12, NUMA: []profile.NUMANode{{ID: 0}, {ID: 1}},
		Interfaces: []profile.Interface{{Name: "eno1", Up: true, Physical: true, MTU: 1500, BitsPerSecond: 25e9, Addresses: []string{fmt.Sprintf("192.0.2.%d/24", i+1)}}},
		RDMA:       []profile.RDMAPort{port},
		MPI:        &profile.MPILibrary{Version: "Open MPI 4.1.4", Path: "/usr/lib/libmpi.so.40"},
	}
}

func transit(from, to string, bytes int64, seconds float64) profile.Timing {
	return profile.Timing{Pattern: profile.Transit, From: from, To: to, Bytes: bytes, Stats: profile.Stats{Median: seconds}}
}

// sampleRuns are the shapes of run that every format must cope with.
func sampleRuns() map[string]*profile.Run {
	broken := cluster{hosts: numbered(8), down: []string{"n06"}, slow: "n03", noise: 0.01}.run()
	broken.Add(profile.Failure{Host: "n01", Peer: "n08", Cause: profile.CauseStalled, Error: "no reply within 30s"})
	broken.Add(profile.Notice{Section: profile.SectionNetwork, Host: "n02", Message: "ranks were left unbound"})

	// The third link stops at 128 KiB.
	interrupted := cluster{hosts: numbered(3)}.run()
	interrupted.Timings, interrupted.End.Interrupted = interrupted.Timings[:2*26+18], true

	imported := &profile.Run{Header: profile.Header{Hosts: []profile.Host{{Name: "a"}, {Name: "b"}}, Imported: []string{"times.csv"}}, End: &profile.End{}}
	imported.Add(transit("a", "b", 1e6, 0.02))

	hostile := cluster{hosts: []string{"n01", hostileName, "n03", "=bad\n\"\xff"}, down: []string{"n03"}}.run()
	hostile.Failures[0].Error = hostileError
	hostile.Inventories[0].CPU.Model = hostileError
	hostile.Add(profile.Notice{Host: hostileName, Message: hostileError})

	return map[string]*profile.Run{
		"one":    cluster{hosts: numbered(1), noise: 0.03}.run(),
		"two":    cluster{hosts: numbered(2)}.run(),
		"eight":  cluster{hosts: numbered(8), noise: 0.01}.run(),
		"down":   cluster{hosts: numbered(2), down: numbered(2)}.run(),
		"empty":  {Header: profile.Header{Hosts: []profile.Host{{Name: "n01"}}}},
		"broken": broken, "interrupted": interrupted, "imported": imported, "hostile": hostile,
		"collectives": withCollectives(cluster{hosts: numbered(4)}.run()), "trained": trainedRun(),
		"hgx": hgxRun(numbered(3)), "hostile hgx": hgxRun([]string{"n01", hostileHost}),
		"rails": railsRun(8), "hostile rails": hostileRails(),
		"racks": racks(4, 8, true), "gpus": gpuRun(), "gpus only": gpusOnly(numbered(2), 2), "hostile gpus": hostileGPUs(),
	}
}
