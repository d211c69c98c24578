package plan

import (
	"cmp"
	"time"
)

// Cost is a rough forecast of some rounds.
type Cost struct {
	Time time.Duration
	// Bytes is what passes between hosts.
	Bytes float64
}

// These follow the ranks' own rules for sizes and windows, in seconds and bytes.
const (
	// assumedRate is 10 Gbit/s, for use until a link has been timed.
	assumedRate = 1.2e9
	// smallMessage is the time of a message too short for the rate to matter.
	smallMessage = 10e-6
	orderTime    = 0.002
	loadTime     = 0.05
	// loadBytes is what a flow must move in a round, however slow the link.
	loadBytes = 400 << 10
	// streamTime is for the pilots and four windows, which hold at least streamLeast and at most streamMost.
	streamTime              = 0.09
	streamLeast, streamMost = 300 << 10, 1 << 30
	slowMessage             = 0.010
	leastLastMessage        = 256 << 10
	largestMessage          = 64 << 20
	// fewestTrips is three samples and their warm-up.
	fewestTrips = 4
)

// turns is how many steps of a round have to wait for each other, since their hosts share cores.
func (c Config) turns(r Round) int {
	most := min(len(r), 1)
	if c.Kernels != nil {
		sharing := map[string]int{}
		for _, s := range r {
			sharing[c.Kernels[s.From]]++
			most = max(most, sharing[c.Kernels[s.From]])
		}
	}
	return most
}

// hostsOnOneKernel is the most live hosts that share cores.
func (p *planner) hostsOnOneKernel() int { return p.turns(stepsOf(shifted(p.live(), 0), Sweep, 0)) }

func (p *planner) cost(rounds []Round) Cost {
	return p.CostAt(cmp.Or(p.fastest, p.Rate, assumedRate), rounds)
}

// CostAt forecasts rounds on links of a rate in bytes per second.
func (c Config) CostAt(rate float64, rounds []Round) Cost {
	var seconds, bytes float64
	for _, r := range rounds {
		quick, slow, moved := c.stepCost(r[0], rate)
		seconds += quick*float64(c.turns(r)) + slow
		if r[0].From != r[0].To {
			bytes += moved * float64(len(r))
		}
	}
	return Cost{time.Duration(seconds * float64(time.Second)), bytes}
}

// stepCost splits a step's time into what needs a core to itself and what does not.
func (c Config) stepCost(s Step, rate float64) (quick, slow, bytes float64) {
	switch s.Kind {
	case Load:
		slow = max(loadTime, loadBytes/rate)
		return 0, slow, slow * rate
	case Latency:
		return orderTime + s.Budget.Seconds(), 0, LatencyBytes * s.Budget.Seconds() / smallMessage
	case Sweep:
		for _, size := range c.sweptSizes(rate) {
			each := smallMessage + float64(size)/rate
			spent := max(0.6*s.Budget.Seconds(), fewestTrips*each)
			bytes += spent / each * float64(size)
			if each < slowMessage/10 {
				quick += spent
			} else {
				slow += spent
			}
		}
	}
	streamed := min(max(streamTime*rate, streamLeast), streamMost)
	return quick + orderTime, slow + streamed/rate, bytes + streamed
}

func (c Config) sweptSizes(rate float64) []int64 {
	sizes := c.Options.Sizes
	if len(sizes) > 0 {
		return sizes
	}
	for size := int64(1); size <= largestMessage && (float64(size)/rate < 2*slowMessage || size <= leastLastMessage); size *= 2 {
		sizes = append(sizes, size)
	}
	return sizes
}
