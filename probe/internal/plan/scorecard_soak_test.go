package plan

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/property"
	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// soakTrial is a soak drawn by lot. Its parts differ, warm up, have noise and dips, and sit in racks that the run knows nothing of.
type soakTrial struct {
	random *rand.Rand
	plan   profile.SoakPlan
	hosts  []string
	gpus   int
	// rack is the number of hosts behind one uplink, which carries one and a half flows.
	rack  int
	noise float64
	// The trouble leaves a share of the speed from an interval on. Most troubles are those of one victim.
	victim, from int
	share        float64
	trouble      soakTrouble
}

// soakTrouble is what befalls a soak, and what ape should make of it.
type soakTrouble struct {
	// hits reports whether it slows a load in an interval from the trial's on. The peer is the sender, or else the host itself.
	hits func(t *soakTrial, host, peer int, device string, interval int) bool
	// doubt is set if the hosts can see that it is a disturbance.
	doubt bool
	want  model.Outcome
	// device and direction are those of the finding. If blamed is set the victim is drained, and otherwise no host.
	blamed    bool
	device    string
	direction model.Direction
	// fewestHosts it takes, and mildest is the most of their speed that parts keep.
	fewestHosts int
	mildest     float64
	always      bool
}

func onVictim(prefix string) func(*soakTrial, int, int, string, int) bool {
	return func(t *soakTrial, host, _ int, device string, _ int) bool {
		return host == t.victim && strings.HasPrefix(device, prefix)
	}
}

func victimsCable(out, in bool) func(*soakTrial, int, int, string, int) bool {
	return func(t *soakTrial, host, peer int, device string, _ int) bool {
		return device == "" && (out && peer == t.victim || in && host == t.victim)
	}
}

var soakTroubles = map[string]soakTrouble{
	"nothing": {hits: func(*soakTrial, int, int, string, int) bool { return false }, want: model.Pass, fewestHosts: 1},
	"a dip": {want: model.Pass, fewestHosts: 1, mildest: 0.5, hits: func(t *soakTrial, host, peer int, _ string, interval int) bool {
		return (host == t.victim || peer == t.victim) && interval < t.from+2
	}},
	"another job's traffic": {hits: victimsCable(true, true), doubt: true, want: model.Inconclusive, fewestHosts: 2, mildest: 0.6},
	"a lost core":           {hits: onVictim("cpu"), doubt: true, want: model.Inconclusive, fewestHosts: 1, mildest: 0.6},
	"a GPU sags":            {hits: onVictim("gpu0"), want: model.Fail, blamed: true, device: "gpu0", fewestHosts: 2, mildest: 0.75},
	"a lone GPU sags":       {hits: onVictim("gpu0"), want: model.Fail, blamed: true, device: "gpu0", fewestHosts: -1, mildest: 0.6},
	"a GPU is always slow":  {hits: onVictim("gpu0"), want: model.Fail, blamed: true, device: "gpu0", fewestHosts: 2, mildest: 0.72, always: true},
	"a CPU sags":            {hits: onVictim("cpu"), want: model.Fail, blamed: true, device: "cpu", fewestHosts: 2, mildest: 0.72},
	"sending sags":          {hits: victimsCable(true, false), want: model.Fail, blamed: true, direction: model.Out, fewestHosts: 3, mildest: 0.8},
	"receiving sags":        {hits: victimsCable(false, true), want: model.Fail, blamed: true, direction: model.In, fewestHosts: 3, mildest: 0.8},
	"a cable sags":          {hits: victimsCable(true, true), want: model.Fail, blamed: true, direction: model.Both, fewestHosts: 3, mildest: 0.8},
	"one of two hosts sags": {hits: victimsCable(true, false), want: model.Fail, direction: model.Out, fewestHosts: -2, mildest: 0.8},
	"all GPUs sag": {want: model.Fail, fewestHosts: 2, mildest: 0.6,
		hits: func(_ *soakTrial, _, _ int, device string, _ int) bool { return strings.HasPrefix(device, "gpu") }},
	"all links sag": {want: model.Fail, fewestHosts: 3, mildest: 0.6,
		hits: func(_ *soakTrial, _, _ int, device string, _ int) bool { return device == "" }},
}

func (t *soakTrial) between(low, high float64) float64 { return low + (high-low)*t.random.Float64() }

