package plan

import (
	"slices"
	"time"

	"ape/model"
	"ape/profile"
)

const (
	// wholeSurveyUpTo is the number of hosts up to which every pair has its latency timed and streams under load.
	// Past it the work, and the controller's, grows with the hosts and not with the pairs.
	wholeSurveyUpTo = 64
	// sampleRounds of a larger cluster show whether it has groups, and what their uplinks carry.
	// The more hosts, the rarer a round that pairs two of one group, so the rounds grow with them.
	sampleRounds, hostsPerSampleRound = 32, 32
	// fewestRounds gives each host timings enough to show their noise, however few its peers are.
	// A cover makes do with fewer, since it needs the groups only to keep its streams apart.
	fewestRounds, fewestCoverRounds = 16, 7
	// Experiments run in batches between two looks at the model, until they decide or reach their limit.
	experimentBatch, mostExperiments = 4, 24
	// latencyTurns bounds the latencies timed one by one among hosts that share cores. They say little of the wiring.
	latencyTurns  = 128
	latencyBudget = 2 * time.Millisecond
	// LatencyBytes is the size that latency is quoted at.
	LatencyBytes = 8
)

// mapHosts finds the groups: by latency without load, by the survey, and then by experiment.
func (p *planner) mapHosts() {
	survey := p.surveyRounds()
	var sweeping time.Duration
	if p.Pass == Whole {
		sweeping = p.sweepTime()
	}
	p.after = p.cost(survey).Time + sweeping
	if p.timesLatency() {
		p.do(Stage{Name: "Timing latency", Rounds: p.latencyRounds()}, 0.1)
		p.placeHosts(Latency, model.ByLatency)
	}
	p.after = sweeping
	p.do(Stage{Name: "Surveying under load", Rounds: survey}, 0.4)
	p.placeHosts(Load, model.ByContention)
	if p.Pass != Cover || p.groups().GroupedBy == model.Unresolved {
		p.experiment()
	}
}

// experiment runs the flows that tell the groups from their rivals, while the model has any to ask for.
func (p *planner) experiment() {
	for range mostExperiments / experimentBatch {
		// A resumed run has had some already.
		if _, done := p.timed(Load); p.stopped || done >= max(len(p.live())-1, fewestRounds)+mostExperiments {
			return
		}
		var rounds []Round
		for _, flows := range p.groups().Experiments(experimentBatch) {
			var pairs []pair
			for _, f := range flows {
				if link, _ := p.pairOf(f.From, f.To); p.usable(link) {
					pairs = append(pairs, link)
				}
			}
			if len(pairs) > 0 {
				rounds = append(rounds, stepsOf(pairs, Load, 0))
			}
		}
		if !p.do(Stage{Name: "Testing the groups", Rounds: rounds}, 0.05) {
			return
		}
	}
}

// timed counts the timings of latency or under load that each two hosts have had, and the rounds that they were in.
func (p *planner) timed(kind Kind) (times map[pair]int, rounds int) {
	times, last := map[pair]int{}, 0
	for i := range p.Run.Timings {
		t := &p.Run.Timings[i]
		if kind == Load && t.Pattern == profile.UnderLoad || kind == Latency && t.Pattern == profile.Transit && t.Bytes == LatencyBytes {
			if link, ok := p.pairOf(t.From, t.To); ok {
				times[unordered(link.from, link.to)]++
				if t.Round != last {
					rounds, last = rounds+1, t.Round
				}
			}
		}
	}
	return times, rounds
}

// timesLatency is false if the user has asked for other sizes and no more.
func (p *planner) timesLatency() bool {
	return len(p.Options.Sizes) == 0 || slices.Contains(p.Options.Sizes, LatencyBytes)
}

// someRounds picks the rounds to run, out of all that it takes to cover every pair of so many hosts.
func someRounds(all, hosts int) []int {
	rounds := shuffled(upTo(max(all, 0)), 1)
	if hosts > wholeSurveyUpTo {
		return rounds[:max(sampleRounds, hosts/hostsPerSampleRound)]
	}
	return rounds
}

// latencyRounds times a sample of the pairs once, or all pairs at least once each way: a rack of two rests on one pair.
func (p *planner) latencyRounds() (rounds []Round) {
	hosts, turns := shuffled(p.live(), 2), 0
	numbers := someRounds(tournamentRounds(len(hosts)), len(hosts))
	passes := 1
	if p.mayHaveGroups() && len(numbers) == tournamentRounds(len(hosts)) {
		passes = max(2, fewestRounds/len(numbers))
	}
	mostTurns := latencyTurns
	if p.Pass == Cover {
		mostTurns = 0
	}
	times, _ := p.timed(Latency)
	for i, number := range slices.Repeat(numbers, passes) {
		pairs, pass := tournament(hosts, number), i/len(numbers)
		if turns += p.turns(stepsOf(pairs, Latency, 0)) - 1; turns > 0 && pass > 0 || turns > mostTurns && i >= 2 {
			break
		}
		for k := 0; k < len(pairs) && pass%2 == 1; k++ {
			pairs[k] = pairs[k].reversed()
		}
		pairs = slices.DeleteFunc(pairs, func(link pair) bool { return !p.usable(link) || times[unordered(link.from, link.to)] > pass })
		if len(pairs) > 0 {
			rounds = append(rounds, stepsOf(pairs, Latency, latencyBudget))
		}
	}
	return rounds
}

func (p *planner) fewestSurveyRounds() int {
	if p.Pass == Cover {
		return fewestCoverRounds
	}
	return fewestRounds
}

// mayHaveGroups is false unless two flows can run with no host in common. Only such flows can show an uplink.
func (p *planner) mayHaveGroups() bool { return len(p.live())/2 >= 2 }

// surveyRounds has every host stream to one and from another. A round counts only if it is run whole.
// Where few rounds cover all pairs, more follow in which other flows meet.
func (p *planner) surveyRounds() (rounds []Round) {
	hosts := shuffled(p.live(), 3)
	for _, number := range someRounds(len(hosts)-1, len(hosts)) {
		if pairs := shifted(hosts, number+1); len(p.missing(slices.Clone(pairs), Load)) > 0 {
			rounds = append(rounds, stepsOf(pairs, Load, 0))
		}
	}
	for _, done := p.timed(Load); p.mayHaveGroups() && done+len(rounds) < p.fewestSurveyRounds(); {
		seed := done + len(rounds)
		rounds = append(rounds, stepsOf(shifted(shuffled(hosts, uint64(fewestRounds+seed)), 1+seed%(len(hosts)-1)), Load, 0))
	}
	return rounds
}
