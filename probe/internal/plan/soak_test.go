package plan

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ape/internal/testing/property"
)

func TestEachHostOfASoakHasSeveralPeersOfItsGroup(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var groups [][]int
		var groupOf []int
		sizes := rapid.SliceOfN(rapid.IntRange(1, 12), 1, 5).Draw(t, "groups")
		for g, size := range sizes {
			groups, groupOf = append(groups, upTo(len(groupOf) + size)[len(groupOf):]), append(groupOf, slices.Repeat([]int{g}, size)...)
		}
		peers, turns := make([][]int, len(groupOf)), make([]int, len(groupOf))
		for _, round := range Soak(groups) {
			booked := map[int]bool{}
			for _, s := range round {
				if booked[s.From] || booked[s.To] || s.From == s.To {
					t.Fatalf("a host is booked twice in %v", round)
				}
				if groupOf[s.From] != groupOf[s.To] && slices.Min(sizes) >= smallestCell {
					t.Fatalf("%v crosses an uplink", s)
				}
				for _, ends := range [][2]int{{s.From, s.To}, {s.To, s.From}} {
					booked[ends[0]], peers[ends[0]] = true, append(peers[ends[0]], ends[1])
					turns[ends[0]]++
				}
			}
		}
		for h := range peers {
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(peers[h])))); distinct < min(2, len(peers)-1) || len(peers) > 1 && 2*turns[h] < SoakRounds {
				t.Fatalf("host %d meets %v", h, peers[h])
			}
			if sizes[groupOf[h]] > 1 && !slices.ContainsFunc(peers[h], func(peer int) bool { return groupOf[peer] == groupOf[h] }) {
				t.Fatalf("host %d meets none of its own group: %v", h, peers[h])
			}
		}
	})
}
