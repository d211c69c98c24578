package fit

import (
	"fmt"
	"math"
	"slices"

	"ape/internal/units"
	"ape/model/internal/series"
)

const (
	// maxFitError is what six segments achieve on clean curves from real fabrics.
	maxFitError = 0.12
	// maxFall is more than a change of protocol gains: a larger message that is this many times faster is noise.
	maxFall = 2
	// maxInterval is the spread above which a median says little.
	maxInterval = 0.25
)

// warning says why the curve deserves less trust, or nothing.
func (c Curve) warning() string {
	const advice = "; measure again when the hosts and the network are idle"
	if len(c.Points) == 0 || len(c.Points) == 1 && c.Points[0].Bytes <= series.TinyBytes {
		return "" // a lone latency is no curve, and its interval says it all
	}
	var worst float64
	var worstBytes int64
	var slowest Point
	wide := 0
	for _, p := range c.Points {
		if slowest.Seconds > maxFall*p.Seconds {
			return fmt.Sprintf("noisy run: %s took %.1f times as long as %s%s",
				units.Bytes(slowest.Bytes), slowest.Seconds/p.Seconds, units.Bytes(p.Bytes), advice)
		}
		if p.Seconds > slowest.Seconds {
			slowest = p
		}
		own := slices.IndexFunc(c.Segments, func(s Segment) bool { return p.Bytes <= s.MaxBytes })
		if miss := math.Abs(c.Segments[own].Seconds(p.Bytes)/p.Seconds - 1); miss > worst {
			worst, worstBytes = miss, p.Bytes
		}
		if p.spread() > maxInterval {
			wide++
		}
	}
	switch {
	case worst > maxFitError:
		return fmt.Sprintf("noisy run: the fit misses the time of %s by %.0f%%%s", units.Bytes(worstBytes), 100*worst, advice)
	case 2*wide > len(c.Points):
		return fmt.Sprintf("noisy run: the median is uncertain by over %.0f%% at %d of %d sizes%s",
			100*maxInterval, wide, len(c.Points), advice)
	case wide > 0 && c.Points[len(c.Points)-1].spread() > maxInterval:
		return fmt.Sprintf("noisy run: the median at the largest size, which gives the bandwidth, is uncertain by over %.0f%%%s",
			100*maxInterval, advice)
	}
	return ""
}
