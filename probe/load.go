package probe

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"

	"ape/internal/stats"
	"ape/probe/internal/mpijob"
	"ape/probe/internal/plan"
	"ape/probe/internal/rank"
	"ape/probe/internal/wire"
	"ape/profile"
)

// maxLoadTries bounds how often a round is repeated to find a pace that suits the links.
const maxLoadTries = 5

// load runs a round in which all flows stream at once. It is done whole or not at all.
func (p *linkProbe) load(steps []*stepRun) {
	for try := 1; ; try++ {
		number, pace := p.session.Log.NextRound(), p.pace
		tasks, late := p.flood(steps, number, pace)
		if !p.jobs.Job.Healthy() {
			for _, s := range steps {
				s.underWay = true
			}
			return
		}
		flooded := func(host int) rank.Flooded { return wire.ResultOf[rank.Flooded](tasks[host].Reply) }
		rates := make([]float64, len(steps))
		for i, s := range steps {
			rates[i] = flooded(s.To).Messages * float64(pace.bytes) / pace.window.Seconds()
		}
		p.pace = pace.next(rates, typicalRoundTrip(p.session.Log.Recorded()), late)
		if try < maxLoadTries && (late > 0 || !pace.serves(p.pace)) {
			continue
		}
		p.fastest = max(p.fastest, slices.Max(rates))
		for i, s := range steps {
			s.finished, s.wrongBytes = true, tasks[s.To].Reply.WrongBytes
			if rates[i] <= 0 || s.wrongBytes != "" || late > 0 {
				continue
			}
			from, to := p.hosts(s.Step)
			timing := profile.Timing{
				Pattern: profile.UnderLoad, From: from.Name, To: to.Name, Bytes: pace.bytes,
				Stats: profile.Stats{Count: 1, Median: float64(pace.bytes) / rates[i]},
				Time:  time.Now(), Round: number, Conditions: p.conditions(s.Step),
			}
			p.checkPorts(s, flooded(s.From).PortUse, flooded(s.To).PortUse)
			if s.metTraffic {
				timing.Disturbed = profile.OtherTraffic
			}
			p.session.Log.Record(timing)
		}
		return
	}
}

// flood returns each host's task by the host's index, and by how much the latest rank missed its chance to settle.
//
// Orders reach the hosts milliseconds apart, and on a fast link that is thousands of messages. So the
// controller reads each rank's clock, names a time to start, and counts only a window that all flows share.
func (p *linkProbe) flood(steps []*stepRun, label int, pace loadPace) (tasks map[int]*mpijob.Task, late time.Duration) {
	job, joins := p.jobs.Job, map[int]rank.Join{}
	for _, s := range steps {
		sender, receiver := p.peers(s.Step, label, false)
		from, to := joins[s.From], joins[s.To]
		from.To, to.From = &receiver, &sender
		from.Bytes, to.Bytes = s.loadBytes, s.loadBytes
		joins[s.From], joins[s.To] = from, to
	}
	tasks = map[int]*mpijob.Task{}
	for i, join := range joins {
		h := p.session.Hosts[i]
		join.Bytes = cmp.Or(join.Bytes, pace.bytes)
		if job.SharesKernel(h) {
			join.Pause = pace.pause
		}
		tasks[i] = &mpijob.Task{Host: h, Args: wire.Pack(join)}
	}
	epoch := time.Now()
	if !job.Do(0, slices.Collect(maps.Values(tasks))...) {
		return nil, 0
	}
	// An offset is a rank's clock less the controller's, give or take clockError.
	offsets := map[int]time.Duration{}
	var clockError time.Duration
	for i, t := range tasks {
		clock := wire.ResultOf[rank.Clock](t.Reply)
		most, least := clock.Arrived-t.Sent.Sub(epoch), clock.Left-t.Answered.Sub(epoch)
		offsets[i], clockError = (most+least)/2, max(clockError, (most-least)/2)
	}
	start := time.Since(epoch) + pace.lead
	windowStart := start + 2*clockError + pace.settle
	until := windowStart + pace.window + 2*clockError
	for i, offset := range offsets {
		tasks[i] = &mpijob.Task{Host: tasks[i].Host, Args: wire.Pack(rank.Flood{
			Start: start + offset, Until: until + offset,
			WindowStart: windowStart + offset, WindowEnd: windowStart + pace.window + offset,
			CheckAll: pace.checkAll,
		})}
	}
	job.Do(until-time.Since(epoch), slices.Collect(maps.Values(tasks))...)
	for _, t := range tasks {
		late = max(late, wire.ResultOf[rank.Flooded](t.Reply).Late-pace.settle/2-clockError)
	}
	return tasks, late
}

