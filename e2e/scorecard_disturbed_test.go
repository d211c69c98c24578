package e2e

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"ape/internal/testing/property"
	"ape/internal/testing/testcluster"
)

// disturbedTrial is a small cluster, drawn by lot, on which something else goes on during a run.
type disturbedTrial struct {
	*site
	lot  *rand.Rand
	spec testcluster.Spec
	// slow is the host at 70%, if there is one.
	slow string
}

// A disturbance starts a run with the given arguments, spoils it, and says how.
type disturbance func(t *disturbedTrial, args []string) (p *process, how string)

// underHogs has one to three busy loops for each core, from the start or from the survey on.
func underHogs(t *disturbedTrial, args []string) (*process, string) {
	hogs := runtime.NumCPU() + t.lot.IntN(2*runtime.NumCPU()+1)
	p, when := t.startWith(args, func() {
		for range hogs {
			// Each has its own session, since a kernel may share the cores among sessions first.
			t.background(t.On(testcluster.Login, "setsid", "sh", "-c", "while :; do :; done"))
		}
	})
	return p, fmt.Sprintf("%d hogs %s", hogs, when)
}

// underTraffic has another job between any two hosts, which may fill an uplink that idle hosts share.
func underTraffic(t *disturbedTrial, args []string) (*process, string) {
	hosts, order := t.Hosts(), t.lot.Perm(len(t.Hosts()))
	from, to, percent := hosts[order[0]], hosts[order[1]], []int{20, 50, 100, 100}[t.lot.IntN(4)]
	p, when := t.startWith(args, func() { t.otherJob(from, to, t.spec.LinkMbit*percent/100) })
	return p, fmt.Sprintf("%d%% traffic from %s to %s %s", percent, from, to, when)
}

// paused stops the controller for longer than its timeout.
func paused(t *disturbedTrial, args []string) (*process, string) {
	const timeout = 4 * time.Second
	stage := []string{`"kind":"inventory"`, inSurvey, inSweeps}[t.lot.IntN(3)]
	p := t.start("ape", append(args, "--timeout", timeout.String())...)
	t.awaitRecord(stage)
	p.signal(syscall.SIGSTOP)
	time.Sleep(timeout * 5 / 4)
	p.signal(syscall.SIGCONT)
	return p, "paused at " + stage
}

// startWith starts a run, and calls disturb before it or during it.
func (t *disturbedTrial) startWith(args []string, disturb func()) (p *process, when string) {
	stage := []string{"", "", inSurvey, inSweeps}[t.lot.IntN(4)]
	if stage == "" {
		disturb()
		return t.start("ape", args...), "throughout"
	}
	p = t.start("ape", args...)
	t.awaitRecord(stage)
	disturb()
	return p, "from " + stage
}

func newDisturbedTrial(b *testing.B, lot *rand.Rand) *disturbedTrial {
	hosts := 4 + lot.IntN(3)
	sizes := []int{hosts}
	if lot.IntN(2) == 0 {
		first := 2 + lot.IntN(hosts-3)
		sizes = []int{first, hosts - first}
	}
	spec := racks(1+lot.Int64N(1<<30), 100<<lot.IntN(3), sizes...)
	t := &disturbedTrial{site: newSite(b, spec), lot: lot, spec: spec}
	if lot.IntN(2) == 0 {
		t.slow = t.Hosts()[lot.IntN(hosts)]
		t.SetRate(t.slow, spec.LinkMbit*7/10, []testcluster.Direction{testcluster.Out, testcluster.In, testcluster.Both}[lot.IntN(3)])
	}
	return t
}

// BenchmarkScorecardDisturbedLab has each trial as a benchmark of its own, so that one can be run again by its name.
// APE_TRIALS sets their number, and APE_MISJUDGED a folder in which to keep the runs that were misjudged.
func BenchmarkScorecardDisturbedLab(b *testing.B) {
	seed := property.Seed(b)
	trials := trialCount(b, 30)
	var ran, healthyListed, healthyPassed, slow, slowPassed, slowNamed int
	for i := range trials {
		b.Run(fmt.Sprint(i), func(b *testing.B) {
			t := newDisturbedTrial(b, rand.New(rand.NewPCG(seed, uint64(i))))
			tr, disturb := mainTransports[t.lot.IntN(len(mainTransports))], []disturbance{underHogs, underTraffic, paused}[i%3]
			p, how := disturb(t, tr.run(b, "-f", "hosts.txt", "-o", "out", "--sizes", "8", "--time-limit", "20s"))
			ended := p.wait()
			listed, pass := t.badHosts("out")
			b.Logf("%v at %d Mbit/s, %s, slow host %q, %s: %s, listed %v", t.Racks(), t.spec.LinkMbit, tr.name, t.slow, how, t.load("out").model.Verdict().Outcome, listed)
			wronged := slices.ContainsFunc(listed, func(host string) bool { return host != t.slow })
			ran, healthyListed = ran+1, healthyListed+oneIf(wronged)
			if t.slow == "" {
				healthyPassed += oneIf(pass)
			} else {
				slow, slowPassed, slowNamed = slow+1, slowPassed+oneIf(pass), slowNamed+oneIf(slices.Contains(listed, t.slow))
			}
			if wronged || pass && t.slow != "" || ended.status != exitDone {
				b.Errorf("misjudged, or ended with status %d:\n%s%s", ended.status, ended.stdout, ended.stderr)
				t.keepMisjudged(fmt.Sprintf("disturbed-%d-%d", seed, i))
			}
		})
	}
	// A benchmark with benchmarks inside it prints no figures of its own.
	b.Run("all", func(b *testing.B) {
		b.ReportMetric(float64(ran), "trials")
		atMost(b, float64(healthyListed), 0, "listed-a-healthy-host")
		b.ReportMetric(float64(healthyPassed), "healthy-passed")
		b.ReportMetric(float64(slow), "with-a-slow-host")
		atMost(b, float64(slowPassed), 0, "slow-passed")
		b.ReportMetric(float64(slowNamed), "slow-named")
	})
}
