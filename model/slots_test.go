package model

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/need"
	"ape/profile"
)

var probedSizes = []int64{4, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 128 << 20, 1 << 30}

// gpuRacks is a made-up cluster of hosts with 8 GPUs and 8 ports, whose library takes the quicker of a ring and a tree.
type gpuRacks struct {
	*fabric.Fabric
	random *rand.Rand
	// speed is each host's share of the usual bandwidth, and uplink the bytes per second that leave a rack.
	speed   []float64
	uplink  float64
	inOrder []int
}

const portRate, nvlinkRate = 45e9, 450e9

func newGPURacks(seed uint64, racks, perRack int, uplink, slowest float64) (c *gpuRacks, slowHost int) {
	config := fabric.InfiniBand(seed, racks, perRack)
	config.Uplink = config.Link
	c = &gpuRacks{Fabric: fabric.New(config), random: rand.New(rand.NewPCG(seed, 14)), uplink: uplink}
	c.Survey(12)
	for host := range c.Hosts {
		c.speed, c.inOrder = append(c.speed, 1-0.03*c.random.Float64()), append(c.inOrder, host)
	}
	slowHost = c.random.IntN(len(c.Hosts))
	c.speed[slowHost] *= slowest
	slices.SortStableFunc(c.inOrder, func(a, b int) int { return c.Leaf(a) - c.Leaf(b) })
	for i, host := range c.inOrder {
		c.measure(profile.ScopeHost, []int{host})
		first := i / perRack * perRack
		c.measure(profile.ScopePair, []int{host, c.inOrder[first+(i+1)%perRack]})
	}
	for rack := range slices.Chunk(c.inOrder, perRack) {
		c.measure(profile.ScopeGroup, rack)
	}
	c.measure(profile.ScopeAll, c.inOrder)
	return c, slowHost
}

func (c *gpuRacks) seconds(operation profile.Operation, hosts []int, slots int, bytes int64) float64 {
	k, n, rate, entries := float64(len(hosts)), float64(len(hosts)*slots), nvlinkRate, map[int]float64{}
	for i, host := range hosts {
		if k > 1 {
			rate = min(rate, float64(slots)*portRate*c.speed[host])
		}
		if c.Leaf(host) != c.Leaf(hosts[(i+1)%len(hosts)]) {
			entries[c.Leaf(host)]++
			rate = min(rate, c.uplink/entries[c.Leaf(host)])
		}
	}
	ring := (n-k)*0.6e-6 + (k-1)*3e-6 + (n-1)/n*float64(bytes)/rate
	if operation != profile.Allreduce {
		return 8e-6 + ring
	}
	tree := float64(slots-1)*0.6e-6 + math.Log2(k)*5e-6 + float64(bytes)/(0.7*rate)
	return 8e-6 + 2*min(ring, tree)
}

func (c *gpuRacks) measure(scope profile.Scope, hosts []int) {
	record := profile.NCCL{Scope: scope, Library: "NCCL 2.28.9"}
	for _, host := range hosts {
		record.Hosts = append(record.Hosts, profile.NCCLHost{Name: c.Hosts[host], GPUs: []int{0, 1, 2, 3, 4, 5, 6, 7}})
	}
	for _, operation := range []profile.Operation{profile.Allreduce, profile.Allgather, profile.ReduceScatter} {
		for _, bytes := range probedSizes {
			seconds := c.seconds(operation, hosts, 8, bytes) * (1 + 0.01*c.random.NormFloat64())
			record.Timings = append(record.Timings, profile.NCCLTiming{
				Operation: operation, Bytes: bytes, Stats: profile.Stats{Count: 10, Median: seconds, Low: 0.98 * seconds, High: 1.02 * seconds},
			})
		}
	}
	c.Run.NCCL = append(c.Run.NCCL, record)
}

func (c *gpuRacks) withSlots(hosts []int, slots int) []profile.Host {
	return lists.Map(hosts, func(host int) profile.Host { return profile.Host{Name: c.Hosts[host], Slots: slots} })
}

