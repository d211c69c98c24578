package model

import (
	"fmt"
	"math"

	"ape/internal/units"
)

const (
	// maxFitError is what six segments achieve on clean curves from real fabrics.
	maxFitError = 0.12
	// maxFall is more than a change of protocol gains: a larger message that is this many times faster is noise.
	maxFall = 2
	// maxInterval is the spread above which a median says little.
	maxInterval = 0.25
)

// doubt says why the curve deserves less trust, or nothing.
func (c Curve) doubt() string {
	const advice = "; measure again when the hosts and the network are idle"
	if !c.beyondLatency() && len(c.Points) < 2 {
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
		if miss := math.Abs(c.At(p.Bytes).Seconds/p.Seconds - 1); miss > worst {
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
