package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ape/internal/run"
	"ape/internal/testing/testpty"
	"ape/model"
	"ape/profile"
)

// examined has hosts that differ only in UUIDs, addresses, temperatures, idle PCIe generations and reserved memory.
func examined(hosts int) *run.Diagnosis {
	diagnosis, works := &run.Diagnosis{}, run.Part{State: run.Works}
	for i := range hosts {
		name := fmt.Sprintf("n%02d", i+1)
		host := run.HostHealth{Name: name, SSH: works, Network: works, MPI: run.Part{State: run.Works, Detail: "Open MPI 4.1.4"}, CPU: works, Driver: works}
		host.Inventory = &profile.Inventory{
			Host: name, Hostname: name, BootID: name, Kernel: "6.1.0", CPU: profile.CPU{Model: "EPYC 9654", Cores: 192}, MemoryBytes: 1511<<30 + int64(i)<<20,
			Interfaces: []profile.Interface{{Name: "eno1", Up: true, Physical: true, MTU: 9000, BitsPerSecond: 25e9, Addresses: []string{fmt.Sprintf("192.0.2.%d/24", i)}}},
			RDMA:       []profile.RDMAPort{{Device: "mlx5_0", Port: 1, Active: true, BitsPerSecond: 400e9}, {Device: "mlx5_1", Port: 1, Active: true, BitsPerSecond: 400e9}},
		}
		for index := range 2 {
			host.GPUs = append(host.GPUs, run.GPUHealth{State: run.Works, GPU: profile.GPU{
				Host: name, Index: index, Name: "NVIDIA H100 80GB HBM3", UUID: fmt.Sprintf("GPU-%s-%d", name, index), BusID: fmt.Sprintf("0000:%d%d:00.0", i%2, index),
				MemoryBytes: 80 << 30, Link: profile.PCIeLink{Generation: 1 + i%2*4, Width: 16}, BestLink: profile.PCIeLink{Generation: 5, Width: 16}, Driver: "570.86",
			}, Health: &model.GPUHealth{Idle: profile.GPUVitals{Celsius: 30 + i}, GPUState: profile.GPUState{NVLinks: new(18)}}})
		}
		diagnosis.Hosts = append(diagnosis.Hosts, host)
	}
	return diagnosis
}

func diagnosisText(t *testing.T, diagnosis *run.Diagnosis) string {
	var text strings.Builder
	must(t, printDiagnosis(&text, diagnosis, true))
	return text.String()
}

func TestDoctorFoldsHostsThatAreAlike(t *testing.T) {
	text := diagnosisText(t, examined(4))
	wantAll(t, text, "n[01-04] (4 hosts)\n", "30 to 33 °C", "PCIe gen 1 to 5 x16", "Nothing is broken")
	if strings.Count(text, "gpu0") != 1 || strings.Contains(text, "GPU-n01") || strings.Contains(text, "*") {
		t.Errorf("got\n%s", text)
	}
	wantAll(t, diagnosisText(t, examined(1)), "n01\n", "GPU-n01-0", "bus 0000:00:00.0", "30 °C")
	wantToFit(t, 60, testpty.Capture(t, 60, func(terminal *os.File) { must(t, printDiagnosis(terminal, examined(4), true)) }))
}

func TestDoctorMarksWhatDiffers(t *testing.T) {
	for want, change := range map[string]func(*run.HostHealth){
		"* SSH broken":                   func(h *run.HostHealth) { *h = run.HostHealth{Name: h.Name, SSH: run.Part{State: run.Broken}} },
		"* MPI ok MPICH":                 func(h *run.HostHealth) { h.MPI.Detail = "MPICH 4.0" },
		"* CPU ok EPYC 9654, 96 cores":   func(h *run.HostHealth) { h.Inventory.CPU.Cores = 96 },
		"* memory 1447 GiB":              func(h *run.HostHealth) { h.Inventory.MemoryBytes -= 64 << 30 },
		"* kernel 6.8.0":                 func(h *run.HostHealth) { h.Inventory.Kernel = "6.8.0" },
		"* port eno1, 25 Gb/s, MTU 1500": func(h *run.HostHealth) { h.Inventory.Interfaces[0].MTU = 1500 },
		"* RDMA mlx5_1 port 1, 200 Gb/s": func(h *run.HostHealth) { h.Inventory.RDMA[1].BitsPerSecond = 200e9 },
		"* RDMA lacking mlx5_1":          func(h *run.HostHealth) { h.Inventory.RDMA = h.Inventory.RDMA[:1] },
		"* setting UCX_TLS=tcp":          func(h *run.HostHealth) { h.Inventory.Settings = []string{"UCX_TLS=tcp"} },
		"* gpu1 lacking":                 func(h *run.HostHealth) { h.GPUs = h.GPUs[:1] },
		"* GPUs absent":                  func(h *run.HostHealth) { h.GPUs, h.Driver.State = nil, run.Absent },
		"* gpu1 broken":                  func(h *run.HostHealth) { h.GPUs[1].State = run.Broken },
		"gen 1 x8":                       func(h *run.HostHealth) { h.GPUs[1].Link.Width = 8 },
		"driver 550.54":                  func(h *run.HostHealth) { h.GPUs[0].Driver = "550.54" },
		"16 NVLinks":                     func(h *run.HostHealth) { h.GPUs[0].Health.NVLinks = new(16) },
	} {
		diagnosis := examined(4)
		change(&diagnosis.Hosts[0])
		text := diagnosisText(t, diagnosis)
		_, odd, found := strings.Cut(text, "\nn01: ")
		if !found || !strings.HasPrefix(text, "n[02-04] (3 hosts)\n") || strings.Count(text, "\n*") != 1 || !strings.Contains(strings.Join(strings.Fields(odd), " "), want) {
			t.Errorf("want one marked row, with %q:\n%s", want, text)
		}
	}
	diagnosis := examined(4)
	diagnosis.Problems = []model.Finding{{Kind: model.NarrowPCIe, Hosts: []string{"n03"}, Message: "n03/gpu0 is stuck at PCIe gen 1."}}
	wantAll(t, diagnosisText(t, diagnosis), "n[01-02,04] (3 hosts)", "* to fix            narrow-pcie")
}
