package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/testing/testcluster"
	"ape/model"
)

// onNewSite runs the work on a cluster that ends with it.
func onNewSite(b *testing.B, spec testcluster.Spec, work func(*site)) {
	scope := &scopedTB{TB: b}
	defer scope.end()
	work(newSite(scope, spec))
}

// scopedTB cleans up when it is told to, and not at the end of the benchmark.
type scopedTB struct {
	testing.TB
	cleanups []func()
}

func (s *scopedTB) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *scopedTB) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (o *output) hasTrueRacks() bool {
	var found [][]string
	for _, group := range o.model.Groups {
		found = append(found, slices.Sorted(slices.Values(group.Hosts)))
	}
	truth := o.site.Racks()
	return slices.EqualFunc(slices.SortedFunc(slices.Values(found), slices.Compare), slices.SortedFunc(slices.Values(truth), slices.Compare), slices.Equal)
}

func (o *output) problems() []model.Finding {
	return slices.DeleteFunc(slices.Clone(o.model.Findings), func(f model.Finding) bool { return f.Severity != model.Problem })
}

func blames(f model.Finding, host string, direction model.Direction) bool {
	return f.Kind == model.SlowHost && slices.Equal(f.Hosts, []string{host}) && f.Direction == direction
}

// BenchmarkRacksAndASlowHost has a slow host and slow uplinks at once, and follows them through to `ape check`.
func BenchmarkRacksAndASlowHost(b *testing.B) {
	spec := racks(3, 40, 4, 4)
	spec.UplinkMbit = 20
	s := newSite(b, spec)
	s.SetRate("n06", 16, testcluster.Out)
	out := s.measure(tcp, "out")
	if !out.hasTrueRacks() {
		b.Errorf("the groups are %+v, want %v", out.model.Groups, s.Racks())
	}
	if !slices.ContainsFunc(out.problems(), func(f model.Finding) bool { return blames(f, "n06", model.Out) }) {
		b.Errorf("n06 is not blamed: %+v", out.model.Findings)
	}
	s.ape("check", "out", "--bad-hosts").exits(exitProblem).prints("n06")
}

// BenchmarkRacks maps shuffled clusters, by turns over each transport.
func BenchmarkRacks(b *testing.B) {
	for _, c := range []struct {
		sizes              []int
		link, uplink, runs int
	}{
		{[]int{8}, 200, 200, 6},
		{[]int{4, 4}, 400, 400, 9},
		{[]int{3, 4, 5}, 100, 100, 6},
		{[]int{4, 4, 4, 4}, 100, 100, 6},
		{[]int{6, 5, 5}, 100, 200, 6},
		{slices.Repeat([]int{8}, 8), 25, 25, 1},
	} {
		b.Run(strings.ReplaceAll(strings.Trim(fmt.Sprint(c.sizes), "[]"), " ", ","), func(b *testing.B) {
			var wrong, worst float64
			for seed := range c.runs * b.N {
				spec := racks(int64(seed+1), c.link, c.sizes...)
				spec.UplinkMbit = c.uplink
				onNewSite(b, spec, func(s *site) {
					out := s.measure(mainTransports[seed%len(mainTransports)], "out")
					if !out.hasTrueRacks() {
						wrong++
						b.Logf("seed %d: found %v, want %v", spec.Seed, out.model.Groups, s.Racks())
					} else if len(c.sizes) > 1 {
						worst = max(worst, out.uplinkError(c.uplink))
					}
				})
			}
			b.ReportMetric(float64(c.runs*b.N), "runs")
			atMost(b, wrong, 0, "wrong")
			atMost(b, 100*worst, 15, "worst-uplink-error-%")
		})
	}
}

func (o *output) uplinkError(mbit int) (worst float64) {
	for _, group := range o.model.Groups {
		if group.UplinkBytesPerSecond == nil {
			return math.Inf(1)
		}
		worst = max(worst, math.Abs(*group.UplinkBytesPerSecond/testcluster.PayloadBytesPerSecond(mbit)-1))
	}
	return worst
}

// BenchmarkSlowHost slows one host in one direction. It must be the one problem from 25% on; less is only reported.
func BenchmarkSlowHost(b *testing.B) {
	const link, runs = 400, 4
	for _, percent := range []int{75, 25, 10, 5, 3} {
		b.Run(fmt.Sprint(percent, "%-slower"), func(b *testing.B) {
			var missed, regrouped float64
			for seed := range runs * b.N {
				onNewSite(b, racks(int64(percent+seed), link, 4, 4), func(s *site) {
					host := s.Hosts()[(percent+seed)%8]
					s.SetRate(host, link*(100-percent)/100, []testcluster.Direction{testcluster.Out, testcluster.In}[seed%2])
					out := s.measure(mainTransports[seed%len(mainTransports)], "out")
					if problems := out.problems(); len(problems) != 1 || !blames(problems[0], host, []model.Direction{model.Out, model.In}[seed%2]) {
						missed++
						b.Logf("%s, seed %d: %+v", host, seed, out.model.Findings)
					}
					if !out.hasTrueRacks() {
						regrouped++
					}
				})
			}
			atMost(b, regrouped, 0, "wrong-racks")
			b.ReportMetric(runs*float64(b.N), "runs")
			if percent >= 25 {
				atMost(b, missed, 0, "missed")
			} else {
				b.ReportMetric(missed, "missed")
			}
		})
	}
}

// BenchmarkForecast compares --dry-run with the bytes that the hosts' ports count, and --time-limit with the clock.
func BenchmarkForecast(b *testing.B) {
	s := newSite(b, racks(1, 1000, 3))
	var plan struct{ Forecasts []struct{ Bytes float64 } }
	s.check(json.Unmarshal([]byte(s.ape(tcp.run(b, "-f", "hosts.txt", "--probes", "network", "--dry-run", "--json")...).exits(exitDone).stdout), &plan))
	received := func() (bytes float64) {
		for _, host := range s.Hosts() {
			bytes += float64(s.received(host))
		}
		return bytes
	}
	s.ape("doctor", "-f", "hosts.txt", "--transport", "tcp").exits(exitDone) // puts the binary there
	before := received()
	s.measure(tcp, "out")
	bytes := received() - before
	b.Logf("%.0f bytes, forecast %+v", bytes, plan)
	atMost(b, max(bytes/plan.Forecasts[0].Bytes, plan.Forecasts[0].Bytes/bytes), 2, "times-off")

	onNewSite(b, racks(1, 100, 8, 8), func(s *site) {
		const limit = 15 * time.Second
		began := time.Now()
		s.ape("run", "-f", "hosts.txt", "-o", "out", "--all-pairs", "--time-limit", limit.String()).exits(exitDone)
		atMost(b, float64(time.Since(began))/float64(limit), 1.1, "of-time-limit")
	})
}
