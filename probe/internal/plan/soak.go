package plan

import "slices"

const (
	// SoakRounds is how many rounds a soak goes through before it repeats them. With three peers a slow host
	// can be told from each, and even a short soak meets each often enough to see a change.
	SoakRounds = 3
	// A cell is hosts that only meet each other. Four all meet in three rounds, and none rests.
	cellSize, smallestCell = 4, 3
)

// Soak pairs hosts within their groups, so that few flows share an uplink. A group that is too small to tell a host from
// its peer joins the next. Each step stands for both directions, which are to take turns: acknowledgements
// would wait behind the bytes that go the other way, and a host that sends slowly would seem to receive slowly too.
func Soak(groups [][]int) []Round {
	var cells [][]int
	var waiting []int
	// Groups of two come first, so that their hosts are seated together.
	turn := func(group []int) int {
		if len(group) == 2 {
			return 0
		}
		return len(group)
	}
	for _, group := range slices.SortedStableFunc(slices.Values(groups), func(a, b []int) int { return turn(a) - turn(b) }) {
		for waiting = append(waiting, group...); len(waiting) >= smallestCell; {
			size := cellSize
			if len(waiting) < cellSize+smallestCell {
				size = len(waiting)
			}
			cells, waiting = append(cells, waiting[:size:size]), waiting[size:]
		}
	}
	if last := len(cells) - 1; last >= 0 {
		cells[last] = append(cells[last], waiting...)
	} else if len(waiting) > 1 {
		cells = append(cells, waiting)
	}
	rounds := make([]Round, SoakRounds)
	for i := range rounds {
		for _, cell := range cells {
			rounds[i] = append(rounds[i], stepsOf(tournament(seated(cell), i%tournamentRounds(len(cell))), Load, 0)...)
		}
	}
	return rounds
}

// seated orders hosts so that in a tournament's first round the first two meet, and the next two, and so on.
func seated(hosts []int) []int {
	// With an odd number the first seat rests in that round.
	seats := slices.Repeat(hosts[len(hosts)-1:], len(hosts))
	for i, p := range tournament(upTo(len(hosts)), 0) {
		seats[p.from], seats[p.to] = hosts[2*i], hosts[2*i+1]
	}
	return seats
}
