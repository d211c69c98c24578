package plan

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/internal/testing/property"
	"ape/model"
	"ape/profile"
)

type ncclFault string

const (
	noFault      ncclFault = "healthy"
	slowWithin   ncclFault = "slow within a host"
	slowOutward  ncclFault = "slow to other hosts"
	slowGPU      ncclFault = "one GPU slow to other hosts"
	slowAtScale  ncclFault = "slow only among four hosts or more"
	failsAlone   ncclFault = "fails within a host"
	failsInPair  ncclFault = "fails with any other host"
	failsAtSize  ncclFault = "fails only among four hosts or more"
	slowRack     ncclFault = "slow uplink"
	deadRack     ncclFault = "dead uplink"
	deadLink     ncclFault = "fails between two hosts"
	slowPath     ncclFault = "slow between two hosts"
	slowAllToAll ncclFault = "slow only in an all-to-all"
	failsInMost  ncclFault = "fails only among most hosts"
	hangsAtSize  ncclFault = "large sets hang at random"
	randomHangs  ncclFault = "hangs at random"
)

var ncclFaults = []ncclFault{noFault, slowWithin, slowOutward, slowGPU, slowAtScale, failsAlone, failsInPair, failsAtSize, slowRack, deadRack, deadLink,
	slowPath, slowAllToAll, failsInMost, randomHangs, hangsAtSize}

// ncclTrial is a GPU cluster drawn by lot, with one fault.
type ncclTrial struct {
	random *rand.Rand
	run    *profile.Run
	hosts  []string
	rackOf map[string]int
	gpus   int
	// Rates are in bytes per second. collisions is the most that a set across racks loses on its paths.
	local, remote, noise, collisions float64
	fault                            ncclFault
	culprit, partner                 string
	gpu                              int
	direction                        model.Direction
	share                            float64
	rounds                           int
	// after, if set, may alter each record.
	after func(*profile.NCCL)
}

func drawNCCLTrial(seed uint64, fault ncclFault, mostRacks int) *ncclTrial {
	random := rand.New(rand.NewPCG(seed, 14))
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	racks := lists.Map(make([]int, 1+random.IntN(mostRacks)), func(int) int { return 3 + random.IntN(7) })
	switch fault {
	case slowRack, deadRack:
		racks = append(racks, 3, 4)
	case failsInMost:
		racks = []int{4 + random.IntN(8*mostRacks)}
	case slowAtScale, failsAtSize: // it takes a good set of that size to compare with
		racks = []int{8 + random.IntN(8*mostRacks)}
	}
	config := fabric.InfiniBand(seed, 1, 8)
	config.Leaves = racks
	s := simulate(config)
	t := &ncclTrial{
		random: random, run: s.Run, hosts: s.Hosts, rackOf: map[string]int{}, gpus: []int{2, 4, 8}[random.IntN(3)], fault: fault,
		local: between(200e9, 450e9), remote: between(10e9, 45e9), noise: between(0.002, 0.02), collisions: between(0, 0.3), share: between(0.2, 0.75),
		direction: []model.Direction{model.Out, model.In, model.Both}[random.IntN(3)],
	}
	for rack, hosts := range s.Leaves() {
		for _, name := range hosts {
			t.rackOf[name] = rack
		}
	}
	// A third of the healthy clusters have NCCL as their only probe, so that their racks are unknown.
	if fault == noFault && random.IntN(3) == 0 {
		t.run.Header.Options.Probes = []profile.Section{profile.SectionNCCL}
		t.run.Add(profile.End{})
	} else {
		s.run()
	}
	at := random.IntN(len(t.hosts))
	t.culprit, t.gpu = t.hosts[at], random.IntN(t.gpus)
	rack := s.Leaves()[t.rackOf[t.culprit]]
	t.partner = rack[(slices.Index(rack, t.culprit)+1)%len(rack)]
	for _, name := range t.hosts {
		for i := range t.gpus {
			t.run.Add(profile.GPU{Host: name, Index: i, Name: "H100", NearestPort: fmt.Sprint("mlx5_", i)})
		}
	}
	return t
}

