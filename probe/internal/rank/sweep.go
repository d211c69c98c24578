//go:build linux

package rank

import (
	"cmp"
	"math"
	"slices"
	"time"

	"ape/profile"
)

const (
	maxSweepBytes = 64 << 20
	// A sweep ends early once a message takes slowSeconds and the curve is straight, or in any case
	// at verySlowSeconds. By then start-up costs are a small part of the time, and larger sizes add nothing.
	slowSeconds, verySlowSeconds = 0.010, 0.250
	// straightWithin holds at slowSeconds. It widens as messages take longer, since a further size costs more and tells less.
	straightWithin = 0.05
	// verySlowLatencies is how many times its latency a very slow message must take, on a path that is long.
	verySlowLatencies = 8
	// minFinalBytes is well past the burst that a slow, shaped link lets through.
	minFinalBytes = 256 << 10

	outlierFactor = 1.5
	// quickBelow is the time below which a message is too short to be timed on a core that is shared.
	quickBelow = time.Millisecond

	// A jump is a step of jumpShare of the time that the slopes on either side do not explain.
	jumpShare = 0.2
	// maxJumps covers a library's usual switches: inline to eager, and eager to rendezvous.
	maxJumps = 2
	// bisections place a jump to within a 64th of its size.
	bisections = 6
	// bisectBelowSeconds keeps the search off sizes that are slow to measure.
	bisectBelowSeconds = 0.002
)

type measureSize func(bytes int64) (point, error)

// runSweep does what the order asks: transit at the given sizes or at sizes of its own choice, and then a stream.
// If it is to do only the quick part, it returns what the rest needs to know.
func runSweep(t *timer, order Sweep, keep func(profile.Timing)) (*Rest, error) {
	var curve []point
	if order.Rest == nil {
		if err := t.warmUp(); err != nil {
			return nil, err
		}
	} else {
		t.resume(*order.Rest)
		curve = order.Rest.Curve
	}
	measure := func(bytes int64) (point, error) {
		stats, err := t.transit(bytes)
		if err == nil {
			keep(profile.Timing{Pattern: profile.Transit, Bytes: bytes, Stats: stats})
		}
		return point{bytes, stats}, err
	}
	var err error
	if !order.NoTransit {
		if curve, err = extendCurve(curve, order, t, measure); err != nil {
			return nil, err
		}
	}
	if order.QuickPart {
		return &Rest{Empty: t.empty, Curve: curve}, nil
	}
	if order.NoStream {
		return nil, nil
	}
	streamed, err := t.stream()
	if err == nil {
		keep(streamed)
	}
	return nil, err
}

// extendCurve measures the sizes that the curve lacks. Sizes of its own choice double until
// the curve has nothing more to tell, and then it looks into the outliers and jumps among them.
func extendCurve(curve []point, order Sweep, t *timer, measure measureSize) ([]point, error) {
	sizes, measured := order.Sizes, len(curve)
	for bytes := int64(1); len(order.Sizes) == 0 && bytes <= maxSweepBytes; bytes *= 2 {
		sizes = append(sizes, bytes)
	}
	for _, bytes := range sizes[measured:] {
		if len(order.Sizes) == 0 && straightAndSlow(curve) {
			break
		}
		if order.QuickPart {
			if each, err := t.guess(bytes); err != nil {
				return nil, err
			} else if each > quickBelow && len(curve) > 0 {
				break
			}
		}
		p, err := measure(bytes)
		if err != nil {
			return nil, err
		}
		curve = append(curve, p)
	}
	if len(order.Sizes) > 0 {
		return curve, nil
	}
	if err := revisitOutliers(curve[measured:], measure); err != nil {
		return nil, err
	}
	for _, j := range findJumps(curve[measured:]) {
		if err := j.bisect(measure); err != nil {
			return nil, err
		}
	}
	return curve, nil
}

// revisitOutliers measures twice more each size that took far longer than a larger one, so that the
// median of the three tells a disturbed moment from a real fall in the curve.
func revisitOutliers(curve []point, measure measureSize) error {
	for i := len(curve) - 2; i >= 0; i-- {
		if !slices.ContainsFunc(curve[i+1:], func(larger point) bool { return curve[i].Median > outlierFactor*larger.Median }) {
			continue
		}
		tries := []point{curve[i]}
		for range 2 {
			again, err := measure(curve[i].Bytes)
			if err != nil {
				return err
			}
			tries = append(tries, again)
		}
		slices.SortFunc(tries, func(a, b point) int { return cmp.Compare(a.Median, b.Median) })
		curve[i] = tries[1]
	}
	return nil
}

func slope(a, b point) float64 { return (b.Median - a.Median) / float64(b.Bytes-a.Bytes) }

func straightAndSlow(curve []point) bool {
	n := len(curve)
	if n < 3 || curve[n-1].Median < slowSeconds || curve[n-1].Bytes < minFinalBytes {
		return false
	}
	if curve[n-1].Median >= max(verySlowSeconds, verySlowLatencies*curve[0].Median) {
		return true // other traffic may keep it from ever being straight
	}
	last, before := slope(curve[n-2], curve[n-1]), slope(curve[n-3], curve[n-2])
	// A path of long latency is slow and flat long before its bandwidth shows.
	bandwidthBound := curve[n-1].Median > 1.8*curve[n-2].Median && curve[n-2].Median > 1.5*curve[n-3].Median
	return bandwidthBound && math.Abs(last-before) <= straightWithin*curve[n-1].Median/slowSeconds*last
}

// jump is a step in the curve between two points. The slopes are those of the curve on either side.
type jump struct {
	left, right           point
	leftSlope, rightSlope float64
	share                 float64
}

func findJumps(curve []point) []jump {
	var jumps []jump
	for i := 1; i+2 < len(curve); i++ {
		a, b := curve[i], curve[i+1]
		j := jump{left: a, right: b, leftSlope: max(0, slope(curve[i-1], a)), rightSlope: max(0, slope(b, curve[i+2]))}
		// The next point has to agree, or this is one noisy size and no jump.
		rise := min(b.Low, curve[i+2].Low) - a.High - max(j.leftSlope, j.rightSlope)*float64(b.Bytes-a.Bytes)
		fall := min(a.Low, 2*curve[i-1].Low) - b.High
		j.share = max(rise, fall) / a.Median
		if j.share > jumpShare && b.Median < bisectBelowSeconds {
			jumps = append(jumps, j)
		}
	}
	slices.SortStableFunc(jumps, func(a, b jump) int { return cmp.Compare(b.share, a.share) })
	return jumps[:min(len(jumps), maxJumps)]
}

func (j *jump) bisect(measure measureSize) error {
	for range bisections {
		if j.right.Bytes-j.left.Bytes < 2 {
			break
		}
		middle, err := measure((j.left.Bytes + j.right.Bytes) / 2)
		if err != nil {
			return err
		}
		before := j.left.Median + j.leftSlope*float64(middle.Bytes-j.left.Bytes)
		after := j.right.Median - j.rightSlope*float64(j.right.Bytes-middle.Bytes)
		if math.Abs(middle.Median-before) < math.Abs(middle.Median-after) {
			j.left = middle
		} else {
			j.right = middle
		}
	}
	return nil
}
