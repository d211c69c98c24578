package e2e

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"ape/internal/stats"
	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

// atMost reports a figure, and fails if it misses its target.
func atMost(b *testing.B, figure, target float64, unit string) {
	b.Helper()
	b.ReportMetric(figure, unit)
	if figure > target || math.IsNaN(figure) {
		b.Errorf("%s is %.3g, want at most %g", unit, figure, target)
	}
}

func atLeast(b *testing.B, figure, target float64, unit string) {
	b.Helper()
	b.ReportMetric(figure, unit)
	if figure < target || math.IsNaN(figure) {
		b.Errorf("%s is %.3g, want at least %g", unit, figure, target)
	}
}

// BenchmarkOverhead compares ape's time for 8 B between two ranks on one host with a plain C loop's.
// One loop can differ twofold from launch to launch, hence the median ratio of many that alternate.
func BenchmarkOverhead(b *testing.B) {
	const launches = 31
	for _, tr := range []transport{openMPI4, mpich4} {
		b.Run(tr.name, func(b *testing.B) {
			s := newSite(b, hosts(1))
			s.compile(tr, "pingpong.c", s.path("pingpong"))
			var apes, plains, ratios, netPIPEs []float64
			for i := range launches * b.N {
				timing := s.apeLatency(tr, fmt.Sprint("out", i))
				plain := s.number(s.mpirunOnSameCores(tr, timing.Conditions, s.path("pingpong")), 0)
				apes, plains, ratios = append(apes, timing.Median), append(plains, plain), append(ratios, timing.Median/plain)
				if tr == openMPI4 {
					netPIPEs = append(netPIPEs, s.netPIPELatency(timing.Conditions))
				}
			}
			b.Logf("ratios from %.2f to %.2f; medians: ape %.3g s, C %.3g s", slices.Min(ratios), slices.Max(ratios), stats.Median(apes), stats.Median(plains))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(stats.Median(apes)*1e9, "ape-ns")
			b.ReportMetric(stats.Median(plains)*1e9, "C-ns")
			if len(netPIPEs) > 0 {
				b.ReportMetric(stats.Median(netPIPEs)*1e9, "NetPIPE-ns")
			}
			atMost(b, stats.Median(ratios), 1.15, "ape/C")
		})
	}
}

func (s *site) apeLatency(tr transport, dir string) profile.Timing {
	s.ape(tr.run(s.tb, "-o", dir, "--sizes", "8")...).exits(exitDone)
	out := s.load(dir)
	out.wantTransport(tr)
	out.wantMeasured(testcluster.Login)
	return out.timings(profile.Transit, pair{testcluster.Login, testcluster.Login})[0]
}

func (s *site) netPIPELatency(apes *profile.Conditions) float64 {
	netPIPE := need.Tool(s.tb, "NPopenmpi", "apt-get install netpipe-openmpi")
	s.mpirunOnSameCores(openMPI4, apes, netPIPE, "-l", "8", "-u", "8", "-p", "0", "-n", "20000", "-o", "np.out")
	// Its columns are bytes, 2^20 bit/s and seconds. The last is rounded to 10 ns, so the rate is used.
	return 8 * 8 / (s.number(s.read(s.path("np.out")), 1) * (1 << 20))
}

// mpirunOnSameCores runs two ranks of a program on the cores that ape's ranks had, and returns what they print.
func (s *site) mpirunOnSameCores(tr transport, apes *profile.Conditions, program ...string) string {
	rank := func(cores string) []string { return append([]string{"-n", "1", "taskset", "-c", cores}, program...) }
	args := slices.Concat([]string{"--bind-to", "none"}, rank(apes.FromCores), []string{":"}, rank(apes.ToCores))
	return s.start(tr.mpirun(s.tb), args...).wait().exits(exitDone).stdout
}

// wiring is a cluster whose every rate is known.
type wiring struct {
	name string
	spec testcluster.Spec
	// slowHost, if any, sends at slowMbit.
	slowHost string
	slowMbit int
}

// mbit is the rate of the slowest link on a pair's path.
func (w wiring) mbit(racks [][]string, p pair) int {
	mbit := w.spec.LinkMbit
	if p.from == w.slowHost {
		mbit = min(mbit, w.slowMbit)
	}
	if !slices.ContainsFunc(racks, func(rack []string) bool { return slices.Contains(rack, p.from) && slices.Contains(rack, p.to) }) {
		mbit = min(mbit, cmp.Or(w.spec.UplinkMbit, mbit))
	}
	return mbit
}

// BenchmarkTruth compares the predicted rate at 8 MiB with the shaped one, for every directed pair.
func BenchmarkTruth(b *testing.B) {
	oneRack := testcluster.Spec{Racks: []int{4}, LinkMbit: 400}
	for _, w := range []wiring{
		{name: "healthy", spec: oneRack},
		{name: "slow-host", spec: oneRack, slowHost: "n03", slowMbit: 100},
		{name: "slow-uplink", spec: testcluster.Spec{Racks: []int{2, 2}, LinkMbit: 400, UplinkMbit: 200, Seed: 1}},
	} {
		for _, tr := range mainTransports {
			b.Run(w.name+"/"+tr.name, func(b *testing.B) {
				var percents []float64
				for range b.N {
					percents = append(percents, percentErrors(b, w, tr)...)
				}
				atMost(b, stats.Median(percents), 5, "median-error-%")
				atMost(b, slices.Max(percents), 12, "worst-error-%")
			})
		}
	}
}

func percentErrors(b *testing.B, w wiring, tr transport) []float64 {
	s := newSite(b, w.spec)
	if w.slowHost != "" {
		s.SetRate(w.slowHost, w.slowMbit, testcluster.Out)
	}
	out := s.measure(tr, "out")
	out.wantTransport(tr)
	return out.errorsAt8MiB(w)
}

// errorsAt8MiB says by how many percent each pair's predicted rate misses the shaped one.
func (o *output) errorsAt8MiB(w wiring) (percents []float64) {
	m := model.Build(o.run)
	for _, p := range allPairs(o.site.Hosts()...) {
		if p.from == p.to {
			continue
		}
		predicted, err := m.Predict(p.from, p.to, 8<<20)
		o.site.check(err)
		percent := 100 * ((8<<20)/predicted.Seconds/testcluster.PayloadBytesPerSecond(w.mbit(o.site.Racks(), p)) - 1)
		percents = append(percents, math.Abs(percent))
		if math.Abs(percent) > 5 {
			o.site.tb.Logf("%s to %s, %s: %+.1f%%", p.from, p.to, predicted.Basis, percent)
		}
	}
	return percents
}

// BenchmarkLocalRun times a plain `ape run`.
func BenchmarkLocalRun(b *testing.B) {
	s := newSite(b, hosts(1))
	var seconds []float64
	for b.Loop() {
		began := time.Now()
		s.ape("run").exits(exitDone)
		seconds = append(seconds, time.Since(began).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	atMost(b, stats.Median(seconds), 15, "s/run")
}
