package model

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/internal/endpoint"
	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/railrun"
	"ape/profile"
)

// againstContract gives the checks that are no pass, such as "fail cores n[1-2]", and then the hosts to drain.
func againstContract(t *testing.T, run *profile.Run, text, wiring string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range map[string]string{"c.yaml": text, "t.conf": wiring} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	contract, err := LoadContract(filepath.Join(dir, "c.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	v := Check(run, Criteria{Contract: contract})
	var said []string
	for _, alike := range lists.GroupBy(lists.Filter(v.Checks, func(c ItemCheck) bool { return !c.Pass }), func(c ItemCheck) string { return c.Name + string(c.Outcome) }) {
		if c := alike[0]; v.Pass || c.Outcome == Fail && !slices.ContainsFunc(v.Findings, func(f Finding) bool { return f.Item == c.Name && f.Severity == Problem }) {
			t.Errorf("%+v is not in the verdict %+v", c, v)
		}
		said = append(said, strings.TrimSpace(fmt.Sprint(alike[0].Outcome, " ", alike[0].Name, " ", hostlist.Fold(lists.Map(alike, func(c ItemCheck) string { return c.Host })))))
	}
	if len(v.BadHosts) > 0 {
		said = append(said, "drain "+hostlist.Fold(v.BadHosts))
	}
	return strings.Join(said, "; ")
}

const gpuHostContract = `{cores: 112, memory: 2TiB, memory_bandwidth: 400GB/s, ports: {count: 2},
  gpus: {count: 2, model: H100, copy: 50GB/s, peer: 330GB/s, matmul: 45TFLOP/s}, nccl: {within_host: 450GB/s}}`

// gpuHosts is a health check of hosts that meet gpuHostContract, with each thing timed at one size.
func gpuHosts(hosts ...string) *profile.Run {
	run := &profile.Run{End: &profile.End{}}
	for _, host := range hosts {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: host})
		run.Add(profile.Inventory{
			Host: host, CPU: profile.CPU{Model: "Xeon", Cores: 112, Threads: 224}, MemoryBytes: 2015 << 30,
			Interfaces: []profile.Interface{
				{Name: "eno1", Up: true, Physical: true, BitsPerSecond: 1e9, Addresses: []string{"192.0.2.1/24"}},
				{Name: "ib0", Up: true, Physical: true, BitsPerSecond: 400e9, Addresses: []string{"198.51.100.1/24"}},
				{Name: "docker0", Up: true, Addresses: []string{"203.0.113.1/24"}},
			},
			RDMA: lists.Map([]string{"mlx5_0", "mlx5_1"}, func(device string) profile.RDMAPort {
				return profile.RDMAPort{Device: device, Port: 1, LinkLayer: "InfiniBand", Active: true, BitsPerSecond: 400e9}
			}),
		})
		add := func(pattern profile.Pattern, from, to string, rate float64, c profile.Conditions) {
			run.Add(profile.Timing{Pattern: pattern, From: from, To: to, Bytes: 1 << 28, Stats: profile.Stats{Median: (1 << 28) / rate}, Conditions: &c})
		}
		for i, cores := range []string{"0-55", "56-111"} {
			gpu := profile.GPU{Host: host, Index: i, Name: "NVIDIA H100 80GB HBM3"}
			run.Add(gpu)
			add(profile.MemoryPass, endpoint.OfNUMA(host, i).String(), "", 220e9, profile.Conditions{FromCores: cores})
			add(profile.Stream, host, gpu.Endpoint(), 55e9, profile.Conditions{Memory: profile.Pinned})
			add(profile.Stream, gpu.Endpoint(), host, 54e9, profile.Conditions{Memory: profile.Pinned})
			add(profile.Stream, gpu.Endpoint(), endpoint.OfGPU(host, 1-i).String(), 370e9, profile.Conditions{Memory: profile.Peer})
			run.Add(profile.Timing{Pattern: profile.Matmul, From: gpu.Endpoint(), N: 10000, Stats: profile.Stats{Median: 2e12 / 51e12}})
		}
		run.Add(allreduceOn(profile.ScopeHost, 470e9, host))
	}
	return run
}

