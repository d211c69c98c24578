package fit

import "ape/profile"

// Transits fits the transit times of a link on which nothing else was timed.
func Transits(timings []*profile.Timing) Curve { return fitCurve(Points(timings), Point{}) }
