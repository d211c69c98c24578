package paths

import (
	"ape/internal/lists"
	"ape/profile"
)

// FilledMargin is how many times what an uplink carried its flows must be able to carry without it, for it to have been full.
const FilledMargin = 1.2

// Fill is what a group's uplinks carried together, in bytes per second, in the best of so many rounds.
type Fill struct {
	Carried float64
	Rounds  int
	// Narrow is set if the hosts at both ends could have carried clearly more.
	Narrow bool
}

// Full reports whether Carried is the uplinks' capacity. One round may have been slow for another reason.
func (f Fill) Full() bool { return f.Narrow && f.Rounds > 1 }

// Fills gives the Fill of each group that has had any.
func (s *Survey) Fills(groups Groups) map[int]Fill {
	// On a fast network a host's TCP may be far slower than its link.
	var overTCP float64
	for _, f := range s.Of(profile.Bulk) {
		overTCP = max(overTCP, f.Record.BytesPerSecond)
	}
	fills, all := map[int]Fill{}, lists.Filter(s.Of(profile.Fill), func(f Flow) bool { return groups.Judges(f.Path) })
	for _, flows := range lists.GroupBy(all, func(f Flow) [2]int { return [2]int{f.Record.Round, groups[f.From]} }) {
		var carried float64
		var able [2]float64
		counted := map[int]bool{}
		for _, f := range flows {
			carried += f.Record.BytesPerSecond
			for way, host := range [...]int{Out: f.From, In: f.To} {
				if !counted[host] {
					able[way], counted[host] = able[way]+min(s.Best[host][way], overTCP), true
				}
			}
		}
		fill := fills[groups[flows[0].From]]
		if fill.Rounds++; carried > fill.Carried {
			fill.Carried, fill.Narrow = carried, FilledMargin*carried < min(able[Out], able[In])
		}
		fills[groups[flows[0].From]] = fill
	}
	return fills
}
