package probe

import (
	"slices"
	"testing"
)

func TestPlanHasEachDirectedPairOnce(t *testing.T) {
	for _, hosts := range [][]int{nil, {4}, {0, 1}, {0, 2, 3, 7, 9}} {
		count := map[link]int{}
		for _, s := range slices.Concat(planSweeps(hosts)...) {
			count[link{s.from, s.to}]++
		}
		for _, from := range hosts {
			for _, to := range hosts {
				if n := count[link{from, to}]; n != 1 {
					t.Errorf("hosts %v: %d to %d is planned %d times", hosts, from, to, n)
				}
			}
		}
		if len(count) != len(hosts)*len(hosts) {
			t.Errorf("hosts %v: planned %v", hosts, count)
		}
	}
}
