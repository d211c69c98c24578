package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/stats"
	"ape/model/internal/culprit"
	"ape/model/internal/series"
	"ape/profile"
)

const (
	// bandwidthBound is how many times the latency a size must take for its time to tell a bandwidth.
	bandwidthBound = 4
	// collisionLoss is what a healthy flow between groups loses if the hash puts another on its cable.
	collisionLoss = 0.5
	// Three quarters of the hosts differ from one set to the next by more than the lower quartile, and hardly any by spreadFactor times that.
	spreadFactor = 6
)

// ncclTries is what the communicators of a run show, each way of looking at them being a case of its own.
type ncclTries struct {
	// records are those on live hosts.
	records []communicator
	// failures has a try for each record.
	failures *culprit.Case
	// allreduce is on its speed. lanes has one case for the GPUs at each place of their hosts.
	allreduce speedCase
	lanes     []speedCase
}

type communicator struct {
	*profile.NCCL
	hosts   []int
	crowded bool
}

// speedCase has a figure for each try.
type speedCase struct {
	*culprit.Case
	figures []figure
}

// sweep is the seconds of one kind of work by size.
type sweep struct {
	communicator
	// shape is equal for sweeps that should be equally fast.
	shape   string
	seconds map[int64]float64
	// factor turns bytes over seconds into the rate that people know.
	factor float64
	// from and to are the GPUs of a link.
	from, to endpoint.Endpoint
}

// figure is a sweep's rate at one size, against that of similar sweeps. Expected is zero if there are none.
type figure struct {
	*sweep
	bytes              int64
	measured, expected float64
	// tolerance is the share of that which it may lack.
	tolerance float64
	// bothWays is set for a link that is slow in the other direction too.
	bothWays bool
}

func (e *evidence) weighNCCL() (n ncclTries) {
	inRound := map[int]int{}
	for _, r := range e.NCCL {
		inRound[r.Round]++
	}
	grouped := len(e.Tree.Levels) > 0 && len(e.Tree.Levels[0]) > 1
	var failures []culprit.Try
	for i := range e.NCCL {
		c := communicator{NCCL: &e.NCCL[i]}
		for _, member := range c.Hosts {
			if h, ok := e.liveHost(member.Name); ok {
				c.hosts = append(c.hosts, h)
			}
		}
		if len(c.hosts) == len(c.Hosts) {
			// Where groups are known, sets within one share no link.
			c.crowded = inRound[c.Round] > 1 && len(c.hosts) > 1 && (!grouped || e.widest(c.hosts) > 0)
			n.records, failures = append(n.records, c), append(failures, culprit.Try{Hosts: c.hosts, Bad: c.Cause != ""})
		}
	}
	n.failures = culprit.Weigh(failures, e.distance)
	timed := lists.Filter(n.records, func(c communicator) bool {
		return c.Cause == "" && c.Ranks() > 1 && !slices.ContainsFunc(c.hosts, func(h int) bool { return !e.isJudged(h) })
	})
	gpus := map[string]*GPU{}
	for _, g := range e.liveGPUs() {
		gpus[g.Endpoint()] = g
	}
	n.allreduce, n.lanes = e.weighAllreduces(timed, gpus), e.weighLinks(timed, gpus)
	return n
}

func (e *evidence) widest(hosts []int) int { return culprit.Distance(e.distance).Widest(hosts) }

// shapeOf is equal for communicators of similar hosts with the same GPUs, equally far apart.
func (e *evidence) shapeOf(c communicator, gpus map[string]*GPU) string {
	members := map[string]int{}
	for i, member := range c.Hosts {
		g := cmp.Or(gpus[endpoint.OfGPU(member.Name, member.GPUs[0]).String()], &GPU{})
		members[fmt.Sprint(e.class[c.hosts[i]], g.Name, member.GPUs)]++
	}
	return fmt.Sprint(members, e.widest(c.hosts), c.Library)
}

