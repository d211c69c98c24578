package matrix

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/topology"
)

// cell is the pairs that should be equally fast: between two classes of host, and as many levels apart.
type cell struct {
	cellKey
	pairs []int
	// speed is that between healthy hosts, from so many timings.
	speed   float64
	timings int
}

type cellKey struct {
	class    [2]int
	distance int
}

func (f *Fit) keyOf(ends [2]int) cellKey {
	from, to := ends[Sending], ends[Receiving]
	return cellKey{[2]int{f.Class[from], f.Class[to]}, topology.Distance(f.Places[from], f.Places[to])}
}

func (f *Fit) sortIntoCells() {
	f.cellOf = map[cellKey]int{}
	for i := range f.Pairs {
		p := &f.Pairs[i]
		key := f.keyOf(p.Ends)
		if _, known := f.cellOf[key]; !known {
			f.cellOf[key], f.cells = len(f.cells), append(f.cells, cell{cellKey: key})
		}
		p.cell = f.cellOf[key]
		f.cells[p.cell].pairs = append(f.cells[p.cell].pairs, i)
	}
}

// Caps reports whether the path between two hosts, or the other's class, is known to be slower than a healthy host at one end.
func (f *Fit) Caps(ends [2]int, way int) bool {
	cell, known := f.cellOf[f.keyOf(ends)]
	return known && f.caps(&Pair{Ends: ends, cell: cell}, way)
}

func (f *Fit) caps(p *Pair, way int) bool {
	return f.expected(p) < f.usual[f.Class[p.Ends[way]]]-f.gap(max(1, f.cells[p.cell].timings))
}

// Across returns the speed of healthy hosts in different groups, where that is lowest against their speed elsewhere, and the latter.
func (f *Fit) Across() (speed, usual float64) {
	speed, usual = 1, 1
	for _, c := range f.cells {
		if own := min(f.usual[c.class[0]], f.usual[c.class[1]]); c.distance > 0 && c.timings > 1 && math.Exp(c.speed-own) < speed/usual {
			speed, usual = math.Exp(c.speed), math.Exp(own)
		}
	}
	return speed, usual
}

// ThinReference lists the pairs of healthy hosts if their timings are too few to judge others against, and else nothing.
func (f *Fit) ThinReference() (pairs [][2]int) {
	const enough = 4
	for i := 0; f.noise.reference < enough && i < len(f.Pairs); i++ {
		if p := &f.Pairs[i]; f.Trusts(p) {
			pairs = append(pairs, p.Ends)
		}
	}
	return pairs
}

// gap is the least difference of two speeds, each from so many timings, that is neither noise nor too small to matter.
func (f *Fit) gap(timings int) float64 {
	const sigmas = 3
	return max(min(drop(f.HostMargin), f.trustGap()), sigmas*f.noise.sigma/math.Sqrt(float64(timings)))
}

// fitCells finds the speed of healthy hosts in each cell, and in each class.
func (f *Fit) fitCells() {
	fastest := map[int]*cell{}
	for i := range f.cells {
		c := &f.cells[i]
		speeds := f.referenceSpeeds(c)
		c.timings = len(speeds)
		f.noise.reference += c.timings
		if c.timings == 0 {
			continue
		}
		c.speed = f.upperMedian(speeds)
		for _, class := range c.class {
			// Of cells that are equal but for noise, the one with more timings says it better.
			if other := fastest[class]; other == nil || c.speed > other.speed+f.gap(min(c.timings, other.timings)) ||
				c.timings > other.timings && c.speed > other.speed-f.gap(other.timings) {
				fastest[class] = c
			}
		}
	}
	for class, c := range fastest {
		f.usual[class] = c.speed
	}
	for i := range f.cells {
		if c := &f.cells[i]; c.timings == 0 {
			c.speed = f.speedWithoutHealthyHosts(c)
		}
	}
}

