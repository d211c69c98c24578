package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"ape/internal/testing/fabric"
	"ape/internal/testing/property"
	"ape/model"
)

// drawRacks draws a cluster with two racks or more. Their uplinks add latency, or fill, or both.
// One that fills carries at most half of what the smallest rack or pod could send into it.
func drawRacks(seed uint64, largest int) *hostTrial {
	random := rand.New(rand.NewPCG(seed, 13))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	// Half of the clusters have up to 9 hosts, a quarter up to 19, and so on.
	t := &hostTrial{seed: seed, random: random, hosts: min(int(5/(1-random.Float64()))-1, largest)}
	var racks []int
	for left, most := t.hosts, max(3, t.hosts/(1+random.IntN(6))); left > 0; left -= racks[len(racks)-1] {
		most = min(most, t.hosts-2, 48)
		least := max(2, most/4)
		size := min(left, least+random.IntN(most-least+1))
		if left-size == 1 {
			size += 1 - 2*oneIf(size > 2)
		}
		racks = append(racks, size)
	}
	c := fabric.InfiniBand(seed, 0, 0)
	c.Link, c.Hop, c.LatencyNoise = between(12e9, 50e9), between(0.1e-6, 0.5e-6), between(0.002, 0.03)
	fills := random.IntN(4) > 0
	if fills && random.IntN(3) > 0 {
		c.Hop = 0
		if random.IntN(2) == 0 {
			c = fabric.Shaped(seed, between(10e6, 100e6), racks...)
		}
	}
	c.Leaves, c.Noise, c.LoadNoise = racks, between(0.002, 0.03), between(0.01, 0.1)
	if len(racks) >= 4 && random.IntN(2) == 0 {
		c.LeavesPerPod = (len(racks) + 1) / 2
	}
	if fills {
		c.Uplink = c.Link * between(0.5, float64(slices.Min(racks))/2)
		if c.LeavesPerPod > 0 {
			c.PodUplink = c.Uplink * between(0.5, float64(len(racks)-c.LeavesPerPod)/2)
		}
	}
	if random.IntN(2) == 0 {
		c.Unfairness = between(0, 0.4)
	}
	if random.IntN(3) > 0 {
		t.tail, t.stall = between(0, 0.05), between(1.2, 4)
	}
	t.config = c
	return t
}

// flatten puts all hosts on one switch.
func (t *hostTrial) flatten() { t.config.Leaves, t.config.LeavesPerPod = []int{t.hosts}, 0 }

func (t *hostTrial) flattenAndBreak() {
	t.flatten()
	t.breakHosts()
}

// wrongLevels says how the model's levels differ from the fabric's, or nothing if they do not.
func wrongLevels(m *model.Model, config fabric.Config) string {
	truth := fabric.New(config)
	want := [][][]string{truth.Leaves()}
	if config.LeavesPerPod > 0 {
		want = append(want, truth.Pods())
	}
	var got [][][]string
	var sizes [][]int
	for i, level := range append([][]model.Group{m.Groups}, m.Levels...) {
		got, sizes = append(got, groupsOf(level)), append(sizes, nil)
		for _, group := range level {
			sizes[i] = append(sizes[i], len(group.Hosts))
		}
	}
	if reflect.DeepEqual(got, want) {
		return ""
	}
	return fmt.Sprintf("racks %v, %d to a pod, were found as %.200s by %s", config.Leaves, config.LeavesPerPod, fmt.Sprint(sizes), m.GroupedBy)
}

// exactMaps counts the trials in which every level is found exactly, and logs the others.
func exactMaps(tb testing.TB, seed uint64, trials, largest int, prepare func(*hostTrial)) (exact int) {
	wrong := make([]string, trials)
	var group errgroup.Group
	group.SetLimit(2)
	for i := range trials {
		group.Go(func() error {
			t := drawRacks(seed+uint64(i), largest)
			prepare(t)
			m, _ := t.run()
			if c, what := t.config, wrongLevels(m, t.config); what != "" {
				wrong[i] = fmt.Sprintf("seed %d: %s; uplinks of %.1f and %.1f links, hop %.2g, noise %.2f and %.2f, unfair %.2f, tail %.2f, %s %.2f",
					t.seed, what, c.Uplink/c.Link, c.PodUplink/c.Link, c.Hop, c.LatencyNoise, c.LoadNoise, c.Unfairness, t.tail, t.fault, t.share)
			}
			return nil
		})
	}
	_ = group.Wait()
	for _, line := range wrong {
		if exact += oneIf(line == ""); line != "" {
			tb.Log(line)
		}
	}
	return exact
}

func wantExactMaps(tb testing.TB, exact, trials int) {
	tb.Helper()
	if 100*exact < 98*trials {
		tb.Errorf("%d of %d maps are exact, want at least 98%%", exact, trials)
	}
}

func TestScorecardOfRacks(t *testing.T) {
	const trials, largest = 60, 16
	wantExactMaps(t, exactMaps(t, 1, trials, largest, func(*hostTrial) {}), trials)
	wantExactMaps(t, exactMaps(t, 1001, trials/2, largest, (*hostTrial).flattenAndBreak), trials/2)
}

func BenchmarkScorecardRacks(b *testing.B) {
	seed := property.Seed(b)
	for _, row := range []struct {
		name            string
		trials, largest int
		prepare         func(*hostTrial)
		hasTarget       bool
	}{
		{"racks", 1000, 1024, func(*hostTrial) {}, true},
		{"one switch", 200, 64, (*hostTrial).flatten, true},
		{"one switch with slow hosts", 200, 64, (*hostTrial).flattenAndBreak, true},
		// Hosts too slow to fill an uplink that adds no latency leave no trace of it.
		{"racks with slow hosts", 200, 64, (*hostTrial).breakHosts, false},
	} {
		b.Run(row.name, func(b *testing.B) {
			exact := exactMaps(b, seed, row.trials, row.largest, row.prepare)
			b.ReportMetric(float64(row.trials), "trials")
			if b.ReportMetric(float64(exact), "exact"); row.hasTarget {
				wantExactMaps(b, exact, row.trials)
			}
		})
	}
}

func TestSmallAndUnevenRacksAreFound(t *testing.T) {
	for _, racks := range [][]int{{2, 2}, {3, 2}, {4, 3}, {5, 2}, {2, 2, 2}, {2, 2, 8}} {
		for seed := range uint64(4) {
			config := fabric.Shaped(seed, 12e6, racks...)
			if wrong := wrongLevels(simulate(config).run(), config); wrong != "" {
				t.Errorf("seed %d: %s", seed, wrong)
			}
		}
	}
}

func TestARackOfHostsThatAnswerLateKeepsItsPlace(t *testing.T) {
	for seed := range uint64(4) {
		for _, config := range []fabric.Config{fabric.InfiniBand(seed, 4, 8), fabric.InfiniBand(seed, 6, 4), fabric.InfiniBand(seed, 2, 6)} {
			if config.LeafOffsets = []float64{3e-6}; len(config.Leaves) >= 4 {
				config.LeavesPerPod = len(config.Leaves) / 2
			}
			if wrong := wrongLevels(simulate(config).run(), config); wrong != "" {
				t.Errorf("seed %d: %s", seed, wrong)
			}
		}
	}
}
