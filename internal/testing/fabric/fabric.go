// Package fabric simulates a switched network for tests: it gives the records that the probes
// would, and the time that they would take. The same Config gives the same records.
package fabric

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ape/profile"
)

// Config describes a fabric. Rates are in bytes per second each way, and times in seconds.
type Config struct {
	Seed uint64
	// Leaves is the number of hosts on each leaf switch. Hosts are dealt to them at random.
	Leaves []int
	// LeavesPerPod adds a level above the leaves, unless it is zero.
	LeavesPerPod int
	// Link is a host's rate. Uplink is a leaf's and PodUplink a pod's; zero means that of all its hosts together.
	Link, Uplink, PodUplink float64
	// Spines splits each leaf's uplink into that many cables. Routes are static, by receiver,
	// so flows can collide on a cable even where the fabric is non-blocking.
	Spines int
	// Hashed has a hash of each connection's ends choose its cables. Each spine then has CoresPerSpine cables out of its pod.
	Hashed        bool
	CoresPerSpine int
	Routers       Routers
	// FlowNoise is the relative standard deviation of what a plain TCP flow lacks of its rate. Loss is the share of packets that all lose.
	FlowNoise, Loss float64
	BadCables       []BadCable
	LossyHosts      []LossyHost
	// Latency is that of two hosts on one leaf. Hop is added for each further switch on the path.
	Latency, Hop float64
	// HostOffset is the most that a host adds to the latency of all its pairs.
	HostOffset float64
	// LeafOffsets is what each host of the first leaves adds besides.
	LeafOffsets []float64
	// LatencyNoise, LoadNoise and Noise are the relative standard deviations of
	// a pair's latency, of a rate under load, and of any other timing.
	LatencyNoise, LoadNoise, Noise float64
	// Unfairness is the relative standard deviation of the shares that flows under load get of a full wire, as with TCP.
	Unfairness float64
	// Cores is the most that all flows carry together, as when hosts share a machine. Zero is no bound.
	Cores float64
	// SharedKernel makes the hosts take turns at small messages, which only costs time.
	SharedKernel bool
	SlowHosts    []SlowHost
	SlowPairs    []Pair
	// SlowPairShare is the share of Link that each of SlowPairs gives.
	SlowPairShare float64
}

// SlowHost sends at Out and receives at In times the usual rate. Zero means healthy.
type SlowHost struct {
	Host    int
	Out, In float64
}

// LossyHost loses these shares of the packets that it sends and receives.
type LossyHost struct {
	Host    int
	Out, In float64
}

// BadCable leads from a leaf to a spine or, with ToCore, from that spine to a core. Out and In are as in SlowHost, and Out is upwards.
type BadCable struct {
	Leaf, Spine, Core int
	ToCore            bool
	Out, In           float64
	LossOut, LossIn   float64
}

// Routers says how the switches answer a trace.
type Routers int

// The kinds of Routers.
const (
	Silent Routers = iota
	OneAddress
	// AddressPerPort answers with the address of the port that the packet came in at.
	AddressPerPort
)

// Pair is a directed pair of hosts, by their places in Hosts.
type Pair struct{ From, To int }

// InfiniBand is a non-blocking fabric of 200 Gbit/s, on which each switch adds latency.
func InfiniBand(seed uint64, leaves, hostsPerLeaf int) Config {
	return Config{
		Seed: seed, Leaves: slices.Repeat([]int{hostsPerLeaf}, leaves), Link: 24.5e9, Spines: max(1, hostsPerLeaf/4),
		Latency: 1.1e-6, Hop: 0.15e-6, HostOffset: 0.04e-6, LatencyNoise: 0.01, LoadNoise: 0.02, Noise: 0.004,
	}
}

// Shaped is racks of containers on one machine, with uplinks as fast as one link.
// Latency says nothing of the racks, and sharing is only roughly fair.
func Shaped(seed uint64, link float64, racks ...int) Config {
	return Config{
		Seed: seed, Leaves: racks, Link: link, Uplink: link, SharedKernel: true,
		Latency: 15e-6, HostOffset: 1e-6, LatencyNoise: 0.15, LoadNoise: 0.12, Noise: 0.004,
	}
}

// Fabric is a simulated network with the run measured on it so far.
type Fabric struct {
	// Hosts are the names, which say nothing of the wiring.
	Hosts []string
	// Run holds every record so far.
	Run *profile.Run
	// Rounds and Elapsed count the rounds so far and their simulated time.
	Rounds  int
	Elapsed time.Duration

	config     Config
	random     *rand.Rand
	conditions *profile.Conditions
	places     []place
	// capacity is by wire: one direction of one cable.
	capacity []float64
	loss     map[int]float64
	// flowRandom is apart, so that flows do not change the timings of a seed.
	flowRandom *rand.Rand
	slowPair   map[Pair]int
	cores      int
}

// New wires a fabric.
func New(config Config) *Fabric {
	f := &Fabric{
		Run:        &profile.Run{Header: profile.Header{Format: profile.Format}},
		config:     config,
		random:     rand.New(rand.NewPCG(config.Seed, 0xfab)),
		flowRandom: rand.New(rand.NewPCG(config.Seed, 0xf10)),
		conditions: &profile.Conditions{Transport: profile.MPI, Library: "simulated", RanksPerHost: 1},
	}
	f.wireUp()
	for i := range f.places {
		name := fmt.Sprintf("n%04d", i+1)
		f.Hosts = append(f.Hosts, name)
		f.Run.Header.Hosts = append(f.Run.Header.Hosts, profile.Host{Name: name})
	}
	return f
}

// Leaf returns the number of a host's leaf.
func (f *Fabric) Leaf(host int) int { return f.places[host].leaf }

// Leaves returns the true groups: each sorted, and in the order of their first hosts.
func (f *Fabric) Leaves() [][]string { return f.partition(func(p place) int { return p.leaf }) }

// Pods returns the true level above Leaves, in the same order.
func (f *Fabric) Pods() [][]string { return f.partition(func(p place) int { return p.pod }) }

func (f *Fabric) partition(key func(place) int) (groups [][]string) {
	index := map[int]int{}
	for host, p := range f.places {
		i, ok := index[key(p)]
		if !ok {
			i, index[key(p)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], f.Hosts[host])
	}
	return groups
}
