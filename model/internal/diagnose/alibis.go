package diagnose

import (
	"cmp"
	"slices"

	"ape/internal/lists"
	"ape/model/internal/matrix"
	"ape/model/internal/series"
	"ape/profile"
)

const (
	// alibiFactor is beyond what a flow under load reads too fast. Its window is short, and may take in what queues had saved up.
	alibiFactor = 1.5
	// alibisTried are enough. If that many fail, the host has turned slow since.
	alibisTried = 2
)

// alibi is a transfer through one side of a host that was far faster than the side seems to be.
type alibi struct {
	ends [2]int
	rate float64
	// streamed is the pair's best stream, and streams counts them.
	streamed float64
	streams  int
}

// hearAlibis returns the pairs to stream before a slow host can be believed, and makes it a suspect until then.
// No transfer outruns a part that it passes through. But where racks are unknown, several peers may share one bad cable.
func (e *evidence) hearAlibis() (untried [][2]int) {
	if e.Imported {
		return nil
	}
	type side struct{ host, way int }
	alibis := map[side][]alibi{}
	for link := range e.network() {
		for way, h := range [2]int{link.From, link.To} {
			if term := e.bandwidth.Sides[h][way]; term.State == matrix.Slow {
				streams := link.Of(profile.Stream)
				a := alibi{ends: [2]int{link.From, link.To}, streamed: bestRate(streams), streams: len(streams)}
				if a.rate = max(a.streamed, bestRate(link.Of(profile.UnderLoad))); a.rate > alibiFactor*term.Speed && !e.failedLinks[a.ends] {
					alibis[side{h, way}] = append(alibis[side{h, way}], a)
				}
			}
		}
	}
	for h := range e.bandwidth.Sides {
		for way := range 2 {
			term, own := &e.bandwidth.Sides[h][way], alibis[side{h, way}]
			// One fast stream may be a misreading, so it takes a second.
			open := lists.Filter(own, func(a alibi) bool { return a.streams == 0 || a.streams == 1 && a.streamed > alibiFactor*term.Speed })
			if len(open) == 0 || len(own)-len(open) >= alibisTried {
				continue
			}
			slices.SortStableFunc(open, func(a, b alibi) int { return cmp.Compare(b.rate, a.rate) })
			term.State = matrix.Suspect
			for _, a := range open[:min(len(open), alibisTried)] {
				untried = append(untried, a.ends)
			}
		}
	}
	return untried
}

func bestRate(timings []*profile.Timing) (rate float64) {
	for _, t := range timings {
		rate = max(rate, series.Rate(t))
	}
	return rate
}
