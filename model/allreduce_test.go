package model

import (
	"errors"
	"slices"
	"testing"

	"ape/internal/testing/fabric"
	"ape/profile"
)

// twoRacks is a mapped cluster whose library takes 1.3 times the ideal of its algorithm.
type twoRacks struct {
	*fabric.Fabric
	algorithm Algorithm
	// inOrder has the hosts rack by rack, and alternating takes one from each in turn.
	inOrder, alternating []int
}

func newTwoRacks(algorithm Algorithm, slow ...fabric.SlowHost) *twoRacks {
	config := fabric.InfiniBand(1, 2, 4)
	config.Uplink, config.SlowHosts = config.Link, slow
	c := &twoRacks{Fabric: fabric.New(config), algorithm: algorithm}
	for from := range c.Hosts {
		for to := range c.Hosts {
			if from != to {
				c.Sweep(0, fabric.Pair{From: from, To: to})
			}
		}
		c.inOrder = append(c.inOrder, from)
	}
	c.Survey(7)
	slices.SortStableFunc(c.inOrder, func(a, b int) int { return c.Leaf(a) - c.Leaf(b) })
	for i := range c.inOrder {
		c.alternating = append(c.alternating, c.inOrder[i%2*4+i/2])
	}
	c.measure(profile.ScopeAll, c.inOrder)
	c.measure(profile.ScopeGroup, c.inOrder[:4])
	c.measure(profile.ScopeCalibration, c.alternating)
	c.measure(profile.ScopeCalibration, c.alternating[:2])
	return c
}

func (c *twoRacks) names(ranks []int) (names []string) {
	for _, host := range ranks {
		names = append(names, c.Hosts[host])
	}
	return names
}

// seconds is the truth, from the simulator's own sharing of wires. For halving, the ranks are a power of two.
func (c *twoRacks) seconds(ranks []int, bytes int64) (total float64) {
	exchange := func(share float64, peerOf func(rank int) int) float64 {
		var pairs []fabric.Pair
		for rank, host := range ranks {
			pairs = append(pairs, fabric.Pair{From: host, To: ranks[peerOf(rank)]})
		}
		return 1.3 * (1.2e-6 + share*float64(bytes)/slices.Min(c.Rates(pairs)))
	}
	if n := len(ranks); c.algorithm == Ring {
		return 2 * float64(n-1) * exchange(1/float64(n), func(rank int) int { return (rank + 1) % n })
	}
	for distance := 1; distance < len(ranks); distance *= 2 {
		total += 2 * exchange(0.5/float64(distance), func(rank int) int { return rank ^ distance })
	}
	return total
}

func (c *twoRacks) measure(scope profile.Scope, ranks []int) {
	for _, bytes := range []int64{mib, 4 * mib, 16 * mib} {
		c.Run.Add(profile.Collective{
			Operation: profile.Allreduce, Scope: scope, Hosts: c.names(ranks), Ranks: len(ranks), Bytes: bytes,
			Stats: profile.Stats{Median: c.seconds(ranks, bytes)},
		})
	}
}

func TestAllreduceOnOrdersNeverMeasured(t *testing.T) {
	for _, algorithm := range []Algorithm{Ring, HalvingDoubling} {
		c := newTwoRacks(algorithm)
		m := Build(c.Run)
		if got := m.Allreduce.Sizes[2].Algorithm; got != algorithm {
			t.Errorf("%s was taken for %s", algorithm, got)
		}
		for _, places := range [][]int{{0, 4, 5, 1}, {7, 6, 0, 1}, {2, 6}, {0, 1, 4, 5, 2, 3, 6, 7}} {
			var ranks []int
			for _, place := range places {
				ranks = append(ranks, c.inOrder[place])
			}
			p, err := m.PredictAllreduce(c.names(ranks), 6*mib)
			if want := c.seconds(ranks, 6*mib); err != nil || p.Basis != Estimated || miss(p.Seconds, want) > 0.08 || want < p.Low || want > p.High {
				t.Errorf("%s on %v: %+v, %v; want %g", algorithm, places, p, err, want)
			}
		}
	}
}

func TestHeldOutAllreducesTestTheFitAndDoNotMoveIt(t *testing.T) {
	c := newTwoRacks(Ring)
	before := Build(c.Run).Allreduce
	ranks := c.inOrder[2:6]
	c.Run.Add(profile.Collective{
		Operation: profile.Allreduce, Scope: profile.ScopeValidation, Hosts: c.names(ranks), Ranks: 4, Bytes: 4 * mib,
		Stats: profile.Stats{Median: 2 * c.seconds(ranks, 4*mib)},
	})
	after := Build(c.Run).Allreduce
	if v := after.Validation; before.Validation != nil || v == nil || v.Count != 1 || miss(v.MedianError, 0.5) > 0.1 {
		t.Errorf("a run twice as slow as its prediction gave %+v", v)
	}
	if after.Sizes[1].Shortfall != before.Sizes[1].Shortfall || after.Sizes[1].Spread < 0.9 {
		t.Errorf("the fit went from %+v to %+v", before.Sizes[1], after.Sizes[1])
	}
}

