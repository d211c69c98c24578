package report

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// addGPUs gives a host made-up GPUs. The first two share a PCIe link, and neighbours reach each other directly.
func addGPUs(run *profile.Run, host string, count int) {
	for i := range count {
		link, numa := profile.PCIeLink{Generation: 4, Width: 16}, i/4
		gpu := profile.GPU{
			Host: host, Index: i, Name: "NVIDIA A100-SXM4-80GB", UUID: fmt.Sprintf("GPU-5fd4a1c2-77b0-4e1d-9c3a-%012d", len(run.GPUs)),
			BusID: fmt.Sprintf("0000:%02x:00.0", 7+16*i), MemoryBytes: 80 << 30, Link: link, BestLink: link, NUMANode: &numa, Driver: "550.54.15",
		}
		run.Add(gpu)
		share := 1.0
		if i < 2 {
			share = 0.5
		}
		addCopies(run, host, gpu.Endpoint(), profile.Pinned, 25e9, share)
		addCopies(run, gpu.Endpoint(), host, profile.Pinned, 24e9, share)
		addCopies(run, host, gpu.Endpoint(), profile.Pageable, 11e9, 0)
		addCopies(run, gpu.Endpoint(), host, profile.Pageable, 10e9, 0)
		for j := range count {
			if peer := fmt.Sprintf("%s/gpu%d", host, j); j == i^1 {
				addCopies(run, gpu.Endpoint(), peer, profile.Peer, 200e9, 0)
			} else if j != i {
				addCopies(run, gpu.Endpoint(), peer, profile.Staged, 9e9, 0)
			}
		}
	}
}

func addCopies(run *profile.Run, from, to string, memory profile.Memory, rate, shareUnderLoad float64) {
	const largest = 64 << 20
	conditions := &profile.Conditions{Memory: memory}
	add := func(pattern profile.Pattern, bytes int64, seconds float64) {
		run.Add(profile.Timing{Pattern: pattern, From: from, To: to, Bytes: bytes, Stats: profile.Stats{Median: seconds}, Conditions: conditions})
	}
	for bytes := int64(4); bytes <= largest; bytes *= 4 {
		add(profile.Transit, bytes, 8e-6+float64(bytes)/rate)
		add(profile.Stream, bytes, max(2e-6, float64(bytes)/rate))
	}
	if shareUnderLoad > 0 {
		add(profile.UnderLoad, largest, largest/rate/shareUnderLoad)
	}
}

// addMatmuls times every host at 1 TFLOP/s, up to N = 5000, and every GPU at 20.
func addMatmuls(run *profile.Run, cpuLibrary, gpuLibrary string) {
	add := func(pattern profile.Pattern, endpoint, library string, n, seconds float64) {
		run.Add(profile.Timing{Pattern: pattern, From: endpoint, N: int(n), Stats: profile.Stats{Median: seconds}, Conditions: &profile.Conditions{Library: library}})
	}
	for _, n := range []float64{10, 20, 50, 100, 1000, 5000, 10000} {
		for _, host := range run.Inventories {
			if n <= 5000 {
				add(profile.Matmul, host.Host, cpuLibrary, n, 3e-7+2*n*n*n/1e12)
			}
		}
		for _, gpu := range run.GPUs {
			add(profile.Matmul, gpu.Endpoint(), gpuLibrary, n, 1e-5+2*n*n*n/20e12)
			add(profile.MatmulCopied, gpu.Endpoint(), gpuLibrary, n, 4e-5+2*n*n*n/20e12+12*n*n/25e9)
		}
	}
}

