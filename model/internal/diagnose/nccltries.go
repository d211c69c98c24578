package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/culprit"
	"ape/model/internal/series"
	"ape/profile"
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
