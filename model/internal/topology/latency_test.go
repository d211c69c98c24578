package topology

import "testing"

func TestLuckyLatenciesOnSharedCoresMakeNoGroups(t *testing.T) {
	const hosts = 32
	var latencies []pairValue
	for a := range int32(hosts) {
		for _, distance := range []int32{1, 3, 7, 12} {
			b, seconds := (a+distance)%hosts, 100e-6*(1+0.02*float64((a*distance)%5))
			if distance == 1 && a%8 == 0 {
				seconds /= 6
			}
			latencies = append(latencies, pairValue{min(a, b), max(a, b), seconds})
		}
	}
	seen := observations{hosts: make([]int, hosts), transits: map[int64][]pairValue{8: latencies}}
	if len(seen.latencyLevels(false)) == 0 {
		t.Fatal("the quick pairs do not stand out, so this tests nothing")
	}
	if levels := seen.latencyLevels(true); len(levels) > 0 {
		t.Errorf("found %d groups", levels[0].count)
	}
}
