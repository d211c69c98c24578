package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ape/internal/stats"
	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
	"ape/profile"
)

// BenchmarkMatmulOverhead compares ape's time for a product on the CPU with a C program's on the same OpenBLAS.
func BenchmarkMatmulOverhead(b *testing.B) {
	const launches = 15
	for _, n := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint("N=", n), func(b *testing.B) {
			s := newSite(b, hosts(1))
			s.compileSgemm()
			var apes, plains, ratios []float64
			for i := range launches * b.N {
				timing := s.matmuls(fmt.Sprint("out", i), n)[0]
				if !strings.HasPrefix(timing.Conditions.Library, "OpenBLAS") {
					b.Fatalf("ape used %s, and the C program uses OpenBLAS", timing.Conditions.Library)
				}
				plain := s.number(s.start("taskset", "-c", timing.Conditions.FromCores, s.path("sgemm"), strconv.Itoa(n)).wait().exits(exitDone).stdout, 0)
				apes, plains, ratios = append(apes, timing.Median), append(plains, plain), append(ratios, timing.Median/plain)
			}
			b.Logf("ratios from %.2f to %.2f; medians: ape %.3g s, C %.3g s", slices.Min(ratios), slices.Max(ratios), stats.Median(apes), stats.Median(plains))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(stats.Median(ratios), "ape/C")
			atMost(b, percentOff(ratios), 10, "error-%")
		})
	}
}

// BenchmarkMatmulPrediction compares what one run predicts between its sizes with what the next run measures there.
func BenchmarkMatmulPrediction(b *testing.B) {
	const launches = 7
	between := []int{25, 40, 68, 85, 200, 700}
	s := newSite(b, hosts(1))
	ratios := map[int][]float64{}
	for i := range launches * b.N {
		known := fmt.Sprint("known", i)
		s.ape("run", "-o", known, "--probes", "compute").exits(exitDone)
		for _, truth := range s.matmuls(fmt.Sprint("truth", i), between...) {
			ratios[truth.N] = append(ratios[truth.N], s.predictedMatmul(known, truth.N)/truth.Median)
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, n := range between {
		b.Logf("N = %d: predicted/measured is %.2f, from %.2f to %.2f", n, stats.Median(ratios[n]), slices.Min(ratios[n]), slices.Max(ratios[n]))
		atMost(b, percentOff(ratios[n]), 25, fmt.Sprintf("N=%d-error-%%", n))
	}
}

func percentOff(ratios []float64) float64 { return 100 * math.Abs(stats.Median(ratios)-1) }

func (s *site) compileSgemm() {
	const library = "libopenblas.so.0"
	gcc := need.Tool(s.tb, "gcc", "apt-get install gcc")
	if strings.TrimSpace(s.must(exec.Command(gcc, "-print-file-name="+library))) == library {
		need.Missing(s.tb, "OpenBLAS", "apt-get install libopenblas0-pthread")
	}
	s.must(exec.Command(gcc, "-O2", "-Wall", "-o", s.path("sgemm"), "testdata/sgemm.c", "-l:"+library))
}

// matmuls measures rising sizes on the login node's CPU, and returns one timing for each.
func (s *site) matmuls(dir string, sizes ...int) []profile.Timing {
	s.tb.Helper()
	var list []string
	for _, n := range sizes {
		list = append(list, strconv.Itoa(n))
	}
	s.ape("run", "-o", dir, "--probes", "compute", "--matmul-sizes", strings.Join(list, ",")).exits(exitDone)
	timings := s.load(dir).timings(profile.Matmul, pair{from: testcluster.Login})
	if !slices.EqualFunc(timings, sizes, func(t profile.Timing, n int) bool { return t.N == n }) {
		s.tb.Fatalf("want one timing for each of %v, got %+v", sizes, timings)
	}
	return timings
}

func (s *site) predictedMatmul(dir string, n int) float64 {
	s.tb.Helper()
	var prediction struct{ Seconds float64 }
	answer := s.ape("predict", dir, "--matmul", strconv.Itoa(n), "--on", testcluster.Login, "--json").exits(exitDone)
	s.check(json.Unmarshal([]byte(answer.stdout), &prediction))
	return prediction.Seconds
}
