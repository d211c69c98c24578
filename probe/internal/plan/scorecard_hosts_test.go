package plan

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"ape/internal/testing/fabric"
	"ape/internal/testing/property"
	"ape/model"
	"ape/profile"
)

// hostTrial is a cluster drawn by lot, with the hosts that are slow in it.
type hostTrial struct {
	seed   uint64
	random *rand.Rand
	config fabric.Config
	hosts  int
	// repeats is how often an import times each pair, or zero for a run through the planner.
	repeats int
	// health makes that run a health check.
	health bool
	// tail is the share of timings that are outliers, and stall the most by which one is too slow.
	tail, stall float64
	fault       string
	share       float64
}

func drawHostTrial(seed uint64, largest int) *hostTrial {
	random := rand.New(rand.NewPCG(seed, 12))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	t := &hostTrial{seed: seed, random: random}
	smallest := 4
	if random.IntN(2) == 0 {
		t.repeats, smallest = 1+random.IntN(4), 8
	}
	// Half of the clusters are up to twice the smallest size, a quarter up to four times, and so on.
	t.hosts = min(int(float64(smallest)/(1-random.Float64())), largest)
	t.repeats = min(t.repeats, max(1, 512*512/(t.hosts*t.hosts))) // so that two large imports fit in memory
	var racks []int
	for left, most := t.hosts, max(4, t.hosts/(1+random.IntN(8)), min(t.hosts/4, 32)); left > 0; left -= racks[len(racks)-1] {
		size := min(left, most/2+random.IntN(most-most/2+1))
		racks = append(racks, size+(left-size)*oneIf(left-size < 2))
	}
	t.config = fabric.Shaped(seed, between(10e6, 100e6), racks...)
	if t.repeats > 0 || random.IntN(3) > 0 {
		t.config = fabric.InfiniBand(seed, 1, 8)
		t.config.Leaves, t.config.Link = racks, between(12e9, 50e9)
		t.config.Uplink = t.config.Link * []float64{0, 0, 2, 4}[random.IntN(4)]
		if len(racks) >= 4 && random.IntN(2) == 0 {
			t.config.LeavesPerPod = (len(racks) + 1) / 2
		}
	}
	t.config.Noise = between(0.002, 0.03)
	if random.IntN(3) > 0 {
		t.tail, t.stall = between(0, 0.05), between(1.2, 4)
	}
	return t
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// breakHosts slows one host, several, a rack or half of all: all in one way, or each in its own.
func (t *hostTrial) breakHosts() {
	order, wiring := t.random.Perm(t.hosts), fabric.New(t.config)
	t.fault = []string{"one", "several", "rack", "half"}[t.random.IntN(4)]
	switch t.fault {
	case "one":
		order = order[:1]
	case "several":
		order = order[:2+t.random.IntN(max(1, t.hosts/3-1))]
	case "rack":
		rack := wiring.Leaf(order[0])
		order = slices.DeleteFunc(order, func(host int) bool { return wiring.Leaf(host) != rack })
	}
	order = order[:min(len(order), t.hosts/2)]
	t.share = []float64{0.9, 0.8, 0.8 + 0.1*t.random.Float64(), 0.1 + 0.7*t.random.Float64()}[t.random.IntN(4)]
	way := t.random.IntN(3)
	for _, host := range order {
		if t.fault == "several" {
			way = t.random.IntN(3)
		}
		t.config.SlowHosts = append(t.config.SlowHosts, []fabric.SlowHost{
			{Host: host, Out: t.share}, {Host: host, In: t.share}, {Host: host, Out: t.share, In: t.share},
		}[way])
	}
}

// addTail makes outliers: stalls, and one in fifty as much too fast.
func (t *hostTrial) addTail(timing *profile.Timing) {
	if t.random.Float64() < t.tail {
		factor := math.Pow(t.stall, t.random.Float64())
		if t.random.IntN(50) == 0 {
			factor = 1 / min(factor, 2)
		}
		timing.Min, timing.Low, timing.Median, timing.High = timing.Min*factor, timing.Low*factor, timing.Median*factor, timing.High*factor
	}
}

func (t *hostTrial) run() (*model.Model, []string) {
	s := simulate(t.config)
	if t.repeats == 0 {
		s.after, s.options.Health = t.addTail, t.health
		return s.run(), s.Hosts
	}
	s.Run.Header.Imported, s.Run.Header.Options.Sizes = []string{"matrix.csv"}, []int64{8, 4 << 20}
	for range t.repeats {
		for _, link := range everyPair(upTo(t.hosts)) {
			s.Sweep(0, fabric.Pair{From: link.from, To: link.to})
			s.Run.Timings = s.Run.Timings[:len(s.Run.Timings)-1] // a table of transit times has no stream
		}
	}
	for i := range s.Run.Timings {
		timing := &s.Run.Timings[i]
		t.addTail(timing)
		timing.Stats, timing.Round = profile.Stats{Median: timing.Median}, 0
	}
	s.Run.Add(profile.End{})
	return model.Build(s.Run), s.Hosts
}

// outcome is "pass", "inconclusive", "named" if exactly the slow hosts are blamed with their directions, and else "misnamed".
func (t *hostTrial) outcome() (outcome, details string) {
	m, names := t.run()
	want, got := map[string]model.Direction{}, map[string]model.Direction{}
	for _, slow := range t.config.SlowHosts {
		want[names[slow.Host]] = map[[2]bool]model.Direction{{true, false}: model.Out, {false, true}: model.In, {true, true}: model.Both}[[2]bool{slow.Out > 0, slow.In > 0}]
	}
	var summaries []string
	exact := true
	for _, f := range problemsOf(m) {
		summaries = append(summaries, fmt.Sprint(f.Severity, ": ", f.Summary))
		for _, host := range f.Hosts {
			if f.Severity == model.Problem {
				exact = exact && got[host] == "" && (f.Kind == model.SlowHost || f.Kind == model.SlowKind)
				got[host] = f.Direction
			}
		}
	}
	v := m.Verdict()
	outcome = string(v.Outcome)
	if v.Outcome == model.Fail {
		outcome = map[bool]string{true: "named", false: "misnamed"}[exact && maps.Equal(got, want)]
	}
	if slices.ContainsFunc(v.BadHosts, func(host string) bool { return want[host] == "" }) {
		outcome = "drained-healthy"
	}
	return outcome, fmt.Sprintf("seed %d: %s, racks %v in %d groups, repeats %d, noise %.1f%%, tail %.1f%%, %s at %.2f %.100v: %.300s %.200v", t.seed, outcome,
		t.config.Leaves, len(m.Groups), t.repeats, 100*t.config.Noise, 100*t.tail, t.fault, t.share, fmt.Sprint(want), strings.Join(summaries, "; "), v.Missing)
}

// scoreHosts counts the outcomes of so many trials, and logs those that are not the wanted one.
func scoreHosts(tb testing.TB, seed uint64, trials, largest int, wanted string, prepare func(*hostTrial)) map[string]int {
	all, outcomes, details := make([]*hostTrial, trials), make([]string, trials), make([]string, trials)
	var group errgroup.Group
	group.SetLimit(2)
	for i := range all {
		all[i] = drawHostTrial(seed+uint64(i), largest)
		prepare(all[i])
		group.Go(func() error {
			outcomes[i], details[i] = all[i].outcome()
			return nil
		})
	}
	_ = group.Wait()
	counts := map[string]int{}
	for i, outcome := range outcomes {
		counts[outcome]++
		counts["most-hosts"] = max(counts["most-hosts"], all[i].hosts)
		counts["pass-at-80%"] += oneIf(outcome == "pass" && all[i].fault != "" && all[i].share <= 0.8)
		if outcome != wanted && wanted != "" {
			tb.Log(details[i])
		}
	}
	return counts
}

func wantHealthyScore(tb testing.TB, counts map[string]int, trials int) {
	if failed := trials - counts["pass"] - counts["inconclusive"]; 500*failed > trials || 100*counts["pass"] < 97*trials {
		tb.Errorf("want at most 0.2%% failed and at least 97%% passed: %v", counts)
	}
}

func wantSlowScore(tb testing.TB, counts map[string]int, trials int) {
	if 100*counts["named"] < 99*trials || counts["pass-at-80%"] > 0 {
		tb.Errorf("want at least 99%% named exactly, and no pass at 80%%: %v", counts)
	}
}

func TestScorecardOfHosts(t *testing.T) {
	const trials, largest = 100, 24
	wantHealthyScore(t, scoreHosts(t, 1, trials, largest, "pass", func(*hostTrial) {}), trials)
	wantSlowScore(t, scoreHosts(t, 1001, trials, largest, "named", (*hostTrial).breakHosts), trials)
}

func reportHosts(b *testing.B, seed uint64, trials, largest int, wanted string, prepare func(*hostTrial)) map[string]int {
	counts := scoreHosts(b, seed, trials, largest, wanted, prepare)
	for name, count := range counts {
		b.ReportMetric(float64(count), name)
	}
	return counts
}

func BenchmarkScorecardHosts(b *testing.B) {
	const trials, largest = 1000, 1024
	seed := property.Seed(b)
	b.Run("healthy", func(b *testing.B) {
		wantHealthyScore(b, reportHosts(b, seed, trials, largest, "pass", func(*hostTrial) {}), trials)
	})
	b.Run("slow", func(b *testing.B) {
		wantSlowScore(b, reportHosts(b, seed+trials, trials, largest, "named", (*hostTrial).breakHosts), trials)
	})
	// This one has no target: it shows how often one host at 95% is named.
	b.Run("one at 95%", func(b *testing.B) {
		reportHosts(b, seed+2*trials, trials/4, 64, "", func(t *hostTrial) {
			t.fault, t.share, t.config.SlowHosts = "one", 0.95, []fabric.SlowHost{{Out: 0.95}}
		})
	})
}
