package plan

import (
	"slices"
	"time"

	"ape/model"
)

const (
	// wholeSurveyUpTo is the number of hosts up to which every pair has its latency timed and streams under load.
	// Past it the work, and the controller's, grows with the hosts and not with the pairs.
	wholeSurveyUpTo = 64
	// sampleRounds of a larger cluster show whether it has groups, and what their uplinks carry.
	// The more hosts, the rarer a round that pairs two of one group, so the rounds grow with them.
	sampleRounds, hostsPerSampleRound = 32, 32
	// latencyTurns bounds the latencies timed one by one among hosts that share cores. They say little of the wiring.
	latencyTurns  = 128
	latencyBudget = 2 * time.Millisecond
	// LatencyBytes is the size that latency is quoted at.
	LatencyBytes = 8
)

// mapHosts finds the groups: by latency without load, and then by the survey.
func (p *planner) mapHosts() {
	survey := p.surveyRounds()
	sweeping := p.cost(p.sweepRounds(wiring{groups: [][]int{p.live()}})).Time + p.cost(p.selfRounds()).Time
	p.after = p.cost(survey).Time + sweeping
	sampled := len(p.live()) > wholeSurveyUpTo
	if p.timesLatency() {
		p.do(Stage{Name: "Timing latency", Rounds: p.latencyRounds()}, 0.1)
		if sampled {
			p.placeHosts(Latency, model.ByLatency)
		}
	}
	p.after = sweeping
	p.do(Stage{Name: "Surveying under load", Rounds: survey}, 0.4)
	if sampled {
		p.placeHosts(Load, model.ByContention)
	}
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

func (p *planner) latencyRounds() (rounds []Round) {
	hosts, turns := shuffled(p.live(), 2), 0
	for _, number := range someRounds(tournamentRounds(len(hosts)), len(hosts)) {
		pairs := tournament(hosts, number)
		turns += p.turns(stepsOf(pairs, Latency, 0)) - 1
		if turns > latencyTurns && len(rounds) >= 2 {
			break
		}
		if pairs = p.missing(pairs, Latency); len(pairs) > 0 {
			rounds = append(rounds, stepsOf(pairs, Latency, latencyBudget))
		}
	}
	return rounds
}

// surveyRounds has every host stream to one and from another. A round counts only if it is run whole.
func (p *planner) surveyRounds() (rounds []Round) {
	hosts := shuffled(p.live(), 3)
	for _, number := range someRounds(len(hosts)-1, len(hosts)) {
		if pairs := shifted(hosts, number+1); len(p.missing(slices.Clone(pairs), Load)) > 0 {
			rounds = append(rounds, stepsOf(pairs, Load, 0))
		}
	}
	return rounds
}