// typicalRoundTrip is that of a small message between hosts, from the timings that open a run. It is zero if there are none.
func typicalRoundTrip(run *profile.Run) time.Duration {
	const enough = 64
	var latencies []float64
	for _, t := range run.Timings {
		if len(latencies) == enough || t.Pattern != profile.Transit || t.Bytes != plan.LatencyBytes {
			break
		}
		latencies = append(latencies, t.Median)
	}
	if len(latencies) == 0 {
		return 0
	}
	return time.Duration(2 * stats.Median(latencies) * float64(time.Second))
}

// loadPace is the message size and the times of a round under load. Links differ by four orders
// of magnitude, so each round takes its pace from the rates of the one before.
type loadPace struct {
	bytes int64
	// lead is the time for the orders to reach all hosts, and settle the time for the queues to fill.
	lead, settle, window time.Duration
	// pause is the sleep between polls, for ranks that share cores.
	pause time.Duration
	// checkAll spends some of the ranks' time on checking each message.
	checkAll bool
}

const (
	// messageTime is how long a message should take on a fast flow: long enough that the
	// few in flight bridge any pause of a rank, and short enough that queues stay small.
	messageTime                   = 1500 * time.Microsecond
	minLoadBytes, maxLoadBytes    = 8 << 10, 4 << 20
	shortestWindow, longestWindow = 30 * time.Millisecond, time.Second
	shortestSettle, shortestLead  = 8 * time.Millisecond, 3 * time.Millisecond
	// maxLeadGrowth keeps one long stall, such as a pause of the controller, from delaying every later round.
	maxLeadGrowth = 8
	// windowMessages lets a slow flow turn over all that it has in flight four times.
	windowMessages = 4 * rank.InFlight
	// pollsPerMessage is enough, since the other messages in flight keep the link busy meanwhile.
	pollsPerMessage = 4
)

var firstPace = loadPace{bytes: shortOfPowerOfTwo(32 << 10), lead: shortestLead, settle: shortestSettle, window: shortestWindow, pause: messageTime / pollsPerMessage}

// next is the pace for rounds like one that gave these rates, in which some rank started late by so much.
func (p loadPace) next(rates []float64, roundTrip, late time.Duration) loadPace {
	sorted := slices.Sorted(slices.Values(rates))
	// The very slowest flow may be a broken host's, and is not worth waiting for in every round.
	slow, fast := max(sorted[len(sorted)/4], 1), max(sorted[len(sorted)-1], 1)
	ideal := min(max(int64(fast*max(messageTime, roundTrip).Seconds()), minLoadBytes), maxLoadBytes)
	if 3*ideal < p.bytes || ideal >= 3*p.bytes {
		p.bytes = shortOfPowerOfTwo(ideal)
	}
	perMessage := func(rate float64) time.Duration {
		return time.Duration(min(float64(p.bytes)/rate, longestWindow.Seconds()) * float64(time.Second))
	}
	// Rounds differ in how crowded they are, so the times fall slowly.
	p.window = min(max(windowMessages*perMessage(slow), p.window*9/10, shortestWindow), longestWindow)
	p.settle = max(p.window/3, shortestSettle)
	p.pause = perMessage(fast) / pollsPerMessage
	if late > 0 {
		p.lead += min(2*late, maxLeadGrowth*p.lead)
	}
	return p
}

// shortOfPowerOfTwo stays below the sizes at which libraries change protocol. Just past one, a message
// needs a handshake for its last few bytes, which under load waits behind the traffic the other way.
func shortOfPowerOfTwo(bytes int64) int64 { return 1 << (bits.Len64(uint64(bytes)) - 1) * 15 / 16 }

// serves reports whether a round at this pace was near enough to the one that its rates call for.
func (p loadPace) serves(wanted loadPace) bool {
	return 2*p.window >= wanted.window && 2*p.bytes >= wanted.bytes
}
