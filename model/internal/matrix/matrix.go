// Package matrix fits one figure of all pairs of hosts, such as their bandwidth: a term for each host's sending,
// one for its receiving, one for each level and one for each uplink. Each comes with how sure it is.
//
// A transfer is as slow as its slowest part. So a part is judged by the transfers whose other parts are healthy,
// and a fast transfer clears every part on its way. docs/judging.md has the method.
//
// Inside, speeds are logarithms, so that a loss is a difference.
package matrix

import (
	"cmp"
	"math"
	"slices"
)

// The sides of a host, and the ways of an uplink.
const (
	Sending = iota
	Receiving
)

// Timing is one measured speed: a bandwidth, or a latency inverted.
type Timing struct {
	// Speed is a logarithm, and Spread half the width of its own interval.
	Speed, Spread float64
	// Alone is set if no other timing ran beside it. Disturbed is set if something else is known to have slowed it.
	Alone, Disturbed bool
}

// Pair is the timings from one host to another.
type Pair struct {
	Ends    [2]int
	Timings []Timing
	// cell is its place in Fit.cells.
	cell int
}

// Input is a figure's timings, with the losses that matter. Losses are shares of the expected speed.
type Input struct {
	Pairs []Pair
	// Class is equal for similar hosts, and Places has each host's group at each level.
	Class  []int
	Places [][]int
	// A pass rules out a loss of Tolerance. Healthy hosts may differ by HostMargin, and healthy links by LinkMargin.
	Tolerance, HostMargin, LinkMargin float64
	// Resolution is the loss that tells slow hosts from healthy ones while fitting. A user's lax tolerance does not widen it.
	Resolution float64
}

// Term is what the timings say of one part.
type Term struct {
	// Speed is zero if no timing bears on the part. Expected is that of similar parts.
	Speed, Expected float64
	// Worst is the largest loss that is not ruled out.
	Worst float64
	// Pairs and Timings count what it rests on.
	Pairs, Timings int
	State          State
	// evidence is that for a loss, as the logarithm of a likelihood ratio.
	evidence float64
}

// State is the decision on a part.
type State int

// The states of a Term.
const (
	// Undecided may be worse than the tolerance, though it does not look so.
	Undecided State = iota
	// Healthy is within the tolerance.
	Healthy
	// Low is beyond its margin, but chance does that to some part of most runs.
	Low
	// Suspect is so low that chance does it to any part in only one run of a hundred.
	Suspect
	// Slow is beyond its margin, and beyond doubt.
	Slow
)

// Fit is the terms of one figure.
type Fit struct {
	Input
	// Sides has each host's term each way.
	Sides [][2]Term
	// Uplinks has those that are slower than the rest of their level.
	Uplinks map[Uplink]Term
	// Faster has hosts only if they are too few to say what healthy is.
	Faster Faster

	noise  noise
	cells  []cell
	cellOf map[cellKey]int
	// pairsOf lists each side's places in Pairs. trusted marks the sides that serve to judge other parts.
	pairsOf [][2][]int
	trusted [][2]bool
	// best is each side's highest likely speed, and usual that of a healthy host, by class.
	best  [][2]float64
	usual map[int]float64
}

// Uplink is one way of a group's uplink.
type Uplink struct{ Level, Group, Way int }

// New fits the terms.
func New(in Input) *Fit {
	f := &Fit{Input: in, Sides: make([][2]Term, len(in.Class)), pairsOf: make([][2][]int, len(in.Class))}
	for i, p := range in.Pairs {
		for way, h := range p.Ends {
			f.pairsOf[h][way] = append(f.pairsOf[h][way], i)
		}
	}
	for h := range f.Sides {
		f.Sides[h] = [2]Term{{Worst: 1}, {Worst: 1}}
	}
	f.sortIntoCells()
	f.trustTheFastest()
	f.settle()
	if f.trustTheFaster() {
		f.settle()
	}
	f.judgeSides()
	if f.distrustTheSlow() {
		f.fitReference()
		f.judgeSides()
	}
	return f
}

// settle goes by turns, since which hosts are healthy and how fast a healthy one is each follow from the other.
func (f *Fit) settle() {
	const turns = 4
	f.fitReference()
	for turn := 1; turn < turns && f.trustAgain(); turn++ {
		f.fitReference()
	}
	if f.noise.reference > 0 {
		f.Faster = f.findFaster()
	}
}

// fitReference learns what healthy parts do from the sides that are trusted now.
func (f *Fit) fitReference() {
	f.noise = noise{sigma: f.scatter()}
	f.fitCells()
	f.fitTails()
	f.fitUplinks()
}

// Noise is the standard deviation of one timing, as a share.
func (f *Fit) Noise() float64 { return f.noise.sigma }

// Trusts reports whether both ends of a pair look healthy.
func (f *Fit) Trusts(p *Pair) bool {
	return f.trusted[p.Ends[Sending]][Sending] && f.trusted[p.Ends[Receiving]][Receiving]
}

// TrustsSide reports whether one side of a host does.
func (f *Fit) TrustsSide(h, way int) bool { return f.trusted[h][way] }

// Tries counts a side's timings by peer.
func (f *Fit) Tries(h, way int) map[int]int {
	tries := map[int]int{}
	for _, at := range f.pairsOf[h][way] {
		tries[f.Pairs[at].Ends[1-way]] = len(f.Pairs[at].Timings)
	}
	return tries
}

// Disturbed reports whether any of a side's timings was.
func (f *Fit) Disturbed(h, way int) bool {
	return slices.ContainsFunc(f.pairsOf[h][way], func(at int) bool {
		return slices.ContainsFunc(f.Pairs[at].Timings, func(t Timing) bool { return t.Disturbed })
	})
}

// Best returns a pair's highest speed, and whether all its timings were disturbed.
func (p *Pair) Best() (speed float64, disturbed bool) {
	return math.Exp(p.fastest()), len(p.appendSpeeds(nil, 0)) == 0
}

func (p *Pair) fastest() float64 {
	return slices.MaxFunc(p.Timings, func(a, b Timing) int { return cmp.Compare(a.Speed, b.Speed) }).Speed
}

// Blames reports whether a pair has an end that is slow.
func (f *Fit) Blames(p *Pair) bool {
	return f.Sides[p.Ends[Sending]][Sending].State == Slow || f.Sides[p.Ends[Receiving]][Receiving].State == Slow
}

// Distance counts the levels at which a pair's ends are in different groups.
func (f *Fit) Distance(p *Pair) int { return f.cells[p.cell].distance }

// drop is a loss as a difference of logarithms.
func drop(loss float64) float64 { return -math.Log1p(-loss) }

// appendSpeeds adds the speeds of a pair's undisturbed timings, less a reference.
func (p *Pair) appendSpeeds(speeds []float64, reference float64) []float64 {
	for _, t := range p.Timings {
		if !t.Disturbed {
			speeds = append(speeds, t.Speed-reference)
		}
	}
	return speeds
}
