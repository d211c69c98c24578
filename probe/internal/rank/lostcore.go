//go:build linux

package rank

import (
	"time"

	"ape/profile"
)

// disturbance marks a timing whose ranks lost enough of its time to explain a loss that matters. A host is blamed for
// 3% of a stream. A transit time is the median of many samples, and counts only when it is far out.
func disturbance(pattern profile.Pattern, lost, timed time.Duration) profile.Disturbance {
	const ofStream, ofTransit = 0.03, 0.25
	if share := lost.Seconds() / timed.Seconds(); share > ofTransit || share > ofStream && pattern == profile.Stream {
		return profile.LostCore
	}
	return ""
}
