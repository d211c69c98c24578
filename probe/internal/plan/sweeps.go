package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ape/internal/lists"
)

const (
	// A run of a few links can afford samples enough for a 99th percentile at most sizes.
	longestBudget, shortestBudget = 200 * time.Millisecond, 10 * time.Millisecond
	// hurriedBudget is for a tight time limit, and for many hosts that take turns.
	hurriedBudget = 2 * time.Millisecond
	// fewHosts have so few pairs that there is time to sweep them all, one at a time.
	fewHosts = 5
	// allPairsWithin is the time up to which every pair is swept unasked.
	allPairsWithin = 5 * time.Second
	// disturbed is how much faster a stream must be alone to show that its neighbours slowed it.
	disturbed = 1.04
	// sweepShare of the time left may go on sweeps. The rest is for retests.
	sweepShare = 0.75
)

const sweepStage = "Timing pairs"

// sweepPairs times links by size, and checks that those side by side did not slow each other.
func (p *planner) sweepPairs() {
	if p.stopped {
		return
	}
	p.after = p.cost(p.selfRounds()).Time
	before := len(p.Run.Failures)
	if round, count := p.countAllPairs(); p.Forecast && count > 0 {
		p.do(Stage{Name: sweepStage, Rounds: []Round{round}, Unlisted: count - 1}, sweepShare)
		return
	}
	p.do(Stage{Name: sweepStage, Rounds: p.sweepRounds(p.wiring())}, sweepShare)
	if len(p.Run.Failures) > before { // a host may have lost its partner in the sample
		p.do(Stage{Name: sweepStage, Rounds: p.sweepRounds(p.wiring())}, sweepShare)
	}
	p.checkAlone()
}

func (p *planner) allPairsAsked() bool {
	return p.Options.AllPairs || len(p.Options.Sizes) > 0 && !p.OnRail
}

// countAllPairs gives one round, and how many like it sweep every pair of a large cluster on one switch.
// The count is zero if the cluster is small, or gets only a sample.
func (p *planner) countAllPairs() (round Round, count int) {
	hosts := p.live()
	if !p.allPairsAsked() || len(hosts) <= wholeSurveyUpTo {
		return nil, 0
	}
	return stepsOf(tournament(hosts, 0), Sweep, p.budget()), 2 * tournamentRounds(len(hosts))
}

// sweepTime is a guess from before the groups are known.
func (p *planner) sweepTime() time.Duration {
	within := p.cost(p.selfRounds()).Time
	if round, count := p.countAllPairs(); count > 0 {
		return within + time.Duration(count)*p.cost([]Round{round}).Time
	}
	return within + p.cost(p.sweepRounds(wiring{groups: [][]int{p.live()}})).Time
}

func (p *planner) budget() time.Duration {
	n := max(len(p.live()), 1)
	budget := max(longestBudget/time.Duration(n*n), shortestBudget)
	// Some 25 sizes on at least 2n links, if they go one by one.
	if p.hostsOnOneKernel() > fewHosts || p.Left/time.Duration(100*n) < budget {
		return hurriedBudget
	}
	if p.OnRail {
		return shortestBudget
	}
	return budget
}

func (p *planner) sweepRounds(w wiring) []Round {
	hosts := shuffled(p.live(), 4)
	sweeps := func(pairs []pair) []Step { return stepsOf(p.missing(pairs, Sweep), Sweep, p.budget()) }
	if len(hosts) <= fewHosts && !p.OnRail {
		return oneByOne(sweeps(everyPair(p.live())))
	}
	asked := p.allPairsAsked()
	if asked || len(hosts) <= wholeSurveyUpTo && !p.OnRail {
		// The sample leads, in case time runs out.
		all := w.pack(sweeps(distinct(p.rings(w, false), everyPair(hosts))))
		if asked || p.cost(all).Time <= p.Left/2 && p.allPairsAreCheap(w, hosts) {
			return all
		}
	}
	crossings := p.crossings(w, 0)
	// With a second peer for each host, a slow host can be told from a slow link.
	sample := distinct(p.rings(w, false), crossings)
	second := slices.DeleteFunc(distinct(p.rings(w, true), p.secondCrossings(w, crossings)), inSet(sample))
	return append(p.packUnlessFew(w, sweeps(sample)), p.packUnlessFew(w, stepsOf(p.missing(second, Stream), Stream, p.budget()))...)
}