// draw picks hosts by lot, from one rack or from all, and lists them rack by rack.
func (c *gpuRacks) draw(perRack int) []int {
	pool := c.inOrder
	if c.random.IntN(2) == 0 {
		pool = pool[c.random.IntN(len(pool)/perRack)*perRack:][:perRack]
	}
	picked := c.random.Perm(len(pool))[:2+c.random.IntN(len(pool)-2)]
	slices.Sort(picked)
	return lists.Map(picked, func(i int) int { return pool[i] })
}

func TestNCCLOnSetsThatWereHeldOut(t *testing.T) {
	for i, scene := range []struct {
		name            string
		uplink, slowest float64
		// other slots and a shuffled order are known less well, so only their intervals are judged.
		otherwise bool
	}{
		{"healthy", math.Inf(1), 1, false}, {"thin uplinks", 150e9, 1, false}, {"a slow host", math.Inf(1), 0.4, false},
		{"both", 200e9, 0.3, false}, {"fewer slots in any order", 300e9, 1, true},
	} {
		const perRack = 7
		c, slowHost := newGPURacks(uint64(i+1), 3, perRack, scene.uplink, scene.slowest)
		m := Build(c.Run)
		var misses, bulkMisses, widths []float64
		outside := 0
		for range 300 {
			hosts, slots, bytes := c.draw(perRack), 8, int64(math.Exp2(10+21*c.random.Float64()))
			operation := []profile.Operation{profile.Allreduce, profile.Allgather, profile.ReduceScatter}[c.random.IntN(3)]
			if scene.otherwise {
				slots = 1 + c.random.IntN(8)
				c.random.Shuffle(len(hosts), func(a, b int) { hosts[a], hosts[b] = hosts[b], hosts[a] })
			}
			p, err := m.PredictCollective(operation, c.withSlots(hosts, slots), bytes)
			if err != nil || p.Source != SourceNCCL || p.Ranks != slots*len(hosts) || p.Low > p.Seconds || p.Seconds > p.High {
				t.Fatalf("%s: %+v, %v", scene.name, p, err)
			}
			want := c.seconds(operation, hosts, slots, bytes)
			if want < p.Low || want > p.High {
				outside++
			}
			misses = append(misses, miss(p.Seconds, want))
			if bytes >= 128<<20 { // below that a ring and a tree differ widely, and the interval must allow for both
				bulkMisses, widths = append(bulkMisses, miss(p.Seconds, want)), append(widths, p.High/p.Low)
			}
			if bytes >= 128<<20 && scene.slowest < 1 && slices.Contains(hosts, slowHost) && p.Seconds < 0.8*want {
				t.Errorf("%s: %+v overlooks the slow host: want %g", scene.name, p, want)
			}
		}
		summary := fmt.Sprintf("%s: median miss %.3f, from 128 MiB %.3f and at most %.3f, median width %.2f, %d of 300 outside",
			scene.name, quantile(misses, 0.5), quantile(bulkMisses, 0.5), slices.Max(bulkMisses), quantile(widths, 0.5), outside)
		t.Log(summary)
		if outside > 15 || !scene.otherwise && (quantile(misses, 0.5) > 0.1 || quantile(bulkMisses, 0.5) > 0.05 || quantile(widths, 0.5) > 3) {
			t.Error(summary)
		}
	}
}