func (t *ncclTrial) measure() *model.Model {
	for {
		round, ok := NextNCCL(t.run, t.hosts)
		if !ok {
			return model.Build(t.run)
		}
		t.rounds++
		for _, set := range round.Sets {
			record := t.communicator(set, round)
			if t.after != nil {
				t.after(&record)
			}
			t.run.Add(record)
		}
	}
}

func (t *ncclTrial) communicator(set []string, round NCCLRound) profile.NCCL {
	n := profile.NCCL{Scope: round.Scope, Round: 1e6 + t.rounds, Library: "NCCL 2.28.9"}
	places := make([]int, t.gpus)
	for i := range places {
		places[i] = i
	}
	n.Hosts = lists.Map(set, func(name string) profile.NCCLHost { return profile.NCCLHost{Name: name, GPUs: places, Network: "IB"} })
	size, has := len(set), slices.Contains(set, t.culprit)
	across := slices.ContainsFunc(set, func(name string) bool { return t.rackOf[name] != t.rackOf[set[0]] })
	uplink := across && slices.ContainsFunc(set, func(name string) bool { return t.rackOf[name] == t.rackOf[t.culprit] })
	strikes := map[ncclFault]bool{
		slowWithin: has, slowOutward: has && size > 1, slowGPU: has && size > 1, slowAtScale: has && size >= 4, slowRack: uplink,
		failsAlone: has, failsInPair: has && size > 1, failsAtSize: has && size >= 4, deadRack: uplink, deadLink: has && slices.Contains(set, t.partner),
		slowPath: has && slices.Contains(set, t.partner), failsInMost: has && size > (len(t.hosts)+1)/2, randomHangs: t.random.IntN(8) == 0,
		hangsAtSize: float64(size)*(0.85+0.3*t.random.Float64()) > max(3, float64(len(t.hosts))/2),
	}[t.fault]
	if strikes && !strings.Contains(string(t.fault), "slow") {
		n.Cause, n.Error = profile.CauseStalled, "it hung"
		return n
	}
	path, share := 1.0, 1.0
	if across {
		path -= t.collisions * t.random.Float64()
	}
	if across && len(round.Sets) > 1 {
		path *= 1 - t.collisions*t.random.Float64()
	}
	if strikes {
		share = t.share
	}
	bus := t.local * share
	if size > 1 { // two hosts beat the ring's bound with a tree
		bus = min(t.local, t.remote*float64(t.gpus)*(1+0.6/float64(size))) * path * share
	}
	ranks := float64(n.Ranks())
	timed := func(seconds float64) profile.Stats {
		return profile.Stats{Median: seconds * (1 + t.noise*math.Abs(t.random.NormFloat64()))}
	}
	for _, bytes := range []int64{16, 1 << 30} {
		n.Timings = append(n.Timings, profile.NCCLTiming{Operation: profile.Allreduce, Bytes: bytes, Stats: timed(10e-6*math.Sqrt(ranks) + 2*(ranks-1)/ranks*float64(bytes)/bus)})
		allToAll := n.Timings[len(n.Timings)-1]
		if allToAll.Operation = profile.AllToAll; t.fault == slowAllToAll && has && size > 1 && bytes > 16 {
			allToAll.Median *= 5
		}
		n.Timings = append(n.Timings, allToAll)
		for i := 0; i < 2*t.gpus && size == 2; i++ {
			from, to, rate := endpoint.OfGPU(set[i%2], i/2), endpoint.OfGPU(set[1-i%2], i/2), t.remote*path
			ownWay := from.Host == t.culprit && t.direction != model.In || to.Host == t.culprit && t.direction != model.Out
			if t.fault == slowGPU && from.Index == t.gpu && ownWay || t.fault == slowOutward || t.fault == slowRack {
				rate *= share
			}
			n.Links = append(n.Links, profile.NCCLLink{From: from.String(), To: to.String(), Bytes: bytes, Stats: timed(8e-6 + float64(bytes)/rate)})
		}
	}
	return n
}