// allPairsAreCheap counts those that are swept already too, so that a resumed run chooses as the first one did.
func (p *planner) allPairsAreCheap(w wiring, hosts []int) bool {
	usable := slices.DeleteFunc(distinct(p.rings(w, false), everyPair(hosts)), func(link pair) bool { return !p.usable(link) })
	return p.cost(w.pack(stepsOf(usable, Sweep, p.budget()))).Time <= allPairsWithin
}

// checkAlone streams a few of the side-by-side links again, alone. If one is faster then, the paths
// shared something that the survey did not show, and each link that may have suffered is swept alone.
func (p *planner) checkAlone() {
	var shared, few []pair
	for link, m := range p.pairs {
		if m.beside > 0 && m.alone > 0 {
			few = append(few, link) // before the run was resumed
		}
		if m.beside > 0 && m.alone == 0 && link.from != link.to && p.usable(link) {
			shared = append(shared, link)
		}
	}
	if len(shared) == 0 {
		return
	}
	slices.SortFunc(shared, func(a, b pair) int {
		return cmp.Or(cmp.Compare(p.pairs[a].beside, p.pairs[b].beside), a.from-b.from, a.to-b.to)
	})
	if len(few) == 0 || len(few) == 1 && p.pairs[few[0]].wasDisturbed() {
		repeatAlone := func(links []pair) {
			p.do(Stage{Name: "Repeating a few alone", Rounds: oneByOne(stepsOf(links, Stream, p.budget()))}, 0.5)
		}
		// If the middle one gains nothing alone, neither would one that is as fast as it.
		middle, slowest := shared[len(shared)/2], slices.Compact([]pair{shared[0], shared[len(shared)/8]})
		repeatAlone([]pair{middle})
		slowest = slices.DeleteFunc(slowest, func(link pair) bool {
			return link == middle || disturbed*p.pairs[link].beside >= p.pairs[middle].alone
		})
		repeatAlone(slowest)
		few = append([]pair{middle}, slowest...)
	}

	var bestAlone float32
	slowed := 0
	for _, link := range few {
		if m := p.pairs[link]; m.wasDisturbed() {
			bestAlone, slowed = max(bestAlone, m.alone), slowed+1
		}
	}
	// One link alone may have had a bad moment. The retests see to that.
	if p.crowded = slowed >= min(2, len(few)); !p.crowded {
		return
	}
	var again []Step
	for _, link := range shared {
		if m := p.pairs[link]; disturbed*m.beside < bestAlone && m.swept {
			again = append(again, link.step(Sweep, p.budget()))
		} else if disturbed*m.beside < bestAlone && m.alone == 0 {
			again = append(again, link.step(Stream, p.budget()))
		}
	}
	p.do(Stage{Name: "Timing pairs one at a time", Rounds: oneByOne(again), Note: fmt.Sprintf(
		"Links timed side by side slowed each other, so %d of %d are timed again one at a time.", len(again), len(shared))}, sweepShare)
}

func (m measured) wasDisturbed() bool { return m.beside > 0 && m.alone > disturbed*m.beside }

// TimedWithin picks the live hosts on which two ranks are timed. Among many hosts on one kernel, one stands for all.
func (c Config) TimedWithin(live []int) []int {
	if c.OnRail || c.Options.Health && len(c.Hosts) > 1 {
		return nil
	}
	if len(live) <= fewHosts || c.Kernels == nil || c.Options.AllPairs || len(c.Options.Sizes) > 0 {
		return live
	}
	return lists.Map(lists.GroupBy(live, func(host int) string { return c.Kernels[host] }), func(sharing []int) int { return sharing[0] })
}

func (p *planner) selfRounds() []Round {
	return wiring{}.pack(stepsOf(p.missing(shifted(p.TimedWithin(p.live()), 0), Sweep), Sweep, p.budget()))
}

func (p *planner) sweepWithinHosts() {
	p.do(Stage{Name: "Timing within hosts", Rounds: p.selfRounds()}, 1)
}
