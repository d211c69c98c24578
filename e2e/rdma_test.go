package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

// overVerbs is what a site with Soft-RoCE sets. Open MPI otherwise keeps UCX for Mellanox's cards, and UCX rejects
// Soft-RoCE's datagrams. Neither is given TCP, so a message goes over verbs or not at all.
const overVerbs = "export OMPI_MCA_pml=ucx OMPI_MCA_btl=self OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any" +
	" UCX_TLS=self,sysv,rc_verbs,ud_verbs UCX_UD_VERBS_ETH_DGID_CHECK=n"

const (
	rdmaRails = 2
	// rdmaMTU is the largest of RoCE's packet sizes that fits in an Ethernet frame of 1500 bytes.
	rdmaMTU = 1024
)

// rdmaPackets is what the first host's kernel has sent on each of its RDMA devices since it booted.
func (s *site) rdmaPackets() (sent [rdmaRails]float64) {
	s.tb.Helper()
	counts := s.must(s.InGuest("n01", "cat /sys/class/infiniband/*/ports/1/hw_counters/sent_pkts"))
	for port := range sent {
		sent[port] = s.number(counts, port)
	}
	return sent
}

// measureEmulated allows for the seconds that a program takes to start on such a host.
func (s *site) measureEmulated(dir string, flags ...string) *output {
	s.tb.Helper()
	return s.measure(openMPI4, dir, append([]string{"--sizes", "8", "--timeout", hangTimeout.String()}, flags...)...)
}

// TestMPIOverVerbs has real verbs, sysfs and counters, at speeds that mean nothing. Its parts share the hosts, which are slow to boot.
func TestMPIOverVerbs(t *testing.T) {
	// On such links TCP stays far below any RDMA port's line rate, however fast the machine is.
	s := newSite(t, testcluster.Spec{Rails: rdmaRails, RDMA: true, LinkMbit: 200})
	t.Run("both ports", func(t *testing.T) { testBothRDMAPorts(&site{s.Cluster, t}) })
	t.Run("MPI falls back to TCP", func(t *testing.T) { testMPIFallsBack(&site{s.Cluster, t}) })
	t.Run("ape falls back to TCP", func(t *testing.T) { testApeFallsBack(&site{s.Cluster, t}) })
	t.Run("a port is down", func(t *testing.T) { testRDMAPortDown(&site{s.Cluster, t}) })
}

func testBothRDMAPorts(s *site) {
	out := s.measureEmulated("verbs", "--setup", overVerbs)
	sent := s.rdmaPackets()
	out.wantTransport(openMPI4)
	out.wantMeasured(s.Hosts()...)
	view := out.ports()
	if len(view.Rails) != rdmaRails || len(out.run.Rails) != rdmaRails {
		s.tb.Fatalf("want a rail for each RDMA device, and none for the interfaces: %+v", view.Rails)
	}
	for number, rail := range out.run.Rails {
		device := testcluster.RDMADevice(number)
		for _, host := range s.Hosts() {
			if port, _ := view.port(host, device); port.Status != model.StatusOK || port.Out <= 0 || port.In <= 0 {
				s.tb.Errorf("%s/%s was not measured both ways: %+v", host, device, view.Rails)
			}
		}
		var streamed float64
		for _, timing := range out.run.OnRail(rail).Timings {
			if timing.Pattern == profile.Stream && strings.HasPrefix(timing.From, "n01") {
				streamed += float64(timing.Bytes) * float64(timing.Batch*timing.Count)
			}
			if c := timing.Conditions; c != nil && (c.FromPort != "" && c.FromPort != device || c.ToPort != "" && c.ToPort != device) {
				s.tb.Errorf("a timing on rail %s went from %s to %s", rail.Name, c.FromPort, c.ToPort)
			}
		}
		if streamed == 0 || sent[number]*rdmaMTU < streamed {
			s.tb.Errorf("n01 streamed %.0f bytes on %s, and its kernel counted %.0f packets there", streamed, device, sent[number])
		}
	}
	if got := out.predict(pair{"n01/rxe1", "n02/rxe1"}, "1MiB"); got.Seconds <= 0 {
		s.tb.Errorf("between two RDMA ports: %+v", got)
	}
	said := s.ape("check", "verbs").stdout + out.file("report.html")
	for _, phrase := range []string{"back to TCP", "carried none"} {
		if strings.Contains(said, phrase) {
			s.tb.Errorf("ape says %q of a run over verbs: %v", phrase, view.Findings)
		}
	}
}

// testMPIFallsBack leaves Open MPI to its defaults, with which it passes over these devices and says nothing.
func testMPIFallsBack(s *site) {
	before := s.rdmaPackets()
	out := s.measureEmulated("tcp", "--interface", "eth0")
	out.wantTransport(openMPI4)
	if after := s.rdmaPackets(); after != before {
		s.tb.Fatalf("this was no fallback: the RDMA devices' packets went from %v to %v", before, after)
	}
	if found := out.findings(model.UnusedRDMA); len(found) != 1 || !slices.Equal(found[0].Hosts, s.Hosts()) {
		s.tb.Errorf("the fallback is not named: %v", out.ports().Findings)
	}
}

func testApeFallsBack(s *site) {
	s.write(s.path("broken"), fmt.Sprintf(brokenLauncher, openMPI4.mpirun(s.tb)))
	out := s.measureEmulated("no-mpi", "--interface", "eth0", "--mpirun", s.path("broken"), "--transport", "auto")
	out.wantTransport(tcp)
	s.ape("check", "no-mpi").exits(exitProblem).prints("fell back to TCP", "RDMA ports of n01")
}

func testRDMAPortDown(s *site) {
	s.must(s.InGuest("n02", "ip link set dev eth1 down"))
	out := s.measureEmulated("down", "--setup", overVerbs)
	out.wantTransport(openMPI4)
	out.wantMeasured(s.Hosts()...)
	if problems := out.ports().problems(); !slices.ContainsFunc(problems, func(f portFinding) bool {
		return slices.Equal(f.Hosts, []string{"n02"}) && f.Device == "rxe1"
	}) {
		s.tb.Errorf("n02/rxe1 is not named: %v", out.ports().Findings)
	}
	if listed, pass := s.badHosts("down"); pass || !slices.Equal(listed, []string{"n02"}) {
		s.tb.Errorf("listed %v; passes: %v", listed, pass)
	}
}
