package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/bus"
	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/culprit"
	"ape/profile"
)

// ncclTries is what the communicators of a run show, each way of looking at them being a case of its own.
type ncclTries struct {
	// records are those on live hosts.
	records []communicator
	// failures has a try for each record.
	failures *culprit.Case
	// gpus has the GPUs of live hosts by their endpoints.
	gpus map[string]*GPU
	// collectives is on their speed. lanes has one case for the GPUs at each place of their hosts.
	collectives speedCase
	lanes       []speedCase
}

type communicator struct {
	*profile.NCCL
	hosts   []int
	crowded bool
	// hardware has each host's class and model of GPU, and fitting adds which GPUs take part and their NVLinks.
	hardware, fitting []string
}

// speedCase has a figure for each try.
type speedCase struct {
	*culprit.Case
	figures []figure
}

func (e *evidence) weighNCCL() (n ncclTries) {
	inRound, nvlinks := map[int]int{}, map[string]int{}
	for _, r := range e.NCCL {
		inRound[r.Round]++
	}
	for _, h := range e.GPUHealth {
		if name := endpoint.OfGPU(h.Host, h.Index).String(); h.NVLinks != nil {
			nvlinks[name] = max(nvlinks[name], *h.NVLinks)
		}
	}
	n.gpus = map[string]*GPU{}
	for _, g := range e.liveGPUs() {
		n.gpus[g.Endpoint()] = g
	}
	grouped := len(e.Tree.Levels) > 0 && len(e.Tree.Levels[0]) > 1
	var failures []culprit.Try
	var timed []communicator
	for i := range e.NCCL {
		c, idle := communicator{NCCL: &e.NCCL[i]}, true
		for _, member := range c.Hosts {
			h, live := e.liveHost(member.Name)
			if !live {
				break
			}
			names := lists.Map(member.GPUs, func(index int) string { return endpoint.OfGPU(member.Name, index).String() })
			hardware := fmt.Sprint(e.class[h], n.gpu(names[0]).Name)
			c.hosts, c.hardware = append(c.hosts, h), append(c.hardware, hardware)
			c.fitting = append(c.fitting, fmt.Sprint(hardware, member.GPUs, lists.Map(names, func(name string) int { return nvlinks[name] })))
			idle = idle && e.isJudged(h) && !slices.ContainsFunc(names, func(name string) bool { return n.gpu(name).Busy != "" })
		}
		if len(c.hosts) < len(c.Hosts) {
			continue
		}
		// Where groups are known, sets within one share no link.
		c.crowded = inRound[c.Round] > 1 && len(c.hosts) > 1 && (!grouped || e.widest(c.hosts) > 0)
		n.records, failures = append(n.records, c), append(failures, culprit.Try{Hosts: c.hosts, Bad: c.Cause != ""})
		if idle && c.Cause == "" && c.Ranks() > 1 {
			timed = append(timed, c)
		}
	}
	n.failures, n.collectives, n.lanes = culprit.Weigh(failures, e.distance), e.weighCollectives(timed), e.weighLinks(timed, n.ownPorts())
	return n
}

// gpu gives at least the name of a GPU that the run does not describe.
func (n *ncclTries) gpu(name string) *GPU {
	if g := n.gpus[name]; g != nil {
		return g
	}
	at := endpoint.Parse(name)
	return &GPU{GPU: profile.GPU{Host: at.Host, Index: at.Index}}
}

// ownPorts reports whether each GPU has a nearest port that is no other's.
func (n *ncclTries) ownPorts() bool {
	ports := map[[2]string]bool{}
	for _, g := range n.gpus {
		if g.NearestPort != "" {
			ports[[2]string{g.Host, g.NearestPort}] = true
		}
	}
	return len(ports) > 0 && len(ports) == len(n.gpus)
}

func (e *evidence) widest(hosts []int) int { return culprit.Distance(e.distance).Widest(hosts) }

// shapeOf is equal for communicators whose hosts are alike in some way, and equally far apart.
func (e *evidence) shapeOf(c communicator, ways []string) string {
	hosts := map[string]int{}
	for _, way := range ways {
		hosts[way]++
	}
	return fmt.Sprint(hosts, e.widest(c.hosts), c.Library)
}

