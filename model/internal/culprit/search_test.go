package culprit

import (
	"slices"
	"testing"
)

func TestASearchEndsOnAnyNumberOfHosts(t *testing.T) {
	for count := 1; count <= 13; count++ {
		hosts := make([]int, count)
		for h := range hosts {
			hosts[h] = h
		}
		// Only all hosts together are bad, so no search can name one.
		tries := []Try{{Hosts: hosts, Bad: true}}
		for {
			c := Weigh(tries, func(int, int) int { return 0 })
			next := c.Next(func(int) []int { return hosts })
			if len(c.Culprits) > 0 && count > 1 || len(tries) > 20 {
				t.Fatalf("%d hosts: %d tries convict %v", count, len(tries), c.Culprits)
			}
			if len(next) == 0 {
				break
			}
			tries = append(tries, Try{Hosts: next[0], Bad: slices.Equal(next[0], hosts)})
		}
	}
}
