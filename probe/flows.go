package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ape/internal/lists"
	"ape/probe/internal/parallel"
	"ape/probe/internal/plan"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/profile"
)

// runFlows runs a stage of flows. The agents do that themselves, so it needs no job and is the same under every transport.
func (p *linkProbe) runFlows(ctx context.Context, stage plan.Stage) {
	advance, began := p.session.Log.Stage(stage.Name, len(stage.Flows), stage.After), time.Now()
	for i, round := range stage.Flows {
		if ctx.Err() != nil {
			return
		}
		if stage.Limit > 0 && time.Since(began) > stage.Limit {
			p.noteLeftOut(stage, len(stage.Flows)-i)
			return
		}
		// Other rails share the hosts' cores and buses, which must not pass for a narrow cable.
		done := p.takeTurn(slices.ContainsFunc(round, func(f plan.Flow) bool { return f.Pattern == profile.Fill || f.Pattern == profile.Bulk && f.Retest }))
		p.runFlowRound(ctx, round, stage)
		done()
		advance(1)
	}
}

// runFlowRound has no record for a flow that fails. Its hosts can reach each other, so its path may be dead, and a notice says so.
func (p *linkProbe) runFlowRound(ctx context.Context, round []plan.Flow, stage plan.Stage) {
	s, number := p.session, 1
	if earlier := s.Log.Recorded().Flows; len(earlier) > 0 {
		number = earlier[len(earlier)-1].Round + 1
	}
	round = lists.Filter(round, func(f plan.Flow) bool {
		return p.possible(plan.Step{From: f.From, To: f.To}) && p.flowPort(s.Hosts[f.From]) != "" && p.flowPort(s.Hosts[f.To]) != ""
	})
	bySender := parallel.Map(lists.GroupBy(round, func(f plan.Flow) int { return f.From }), func(flows []plan.Flow) (records []profile.Flow) {
		from, orders := s.Hosts[flows[0].From], lists.Map(flows, p.flowOrder)
		reply, _ := from.Agent.Call(ctx, wire.Order{Flows: orders}, nil)
		s.NoteLoss(from)
		for i, result := range wire.ResultOf[[]wire.Flowed](reply) {
			f, to := flows[i], s.Hosts[flows[i].To]
			if !orders[i].Trace && f.DestinationPort == to.ReachPort {
				result.Traced, result.Via = f.Traced, f.Via
			}
			if result.Error != "" && stage.Needed && ctx.Err() == nil {
				s.Log.NoticeOnce("failed flow", profile.Notice{Section: profile.SectionNetwork, LeavesOpen: true,
					Message: fmt.Sprintf("%s: a connection from %s to %s failed, so its path was not tested: %s.", stage.Name, from.Name, to.Name, result.Error)})
			}
			if result.Error == "" {
				records = append(records, profile.Flow{
					Pattern: f.Pattern, From: from.Name, To: to.Name, FromPort: p.flowPort(from), ToPort: p.flowPort(to),
					SourcePort: result.SourcePort, DestinationPort: to.ReachPort, Traced: result.Traced, Via: result.Via,
					Sent: result.Sent, Lost: result.Lost, BytesPerSecond: result.BytesPerSecond, Retest: f.Retest, Round: number, Time: time.Now(),
				})
			}
		}
		return records
	})
	for _, record := range slices.Concat(bySender...) {
		if ctx.Err() == nil {
			s.Log.Record(record)
		}
	}
}

func (p *linkProbe) flowOrder(f plan.Flow) wire.Flow {
	from, to := p.session.Hosts[f.From], p.session.Hosts[f.To]
	// Routers seldom answer much, so a path is traced once. After a resume the agents listen on other ports, and it is another path.
	trace := f.Trace || f.Traced && f.DestinationPort != to.ReachPort
	return wire.Flow{
		Index: to.Index, Address: p.jobs.Network.Route(from, to), Port: to.ReachPort,
		Source: p.jobs.Network.Source(from), SourcePort: f.SourcePort,
		Trace: trace, Duration: f.Duration, Settle: f.Settle, Packets: f.Packets, Rate: f.Rate,
	}
}

// flowPort is the interface that a host's flows take. It is empty if that is not on the network that the run measures,
// since the racks and faults of a management network say nothing of the fast one.
func (p *linkProbe) flowPort(h *session.Host) string {
	ports := p.jobs.Network.Ports(h)
	switch {
	case h.Port != nil:
		return h.Port.Interface
	case len(ports) == 0:
		return ""
	case p.jobs.Transport == profile.TCP:
		return ports[0]
	}
	sets, _ := dataPorts(p.session, h)
	forData := slices.ContainsFunc(sets, func(set []string) bool { return slices.Contains(set, ports[0]) })
	infiniBand := lists.Filter(h.Inventory.RDMA, func(port profile.RDMAPort) bool { return port.Active && port.LinkLayer == "InfiniBand" })
	if !forData || len(infiniBand) > 0 && !slices.ContainsFunc(infiniBand, func(port profile.RDMAPort) bool { return port.Interface == ports[0] }) {
		return ""
	}
	return ports[0]
}