// weighCollectives has a try for each communicator. Its figure is the allreduce's, unless only another operation is slow.
func (e *evidence) weighCollectives(timed []communicator) (c speedCase) {
	var sweeps []*sweep
	for _, comm := range timed {
		shape := e.shapeOf(comm, comm.fitting)
		for _, timings := range lists.GroupBy(comm.Timings, func(t profile.NCCLTiming) profile.Operation { return t.Operation }) {
			s := &sweep{communicator: comm, operation: timings[0].Operation, shape: shape, seconds: map[int64]float64{}}
			s.factor = bus.Factor(s.operation, comm.Ranks())
			for _, t := range timings {
				s.seconds[t.Bytes] = t.Median
			}
			sweeps = append(sweeps, s)
		}
	}
	slowOthers := map[*profile.NCCL]figure{}
	for _, same := range lists.GroupBy(sweeps, func(s *sweep) profile.Operation { return s.operation }) {
		for _, f := range e.compareSweeps(same) {
			// The others leave the rings and rails, and so take paths that are drawn by lot.
			if f.operation == profile.Allreduce {
				c.figures = append(c.figures, f)
			} else if f.lacks(max(f.tolerance, collisionLoss)) {
				slowOthers[f.NCCL] = f
			}
		}
	}
	pairs := lists.Map(lists.Filter(c.figures, func(f figure) bool { return len(f.hosts) == 2 }), func(f figure) float64 { return f.measured })
	var tries []culprit.Try
	for i := range c.figures {
		f := &c.figures[i]
		if f.expected == 0 && len(f.hosts) > 2 && narrowUplinks(e) == nil {
			f.expected, f.tolerance, f.ofHalves = c.slowerHalf(f), collapseLoss, true
		}
		if other, ok := slowOthers[f.NCCL]; ok && !f.slow() {
			*f = other
		}
		try := f.try()
		// A healthy cluster is slower as a whole than in pairs too, so that is only a reason to look at its halves.
		// So is a loss that its paths could account for.
		if try.Unjudged && len(f.hosts) > 2 && f.Scope != profile.ScopeSearch && len(pairs) > 0 {
			try.Bad = f.measured < (1-e.tolerance())*healthySpeed(pairs)
		} else if !try.Bad && len(f.hosts) > 2 && !f.ofHalves && f.lacks(e.tolerance()) {
			try.Bad, try.Unjudged = true, true
		}
		tries = append(tries, try)
	}
	c.Case = culprit.Weigh(tries, e.distance)
	return c
}

// slowerHalf is the bus bandwidth of the slower half of a set, at the set's size of message, or zero if a half was not timed.
func (c speedCase) slowerHalf(whole *figure) float64 {
	return slices.Min(lists.Map(culprit.Halves(whole.hosts), func(half []int) (rate float64) {
		for _, f := range c.figures {
			same := len(f.hosts) == len(half) && !slices.ContainsFunc(f.hosts, func(h int) bool { return !slices.Contains(half, h) })
			if seconds := f.seconds[whole.bytes]; same && seconds > 0 {
				rate = max(rate, f.factor*float64(whole.bytes)/seconds)
			}
		}
		return rate
	}))
}

func (f figure) try() culprit.Try {
	return culprit.Try{Hosts: f.hosts, Bad: f.slow(), Marginal: f.lacks(f.tolerance / 2), Crowded: f.crowded, Unjudged: f.expected == 0}
}

// weighLinks has a try for each two GPUs, which is bad if either direction is. Its figure is the worse one.
func (e *evidence) weighLinks(timed []communicator, ownPorts bool) []speedCase {
	pairs := lists.Filter(timed, func(c communicator) bool { return len(c.hosts) == 2 })
	// GPUs may lie nearer to the ports or further off, so each is compared with those at its place on other
	// hosts. Two hosts have no others, and their GPUs are compared if each has a port of its own.
	anyPlace := ownPorts && len(lists.GroupBy(pairs, func(c communicator) int { return c.hosts[0] + c.hosts[1] })) == 1
	var sweeps []*sweep
	for _, c := range pairs {
		for _, links := range lists.GroupBy(c.Links, func(l profile.NCCLLink) [2]string { return [2]string{l.From, l.To} }) {
			s := &sweep{communicator: c, shape: e.shapeOf(c, c.hardware), seconds: map[int64]float64{}, factor: 1, from: endpoint.Parse(links[0].From), to: endpoint.Parse(links[0].To)}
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