func allreduceOn(scope profile.Scope, bus float64, hosts ...string) profile.NCCL {
	n := profile.NCCL{Scope: scope, Hosts: lists.Map(hosts, func(name string) profile.NCCLHost { return profile.NCCLHost{Name: name, GPUs: []int{0, 1}} })}
	for _, bytes := range []int64{16, 1 << 30} {
		seconds := max(20e-6, float64(bytes)*(2-2/float64(n.Ranks()))/bus)
		n.Timings = append(n.Timings, profile.NCCLTiming{Operation: profile.Allreduce, Bytes: bytes, Stats: profile.Stats{Median: seconds}})
	}
	return n
}

func TestContractOnOneHost(t *testing.T) {
	type run = *profile.Run
	timing := func(r run, from, to string) *profile.Timing {
		return &r.Timings[slices.IndexFunc(r.Timings, func(t profile.Timing) bool { return t.From == from && t.To == to })]
	}
	withoutGPUs := func(r run) {
		r.GPUs, r.NCCL = nil, nil
		r.Timings = lists.Filter(r.Timings, func(t profile.Timing) bool { return !strings.Contains(t.From+t.To, "gpu") })
	}
	everyGPUItem := func(outcome string) string {
		return strings.ReplaceAll("? gpus.count a; ? gpus.model a; ? gpus.copy a; ? gpus.peer a; ? gpus.matmul a; ? nccl.within_host a", "?", outcome)
	}
	for name, c := range map[string]struct {
		change func(run)
		want   string
	}{
		"as ordered":       {func(run) {}, ""},
		"no GPUs":          {withoutGPUs, everyGPUItem("fail") + "; drain a"},
		"GPUs not sought":  {func(r run) { withoutGPUs(r); r.Header.Options.Probes = []profile.Section{profile.SectionNetwork} }, everyGPUItem("inconclusive")},
		"stopped early":    {func(r run) { withoutGPUs(r); r.End = nil }, everyGPUItem("inconclusive")},
		"threads as cores": {func(r run) { r.Inventories[0].CPU = profile.CPU{Cores: 56, Threads: 112} }, "fail cores a; drain a"},
		"a module lost":    {func(r run) { r.Inventories[0].MemoryBytes -= 64 << 30 }, "fail memory a; drain a"},
		"a port down":      {func(r run) { r.Inventories[0].RDMA[1].Active = false }, "fail ports.count a; drain a"},
		"another model":    {func(r run) { r.GPUs[1].Name = "NVIDIA GH200 480GB" }, "fail gpus.model a; drain a"},
		"a slow copy":      {func(r run) { timing(r, "a/gpu1", "a").Median *= 1.15 }, "fail gpus.copy a; drain a"},
		"a slow peer":      {func(r run) { timing(r, "a/gpu1", "a/gpu0").Median *= 1.15 }, "fail gpus.peer a; drain a"},
		"a slow product":   {func(r run) { timing(r, "a/gpu0", "").Median *= 1.15 }, "fail gpus.matmul a; drain a"},
		"slow memory":      {func(r run) { timing(r, "a/numa1", "").Median *= 1.3 }, "fail memory_bandwidth a; drain a"},
		"slow NCCL":        {func(r run) { r.NCCL[0].Timings[1].Median *= 1.15 }, "fail nccl.within_host a; drain a"},
		"no NCCL":          {func(r run) { r.NCCL = nil }, "inconclusive nccl.within_host a"},
		"a busy GPU":       {func(r run) { timing(r, "a/gpu0", "").Median *= 1.15; r.GPUs[0].Busy = "1 process" }, "inconclusive gpus.matmul a"},
		"a busy host":      {func(r run) { timing(r, "a/numa1", "").Median *= 1.3; r.Add(profile.Busy{Host: "a"}) }, "inconclusive memory_bandwidth a"},
		"disturbed": {func(r run) {
			slow := timing(r, "a/numa1", "")
			slow.Median, slow.Disturbed = 2*slow.Median, profile.LostCore
		}, "inconclusive memory_bandwidth a"},
		"a job on one socket": {func(r run) { timing(r, "a/numa1", "").Pattern = "other" }, "inconclusive memory_bandwidth a"},
		"uneven samples": {func(r run) {
			slow := timing(r, "a/gpu1", "a")
			slow.Low, slow.Median = slow.Median, 1.15*slow.Median
		}, "inconclusive gpus.copy a"},
		"a small product": {func(r run) {
			small := timing(r, "a/gpu0", "")
			small.N, small.Median = 1000, 2e9/30e12
		}, "inconclusive gpus.matmul a"},
		"GPUs hidden from the job": {func(r run) {
			withoutGPUs(r)
			r.Add(profile.GPUHealth{Host: "a", Index: 0, Moment: profile.MomentSearch, Hidden: "CUDA_VISIBLE_DEVICES"})
			r.Add(profile.GPUHealth{Host: "a", Index: 1, Moment: profile.MomentSearch, Hidden: "CUDA_VISIBLE_DEVICES"})
		}, everyGPUItem("inconclusive")},
	} {
		r := gpuHosts("a")
		c.change(r)
		if got := againstContract(t, r, gpuHostContract, ""); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	for text, want := range map[string]string{
		"{latency: 2us, bandwidth: 360Gb/s, ports: {bandwidth: 360Gb/s}}": "inconclusive latency a; inconclusive bandwidth a; inconclusive ports.bandwidth a",
		"ports: {bandwidth: 720Gb/s}":                                     "fail ports.bandwidth a; drain a",
		"hosts: 32":                                                       "fail hosts",
	} {
		if got := againstContract(t, gpuHosts("a"), text, ""); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestContractOnNCCLAcrossHosts(t *testing.T) {
	for want, n := range map[string]profile.NCCL{
		"":                               allreduceOn(profile.ScopeAll, 350e9, "a", "b", "c"),
		"fail nccl.across_hosts":         allreduceOn(profile.ScopeAll, 300e9, "a", "b", "c"),
		"inconclusive nccl.across_hosts": allreduceOn(profile.ScopePair, 350e9, "a", "b"),
	} {
		run := gpuHosts("a", "b", "c")
		run.Add(n)
		if got := againstContract(t, run, "nccl: {across_hosts: 330GB/s}", ""); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestContractOnTheNetwork(t *testing.T) {
	type rates = map[string]float64
	four, one, three := []string{"n1", "n2", "n3", "n4"}, []string{"eth0"}, []string{"eth0", "eth1", "eth2"}
	for _, c := range []struct {
		name       string
		config     railrun.Config
		text, want string
	}{
		{"met", railrun.Config{Hosts: four, Rails: three}, "{hosts: 4, latency: 3us, bandwidth: 250Gb/s, ports: {count: 3, bandwidth: 90Gb/s}}", ""},
		{"one slow host", railrun.Config{Hosts: four, Rails: one, Out: rates{"n2/eth0": 0.5}}, "bandwidth: 90Gb/s", "fail bandwidth n2; drain n2"},
		{"either of two", railrun.Config{Hosts: four[:2], Rails: one, Out: rates{"n2/eth0": 0.5}}, "bandwidth: 90Gb/s", "fail bandwidth n[1-2]"},
		{"all alike", railrun.Config{Hosts: four, Rails: one}, "{latency: 1us, bandwidth: 180Gb/s}", "fail latency n[1-4]; fail bandwidth n[1-4]"},
		{"within the noise", railrun.Config{Hosts: four, Rails: one}, "bandwidth: 96.2Gb/s", "inconclusive bandwidth n[1-4]"},
		{"a slow port", railrun.Config{Hosts: four, Rails: three, In: rates{"n3/eth1": 0.5}}, "ports: {count: 3, bandwidth: 90Gb/s}", "fail ports.bandwidth n3; drain n3"},
		{"a dead port", railrun.Config{Hosts: four, Rails: three, Dead: []string{"n4/eth2"}}, "ports: {count: 3, bandwidth: 90Gb/s}", "fail ports.count n4; drain n4"},
		{"ports beyond the count", railrun.Config{Hosts: four, Rails: three, Out: rates{"n1/eth2": 0.5, "n2/eth2": 0.5, "n3/eth2": 0.5, "n4/eth2": 0.5}}, "ports: {count: 2, bandwidth: 90Gb/s}", ""},
	} {
		run := c.config.Run()
		run.Timings = slices.Repeat(run.Timings, 2) // one slow timing may be noise
		if got := againstContract(t, run, c.text, ""); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}

	run := railrun.Config{Hosts: four, Rails: one, Out: rates{"n2/eth0": 0.5}}.Run()
	run.Rails, run.RailRecords = nil, nil
	for i := range run.Timings {
		if run.Timings[i].From == "n2" {
			run.Timings[i].Disturbed = profile.OtherTraffic
		}
	}
	run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: "n5"})
	if got, want := againstContract(t, run, "{hosts: 5, bandwidth: 90Gb/s}", ""), "inconclusive hosts; inconclusive bandwidth n[2,5]"; got != want {
		t.Errorf("disturbed and not reached: got %q, want %q", got, want)
	}
}

// timedLeaves has the latency of every pair.
func timedLeaves(config fabric.Config) *fabric.Fabric {
	f := fabric.New(config)
	for from := range f.Hosts {
		for to := range from {
			f.Latency(fabric.Pair{From: from, To: to})
		}
	}
	f.Run.Add(profile.End{})
	return f
}

func wiringOf(leaves ...[]string) (text string) {
	for i, hosts := range leaves {
		text += fmt.Sprintf("SwitchName=s%d Nodes=%s\n", i, hostlist.Fold(hosts))
	}
	return text
}

func TestContractOnTopology(t *testing.T) {
	config := fabric.InfiniBand(1, 4, 4)
	config.LeavesPerPod = 2
	pods, flat, few := timedLeaves(config), timedLeaves(fabric.InfiniBand(1, 1, 8)), timedLeaves(fabric.InfiniBand(1, 1, 3))
	l := pods.Leaves()
	slices.SortStableFunc(l, func(a, b []string) int {
		return slices.IndexFunc(pods.Pods(), func(pod []string) bool { return slices.Contains(pod, a[0]) }) -
			slices.IndexFunc(pods.Pods(), func(pod []string) bool { return slices.Contains(pod, b[0]) })
	})
	named := func(outcome string, hosts ...[]string) string {
		return outcome + " topology " + hostlist.Fold(slices.Concat(hosts...))
	}
	for name, c := range map[string]struct {
		*fabric.Fabric
		wiring, want string
	}{
		"as built":          {pods, wiringOf(l...) + "SwitchName=p0 Switches=s[0-1]\nSwitchName=p1 Switches=s[2-3]\nSwitchName=top Switches=p[0-1]", ""},
		"a switch per rail": {pods, wiringOf(slices.Concat(l, l)...), ""},
		"a swap":            {pods, wiringOf(slices.Concat(l[0][1:], l[2][:1]), l[1], slices.Concat(l[2][1:], l[0][:1]), l[3]), named("fail", l[0][:1], l[2][:1])},
		"not listed":        {pods, wiringOf(l[0][1:], l[1], l[2], l[3]), named("fail", l[0][:1])},
		"two racks as one":  {pods, wiringOf(slices.Concat(l[0], l[1]), l[2], l[3]), named("fail", l[0], l[1])},
		"one rack as two":   {pods, wiringOf(l[0][:2], l[0][2:], l[1], l[2], l[3]), named("inconclusive", l[0])},
		"in the wrong pod":  {pods, wiringOf(l...) + "SwitchName=p0 Switches=s[0-2]\nSwitchName=p1 Switches=s3", named("fail", l[2])},
		"one switch":        {flat, wiringOf(flat.Hosts), ""},
		"no groups seen":    {flat, wiringOf(flat.Hosts[:4], flat.Hosts[4:]), named("inconclusive", flat.Hosts)},
		"too few to tell":   {few, wiringOf(few.Hosts), named("inconclusive", few.Hosts)},
	} {
		if got := againstContract(t, c.Run, "topology: t.conf", c.wiring); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestDraftOfGPUHosts(t *testing.T) {
	run := gpuHosts("a", "b")
	run.Add(allreduceOn(profile.ScopePair, 350e9, "a", "b"))
	lines, _ := DraftContract(run, Criteria{})
	const want = `hosts: 2|cores: 112|memory: 2TiB|memory_bandwidth: 390GB/s|ports:|  count: 2|gpus:|  count: 2|  model: "NVIDIA H100 80GB HBM3"|` +
		`  copy: 48GB/s|  peer: 330GB/s|  matmul: 45TFLOP/s|nccl:|  within_host: 420GB/s|  across_hosts: 310GB/s`
	if got, missed := strings.Join(lines, "|"), againstContract(t, run, strings.Join(lines, "\n"), ""); got != want || missed != "" {
		t.Errorf("the draft is %s, and its own run gives %q", got, missed)
	}
}
