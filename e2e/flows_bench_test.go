package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/testing/property"
	"ape/model"
)

// BenchmarkFlows compares `ape predict --flows`, from model.json alone, with a plain C program that runs the flows at once.
func BenchmarkFlows(b *testing.B) {
	const linkMbit, uplinkMbit, setsOfEachShape = 80, 120, 5
	seed := property.Seed(b)
	spec := racks(int64(seed), linkMbit, 3, 3, 3)
	spec.UplinkMbit, spec.HostKeys = uplinkMbit, true
	s := newSite(b, spec)
	s.compile(openMPI4, "flows.c", s.path("flows"))
	out := s.measure(openMPI4, "out", "--probes", "network")
	b.Logf("groups: %v", lists.Map(out.model.Groups, func(g model.Group) []string { return g.Hosts }))

	lot := flowLot{rand.New(rand.NewPCG(seed, 0)), s.Hosts(), s.Racks()}
	var ofFlows, ofLast []float64
	for _, shape := range []struct {
		name string
		draw func() []pair
	}{{"incast", lot.incast}, {"fan-out", lot.fanOut}, {"across uplinks", lot.acrossUplinks}, {"any pairs", lot.anyPairs}} {
		var ofShape []float64
		for set := range setsOfEachShape {
			transfers := lot.sized(shape.draw(), set%2 == 0)
			predicted, took := s.predictFlows("out/model.json", transfers), s.plainFlows(transfers)
			for i, flow := range predicted.Flows {
				ofShape = append(ofShape, 100*math.Abs(flow.Seconds/took[i]-1))
			}
			ofLast = append(ofLast, 100*math.Abs(predicted.Seconds/slices.Max(took)-1))
			if testing.Verbose() {
				b.Logf("%s %v\npredicted %.2f\ntook      %.2f", shape.name, transfers, lists.Map(predicted.Flows, func(f model.FlowTime) float64 { return f.Seconds }), took)
			}
		}
		b.Logf("%s: %d flows, off by %.1f%% at the median and %.1f%% at worst", shape.name, len(ofShape), stats.Median(ofShape), slices.Max(ofShape))
		ofFlows = append(ofFlows, ofShape...)
	}
	b.ReportMetric(slices.Max(ofFlows), "worst-flow-error-%")
	b.ReportMetric(slices.Max(ofLast), "worst-last-error-%")
	atMost(b, stats.Median(ofFlows), 15, "median-flow-error-%")
	atMost(b, stats.Median(ofLast), 15, "median-last-error-%")
}

func (s *site) predictFlows(dir string, transfers []model.Transfer) (times model.FlowTimes) {
	s.tb.Helper()
	s.write(s.path("flows.txt"), strings.Join(lists.Map(transfers, func(t model.Transfer) string { return fmt.Sprintln(t.From, t.To, t.Bytes) }), ""))
	s.check(json.Unmarshal([]byte(s.ape("predict", dir, "--flows", "flows.txt", "--json").exits(exitDone).stdout), &times))
	return times
}

// plainFlows gives the seconds after which the C program has each transfer.
func (s *site) plainFlows(transfers []model.Transfer) []float64 {
	s.tb.Helper()
	hosts := s.Hosts()
	args := []string{"-H", strings.Join(hosts, ","), "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1", s.path("flows")}
	for _, t := range transfers {
		args = append(args, fmt.Sprint(slices.Index(hosts, t.From)), fmt.Sprint(slices.Index(hosts, t.To)), fmt.Sprint(t.Bytes))
	}
	printed := s.start(openMPI4.mpirun(s.tb), args...).wait().exits(exitDone).stdout
	return lists.Map(strings.Fields(printed), func(line string) float64 { return s.number(line, 0) })
}

// flowLot draws sets of flows. No pair is in a set twice, since MPI would send its messages one after the other.
type flowLot struct {
	*rand.Rand
	hosts []string
	racks [][]string
}

func (l flowLot) pairs() []pair {
	return lists.Filter(allPairs(l.hosts...), func(p pair) bool { return p.from != p.to })
}

func (l flowLot) some(pairs []pair, fewest, most int) []pair {
	l.Shuffle(len(pairs), func(i, j int) { pairs[i], pairs[j] = pairs[j], pairs[i] })
	return pairs[:fewest+l.IntN(most-fewest+1)]
}

func (l flowLot) incast() []pair {
	receiver := l.hosts[l.IntN(len(l.hosts))]
	return l.some(lists.Filter(l.pairs(), func(p pair) bool { return p.to == receiver }), 2, 6)
}

func (l flowLot) fanOut() []pair {
	return lists.Map(l.incast(), func(p pair) pair { return pair{p.to, p.from} })
}

func (l flowLot) acrossUplinks() []pair {
	rack := l.racks[l.IntN(len(l.racks))]
	return l.some(lists.Filter(l.pairs(), func(p pair) bool { return slices.Contains(rack, p.from) && !slices.Contains(rack, p.to) }), 3, 8)
}

func (l flowLot) anyPairs() []pair { return l.some(l.pairs(), 4, 14) }

// sized gives sizes from 1 to 16 MiB: each flow its own, or all the same.
func (l flowLot) sized(pairs []pair, mixed bool) []model.Transfer {
	draw := func() int64 { return int64(math.Exp2(20 + 4*l.Float64())) }
	bytes := draw()
	return lists.Map(pairs, func(p pair) model.Transfer {
		if mixed {
			bytes = draw()
		}
		return model.Transfer{From: p.from, To: p.to, Bytes: bytes}
	})
}