// drawSoakTrial takes a negative fewestHosts for exactly so many, with one GPU each.
func drawSoakTrial(seed uint64, trouble soakTrouble, largest int) *soakTrial {
	t := &soakTrial{random: rand.New(rand.NewPCG(seed, 14)), trouble: trouble}
	t.plan = profile.PlanSoak(time.Unix(1e9, 0), []float64{15, 23, 60, 600, 600, 7200}[t.random.IntN(6)])
	hosts := min(int(float64(trouble.fewestHosts)/(1-t.random.Float64())), largest)
	t.gpus, t.rack = []int{1, 2, 3, 8}[t.random.IntN(4)], []int{4, 8, largest}[t.random.IntN(3)]
	if trouble.fewestHosts < 0 {
		hosts, t.gpus = -trouble.fewestHosts, 1
	}
	for h := range hosts {
		t.hosts = append(t.hosts, fmt.Sprintf("n%03d", h))
	}
	t.noise, t.victim, t.share = t.between(0.002, 0.025), t.random.IntN(hosts), t.between(0.2, trouble.mildest)
	t.from = int(t.between(0.3, 0.6)*float64(t.plan.Intervals)) * oneIf(!trouble.always)
	return t
}

// measure adds noise, a stall in one sample of a hundred, and the trouble.
func (t *soakTrial) measure(rate profile.SoakRate, host, peer, interval int) profile.SoakRate {
	rate.PerSecond *= math.Exp(t.noise * t.random.NormFloat64())
	if t.random.IntN(100) == 0 {
		rate.PerSecond *= t.between(0.3, 1)
	}
	if interval >= t.from && t.trouble.hits(t, host, peer, rate.Device, interval) {
		rate.PerSecond, rate.Doubt = rate.PerSecond*t.share, (1-t.share)*float64(oneIf(t.trouble.doubt))
	}
	return rate
}

func (t *soakTrial) run() *profile.Run {
	run := &profile.Run{Header: profile.Header{Options: profile.Options{Soak: t.plan.Seconds, Probes: []profile.Section{profile.SectionCompute}}}}
	warming := t.between(0, 0.15)
	for h, name := range t.hosts {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: name})
		run.Add(profile.Inventory{Host: name, BootID: name, CPU: profile.CPU{Model: "EPYC"}})
		records := make([]profile.Soak, t.plan.Intervals)
		for index := -1; index < t.gpus; index++ {
			device := profile.DeviceCPU
			if g := (profile.GPU{Host: name, Index: index, Name: "H100"}); index >= 0 {
				device = g.Device()
				run.Add(g)
			}
			speed, loss := t.between(0.975, 1.025), warming*t.between(0.85, 1.15)
			for i := range records {
				warm := 1 - loss*(1-math.Exp(-8*float64(i)/float64(len(records))))
				records[i].Rates = append(records[i].Rates,
					t.measure(profile.SoakRate{Device: device, Load: profile.SoakMatmul, PerSecond: 600e12 * speed * warm}, h, h, i),
					t.measure(profile.SoakRate{Device: device, Load: profile.SoakMemory, PerSecond: 2.5e12}, h, h, i))
			}
		}
		for i, record := range records {
			record.Host, record.SoakPlan, record.Interval = name, t.plan, i
			run.Add(record)
		}
	}
	t.addFlows(run)
	run.Add(profile.End{})
	return run
}

func (t *soakTrial) addFlows(run *profile.Run) {
	rounds := Soak([][]int{upTo(len(t.hosts))})
	crosses := func(s Step) bool { return s.From/t.rack != s.To/t.rack }
	for i := range t.plan.Intervals {
		round := rounds[i%len(rounds)]
		for _, s := range round {
			rate := 24e9
			if crosses(s) {
				rate *= min(1, 1.5/float64(len(lists.Filter(round, crosses))))
			}
			for _, ends := range [][2]int{{s.From, s.To}, {s.To, s.From}} {
				flow := t.measure(profile.SoakRate{Load: profile.SoakReceive, Peer: t.hosts[ends[0]], PerSecond: rate}, ends[1], ends[0], i)
				run.Add(profile.Soak{Host: t.hosts[ends[1]], SoakPlan: t.plan, Interval: i, Rates: []profile.SoakRate{flow}})
			}
		}
	}
}

const (
	judgedRight = "right"
	// leftOpen is an inconclusive run that should have had an answer. The others are errors.
	leftOpen, failedVaguely, wronglyDrained, wronglyPassed, wronglyFailed = "inconclusive", "failed but misnamed", "drained a healthy host", "passed", "failed"
)

func (t *soakTrial) grade(m *model.Model) string {
	want, bad := t.trouble, m.Verdict().BadHosts
	problems := lists.Filter(m.Findings, func(f model.Finding) bool { return f.Severity == model.Problem })
	switch {
	case slices.ContainsFunc(bad, func(host string) bool { return !want.blamed || host != t.hosts[t.victim] }):
		return wronglyDrained
	case m.Outcome != want.want:
		return map[model.Outcome]string{model.Pass: wronglyPassed, model.Fail: wronglyFailed, model.Inconclusive: leftOpen}[m.Outcome]
	case m.Outcome != model.Fail:
		return judgedRight
	case len(problems) > 1 || problems[0].Kind != model.Sagging || len(bad) != oneIf(want.blamed) ||
		problems[0].Device != want.device || problems[0].Direction != want.direction || !want.always && !t.hasTheMoment(problems[0].Message):
		return failedVaguely
	}
	return judgedRight
}

