package fit

// regression holds the moments of some points for a least-squares line on relative error.
// They are centred, because raw sums of squares cancel at adjacent large sizes.
type regression struct {
	weight, meanX, meanY float64
	xx, xy, yy           float64
}

func regressionOf(points []Point) regression {
	var r regression
	for _, p := range points {
		r = r.merge(regression{weight: 1 / (p.Seconds * p.Seconds), meanX: float64(p.Bytes), meanY: p.Seconds})
	}
	return r
}

func (r regression) merge(o regression) regression {
	weight := r.weight + o.weight
	mine, theirs := r.weight/weight, o.weight/weight
	dx, dy, cross := o.meanX-r.meanX, o.meanY-r.meanY, r.weight*theirs
	return regression{
		weight: weight,
		meanX:  r.meanX*mine + o.meanX*theirs,
		meanY:  r.meanY*mine + o.meanY*theirs,
		xx:     r.xx + o.xx + cross*dx*dx,
		xy:     r.xy + o.xy + cross*dx*dy,
		yy:     r.yy + o.yy + cross*dy*dy,
	}
}

// segment returns the best line over a range of sizes, and its sum of squared relative errors.
// A line that comes near zero in the range gives way to a level one.
func (r regression) segment(minBytes, maxBytes int64) (Segment, float64) {
	s := Segment{MinBytes: minBytes, MaxBytes: maxBytes}
	if r.xx > 0 {
		s.Slope = r.xy / r.xx
		s.Intercept = r.meanY - s.Slope*r.meanX
		// The margin keeps the time positive however another program rounds.
		if margin := max(0, -s.Intercept, s.Intercept) * 1e-12; min(s.Seconds(minBytes), s.Seconds(maxBytes)) > margin {
			return s, max(0, r.yy-s.Slope*r.xy)
		}
	}
	s.Intercept, s.Slope = r.meanY, 0
	return s, r.yy
}
