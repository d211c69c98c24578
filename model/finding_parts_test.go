package model

import (
	"fmt"
	"strings"
	"testing"

	"ape/profile"
)

// gpuCluster is four sound hosts, a to d, with InfiniBand and four GPUs each.
func gpuCluster() *profile.Run {
	run := importOf(4, mib, func(_, _ string) float64 { return mib / 23e9 })
	run.Header.Imported = nil
	for _, l := range run.Timings {
		t := streamed(l.From, l.To, 24e9)
		t.Conditions = &profile.Conditions{Transport: profile.MPI, FromPort: "mlx5_0", ToPort: "mlx5_0"}
		run.Add(t)
	}
	for _, host := range strings.Split("abcd", "") {
		run.Add(profile.Inventory{
			Host: host, BootID: host, CPU: profile.CPU{Model: "EPYC", Threads: 64}, MPI: &profile.MPILibrary{Version: "Open MPI 4.1.4"},
			Interfaces: []profile.Interface{{Name: "eth0", Up: true, Physical: true, MTU: 9000, BitsPerSecond: 10e9, Addresses: []string{"10.0.0.1/24"}}},
			RDMA: []profile.RDMAPort{
				{Device: "mlx5_0", Port: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 200e9},
				{Device: "mlx5_1", Port: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 200e9},
			},
		})
		run.Timings = append(run.Timings, matmul(profile.Matmul, host, cpuSeconds, defaultOrders...)...)
		for index := range 4 {
			link := profile.PCIeLink{Generation: 4, Width: 16}
			g := profile.GPU{Host: host, Index: index, Name: "A100", BusID: "0000:17:00.0", UUID: "GPU-1", Link: link, BestLink: link, Driver: "550"}
			run.Add(g)
			run.Timings = append(run.Timings, matmul(profile.Matmul, g.Endpoint(), gpuSeconds, defaultOrders...)...)
			for _, t := range []profile.Timing{streamed(host, g.Endpoint(), 25e9), streamed(g.Endpoint(), host, 25e9)} {
				t.Count, t.Low, t.High, t.Conditions = 20, t.Median, t.Median, &profile.Conditions{Memory: profile.Pinned}
				run.Add(t)
			}
		}
	}
	return run
}

type change func(*profile.Run)

func slowing(factor float64, which func(*profile.Timing) bool) change {
	return func(run *profile.Run) {
		for i := range run.Timings {
			if t := &run.Timings[i]; which(t) {
				t.Median, t.Low, t.High = t.Median*factor, t.Low*factor, t.High*factor
			}
		}
	}
}

func betweenHosts(t *profile.Timing) bool { return t.To != "" && !strings.Contains(t.From+t.To, "/") }

func matmulOn(endpoint string, fromOrder int) func(*profile.Timing) bool {
	return func(t *profile.Timing) bool { return t.From == endpoint && t.N >= fromOrder }
}

func carriedBy(port string) change {
	return func(run *profile.Run) {
		for _, t := range run.Timings {
			if t.Conditions != nil && t.Conditions.FromPort != "" {
				t.Conditions.FromPort, t.Conditions.ToPort = port, port
			}
		}
	}
}

// overRoCE makes mlx5_0 the RDMA device of eth0, and the only one.
func overRoCE(run *profile.Run) {
	for i := range run.Inventories {
		host := &run.Inventories[i]
		host.RDMA = host.RDMA[:1]
		host.RDMA[0].LinkLayer, host.RDMA[0].Interface, host.Interfaces[0].BitsPerSecond = "Ethernet", "eth0", host.RDMA[0].BitsPerSecond
	}
}

func withoutGPUs(prefixes ...string) change {
	return func(run *profile.Run) {
		gpus, timings := run.GPUs, run.Timings
		run.GPUs, run.Timings = nil, nil
		kept := func(endpoints string) bool {
			for _, prefix := range prefixes {
				if strings.Contains(endpoints, prefix) {
					return false
				}
			}
			return true
		}
		for _, g := range gpus {
			if kept(g.Endpoint()) {
				run.Add(g)
			}
		}
		for _, t := range timings {
			if kept(t.From + " " + t.To) {
				run.Add(t)
			}
		}
	}
}

