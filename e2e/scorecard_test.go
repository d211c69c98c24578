package e2e

import (
	"cmp"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// trialCount is the usual number of a scorecard's trials, or that in APE_TRIALS.
func trialCount(b *testing.B, usual int) int {
	b.Helper()
	trials, err := strconv.Atoi(cmp.Or(os.Getenv("APE_TRIALS"), strconv.Itoa(usual)))
	if err != nil {
		b.Fatal(err)
	}
	return trials
}

// keepMisjudged copies the run in "out" into the folder that APE_MISJUDGED names, if any.
func (s *site) keepMisjudged(name string) {
	s.tb.Helper()
	if keep := os.Getenv("APE_MISJUDGED"); keep != "" {
		s.check(os.RemoveAll(filepath.Join(keep, name)))
		s.check(os.CopyFS(filepath.Join(keep, name), os.DirFS(s.path("out"))))
	}
}

// between draws a number from least to most.
func between(lot *rand.Rand, least, most int) int { return least + lot.IntN(most-least+1) }

func oneOf[T any](lot *rand.Rand, choices ...T) T { return choices[lot.IntN(len(choices))] }

// splitHosts deals the hosts into racks, of which none is smaller than least.
func splitHosts(lot *rand.Rand, hosts, racks, least int) []int {
	sizes := slices.Repeat([]int{least}, racks)
	for range hosts - least*racks {
		sizes[lot.IntN(racks)]++
	}
	return sizes
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