func TestAllreduceRefusals(t *testing.T) {
	m := Build(newTwoRacks(Ring).Run)
	for want, hosts := range map[error][]string{ErrUnknownEndpoint: {"n0001", "x"}, ErrRepeatedHost: {"n0001", "n0001"}, ErrUnmeasured: {"n0001"}} {
		if _, err := m.PredictAllreduce(hosts, mib); !errors.Is(err, want) {
			t.Errorf("%v: %v, want %v", hosts, err, want)
		}
	}
}

func TestBusBandwidthIsThatOfNCCLTests(t *testing.T) {
	for operation, want := range map[profile.Operation]float64{profile.Allreduce: 1500, profile.Broadcast: 1000, profile.Allgather: 750, profile.AllToAll: 750} {
		run := &profile.Run{Collectives: []profile.Collective{{Operation: operation, Ranks: 4, Bytes: 2000, Stats: profile.Stats{Median: 2}}}}
		if p := Build(run).Collectives[0].Points[0]; p.AlgorithmBytesPerSecond != 1000 || p.BusBytesPerSecond != want {
			t.Errorf("%s: %+v, want a bus bandwidth of %g", operation, p, want)
		}
	}
}

func TestPlaceKeepsRacksTogetherAndLeavesOutASlowHost(t *testing.T) {
	c := newTwoRacks(Ring, fabric.SlowHost{Host: 3, In: 0.5})
	m := Build(c.Run)
	for n, wantCrossings := range map[int]int{4: 0, 7: 2} {
		p, err := m.Place(n, 16*mib)
		crossings := 0
		for i, name := range p.Hosts {
			if c.Leaf(slices.Index(c.Hosts, name)) != c.Leaf(slices.Index(c.Hosts, p.Hosts[(i+1)%n])) {
				crossings++
			}
		}
		if err != nil || len(p.Hosts) != n || crossings != wantCrossings || slices.Contains(p.Hosts, c.Hosts[3]) || p.Seconds >= p.ListedSeconds {
			t.Errorf("%d hosts: %+v crosses %d times, %v", n, p, crossings, err)
		}
	}
	if _, err := m.Place(8, mib); !errors.Is(err, ErrTooFewHosts) {
		t.Errorf("8 of 7 healthy hosts: %v", err)
	}
}

func TestPlaceStaysInOneRackForATrifle(t *testing.T) {
	var slightlySlow []fabric.SlowHost
	for _, host := range newTwoRacks(Ring).alternating[:6] {
		slightlySlow = append(slightlySlow, fabric.SlowHost{Host: host, Out: 0.97, In: 0.97})
	}
	m := Build(newTwoRacks(Ring, slightlySlow...).Run)
	if p, err := m.Place(2, 16*mib); err != nil || m.groupChanges(p.Hosts) > 0 {
		t.Errorf("%+v, %v", p, err)
	}
}

func TestPredictTraining(t *testing.T) {
	c := newTwoRacks(Ring)
	const gradients, step = 300 * mib, 0.05
	scaling, err := Build(c.Run).PredictTraining(gradients, step)
	if err != nil || len(scaling) != 4 || scaling[0].Efficiency != 1 {
		t.Fatalf("%+v, %v", scaling, err)
	}
	for _, s := range scaling[1:] {
		if want := step / (step + c.seconds(c.inOrder[:s.Hosts], gradients)); miss(s.Efficiency, want) > 0.05 {
			t.Errorf("%+v, want an efficiency of %g", s, want)
		}
	}
}

func TestTrainedFiguresAreHorovods(t *testing.T) {
	run := &profile.Run{Header: profile.Header{Options: profile.Options{Training: &profile.Training{BatchSize: 32, BatchesPerIteration: 10, ModelParallel: 1}}}}
	run.Add(profile.Layout{Hosts: []profile.Host{{Name: "a", Slots: 2}}, AloneSeconds: 0.1})
	run.Add(profile.Iteration{Index: 0, Seconds: 2, ComputeSeconds: 1})
	run.Add(profile.Iteration{Index: 1, Seconds: 4, ComputeSeconds: 1})
	got := Build(run).Trained[0]
	if got.Mean != 120 || miss(*got.Margin, 1.96*40) > 1e-9 || miss(got.Communicating, 2.0/3) > 1e-9 || miss(got.Efficiency, 0.375) > 1e-9 {
		t.Errorf("%+v with a margin of %g", got, *got.Margin)
	}
	run.Layouts[0].AloneSeconds = 0.5
	if got := Build(run).Trained[0]; miss(got.Efficiency, 0.375) > 1e-9 {
		t.Errorf("after a slow moment alone: %+v", got)
	}
}

func TestAnotherTransportsAllreduceIsNeverUsed(t *testing.T) {
	c := newTwoRacks(Ring)
	hosts := c.names(c.inOrder)
	want, _ := Build(c.Run).PredictAllreduce(hosts, 2*mib)
	for _, bytes := range []int64{mib, 2 * mib} {
		c.Run.Collectives = slices.Insert(c.Run.Collectives, 0, profile.Collective{
			Operation: profile.Allreduce, Scope: profile.ScopeAll, Hosts: hosts, Ranks: len(hosts), Bytes: bytes,
			Stats: profile.Stats{Median: 1e-6}, Conditions: &profile.Conditions{Transport: "nccl"},
		})
	}
	m := Build(c.Run)
	if got, err := m.PredictAllreduce(hosts, 2*mib); err != nil || got != want || m.Collectives[0].Transport != "nccl" {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