func (e *evidence) weighAllreduces(timed []communicator, gpus map[string]*GPU) speedCase {
	figures := e.compareSweeps(lists.Map(timed, func(c communicator) *sweep {
		s := &sweep{communicator: c, shape: e.shapeOf(c, gpus), seconds: map[int64]float64{}, factor: series.BusFactor(profile.Allreduce, c.Ranks())}
		for _, t := range c.Timings {
			if t.Operation == profile.Allreduce {
				s.seconds[t.Bytes] = t.Median
			}
		}
		return s
	}))
	var pairs []float64
	for _, f := range figures {
		if len(f.hosts) == 2 {
			pairs = append(pairs, f.measured)
		}
	}
	return speedCase{figures: figures, Case: culprit.Weigh(lists.Map(figures, func(f figure) culprit.Try {
		try := f.try()
		// A healthy cluster is slower as a whole than in pairs too, so that is only a reason to look at its halves.
		// So is a loss that its paths could account for.
		if try.Unjudged && len(f.hosts) > 2 && f.Scope != profile.ScopeSearch && len(pairs) > 0 {
			try.Bad = f.measured < (1-e.tolerance())*healthySpeed(pairs)
		} else if !try.Bad && len(f.hosts) > 2 && f.lacks(e.tolerance()) {
			try.Bad, try.Unjudged = true, true
		}
		return try
	}), e.distance)}
}

func (f figure) lacks(share float64) bool { return f.measured < (1-share)*f.expected }
func (f figure) slow() bool               { return f.lacks(f.tolerance) }

func (f figure) try() culprit.Try {
	return culprit.Try{Hosts: f.hosts, Bad: f.slow(), Marginal: f.lacks(f.tolerance / 2), Crowded: f.crowded, Unjudged: f.expected == 0}
}

// weighLinks has a try for each two GPUs, which is bad if either direction is. Its figure is the worse one.
func (e *evidence) weighLinks(timed []communicator, gpus map[string]*GPU) []speedCase {
	pairs := lists.Filter(timed, func(c communicator) bool { return len(c.hosts) == 2 })
	// GPUs may lie nearer to the ports or further off, so each is compared with those at its place on other
	// hosts. Two hosts have no others, and their GPUs are compared if each has a port of its own.
	ports := map[[2]string]bool{}
	for _, g := range gpus {
		if g.NearestPort != "" {
			ports[[2]string{g.Host, g.NearestPort}] = true
		}
	}
	anyPlace := len(ports) == len(gpus) && len(lists.GroupBy(pairs, func(c communicator) int { return c.hosts[0] + c.hosts[1] })) == 1
	var sweeps []*sweep
	for _, c := range pairs {
		for _, links := range lists.GroupBy(c.Links, func(l profile.NCCLLink) [2]string { return [2]string{l.From, l.To} }) {
			s := &sweep{communicator: c, shape: e.shapeOf(c, gpus), seconds: map[int64]float64{}, factor: 1, from: endpoint.Parse(links[0].From), to: endpoint.Parse(links[0].To)}
			if !anyPlace {
				s.shape += fmt.Sprint(s.from.Index, s.to.Index)
			}
			for _, l := range links {
				s.seconds[l.Bytes] = l.Median
			}
			sweeps = append(sweeps, s)
		}
	}
	lane := func(f figure) [2]int { return [2]int{min(f.from.Index, f.to.Index), max(f.from.Index, f.to.Index)} }
	return lists.Map(lists.GroupBy(e.compareSweeps(sweeps), lane), func(figures []figure) (c speedCase) {
		for _, bothWays := range lists.GroupBy(figures, func(f figure) *profile.NCCL { return f.NCCL }) {
			worse := slices.MinFunc(bothWays, func(a, b figure) int { return cmp.Compare(a.measured*b.expected, b.measured*a.expected) })
			worse.bothWays = !slices.ContainsFunc(bothWays, func(f figure) bool { return !f.slow() })
			c.figures = append(c.figures, worse)
		}
		c.Case = culprit.Weigh(lists.Map(c.figures, figure.try), e.distance)
		return c
	})
}

// compareSweeps judges each sweep at the largest size that a similar one reached too. A slow one stops at a smaller size.
func (e *evidence) compareSweeps(sweeps []*sweep) (figures []figure) {
	for _, similar := range lists.GroupBy(lists.Filter(sweeps, func(s *sweep) bool { return len(s.seconds) > 0 }), func(s *sweep) string { return s.shape }) {
		usual := e.usualSpeeds(similar)
		for _, s := range similar {
			sizes := slices.Sorted(maps.Keys(s.seconds))
			f, least := figure{sweep: s, bytes: sizes[len(sizes)-1]}, sizes[0]
			if shared := lists.Filter(sizes, func(size int64) bool { return usual[size].speed > 0 }); len(shared) > 1 && shared[0] == least {
				size := shared[len(shared)-1]
				if max(s.seconds[size]/s.seconds[least], usual[least].speed/usual[size].speed) >= bandwidthBound {
					f.bytes, f.expected, f.tolerance = size, s.factor*float64(size)*usual[size].speed, usual[size].tolerance
				}
			}
			f.measured = s.factor * float64(f.bytes) / s.seconds[f.bytes]
			figures = append(figures, f)
		}
	}
	return figures
}

