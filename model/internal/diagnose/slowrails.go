package diagnose

import (
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/matrix"
	"ape/profile"
)

// speeds has the best stream of each of the rail's links, unless that was disturbed.
func (r *rail) speeds() (speeds []float64) {
	for i := range r.bandwidth.Pairs {
		if speed, disturbed := r.bandwidth.Pairs[i].Best(); !disturbed {
			speeds = append(speeds, speed)
		}
	}
	return speeds
}

// speed is that of the rail's healthy links, or zero if none was streamed.
func (r *rail) speed() float64 {
	if speeds := r.speeds(); len(speeds) > 0 {
		return healthySpeed(speeds)
	}
	return 0
}

// lineRate is the usual bytes per second of the rail's ports by their own account, or zero if that is unknown.
func (r *rail) lineRate() float64 {
	if len(r.Ports) == 0 {
		return 0
	}
	return stats.Median(lists.Map(r.Ports, func(p profile.Port) float64 { return float64(p.BitsPerSecond) / 8 }))
}

// certaintyOfSlowness is that of a rail which is below the expected speed of so many similar rails.
func (r *rail) certaintyOfSlowness(expected float64, similar int) Certainty {
	timedAlone := slices.ContainsFunc(r.bandwidth.Pairs, func(p matrix.Pair) bool {
		return slices.ContainsFunc(p.Timings, func(t matrix.Timing) bool { return t.Alone && !t.Disturbed })
	})
	switch {
	case expected < underusedShare*r.lineRate(): // the cores hold the streams back, and may differ from port to port
		return Noted
	case !timedAlone, r.lineRate() == 0 && similar < 2: // two rails that name no rate may be of two kinds
		return Suspected
	}
	return Confirmed
}

// slowRails finds what no comparison within a rail can: that even its fastest stream is below those of similar rails.
// With two hosts that is also how a port that is slow both ways shows.
func slowRails(e *evidence) (findings []Finding) {
	for _, r := range e.rails {
		speeds := r.speeds()
		if len(speeds) < 2 || r.management {
			continue
		}
		var similar []float64
		for _, other := range e.rails {
			if other != r && other.speed() > 0 && other.lineRate() == r.lineRate() && other.evidence.Series.Transport == r.evidence.Series.Transport {
				similar = append(similar, other.speed())
			}
		}
		if len(similar) == 0 {
			continue
		}
		best, expected := stats.Quantile(speeds, 1), healthySpeed(similar)
		if best < (1-e.tolerance())*expected {
			f := e.about(Cluster).withFigures(best, expected, bytesPerSecond)
			f.rail, f.Device = r.Name, r.Name
			findings = append(findings, f.saying(r.certaintyOfSlowness(expected, len(similar)),
				"Streams on rail {rail} reach {measured} at best, {share} of the {expected} of similar rails",
				"check what its ports have in common: their switches, their cards' PCIe slots and their settings; with two hosts, also their cables").
				seekingCauses("check the rail's switches and their settings; with two hosts, also its cables"))
		}
	}
	return findings
}