// referenceSpeeds are the timings between a cell's healthy hosts. Retests go to the pairs that look slow,
// so a pair counts with no more timings than most have.
func (f *Fit) referenceSpeeds(c *cell) (speeds []float64) {
	trusted := lists.Filter(c.pairs, func(at int) bool { return f.Trusts(&f.Pairs[at]) })
	if trusted == nil {
		return nil
	}
	most := int(stats.Quantile(lists.Map(trusted, func(at int) float64 { return float64(len(f.Pairs[at].Timings)) }), 0.5))
	for _, at := range trusted {
		before := len(speeds)
		speeds = f.Pairs[at].appendSpeeds(speeds, 0)
		speeds = speeds[:min(len(speeds), before+most)]
	}
	return speeds
}

// upperMedian is the median or, if an eighth of the speeds lie clearly above that, theirs: a slow uplink can be in most of a level's pairs.
func (f *Fit) upperMedian(speeds []float64) float64 {
	speeds = stats.SortedSample(speeds)
	median := stats.Median(speeds)
	if first, _ := slices.BinarySearch(speeds, median+f.gap(1)); len(speeds)-first >= 2+len(speeds)/8 {
		return stats.Median(speeds[first:])
	}
	return median
}

// speedWithoutHealthyHosts is that of the hosts' classes, unless the cell's pairs are slower than both their ends are elsewhere.
func (f *Fit) speedWithoutHealthyHosts(c *cell) float64 {
	var speeds, shortfalls []float64
	for _, at := range c.pairs {
		p := &f.Pairs[at]
		speeds = p.appendSpeeds(speeds, 0)
		shortfalls = p.appendSpeeds(shortfalls, min(f.best[p.Ends[Sending]][Sending], f.best[p.Ends[Receiving]][Receiving]))
	}
	if len(speeds) > 0 && stats.Median(shortfalls) < -f.gap(1) {
		return stats.Median(speeds)
	}
	return min(f.usual[c.class[0]], f.usual[c.class[1]])
}

// expected is a pair's speed if its hosts are healthy.
func (f *Fit) expected(p *Pair) float64 {
	speed := f.cells[p.cell].speed
	if len(f.Uplinks) == 0 {
		return speed
	}
	for u := range f.uplinksOf(p) {
		if term, slow := f.Uplinks[u]; slow {
			speed = min(speed, math.Log(term.Speed))
		}
	}
	return speed
}

func (f *Fit) uplinksOf(p *Pair) iter.Seq[Uplink] {
	return func(yield func(Uplink) bool) {
		for hop := range topology.Path(f.Places[p.Ends[Sending]], f.Places[p.Ends[Receiving]]) {
			if !yield(Uplink{hop.Level, hop.Up, Sending}) || !yield(Uplink{hop.Level, hop.Down, Receiving}) {
				return
			}
		}
	}
}

// fitUplinks finds the uplinks that hold transfers of healthy hosts back. A transfer passes two or more,
// so the surest is named first, and the others are judged again by what it does not explain.
func (f *Fit) fitUplinks() {
	f.Uplinks = map[Uplink]Term{}
	through := map[Uplink][]int{}
	for i := range f.Pairs {
		if p := &f.Pairs[i]; f.Distance(p) > 0 && f.Trusts(p) {
			for u := range f.uplinksOf(p) {
				through[u] = append(through[u], i)
			}
		}
	}
	judge := func(u Uplink) Term {
		explained := func(at int) bool { return f.expected(&f.Pairs[at]) < f.cells[f.Pairs[at].cell].speed }
		return f.Together(slices.DeleteFunc(slices.Clone(through[u]), explained), len(through))
	}
	slow := map[Uplink]Term{}
	for u := range through {
		if term := judge(u); term.State == Slow {
			slow[u] = term
		}
	}
	for _, u := range slices.SortedFunc(maps.Keys(slow), func(a, b Uplink) int {
		return cmp.Or(cmp.Compare(slow[b].evidence, slow[a].evidence), b.Level-a.Level, a.Group-b.Group, a.Way-b.Way)
	}) {
		if term := judge(u); term.State == Slow {
			f.Uplinks[u] = term
		}
	}
}

// evenSample keeps so many of a part's pairs that more would change no decision.
func evenSample[P any](pairs []P) []P {
	const enough = 96
	return lists.EvenSample(pairs, enough)
}