// gpuRun has a network, four good GPUs on each of two hosts, a failed GPU and a busy one.
func gpuRun() *profile.Run {
	run := cluster{hosts: numbered(2)}.run()
	addGPUs(run, "n01", 4)
	addGPUs(run, "n02", 4)
	addMatmuls(run, "OpenBLAS 0.3.21", "cuBLAS 12.4")
	run.Add(profile.GPU{Host: "n02", Index: 4, Name: "NVIDIA A100-SXM4-80GB", UUID: "GPU-bad", Link: profile.PCIeLink{Generation: 1, Width: 4}, BestLink: profile.PCIeLink{Generation: 4, Width: 16}})
	run.Add(profile.Failure{Host: "n02", Device: "gpu4", Cause: profile.CauseStalled, Error: "no reply within 30s"})
	run.Add(profile.GPU{Host: "n01", Index: 4, Name: "NVIDIA A100-SXM4-80GB", UUID: "GPU-busy", Busy: "1 process"})
	run.Add(profile.Notice{Section: profile.SectionCompute, Host: "n01", Message: "N = 10000 was skipped on the CPU"})
	return run
}

func gpusOnly(hosts []string, perHost int) *profile.Run {
	run := &profile.Run{End: &profile.End{}}
	run.Header.Options.Probes = []profile.Section{profile.SectionGPU}
	for i, host := range hosts {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: host})
		run.Add(cluster{}.inventory(host, i))
		addGPUs(run, host, perHost)
	}
	return run
}

// hostileHost has no slash, which parts a host from its device.
const hostileHost = `<img src=x onerror="window.hacked=1">`

func hostileGPUs() *profile.Run {
	run := gpusOnly([]string{hostileHost}, 2)
	addMatmuls(run, hostileError, hostileName)
	for i := range run.GPUs {
		gpu := &run.GPUs[i]
		gpu.Name, gpu.UUID, gpu.Driver, gpu.Busy = hostileName+"\xff", hostileError, hostileError, hostileError
	}
	run.Add(profile.Notice{Section: profile.SectionGPU, Host: hostileHost, Message: hostileError})
	return run
}

func htmlOf(t *testing.T, run *profile.Run) string {
	t.Helper()
	var out strings.Builder
	must(t, HTML(&out, run, model.Build(run)))
	return out.String()
}

// networkData is what the page hands to the scripts of its network section.
func networkData[T any](t *testing.T, run *profile.Run) (data T) {
	t.Helper()
	_, rest, _ := strings.Cut(htmlOf(t, run), `id="network-data">`)
	must(t, json.NewDecoder(strings.NewReader(rest)).Decode(&data))
	return data
}

func TestGPUsLeaveTheNetworkAlone(t *testing.T) {
	ofTheNetwork := regexp.MustCompile(`^ape_(link_|host_\w*(bandwidth|latency|swept|up|failed|busy))`)
	shown := func(run *profile.Run) (map[string]json.RawMessage, []view.Scope, string) {
		m := model.Build(run)
		links := view.FiguresOf(run, m)
		var series strings.Builder
		for line := range strings.Lines(metricsOf(t, run, Options{})) {
			if ofTheNetwork.MatchString(line) {
				series.WriteString(line)
			}
		}
		section := networkData[map[string]json.RawMessage](t, run)
		delete(section, "hosts") // a failed GPU marks its host
		return section, view.OverviewOf(run, m, links).Scopes, series.String()
	}
	section, scopes, series := shown(gpuRun())
	wantSection, wantScopes, wantSeries := shown(cluster{hosts: numbered(2)}.run())
	if !reflect.DeepEqual(section, wantSection) || !reflect.DeepEqual(scopes, wantScopes) || series != wantSeries {
		t.Errorf("GPUs changed the network's figures:\n%v\n%s", scopes, series)
	}
}

func TestSummaryOfDevices(t *testing.T) {
	contains(t, summaryOf(t, gpuRun()), "n02/gpu4 failed", "GPUs not measured: n01/gpu4.", "2 of 2 swept", "8 of 10 measured · NVIDIA A100",
		"Host to GPU, pinned    8.00 µs   25.0 GB/s at 64 MiB", "GPU to GPU, staged     8.00 µs   9.00 GB/s", "at once: n01/gpu0, n01/gpu1, n02/gpu0 and 1 other",
		"250 ms   at N = 5000", "(cuBLAS 12.4)", "; with its copies from N = ")
	only := summaryOf(t, gpusOnly(numbered(2), 2))
	contains(t, only, "Both hosts answered", "4 of 4 measured")
	lacks(t, only, "Pairs", "Transport", "Between hosts", "Within a host", "matmul")
	lacks(t, summaryOf(t, hostileGPUs()), "\x1b", "\u202e", "\nAll hosts answered")

	cpus := gpusOnly(numbered(2), 0)
	addMatmuls(cpus, "gonum", "")
	contains(t, summaryOf(t, cpus), "PASS: Both hosts answered, but their speed was not judged.", "(gonum)")
	lacks(t, metricsOf(t, cpus, Options{}), `ape_run_info{library="gonum"`)
}

