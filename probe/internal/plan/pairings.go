package plan

import (
	"math/rand/v2"
	"slices"
)

// shuffled mixes the hosts, the same way each time, so that no pattern in the list lines up with the racks.
func shuffled(hosts []int, seed uint64) []int {
	hosts = slices.Clone(hosts)
	rand.New(rand.NewPCG(seed, 0xa9e)).Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	return hosts
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// shifted has each host send to the one so many places on, and so receive from one.
func shifted(hosts []int, distance int) []pair {
	pairs := make([]pair, len(hosts))
	for i, from := range hosts {
		pairs[i] = pair{from, hosts[(i+distance)%len(hosts)]}
	}
	return pairs
}

// everyPair lists the directed pairs by their distance in the list, so that the first few have seen every host.
func everyPair(hosts []int) (pairs []pair) {
	for distance := 1; distance < len(hosts); distance++ {
		pairs = append(pairs, shifted(hosts, distance)...)
	}
	return pairs
}

// tournamentRounds is the number of rounds in which every two of n hosts meet once.
func tournamentRounds(n int) int { return n - 1 + n%2 }

// tournament is one round of a round robin: on a circle, those whose places add up to twice the round meet.
func tournament(hosts []int, round int) (pairs []pair) {
	circle := tournamentRounds(len(hosts))
	for step := 1; step <= circle/2; step++ {
		pairs = append(pairs, pair{hosts[(round+step)%circle], hosts[(round-step+circle)%circle]})
	}
	if circle < len(hosts) {
		pairs = append(pairs, pair{hosts[round], hosts[circle]})
	}
	return pairs
}

// Ring has each host sweep the next, in as few rounds as book no host twice.
func Ring(hosts []int) []Round {
	return wiring{}.pack(stepsOf(shifted(hosts, 1), Sweep, shortestBudget))
}