func TestOnlyTheVerySetIsMeasured(t *testing.T) {
	c, _ := newGPURacks(1, 2, 7, 150e9, 1)
	m := Build(c.Run)
	backwards, alternating := slices.Clone(c.inOrder), slices.Clone(c.inOrder)
	slices.Reverse(backwards)
	alternating[2], alternating[9] = alternating[9], alternating[2]
	for name, test := range map[string]struct {
		hosts []profile.Host
		bytes int64
		want  Basis
	}{
		"all": {c.withSlots(c.inOrder, 8), 1 << 30, Measured}, "one host": {c.withSlots(c.inOrder[:1], 8), 3 << 20, Measured},
		"the same ring": {c.withSlots(backwards, 8), 1 << 30, Measured}, "more crossings": {c.withSlots(alternating, 8), 1 << 30, Estimated},
		"fewer slots": {c.withSlots(c.inOrder, 4), 1 << 30, Estimated}, "larger": {c.withSlots(c.inOrder, 8), 8 << 30, Extrapolated},
	} {
		if p, err := m.PredictCollective(profile.Allreduce, test.hosts, test.bytes); err != nil || p.Basis != test.want {
			t.Errorf("%s: %+v, %v; want %s", name, p, err, test.want)
		}
	}
	for want, hosts := range map[error][]profile.Host{
		ErrTooFewGPUs: c.withSlots([]int{0, 1}, 9), ErrRepeatedHost: c.withSlots([]int{0, 0}, 8), ErrUnmeasured: c.withSlots([]int{0}, 1),
		ErrUnknownEndpoint: {{Name: "elsewhere", Slots: 2}}, ErrTooFewHosts: nil,
	} {
		if p, err := m.PredictCollective(profile.Allreduce, hosts, 1024); !errors.Is(err, want) {
			t.Errorf("%v: %+v, %v; want %v", hosts, p, err, want)
		}
	}
}

