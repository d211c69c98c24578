package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ape/internal/stats"
	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

// plainAllreduce times the C program, with one rank on each host in order.
func (s *site) plainAllreduce(hosts []string, sizes ...int64) (seconds []float64) {
	s.tb.Helper()
	args := []string{"-H", strings.Join(hosts, ","), "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1", s.path("allreduce")}
	for _, bytes := range sizes {
		args = append(args, fmt.Sprint(bytes))
	}
	for line := range strings.Lines(s.start(openMPI4.mpirun(s.tb), args...).wait().exits(exitDone).stdout) {
		took, err := strconv.ParseFloat(strings.Fields(line)[1], 64)
		s.check(err)
		seconds = append(seconds, took)
	}
	return seconds
}

// BenchmarkAllreduce compares what ape measures, predicts and places with a plain C program.
func BenchmarkAllreduce(b *testing.B) {
	spec := racks(1, 200, 4, 4)
	spec.HostKeys = true
	s := newSite(b, spec)
	s.compile(openMPI4, "allreduce.c", s.path("allreduce"))
	out := s.measure(openMPI4, "out", "--probes", "collectives")
	b.Run("measured", func(b *testing.B) { out.compareMeasured(b) })
	b.Run("predicted", func(b *testing.B) { out.comparePredicted(b) })
	b.Run("placed", func(b *testing.B) {
		var alternating []string
		for i := range 8 {
			alternating = append(alternating, s.Racks()[i%2][i/2])
		}
		atLeast(b, s.plainAllreduce(alternating, 4<<20)[0]/s.plainAllreduce(s.placed("out"), 4<<20)[0], 1.4, "times-faster")
		slow := s.Racks()[0][1]
		s.SetRate(slow, 150, testcluster.In)
		s.measure(openMPI4, "slowed")
		if placed := s.placed("slowed", "-n", "7"); slices.Contains(placed, slow) {
			b.Errorf("%s is slow, and among %v", slow, placed)
		}
	})
}

// compareMeasured takes the median of three launches of the C program, whose own times vary.
func (o *output) compareMeasured(b *testing.B) {
	all := o.collective(profile.Allreduce, profile.ScopeAll)
	var worst float64
	for _, p := range all.Points {
		if p.Bytes < 64<<10 {
			continue
		}
		var plain []float64
		for range 3 {
			plain = append(plain, o.site.plainAllreduce(all.Hosts, p.Bytes)...)
		}
		b.Logf("%d bytes: ape %.4f s, C %.4f s", p.Bytes, p.Seconds, plain)
		worst = max(worst, math.Abs(p.Seconds/stats.Median(plain)-1))
	}
	atMost(b, 100*worst, 10, "worst-error-%")
}

func (o *output) comparePredicted(b *testing.B) {
	random, sizes := rand.New(rand.NewPCG(1, 1)), []int64{1 << 20, 3 << 20}
	var percents []float64
	for i := range 12 {
		hosts := slices.Clone(o.site.Hosts())
		random.Shuffle(len(hosts), func(a, b int) { hosts[a], hosts[b] = hosts[b], hosts[a] })
		hosts = hosts[:3+i%6]
		for k, plain := range o.site.plainAllreduce(hosts, sizes...) {
			var p model.Prediction
			answer := o.site.ape("predict", o.dir, "--allreduce", fmt.Sprint(sizes[k]), "--hosts", strings.Join(hosts, ","), "--json").exits(exitDone)
			o.site.check(json.Unmarshal([]byte(answer.stdout), &p))
			if p.Basis == model.Measured {
				b.Fatalf("%v was measured, so it tests nothing", hosts)
			}
			b.Logf("%v, %d bytes: predicted %.4f s, C %.4f s", hosts, sizes[k], p.Seconds, plain)
			percents = append(percents, 100*math.Abs(p.Seconds/plain-1))
		}
	}
	b.ReportMetric(slices.Max(percents), "worst-error-%")
	atMost(b, stats.Median(percents), 15, "median-error-%")
}