func TestLargeClusterStaysSmall(t *testing.T) {
	run := gpusOnly(numbered(64), 8)
	addMatmuls(run, "OpenBLAS", "cuBLAS")
	for _, host := range run.Header.Hosts {
		run.Add(profile.Notice{Section: profile.SectionCompute, Host: host.Name, Message: "N = 10000 was skipped"})
	}
	text := summaryOf(t, run)
	contains(t, text, "n01, n02, n03 and 61 others: N = 10000 was skipped")
	if lines, size := strings.Count(text, "\n"), len(htmlOf(t, run)); lines > 30 || size > 5<<19 {
		t.Errorf("the summary has %d lines and the page %d bytes", lines, size)
	}
}

func TestDeviceSectionsSayWhyTheyAreEmpty(t *testing.T) {
	run := gpusOnly(numbered(5), 0)
	for _, host := range numbered(4) {
		run.Add(profile.Notice{Section: profile.SectionGPU, Host: host, Message: "libcuda.so.1 was not found"})
	}
	run.Add(profile.Failure{Host: "n05", Device: "gpu", Cause: profile.CauseDevice, Error: "version mismatch"})
	_, sections, _ := strings.Cut(htmlOf(t, run), `<section id="network">`)
	contains(t, sections, "did not include network", "did not include compute", "No GPU was measured.",
		"n01, n02, n03 and 1 other</b>: libcuda.so.1 was not found", "the GPU driver failed: version mismatch")
	contains(t, summaryOf(t, run), "Found 1 problem: the GPU driver of n05 failed.")
}

func TestDeviceMetrics(t *testing.T) {
	text := metricsOf(t, gpuRun(), Options{})
	contains(t, text, `uuid="GPU-bad"} 1`, `ape_gpu_up{device="gpu4",host="n02"} 0`, `ape_gpu_up{device="gpu0",host="n02"} 1`, `ape_host_up{host="n02"} 1`,
		`ape_gpu_pcie_lanes{device="gpu4",host="n02"} 4`,
		`ape_gpu_stream_bandwidth_bytes_per_second{device="gpu0",direction="from_gpu",host="n01",memory="pageable"} 1e+10`,
		`ape_gpu_load_bandwidth_bytes_per_second{device="gpu0",direction="to_gpu",host="n01",memory="pinned"} 1.25e+10`,
		`ape_gpu_peer_stream_bandwidth_bytes_per_second{device="gpu0",host="n01",memory="peer",peer="gpu1"} 2e+11`,
		`ape_matmul_seconds{device="cpu",host="n01",library="OpenBLAS 0.3.21",n="5000"} 0.25`)
	lacks(t, text, `ape_gpu_up{device="gpu4",host="n01"}`, `ape_gpu_pcie_lanes{device="gpu4",host="n01"}`)
	lacks(t, metricsOf(t, gpuRun(), Options{PairMetricsLimit: 1}), "ape_gpu_peer_")
}

func TestCSVHasCopiesByMemory(t *testing.T) {
	run := gpusOnly(numbered(1), 2)
	addMatmuls(run, "OpenBLAS", "cuBLAS")
	var out strings.Builder
	must(t, Export(&out, run, "csv", nil))
	const sizes = 13
	for text, want := range map[string]int{",pinned,": 4 * sizes, ",pageable,": 4 * sizes, ",peer,": 2 * sizes, "\n": 1 + 10*sizes} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("%d rows with %q, want %d", got, text, want)
		}
	}
}