// The published logs have every power of two. ape is given the sizes that it would measure, and is asked for the rest.
func TestNCCLBetweenTheSizesOfPublishedLogs(t *testing.T) {
	for _, name := range []string{"nccl-ib-sophia.txt", "nccl-slingshot-polaris.txt"} {
		log, _, err := profile.Import([]string{filepath.Join(need.SharedData(t), "allreduce", name)}, profile.ImportOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for _, largest := range []int64{1 << 30, 16 << 20} {
			gpus := []int{0, 1, 2, 3, 4, 5, 6, 7}[:log.Collectives[0].Ranks/2]
			hosts := []profile.Host{{Name: "a", Slots: len(gpus)}, {Name: "b", Slots: len(gpus)}}
			record := profile.NCCL{Scope: profile.ScopeAll, Hosts: []profile.NCCLHost{{Name: "a", GPUs: gpus}, {Name: "b", GPUs: gpus}}}
			var heldOut []profile.Collective
			for _, c := range log.Collectives {
				if slices.Contains(probedSizes, c.Bytes) && c.Bytes <= largest {
					record.Timings = append(record.Timings, profile.NCCLTiming{Operation: c.Operation, Bytes: c.Bytes, Stats: c.Stats})
				} else if largest == 1<<30 || c.Bytes > largest {
					heldOut = append(heldOut, c)
				}
			}
			m := Build(&profile.Run{Header: profile.Header{Hosts: hosts}, NCCL: []profile.NCCL{record}})
			var misses []float64
			outside := 0
			for _, c := range heldOut {
				p, err := m.PredictCollective(profile.Allreduce, hosts, c.Bytes)
				if err != nil {
					t.Fatal(err)
				}
				if misses = append(misses, miss(p.Seconds, c.Median)); c.Median < p.Low || c.Median > p.High {
					outside++
				}
			}
			summary := fmt.Sprintf("%s up to %d: median miss %.3f, worst %.3f, %d of %d outside", name, largest, quantile(misses, 0.5), slices.Max(misses), outside, len(misses))
			t.Log(summary)
			// Where the bandwidth still rises at the last size, only the interval can hold.
			if outside > len(misses)/10 || largest == 1<<30 && quantile(misses, 0.5) > 0.1 {
				t.Error(summary)
			}
		}
	}
}

func TestWithoutNCCLTheCopiesAndMPIStandIn(t *testing.T) {
	const bytes, slots, hostRate, peerRate = 96 * mib, 3, 20e9, 100e9
	c := newTwoRacks(Ring)
	hosts := lists.Map(c.names(c.inOrder[:4]), func(name string) profile.Host { return profile.Host{Name: name, Slots: slots} })
	if _, err := Build(c.Run).PredictCollective(profile.Allreduce, hosts, bytes); !errors.Is(err, ErrUnmeasured) || !strings.Contains(err.Error(), "no NCCL figures") {
		t.Errorf("with nothing timed within a host: %v", err)
	}
	timeLink := func(from, to string, rate float64) {
		for _, size := range []int64{mib, 16 * mib, 64 * mib} {
			c.Run.Timings = append(c.Run.Timings, profile.Timing{Pattern: profile.Transit, From: from, To: to, Bytes: size, Stats: profile.Stats{Median: float64(size) / rate}})
		}
	}
	check := func(source Source, within float64) {
		t.Helper()
		m := Build(c.Run)
		between, err := m.PredictAllreduce(namesOf(hosts), bytes)
		p, slotsErr := m.PredictCollective(profile.Allreduce, hosts, bytes)
		if err != nil || slotsErr != nil || p.Source != source || p.Staged != (source == SourceCopies) || miss(p.Seconds-between.Seconds, within) > 0.02 {
			t.Errorf("%+v, %v, %v; want %g s more than %+v, from %s", p, err, slotsErr, within, between, source)
		}
	}
	for _, h := range hosts {
		timeLink(h.Name, h.Name, hostRate)
	}
	check(SourceMPI, 4*(bytes/slots)/hostRate)
	for _, h := range hosts {
		for i := range slots {
			gpu := fmt.Sprintf("%s/gpu%d", h.Name, i)
			timeLink(gpu, h.Name, hostRate)
			timeLink(h.Name, gpu, hostRate)
			timeLink(gpu, fmt.Sprintf("%s/gpu%d", h.Name, (i+1)%slots), peerRate)
		}
	}
	check(SourceCopies, 4*(bytes/slots)/peerRate+2*(bytes/slots)/hostRate)
}

func TestShardingAndOverlap(t *testing.T) {
	const layers, layerBytes = 20, 128 * mib
	c, _ := newGPURacks(2, 2, 7, math.Inf(1), 1)
	m := Build(c.Run)
	last := func(compute, overlap float64, sharded bool) TrainingStep {
		t.Helper()
		steps, err := m.PredictSteps(TrainingJob{
			Slots: true, GradientBytes: layers * layerBytes, Layers: layers, LayerBytes: layerBytes, ComputeSeconds: compute, Overlap: overlap, Sharded: sharded,
		})
		if ranks := lists.Map(steps, func(s TrainingStep) int { return s.Ranks }); err != nil || !slices.Equal(ranks, []int{8, 16, 32, 64, 112}) {
			t.Fatalf("%+v, %v", steps, err)
		}
		return steps[len(steps)-1]
	}
	whole, half := c.seconds(profile.Allreduce, c.inOrder, 8, layerBytes), c.seconds(profile.Allgather, c.inOrder, 8, layerBytes)
	const long, short = 1, 3e-3
	for name, test := range map[string]struct {
		step             TrainingStep
		traffic, exposed float64
	}{
		"plain":                          {last(long, 0, false), layers * whole, layers * whole},
		"only the last buffer shows":     {last(long, 1, false), layers * whole, whole},
		"half hidden":                    {last(long, 0.5, false), layers * whole, (layers + 1) * whole / 2},
		"only the backward pass hides":   {last(short, 1, false), layers * whole, layers*whole - short*2/3*(layers-1)/layers},
		"sharded":                        {last(long, 0, true), 3 * layers * half, 3 * layers * half},
		"only the ends of a pass show":   {last(long, 1, true), 3 * layers * half, 3 * half},
		"both passes hide a sharded one": {last(short, 1, true), 3 * layers * half, 3*layers*half - short},
	} {
		if s := test.step; miss(s.Traffic.Seconds, test.traffic) > 0.03 || miss(s.Exposed.Seconds, test.exposed) > 0.03 || s.Source != SourceNCCL ||
			s.Exposed.Low >= s.Exposed.Seconds || s.Exposed.High <= s.Exposed.Seconds {
			t.Errorf("%s: %+v; want %g s of traffic and %g s exposed", name, s, test.traffic, test.exposed)
		}
	}
}