// judge says what is wrong with the verdict, if anything. A fault between hosts must drain nobody.
func (t *ncclTrial) judge(m *model.Model) (wrong string, drainsHealthy bool) {
	problems, drained := problemsOf(m), m.Verdict().BadHosts
	want, own := map[ncclFault]model.Kind{
		slowWithin: model.SlowNCCL, slowOutward: model.SlowNCCL, slowAtScale: model.SlowNCCL, slowGPU: model.SlowGPUNetwork,
		failsAlone: model.FailedNCCL, failsInPair: model.FailedNCCL, failsAtSize: model.FailedNCCL,
		slowAllToAll: model.SlowNCCL, failsInMost: model.FailedNCCL,
	}[t.fault]
	drainsHealthy = slices.ContainsFunc(drained, func(name string) bool { return !own || name != t.culprit })
	right := !drainsHealthy
	switch {
	case own:
		right = right && len(problems) == 1 && problems[0].Kind == want && len(drained) == 1
		if right && t.fault == slowGPU {
			f := problems[0]
			right = f.Device == fmt.Sprint("gpu", t.gpu) && f.Direction == t.direction && strings.Contains(f.Message, fmt.Sprint("mlx5_", t.gpu))
		}
	case t.fault == noFault:
		right = right && len(problems) == 0
	case t.fault == randomHangs, t.fault == hangsAtSize:
		right = right && (len(problems) > 0) == t.run.HasFailures()
	case t.fault != slowRack && t.fault != slowPath: // which are the network probe's to find
		right = right && len(problems) == 1 && problems[0].Kind == model.FailedNCCL && problems[0].Severity == model.Problem
	}
	if right {
		return "", false
	}
	return fmt.Sprintf("%s on %s of %d hosts, %d rounds: drains %v; %q", t.fault, t.culprit, len(t.hosts), t.rounds, drained,
		lists.Map(problems, func(f model.Finding) string { return f.Message })), drainsHealthy
}

func TestEachFaultOfNCCLIsNamedAlone(t *testing.T) {
	t.Parallel()
	for i, fault := range ncclFaults {
		trial := drawNCCLTrial(uint64(i), fault, 2)
		if wrong, _ := trial.judge(trial.measure()); wrong != "" {
			t.Errorf("seed %d: %s", i, wrong)
		}
	}
}

func TestNCCLCoversHostsPairsGroupsAndAll(t *testing.T) {
	t.Parallel()
	trial := drawNCCLTrial(1, slowRack, 1)
	trial.share, trial.collisions = 1, 0
	m, scopes := trial.measure(), map[profile.Scope]int{}
	for _, c := range m.NCCL.Collectives {
		if c.Operation == profile.Allreduce {
			scopes[c.Scope]++
		}
	}
	if n := len(trial.hosts); scopes[profile.ScopeHost] != n || scopes[profile.ScopePair] <= n || scopes[profile.ScopeGroup] != 3 || scopes[profile.ScopeAll] != 1 {
		t.Errorf("%v on %d hosts", scopes, n)
	}
	bases := map[model.Basis]int{}
	for _, to := range trial.hosts[1:] {
		p, err := m.PredictDirect(trial.hosts[0]+"/gpu1", to+"/gpu1", 1<<30)
		if bases[p.Basis]++; err != nil || math.Abs(p.Seconds*trial.remote/(1<<30)-1) > 0.1 {
			t.Errorf("to %s: %+v, %v", to, p, err)
		}
	}
	if bases[model.Measured] != 3 || bases[model.Estimated] != len(trial.hosts)-4 {
		t.Errorf("bases %v", bases)
	}
}