// hasTheMoment allows for a host that rests in one round, and for a stall just before.
func (t *soakTrial) hasTheMoment(message string) bool {
	return slices.ContainsFunc([]int{-2, -1, 0, 1, 2}, func(off int) bool {
		return strings.Contains(message, "From "+units.Moment(float64(t.from+off)*t.plan.IntervalSeconds())+" into the soak")
	})
}

// gradeSoaks counts the grades of each trouble, and logs the first trial of each grade that is not right.
func gradeSoaks(tb testing.TB, firstSeed uint64, trials, largest int) (total map[string]int) {
	total = map[string]int{}
	var table []string
	for _, name := range slices.Sorted(maps.Keys(soakTroubles)) {
		grades := map[string]int{}
		for range trials {
			firstSeed++
			t := drawSoakTrial(firstSeed, soakTroubles[name], largest)
			m := model.Build(t.run())
			grade := t.grade(m)
			grades[grade]++
			total[grade]++
			if grade != judgedRight && grades[grade] == 1 {
				table = append(table, fmt.Sprintf("  %s, seed %d: %d hosts of %d GPUs, %d intervals, noise %.3f, %.2f from %d on host %d: %.300s %.200s", grade, firstSeed,
					len(t.hosts), t.gpus, t.plan.Intervals, t.noise, t.share, t.from, t.victim, lists.Map(m.Findings, func(f model.Finding) string { return f.Message }), m.Missing))
			}
		}
		table = append(table, fmt.Sprintf("%s: %v", name, grades))
	}
	fmt.Fprintln(tb.Output(), strings.Join(table, "\n"))
	return total
}

func TestSoaksDrawnByLot(t *testing.T) {
	const trials = 8
	grades := gradeSoaks(t, 0, trials, 19)
	if grades[wronglyDrained]+grades[wronglyPassed]+grades[wronglyFailed] > 0 || 100*grades[judgedRight] < 95*trials*len(soakTroubles) {
		t.Errorf("%v", grades)
	}
}

func BenchmarkScorecardSoak(b *testing.B) {
	for b.Loop() {
		grades := gradeSoaks(b, property.Seed(b), 200, 67)
		if b.Log(grades); grades[wronglyDrained]+grades[wronglyPassed] > 0 {
			b.Fail()
		}
	}
}

func TestASoakThatWasCutShortOrLacksAPartIsInconclusive(t *testing.T) {
	for want, lacks := range map[string]func(profile.Soak) bool{
		"The soak ended after": func(s profile.Soak) bool { return 2*s.Interval >= s.Intervals },
		"soak: n001/cpu, n001/gpu0": func(s profile.Soak) bool {
			return s.Host == "n001" && s.Rates[0].Device != "" && 3*s.Interval >= 2*s.Intervals
		},
		"the network of n000": func(s profile.Soak) bool { return s.Rates[0].Device == "" },
	} {
		healthy := soakTroubles["nothing"]
		healthy.fewestHosts = -4
		run := drawSoakTrial(1, healthy, 4).run()
		run.Soak = slices.DeleteFunc(run.Soak, lacks)
		if m := model.Build(run); m.Outcome != model.Inconclusive || !strings.Contains(strings.Join(m.Missing, " "), want) {
			t.Errorf("want %q; got %s: %q", want, m.Outcome, m.Missing)
		}
	}
}

func TestOnlyTheLastSoakCounts(t *testing.T) {
	first, second := drawSoakTrial(1, soakTroubles["a lone GPU sags"], 1), drawSoakTrial(1, soakTroubles["a lone GPU sags"], 1)
	second.plan.Began, second.share = first.plan.Began.Add(time.Hour), 1
	run := first.run()
	run.Soak = append(run.Soak, second.run().Soak...)
	if m := model.Build(run); m.Outcome != model.Pass || !m.Soak.Began.Equal(second.plan.Began) {
		t.Errorf("%s, from %v: %+v", m.Outcome, m.Soak.Began, m.Findings)
	}
}

func TestAnotherFindingExplainsAGPUThatIsAlwaysSlowButNotASag(t *testing.T) {
	for name, want := range map[string]int{"a GPU is always slow": 1, "a GPU sags": 2} {
		trial := drawSoakTrial(1, soakTroubles[name], 8)
		run := trial.run()
		run.Add(profile.Failure{Host: trial.hosts[trial.victim], Device: profile.DeviceCPU, Cause: profile.CauseDevice})
		if problems := problemsOf(model.Build(run)); len(problems) != want {
			t.Errorf("%s: %+v", name, problems)
		}
	}
}