// usualSpeed is in calls per second.
type usualSpeed struct{ speed, tolerance float64 }

// usualSpeeds goes by each host's best, since one slow host slows many sweeps. It leaves out a size that only one set of ends reached.
func (e *evidence) usualSpeeds(similar []*sweep) map[int64]usualSpeed {
	type member struct {
		host  int
		gpu   string
		sends bool
	}
	speeds, ends := map[int64]map[member][]float64{}, map[int64]map[string]bool{}
	for _, s := range similar {
		name := fmt.Sprint(slices.Sorted(slices.Values(s.hosts)), s.from, s.to)
		for size, seconds := range s.seconds {
			if speeds[size] == nil {
				speeds[size], ends[size] = map[member][]float64{}, map[string]bool{}
			}
			ends[size][name] = true
			for _, h := range s.hosts {
				m := member{h, s.from.Device, s.from.Host == e.Series.Names[h]}
				speeds[size][m] = append(speeds[size][m], 1/seconds)
			}
		}
	}
	usual := map[int64]usualSpeed{}
	for size, byMember := range speeds {
		if len(ends[size]) < 2 {
			continue
		}
		all := slices.Collect(maps.Values(byMember))
		speed, tolerance := gpuMargin.expect(lists.Map(all, slices.Max))
		usual[size] = usualSpeed{speed, max(cmp.Or(e.Criteria.Tolerance, tolerance), e.pathLoss(similar[0].hosts, all))}
	}
	return usual
}

// pathLoss is what a healthy set may lose to the paths that it happens to get. Hosts that seem one group may lie behind
// several switches too. That shows in how each host's speed varies with its partners.
func (e *evidence) pathLoss(hosts []int, speedsByHost [][]float64) float64 {
	repeated := lists.Filter(speedsByHost, func(speeds []float64) bool { return len(speeds) > 1 })
	switch {
	case e.widest(hosts) > 0:
		return collisionLoss
	case len(hosts) == 1 || len(repeated) < leastSample:
		return 0
	}
	spreads := lists.Map(repeated, func(speeds []float64) float64 { return 1 - slices.Min(speeds)/slices.Max(speeds) })
	return min(spreadFactor*stats.Quantile(spreads, 0.25), collisionLoss)
}

// NCCLSearch is what the search for a host that spoils NCCL still needs.
type NCCLSearch struct {
	// Next are sets of hosts to try at the same time.
	Next [][]string
	// Failing are the hosts on which, or between which, NCCL keeps failing.
	Failing []string
}

func (e *evidence) searchNCCL() (search NCCLSearch) {
	failing := slices.Collect(maps.Keys(e.nccl.failures.Culprits))
	fit := func(h int) bool { return e.nccl.failures.Culprits[h] == nil && e.Series.Hosts[h].Busy == "" }
	for _, s := range e.nccl.failures.Open() {
		failing = append(failing, s.Hosts...)
	}
	names := func(hosts []int) []string { return e.about(Hosts, hosts...).Hosts }
	search.Failing = names(failing)
	// Sets that may fail, and single hosts, do not disturb each other. A set that may be slow runs alone.
	next := e.nccl.failures.Next(fit)
	var slow [][]int
	for _, c := range append([]speedCase{e.nccl.allreduce}, e.nccl.lanes...) {
		slow = append(slow, c.Next(func(h int) bool { return fit(h) && !slices.Contains(failing, h) })...)
	}
	if next = append(next, lists.Filter(slow, func(set []int) bool { return len(set) == 1 })...); len(next) == 0 {
		next = slow[:min(len(slow), 1)]
	}
	taken := map[int]bool{}
	for _, set := range next {
		if !slices.ContainsFunc(set, func(h int) bool { return taken[h] }) {
			search.Next = append(search.Next, names(set))
			for _, h := range set {
				taken[h] = true
			}
		}
	}
	return search
}

// expect gives the speed of a healthy part among some, and the loss that a healthy one will not reach.
func (m margin) expect(speeds []float64) (speed, tolerance float64) {
	speed = healthySpeed(speeds)
	if healthy, _ := slices.BinarySearch(speeds, (1-m.most)*speed); len(speeds) >= leastSample {
		return speed, m.within(speeds[healthy:])
	}
	return speed, m.least
}