func TestNCCLOnOddClusters(t *testing.T) {
	t.Parallel()
	slowIf := func(slow func(n *profile.NCCL, h profile.NCCLHost) bool) func(*profile.NCCL) {
		return func(n *profile.NCCL) {
			if slices.ContainsFunc(n.Hosts, func(h profile.NCCLHost) bool { return slow(n, h) }) {
				for i := 2; i < len(n.Timings); i++ {
					n.Timings[i].Median *= 3
				}
			}
		}
	}
	slowOutward := func(hosts ...string) func(*profile.NCCL) {
		return slowIf(func(n *profile.NCCL, h profile.NCCLHost) bool {
			return len(n.Hosts) > 1 && slices.Contains(hosts, h.Name)
		})
	}
	slowSecond := slowIf(func(_ *profile.NCCL, h profile.NCCLHost) bool { return h.Name == "b" })
	secondOnSockets := func(n *profile.NCCL) {
		if i := slices.IndexFunc(n.Hosts, func(h profile.NCCLHost) bool { return h.Name == "b" }); i >= 0 && len(n.Hosts) > 1 {
			n.Cause = profile.CauseStalled
		} else if i >= 0 {
			n.Hosts[i].Network = "Socket"
		}
	}
	rdma := profile.Inventory{Host: "b", RDMA: []profile.RDMAPort{{Device: "mlx5_0", Port: 1, Active: true, LinkLayer: "InfiniBand"}}}
	for name, test := range map[string]struct {
		records profile.Records
		after   func(*profile.NCCL)
		want    model.Outcome
		drains  string
	}{
		"every second host is slow":   {nil, slowOutward("a", "c", "e"), model.Fail, "a c e"},
		"neighbours are slow":         {nil, slowOutward("a", "b", "c", "d"), model.Fail, "a b c d"},
		"a host is slow":              {nil, slowSecond, model.Fail, "b"},
		"its GPU has another job":     {profile.Records{profile.GPU{Host: "b", Name: "H100", Busy: "in use"}}, slowSecond, model.Pass, ""},
		"it has no bridges":           {profile.Records{profile.GPUHealth{Host: "b", Moment: profile.MomentBefore, GPUState: profile.GPUState{NVLinks: new(12)}}}, slowSecond, model.Pass, ""},
		"a host has no RDMA":          {nil, secondOnSockets, model.Pass, ""},
		"a host does not use it":      {profile.Records{rdma}, secondOnSockets, model.Fail, "b"},
		"NCCL starts nowhere":         {nil, func(n *profile.NCCL) { n.Cause = profile.CauseDevice }, model.Fail, ""},
		"the sizes tell only latency": {nil, func(n *profile.NCCL) { n.Timings, n.Links = n.Timings[:2], nil }, model.Inconclusive, ""},
	} {
		trial := &ncclTrial{random: rand.New(rand.NewPCG(1, 2)), hosts: strings.Fields("a b c d e f"), gpus: 2, local: 400e9, remote: 40e9, after: test.after}
		trial.run = &profile.Run{Header: profile.Header{Options: profile.Options{Probes: []profile.Section{profile.SectionNCCL}}}, End: &profile.End{}}
		for _, host := range trial.hosts {
			trial.run.Header.Hosts = append(trial.run.Header.Hosts, profile.Host{Name: host})
			trial.run.Add(profile.Inventory{Host: host})
			trial.run.Add(profile.GPU{Host: host, Name: "H100"})
		}
		for _, record := range test.records {
			trial.run.Add(record)
		}
		if v := trial.measure().Verdict(); v.Outcome != test.want || strings.Join(v.BadHosts, " ") != test.drains {
			t.Errorf("%s: %+v", name, v)
		}
	}
}

func BenchmarkScorecardNCCL(b *testing.B) {
	const each = 20
	seed, right, rounds := property.Seed(b), map[ncclFault]int{}, 0
	for i, fault := range slices.Repeat(ncclFaults, each) {
		trial := drawNCCLTrial(seed+uint64(i), fault, 4)
		switch wrong, drainsHealthy := trial.judge(trial.measure()); {
		case drainsHealthy:
			b.Errorf("seed %d: %s", seed+uint64(i), wrong)
		case wrong != "":
			b.Logf("seed %d: %s", seed+uint64(i), wrong)
		default:
			right[fault]++
		}
		rounds = max(rounds, trial.rounds)
	}
	for _, fault := range slices.Sorted(maps.Keys(right)) {
		b.Logf("%s: %d of %d right", fault, right[fault], each)
	}
	b.ReportMetric(float64(rounds), "rounds-at-most")
	if slices.ContainsFunc(ncclFaults, func(fault ncclFault) bool { return right[fault] < each*9/10 }) {
		b.Error("under 90% of some fault's trials are right")
	}
}