func TestASoakTellsAHostFromItsUplink(t *testing.T) {
	byLength := func(a, b []int) int { return len(a) - len(b) }
	for _, racks := range [][]int{{2, 4}, {5, 3}} {
		surveyed := simulate(fabric.Shaped(1, 50e6, racks...))
		surveyed.options = profile.Options{Probes: []profile.Section{profile.SectionNetwork}}
		surveyed.wantLeaves(t, surveyed.run())
		groups := lists.Map(surveyed.Leaves(), func(names []string) []int {
			return lists.Map(names, func(name string) int { return slices.Index(surveyed.Hosts, name) })
		})
		victim, inLargest := slices.MinFunc(groups, byLength)[0], slices.MaxFunc(groups, byLength)[0]
		crosses := func(a, b int) bool { return slices.Contains(groups[0], a) != slices.Contains(groups[0], b) }
		for name, c := range map[string]struct {
			slow func(from, to, interval int) bool
			bad  []string
		}{
			"an uplink":             {slow: func(from, to, interval int) bool { return crosses(from, to) && interval >= 25 }},
			"a host":                {func(from, _, interval int) bool { return from == victim && interval >= 25 }, surveyed.Hosts[victim : victim+1]},
			"a host from the start": {func(from, _, _ int) bool { return from == inLargest }, surveyed.Hosts[inLargest : inLargest+1]},
		} {
			run, rounds, plan := surveyed.Run.Snapshot(), Soak(groups), profile.PlanSoak(time.Unix(1e9, 0), 600)
			slowed := false
			for i := range plan.Intervals {
				for _, s := range rounds[i%len(rounds)] {
					for _, ends := range [][2]int{{s.From, s.To}, {s.To, s.From}} {
						rate := profile.SoakRate{Load: profile.SoakReceive, Peer: surveyed.Hosts[ends[0]], PerSecond: 50e6}
						if c.slow(ends[0], ends[1], i) {
							rate.PerSecond, slowed = 20e6, true
						}
						run.Add(profile.Soak{Host: surveyed.Hosts[ends[1]], SoakPlan: plan, Interval: i, Rates: []profile.SoakRate{rate}})
					}
				}
			}
			v := model.Build(run).Verdict()
			open := v.Outcome == model.Fail || strings.Contains(strings.Join(v.Missing, ""), "the network of")
			if !slices.Equal(v.BadHosts, c.bad) || open != slowed {
				t.Errorf("racks %v, %s: drains %v; %+v %q", racks, name, v.BadHosts, v.Findings, v.Missing)
			}
		}
	}
}

func BenchmarkModelOfASoakOnAThousandHosts(b *testing.B) {
	trouble := soakTroubles["a GPU sags"]
	trouble.fewestHosts = -1000
	t := drawSoakTrial(1, trouble, 1000)
	t.gpus, t.plan, t.from = 8, profile.PlanSoak(t.plan.Began, 86400), 30
	run := t.run()
	for b.Loop() {
		if m := model.Build(run); t.grade(m) != judgedRight {
			b.Errorf("%s: %+v", t.grade(m), m.Findings)
		}
	}
}

func TestTheTimelinesMarkWhatSagged(t *testing.T) {
	trial := drawSoakTrial(2, soakTroubles["sending sags"], 8)
	soak := model.Build(trial.run()).Soak
	for _, part := range soak.Parts {
		for _, load := range part.Loads {
			sag, want := load.Sag, part.Host == trial.hosts[trial.victim] && load.Load == profile.SoakSend
			if (sag != nil) != want || want && (sag.Shared || math.Abs(sag.From/soak.IntervalSeconds-float64(trial.from)) > 2.5 || math.Abs(sag.During/sag.Before-trial.share) > 0.1) {
				t.Errorf("%s of %s/%s: %+v", load.Load, part.Host, part.Device, sag)
			}
		}
	}
}

func TestASoakSetsMemoryOnlyAgainstTheSameModules(t *testing.T) {
	for size, want := range map[int64]model.Outcome{256 << 30: model.Fail, 2 << 40: model.Pass} {
		healthy := soakTroubles["nothing"]
		healthy.fewestHosts = -8
		run := drawSoakTrial(3, healthy, 8).run()
		for i := range run.Inventories {
			run.Inventories[i].NUMA = []profile.NUMANode{{CPUs: "0-63", MemoryBytes: 256 << 30}}
		}
		run.Inventories[0].NUMA[0].MemoryBytes = size
		for _, interval := range run.Soak {
			for i, rate := range interval.Rates {
				if interval.Host == run.Inventories[0].Host && rate.Device == profile.DeviceCPU && rate.Load == profile.SoakMemory {
					interval.Rates[i].PerSecond *= 0.6
				}
			}
		}
		if m := model.Build(run); m.Outcome != want {
			t.Errorf("with %d bytes: %s, %+v", size, m.Outcome, m.Findings)
		}
	}
}
