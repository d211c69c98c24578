// Package fairshare plays flows that start together and share channels max-min fairly, until the last has ended.
package fairshare

import (
	"cmp"
	"container/heap"
	"math"
	"slices"

	"ape/internal/lists"
)

// lateness is how late, as a share of the time so far, what a flow leaves unused may be handed on. It makes the work grow
// with the logarithm of the times' range, where a new division after every flow would make it grow with the flows squared.
const lateness = 0.01

// Own stands in place of a channel for a flow's own Ceiling.
const Own = -1

// Flow is bytes to move.
type Flow struct {
	Bytes float64
	// Ceiling is the rate that it cannot pass even alone. It is finite and above zero.
	Ceiling float64
	Path    []Use
}

// Use is the Part of a flow's bytes, up to 1, that passes a channel.
type Use struct {
	Channel int
	Part    float64
}

// End is when a flow ended, and the channel that held it back most, or Own if none did.
type End struct {
	Seconds float64
	Channel int
}

// Play takes each channel's capacity, which may be infinite. It also returns the highest rate that each one carried.
func Play(capacities []float64, flows []Flow) (ends []End, peaks []float64) {
	p := newPlay(capacities, flows)
	ends = slices.Repeat([]End{{Channel: Own}}, len(flows))
	for len(p.running) > 0 {
		p.divide()
		p.advance(ends)
	}
	return ends, lists.Map(p.channels, func(c channel) float64 { return c.peak })
}

// play keeps its flows and their paths side by side in memory, since each division visits them all.
type play struct {
	now float64
	// flows is in the order of the ceilings, and running has the places of those that have not ended.
	flows   []flow
	running []int32
	// rates is by flow. It is zero until the division has settled it, and never for one that has ended.
	rates    []float64
	hops     []hop
	channels []channel
	open     byShare
}

type flow struct {
	left, ceiling float64
	// index is its place among those given. Its path is hops[first:last].
	index, first, last int32
	// heldBy is the hop that limits it now, or Own.
	heldBy int32
}

type hop struct {
	Use
	// lost is the bytes that the flow has not moved because this channel was full.
	lost float64
}

type channel struct {
	number         int
	capacity, peak float64
	// flows may hold some that have ended. running is the load of the others, and unsettled that of those whose rate still rises.
	flows              []int32
	running, unsettled load
	// carried is the sum of the settled flows' rates.
	carried float64
	// queuedShare is its share when it last took its place in the heap. A share only rises during a division.
	queuedShare float64
}

// load is so many flows, with so many parts together.
type load struct {
	flows int
	parts float64
}

func (l *load) add(flows int, part float64) {
	l.flows += flows
	l.parts += float64(flows) * part
}

func (c *channel) share() float64 { return (c.capacity - c.carried) / c.unsettled.parts }

func newPlay(capacities []float64, flows []Flow) *play {
	p := &play{channels: make([]channel, len(capacities))}
	for i, capacity := range capacities {
		p.channels[i] = channel{number: i, capacity: capacity}
	}
	for i, f := range flows {
		if f.Bytes > 0 {
			p.flows = append(p.flows, flow{left: f.Bytes, ceiling: f.Ceiling, index: int32(i)})
		}
	}
	slices.SortStableFunc(p.flows, func(a, b flow) int { return cmp.Compare(a.ceiling, b.ceiling) })
	for i := range p.flows {
		f := &p.flows[i]
		f.first = int32(len(p.hops))
		for _, use := range flows[f.index].Path {
			c := &p.channels[use.Channel]
			c.running.add(1, use.Part)
			c.flows, p.hops = append(c.flows, int32(i)), append(p.hops, hop{Use: use})
		}
		f.last, p.running = int32(len(p.hops)), append(p.running, int32(i))
	}
	p.rates = make([]float64, len(p.flows))
	return p
}

// divide raises all rates together, and settles a flow when it meets its ceiling or one of its channels is full.
func (p *play) divide() {
	p.reset()
	rising := p.running
	for len(p.open) > 0 {
		switch c := p.open[0]; {
		case c.unsettled.flows == 0:
			heap.Pop(&p.open)
		case c.share() > c.queuedShare:
			c.queuedShare = c.share()
			heap.Fix(&p.open, 0)
		case p.flows[rising[0]].ceiling <= c.queuedShare:
			p.settle(rising[0], p.flows[rising[0]].ceiling, Own)
			rising = rising[1:]
		default:
			for _, i := range c.flows {
				p.settle(i, c.queuedShare, c.number)
			}
		}
	}
	for _, i := range rising { // those that pass no channel
		p.settle(i, p.flows[i].ceiling, Own)
	}
}

func (p *play) reset() {
	for _, i := range p.running {
		p.rates[i] = 0
	}
	for i := range p.channels {
		if c := &p.channels[i]; c.running.flows > 0 {
			c.carried, c.unsettled = 0, c.running
			c.queuedShare, p.open = c.share(), append(p.open, c)
		}
	}
	heap.Init(&p.open)
}

func (p *play) settle(i int32, rate float64, by int) {
	if p.rates[i] > 0 {
		return
	}
	f := &p.flows[i]
	p.rates[i], f.heldBy = max(rate, math.SmallestNonzeroFloat64), Own
	for h := f.first; h < f.last; h++ {
		use := p.hops[h].Use
		c := &p.channels[use.Channel]
		c.unsettled.add(-1, use.Part)
		if c.carried += rate * use.Part; c.carried > c.peak {
			c.peak = c.carried
		}
		if use.Channel == by {
			f.heldBy = h
		}
	}
}

// advance goes on to the end of the next flow, and of those that end almost with it.
func (p *play) advance(ends []End) {
	needs := func(i int32) float64 { return p.flows[i].left / p.rates[i] }
	step := math.Inf(1)
	for _, i := range p.running {
		step = min(step, needs(i))
	}
	window := step + lateness*(p.now+step)
	for _, i := range p.running {
		if seconds := needs(i); seconds <= window && seconds > step {
			step = seconds
		}
	}
	p.running = slices.DeleteFunc(p.running, func(i int32) bool {
		f, seconds := &p.flows[i], needs(i)
		if f.heldBy != Own {
			p.hops[f.heldBy].lost += (f.ceiling - p.rates[i]) * min(seconds, step)
		}
		if seconds > step {
			f.left -= step * p.rates[i]
			return false
		}
		ends[f.index] = End{p.now + seconds, p.leave(f)}
		return true
	})
	p.now += step
}

// leave takes a flow off its channels, and returns the one that held it back most.
func (p *play) leave(f *flow) int {
	worst := hop{Use: Use{Channel: Own}}
	for _, h := range p.hops[f.first:f.last] {
		p.channels[h.Channel].running.add(-1, h.Part)
		if h.lost > worst.lost {
			worst = h
		}
	}
	return worst.Channel
}

// byShare is a heap with the channel that fills first on top.
type byShare []*channel

func (h *byShare) Len() int           { return len(*h) }
func (h *byShare) Less(i, j int) bool { return (*h)[i].queuedShare < (*h)[j].queuedShare }
func (h *byShare) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *byShare) Push(c any)         { *h = append(*h, c.(*channel)) }

func (h *byShare) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
