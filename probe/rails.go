package probe

import (
	"context"
	"slices"
	"strings"
	"sync"

	"ape/internal/lists"
	"ape/internal/netport"
	"ape/probe/internal/mpijob"
	"ape/probe/internal/parallel"
	"ape/probe/internal/plan"
	"ape/probe/internal/session"
	"ape/profile"
)

// coresPerRail is what a host needs for each rail that is measured at once: a rank, its agent, and the kernel's work both ways.
const coresPerRail = 4

// measureHostsAndRails makes one pass over the hosts as their library uses them unaided, and then over each rail with its ports alone.
func (p *linkProbe) measureHostsAndRails(ctx context.Context, pass plan.Pass) error {
	s, jobs := p.session, p.jobs
	// Which ports count is known only once the library has shown what it uses, but the time has to be shared out before.
	expected := len(jobs.Network.InterfaceRails())
	for _, h := range s.Live() {
		expected = max(expected, len(lists.Filter(h.Inventory.RDMA, func(p profile.RDMAPort) bool { return p.Active })))
	}
	spent, whole := shareSpent(s), networkShare(s.Options, pass)
	hostsShare := spent + (whole-spent)/float64(1+turnsOf(expected, lanesAllowed(s)))
	if err := p.measure(ctx, pass, hostsShare); err != nil || ctx.Err() != nil {
		return err
	}
	rails := railsInUse(s, jobs)
	if len(rails) < 2 {
		if expected >= 2 && s.Options.TimeLimit > 0 { // the time that was kept for them is free
			return p.measure(ctx, pass, whole)
		}
		return nil
	}
	jobs.Close(ctx)
	recorded := s.Log.Recorded().Rails
	for _, rail := range rails {
		if pass == plan.Passes(s.Options)[0] || !slices.ContainsFunc(recorded, func(r profile.Rail) bool { return r.Name == rail.Name }) {
			s.Log.Record(rail.Record(s.Hosts))
		}
	}
	if pass == plan.Suspects {
		rails = lists.Filter(rails, func(rail session.Rail) bool {
			on := s.OnRail(rail, s.FirstLane(), string(jobs.Transport))
			return plan.HasWork(on.PlanConfig(pass), plan.State{Run: on.Log.Recorded(), Left: plan.Unlimited})
		})
	}
	wanted := min(len(rails), lanesAllowed(s))
	if slices.ContainsFunc(rails, sharesCounters) {
		wanted = 1
	}
	lanes := openLanes(ctx, s, wanted)
	defer parallel.Each(lanes, session.Lane.Close)
	var others *sync.RWMutex
	if len(lanes) > 1 {
		others = new(sync.RWMutex)
	}
	turns := slices.Collect(slices.Chunk(rails, len(lanes)))
	for i, turn := range turns {
		share := hostsShare + (whole-hostsShare)*float64(i+1)/float64(len(turns))
		parallel.Each(lanes[:len(turn)], func(lane session.Lane) {
			rail := turn[lane.Number]
			on := s.OnRail(rail, lane, railTransport(rail, jobs.Transport))
			if err := measureRail(ctx, on, pass, share, others); err != nil && ctx.Err() == nil {
				on.Log.Notice(profile.SectionNetwork, "Not measured, because %v", err)
			}
		})
	}
	return nil
}

// sharesCounters reports whether a rail has the second port of a device, whose traffic cannot be told from the first one's.
func sharesCounters(rail session.Rail) bool {
	for _, port := range rail.Ports {
		if netport.Counted(port.Device) != port.Device {
			return true
		}
	}
	return false
}

// turnsOf is the number of times that the lanes are filled.
func turnsOf(rails, lanes int) int {
	if rails < 2 {
		return 0
	}
	return (rails + lanes - 1) / lanes
}

// railsInUse are those of RDMA devices if such a device carried the hosts' streams, and else those of interfaces.
func railsInUse(s *session.Session, jobs *mpijob.Runner) []session.Rail {
	run := s.Log.Recorded()
	for i := 0; jobs.Transport == profile.MPI && i < len(run.Timings); i++ {
		t := &run.Timings[i]
		if t.Conditions == nil || t.Conditions.FromPort == "" {
			continue
		}
		sender := s.Hosts[slices.IndexFunc(s.Hosts, func(h *session.Host) bool { return h.Name == t.From })]
		carriers := strings.Split(t.Conditions.FromPort, ",")
		// IP over InfiniBand moves the counters of both the interface and the RDMA device.
		if slices.ContainsFunc(sender.Inventory.Interfaces, func(p profile.Interface) bool { return slices.Contains(carriers, p.Name) }) {
			break
		}
		if used := slices.IndexFunc(sender.Inventory.RDMA, func(p profile.RDMAPort) bool { return slices.Contains(carriers, p.Device) }); used >= 0 {
			return jobs.Network.RDMARails(sender.Inventory.RDMA[used].LinkLayer)
		}
	}
	return jobs.Network.InterfaceRails()
}

// railTransport lets TCP stand in on an interface that MPI cannot be kept to. Nothing can stand in on an RDMA device.
func railTransport(rail session.Rail, hosts profile.Transport) string {
	for _, port := range rail.Ports {
		if hosts == profile.MPI && port.RDMA == nil {
			return "auto"
		}
	}
	return string(hosts)
}

// lanesAllowed is the number of rails that the host with the fewest cores can serve at once.
func lanesAllowed(s *session.Session) int {
	var lanes []int
	for _, sharing := range session.ByKernel(s.Live()) {
		lanes = append(lanes, max(1, sharing[0].Cores/len(sharing)/coresPerRail))
	}
	if len(lanes) == 0 {
		return 1
	}
	return slices.Min(lanes)
}

// openLanes makes do with fewer lanes if a host refuses another agent.
func openLanes(ctx context.Context, s *session.Session, wanted int) []session.Lane {
	lanes := []session.Lane{s.FirstLane()}
	for len(lanes) < wanted {
		lane, complete := s.OpenLane(ctx, len(lanes))
		if !complete {
			lane.Close()
			break
		}
		lanes = append(lanes, lane)
	}
	return lanes
}

// measureRail takes a rail's session, and the lock that it has in common with the rails measured at the same time, if any.
func measureRail(ctx context.Context, s *session.Session, pass plan.Pass, share float64, others *sync.RWMutex) error {
	if len(s.Live()) < 2 || ctx.Err() != nil {
		return nil
	}
	jobs, err := mpijob.NewRunner(ctx, s)
	if err != nil {
		return err
	}
	defer jobs.Close(ctx)
	p := newLinkProbe(s, jobs)
	p.otherRails = others
	return p.measure(ctx, pass, share)
}

// takeTurn waits until a round may run beside the other rails. Two ports may share a card or a PCIe switch,
// so a single stream, which is how a suspect is retested, has the hosts to itself.
func (p *linkProbe) takeTurn(alone bool) (done func()) {
	p.besideOtherRails = p.otherRails != nil && !alone
	switch {
	case p.otherRails == nil:
		return func() {}
	case alone:
		p.otherRails.Lock()
		return p.otherRails.Unlock
	}
	p.otherRails.RLock()
	return p.otherRails.RUnlock
}