func TestFindingsOfParts(t *testing.T) {
	copiesToB1 := slowing(2, func(t *profile.Timing) bool { return t.To == "b/gpu1" })
	slowPort := func(run *profile.Run) { run.Inventories[1].RDMA[0].BitsPerSecond = 100e9 }
	everyGPU := func(edit func(*profile.GPU)) change {
		return func(run *profile.Run) {
			for i := range run.GPUs {
				edit(&run.GPUs[i])
			}
		}
	}
	for name, c := range map[string]struct {
		changes     []change
		want, words string
	}{
		"sound":          {},
		"slow GPU":       {[]change{slowing(1.3, matmulOn("b/gpu1", 1))}, "problem slow-device b gpu1", "bus id 0000:17:00.0, UUID GPU-1"},
		"one bad timing": {[]change{slowing(1.3, matmulOn("b/gpu1", 10000))}, "note slow-device b gpu1", "in one timing"},
		"busy GPU":       {changes: []change{slowing(2, matmulOn("b/gpu1", 1)), func(r *profile.Run) { r.GPUs[5].Busy = "a process" }}},
		"other model": {changes: []change{slowing(2, func(t *profile.Timing) bool { return strings.HasPrefix(t.From, "b/") }),
			everyGPU(func(g *profile.GPU) { g.Name = fmt.Sprint(g.Host == "b") })}},
		"slow CPU":     {[]change{slowing(2, matmulOn("c", 1))}, "problem slow-device c cpu", "50% of"},
		"shared cores": {changes: []change{slowing(2, matmulOn("c", 1)), func(r *profile.Run) { r.Inventories[2].BootID = "a" }}},
		"slow copies":  {[]change{copiesToB1}, "problem slow-device b gpu1", "copies from its host at 12.5 GB/s"},
		"narrow PCIe":  {[]change{copiesToB1, func(r *profile.Run) { r.GPUs[5].Link.Width = 8 }}, "problem narrow-pcie b gpu1", "generation 4 x8"},
		"narrow slots": {[]change{everyGPU(func(g *profile.GPU) { g.Link.Width >>= g.Index / 3 })}, "note narrow-pcie a gpu3", "one of 4"},
		"lost GPU":     {[]change{withoutGPUs("d/gpu3")}, "problem missing-device d", "3 GPUs, against 4 on 3 similar hosts"},
		"lost GPUs":    {[]change{withoutGPUs("d/gpu")}, "problem missing-device d", "0 GPUs"},
		"CPU hosts":    {changes: []change{withoutGPUs("c/gpu", "d/gpu")}},
		"lost port":    {[]change{func(r *profile.Run) { r.Inventories[1].RDMA[1].Active = false }}, "problem missing-device b mlx5_1", "down: mlx5_1:1"},
		"slow port":    {[]change{slowPort}, "problem slow-port b mlx5_0", "100 Gb/s, against 200 Gb/s"},
		"slow port and host": {[]change{slowPort, slowing(2, func(t *profile.Timing) bool { return betweenHosts(t) && (t.From == "b" || t.To == "b") }),
			func(r *profile.Run) { r.Add(streamed("b", "a", 12e9)); r.Add(streamed("a", "b", 12e9)) }}, "problem slow-host b both", "port mlx5_0:1 at 100 Gb/s"},
		"all far below": {[]change{slowing(8, betweenHosts)}, "problem slow-port a,b,c,d", "12% of the line rate"},
		"fallen to TCP": {[]change{slowing(20, betweenHosts), carriedBy("eth0")}, "problem unused-rdma a,b,c,d", "fallen back to TCP"},
		"fallen to TCP on busy cores": {[]change{slowing(20, betweenHosts), carriedBy("eth0"), func(r *profile.Run) {
			for i := range r.Timings {
				r.Timings[i].Disturbed = profile.LostCore
			}
		}}, "note unused-rdma a,b,c,d", "fallen back to TCP"},
		"RoCE that its interface counts too": {changes: []change{overRoCE, carriedBy("eth0,mlx5_0"), slowing(20, betweenHosts)},
			want: "problem slow-port a,b,c,d", words: "line rate of port mlx5_0:1"},
		"Soft-RoCE": {changes: []change{overRoCE, slowing(20, betweenHosts), func(r *profile.Run) {
			for _, host := range r.Inventories {
				host.RDMA[0].Software = true
			}
		}}},
		"TCP beside RoCE": {[]change{overRoCE, carriedBy("eth0"), slowing(20, betweenHosts)}, "note unused-rdma a,b,c,d", "fallen back to TCP"},
		"mixed MTU":       {[]change{func(r *profile.Run) { r.Inventories[2].Interfaces[0].MTU = 1500 }}, "note mixed-mtu c", "9000 on 3 hosts, but 1500 on c"},
		"mixed MPI":       {[]change{func(r *profile.Run) { r.Inventories[0].MPI.Version = "MPICH 4.0.2" }}, "note mixed-mpi a", "MPICH 4.0.2 on a"},
		"mixed drivers":   {[]change{everyGPU(func(g *profile.GPU) { g.Driver += fmt.Sprint(".", oneIf(g.Host == "d")) })}, "note mixed-driver d", "550.1 on d"},
	} {
		run := gpuCluster()
		for _, apply := range c.changes {
			apply(run)
		}
		findings := Build(run).Findings
		if c.want == "" && len(findings) == 0 {
			continue
		}
		if len(findings) != 1 || gistOf(findings[0]) != c.want ||
			!strings.Contains(findings[0].Message, c.words) || strings.Count(findings[0].Message, ". Next step: ") != 1 {
			t.Errorf("%s: want %q with %q, got %+v", name, c.want, c.words, findings)
		}
	}
}

func TestAFindingCarriesItsFigures(t *testing.T) {
	for want, edit := range map[string]change{
		"device 1.25e+10 2.5e+10 bytes_per_second": slowing(2, func(t *profile.Timing) bool { return t.To == "b/gpu1" }),
		"device 8 16 lanes":                        func(r *profile.Run) { r.GPUs[5].Link.Width = 8 },
		"device 3 4 generation":                    func(r *profile.Run) { r.GPUs[5].Link.Generation = 3 },
		"host 0 4 devices":                         withoutGPUs("d/gpu"),
		"device 1e+11 2e+11 bits_per_second":       func(r *profile.Run) { r.Inventories[1].RDMA[0].BitsPerSecond = 100e9 },
		"hosts 3e+09 2.5e+10 bytes_per_second":     slowing(8, betweenHosts),
	} {
		run := gpuCluster()
		edit(run)
		f := Build(run).Findings[0]
		if got := fmt.Sprintf("%s %.3g %.3g %s", f.Part, *f.Measured, *f.Expected, f.Unit); got != want {
			t.Errorf("got %s, want %s: %s", got, want, f.Message)
		}
	}
}
