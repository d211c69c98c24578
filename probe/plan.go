package probe

import "time"

// step is one sweep between two hosts, by their places in the host list.
// Equal places mean two ranks on one host.
type step struct {
	from, to int
	// budget is the time to spend on a size whose interval stays wide.
	budget time.Duration
}

// round is steps that run at the same time.
type round []step

const (
	// A run of a few links can afford samples enough for a 99th percentile at most sizes.
	longestBudget, shortestBudget = 200 * time.Millisecond, 10 * time.Millisecond
	// budgetForAll is shared out among the links, for each size.
	budgetForAll = 200 * time.Millisecond
)

// planSweeps measures every directed pair alone, and then each host within itself. Pairs are in the
// order of their distance in the list, so that a run that is cut short has seen every host.
func planSweeps(hosts []int) []round {
	n := len(hosts)
	var plan []round
	for distance := 1; distance <= n; distance++ {
		for i, from := range hosts {
			budget := min(max(budgetForAll/time.Duration(n*n), shortestBudget), longestBudget)
			plan = append(plan, round{{from: from, to: hosts[(i+distance)%n], budget: budget}})
		}
	}
	return plan
}

// planRing has each host send to the next, in as few rounds as book no host twice.
func planRing(hosts []int) []round {
	var plan [3]round
	for i, from := range hosts {
		turn := i % 2
		if i == len(hosts)-1 && turn == 0 {
			turn = 2
		}
		plan[turn] = append(plan[turn], step{from: from, to: hosts[(i+1)%len(hosts)], budget: shortestBudget})
	}
	return plan[:]
}
