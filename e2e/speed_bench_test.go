package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"ape/internal/stats"
	"ape/internal/testing/testcluster"
)

// BenchmarkSpeed sets each command against one mpirun for each of the 28 pairs of two racks. All take turns, and the median of five counts.
func BenchmarkSpeed(b *testing.B) {
	const tries, linkMbit = 5, 400
	var health, network, whole, worstErrors []float64
	for try := range tries {
		spec := racks(int64(try+1), linkMbit, 4, 4)
		spec.HostKeys = true
		onNewSite(b, spec, func(s *site) {
			plain := s.secondsOfMPIRuns(unorderedPairs(s.Hosts()))
			var out *output
			network = append(network, plain/seconds(func() { s.ape(openMPI4.run(b, "-f", "hosts.txt", "-o", "network")...).exits(exitDone) }))
			if out = s.load("network"); !out.hasTrueRacks() {
				b.Errorf("the groups are %+v", out.model.Groups)
			}
			worstErrors = append(worstErrors, slices.Max(out.errorsAt8MiB(wiring{spec: spec})))
			whole = append(whole, plain/seconds(func() { s.ape("run", "-f", "hosts.txt", "-o", "whole", "--mpirun", openMPI4.mpirun(b)).exits(exitDone) }))

			slow := s.Hosts()[try]
			s.SetRate(slow, linkMbit*3/4, []testcluster.Direction{testcluster.Out, testcluster.In}[try%2])
			health = append(health, plain/seconds(func() {
				if named := s.ape("health", "-f", "hosts.txt", "--bad-hosts", "--mpirun", openMPI4.mpirun(b)).exits(exitProblem); named.stdout != slow+"\n" {
					b.Errorf("%s is slow, but health lists %q: %s", slow, named.stdout, named.stderr)
				}
			}))
			b.Logf("mpirun %.1f s; health %.1fx, network %.1fx and %.1f%% off, whole %.2fx", plain, health[try], network[try], worstErrors[try], whole[try])
		})
	}
	atLeast(b, stats.Median(health), 10, "health-times-sooner")
	atLeast(b, stats.Median(network), 7, "network-times-sooner")
	atMost(b, slices.Max(worstErrors), 8, "worst-link-error-%")
	atLeast(b, stats.Median(whole), 1.6, "run-times-sooner")
}

// BenchmarkSpeedOf32Hosts times ten launches of mpirun, and scales them up to one for each directed pair.
func BenchmarkSpeedOf32Hosts(b *testing.B) {
	const timed = 10
	spec := racks(1, 50, 8, 8, 8, 8)
	spec.HostKeys = true
	s := newSite(b, spec)
	var out *output
	took := seconds(func() { out = s.measure(openMPI4, "out") })
	plain := s.secondsOfMPIRuns(unorderedPairs(s.Hosts())[:timed]) / timed * float64(out.model.Coverage.Pairs)
	if !out.hasTrueRacks() {
		b.Errorf("the groups are %+v", out.model.Groups)
	}
	percents := out.errorsAt8MiB(wiring{spec: spec})
	b.ReportMetric(took, "ape-s")
	b.ReportMetric(plain, "mpirun-s")
	b.ReportMetric(100*float64(out.model.Coverage.Swept)/float64(out.model.Coverage.Pairs), "%-swept")
	atMost(b, stats.Median(percents), 5, "median-error-%")
	atMost(b, slices.Max(percents), 12, "worst-error-%")
	atLeast(b, plain/took, 50, "times-faster")
}

// BenchmarkHealthOfOneHost is what a prolog adds to each job on a host without GPUs.
func BenchmarkHealthOfOneHost(b *testing.B) {
	const tries = 5
	s := newSite(b, hosts(1))
	var took []float64
	for range tries {
		took = append(took, seconds(func() { s.ape("health").exits(exitDone) }))
	}
	atMost(b, stats.Median(took), 2.5, "s")
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

func unorderedPairs(hosts []string) []pair {
	return slices.DeleteFunc(allPairs(hosts...), func(p pair) bool { return p.from >= p.to })
}

func (s *site) secondsOfMPIRuns(pairs []pair) float64 {
	s.compile(openMPI4, "onepair.c", s.path("onepair"))
	return seconds(func() {
		for _, p := range pairs {
			both := fmt.Sprintf("%s,%s", p.from, p.to)
			s.start(openMPI4.mpirun(s.tb), "-H", both, "--bind-to", "none", s.path("onepair")).wait().exits(exitDone).prints("1048576")
		}
	})
}
