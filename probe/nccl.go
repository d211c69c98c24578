package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ape/gpu"
	"ape/internal/lists"
	"ape/probe/internal/parallel"
	"ape/probe/internal/plan"
	"ape/probe/internal/reach"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

// ranksPerStartup ranks add one timeout to the time that NCCL is expected to need to connect them.
const ranksPerStartup = 512

var ncclStages = map[profile.Scope]string{
	profile.ScopeHost: "Timing NCCL within hosts", profile.ScopePair: "Timing NCCL between pairs", profile.ScopeGroup: "Timing NCCL within groups",
	profile.ScopeAll: "Timing NCCL on all hosts", profile.ScopeSearch: "Narrowing down NCCL",
}

// ncclProbe runs communicators in the hosts' workers. The controller carries each one's id, so it needs no MPI.
type ncclProbe struct {
	session *session.Session
	// members are the hosts that take part, by name.
	members    map[string]*hostDevices
	interfaces map[string]worker.SocketInterfaces
}

func measureNCCL(ctx context.Context, s *session.Session, devices clusterDevices) error {
	p := &ncclProbe{session: s, members: map[string]*hostDevices{}, interfaces: map[string]worker.SocketInterfaces{}}
	hosts, why := hostsForNCCL(ctx, s, devices)
	// NCCL keeps threads and memory for as long as its process lives.
	defer p.endWorkers(ctx, hosts)
	if len(hosts) == 0 && ctx.Err() == nil {
		return skipNCCL(s, why)
	}
	for _, d := range hosts {
		p.members[d.host.Name] = d
	}
	if len(hosts) > 1 {
		p.chooseInterfaces(ctx)
	}
	for ctx.Err() == nil {
		connected := lists.Filter(connectedHosts(s), func(h *session.Host) bool { return p.members[h.Name] != nil })
		round, ok := plan.NextNCCL(s.Log.Recorded(), lists.Map(connected, func(h *session.Host) string { return h.Name }))
		if !ok {
			break
		}
		if timeLeft(s, deviceShare) <= 0 {
			s.Log.Record(profile.Notice{Section: profile.SectionNCCL, LeavesOpen: true, Message: "The time limit left out some or all of the NCCL probes."})
			break
		}
		number, advance := s.Log.NextRound(), s.Log.Stage(ncclStages[round.Scope], len(round.Sets), 0)
		parallel.Each(round.Sets, func(set []string) {
			p.run(ctx, profile.NCCL{Scope: round.Scope, Round: number}, lists.Map(set, func(name string) *hostDevices { return p.members[name] }))
			advance(1)
		})
	}
	return nil
}

// hostsForNCCL lists the hosts that have GPUs and the usual NCCL. If there are none, it says why.
func hostsForNCCL(ctx context.Context, s *session.Session, devices clusterDevices) (hosts []*hostDevices, why string) {
	hosts = lists.Filter(lists.Map(s.Live(), func(h *session.Host) *hostDevices { return devices[h] }), func(d *hostDevices) bool { return len(d.usable) > 0 })
	if len(hosts) == 0 {
		return nil, "no host has a free GPU that works"
	}
	found := parallel.Map(hosts, func(d *hostDevices) worker.FoundNCCL {
		reply, _ := d.work(ctx, wire.Pack(worker.FindNCCL{}))
		found := wire.ResultOf[worker.FoundNCCL](reply)
		return worker.FoundNCCL{Library: found.Library, WhyAbsent: cmp.Or(found.WhyAbsent, reply.Error)}
	})
	libraries := lists.GroupBy(lists.Filter(found, func(f worker.FoundNCCL) bool { return f.Library != "" }), func(f worker.FoundNCCL) string { return f.Library })
	if len(libraries) == 0 {
		return nil, found[0].WhyAbsent + "; put it on LD_LIBRARY_PATH, or activate a Python environment that has it with --setup"
	}
	usual := slices.MaxFunc(libraries, func(a, b []worker.FoundNCCL) int { return len(a) - len(b) })[0].Library
	var kept []*hostDevices
	for i, d := range hosts {
		if found[i].Library == usual {
			kept = append(kept, d)
		} else if d.host.Live() {
			s.Log.Record(profile.Notice{Section: profile.SectionNCCL, Host: d.host.Name, Transient: true, LeavesOpen: true,
				Message: fmt.Sprintf("NCCL was not tried on %s, which lacks the %s of the other hosts: %s", d.host.Name, usual, cmp.Or(found[i].WhyAbsent, "it has "+found[i].Library))})
		}
	}
	return withOwnGPUs(s, kept), ""
}

// withOwnGPUs leaves out a host that shows a GPU of an earlier one, as containers on one machine do.
func withOwnGPUs(s *session.Session, hosts []*hostDevices) (kept []*hostDevices) {
	owners := map[string]string{}
	for _, d := range hosts {
		if i := slices.IndexFunc(d.usable, func(g profile.GPU) bool { return owners[g.UUID] != "" }); i >= 0 {
			s.Log.Record(profile.Notice{Section: profile.SectionNCCL, Host: d.host.Name, Transient: true,
				Message: "NCCL leaves it out, because its GPUs are those of " + owners[d.usable[i].UUID] + ", and two ranks cannot share one."})
			continue
		}
		kept = append(kept, d)
		for _, g := range d.usable {
			owners[g.UUID] = d.host.Name
		}
	}
	return kept
}

// skipNCCL is an error only if NCCL was all that the user asked for. Asked for among others, it leaves the verdict open.
func skipNCCL(s *session.Session, why string) error {
	named := slices.Contains(s.Options.Probes, profile.SectionNCCL)
	s.Log.Record(profile.Notice{Section: profile.SectionNCCL, Quiet: !named, LeavesOpen: named, Message: "NCCL was not measured: " + why + "."})
	if slices.Equal(s.Options.Probes, []profile.Section{profile.SectionNCCL}) && len(s.Live()) > 0 {
		return errors.New("--probes nccl, but " + why)
	}
	return nil
}

// chooseInterfaces keeps NCCL's sockets off interfaces that lead nowhere, on which it would hang as MPI does.
func (p *ncclProbe) chooseInterfaces(ctx context.Context) {
	network, hosts := reach.Find(ctx, p.session), p.session.Live()
	if network.HasDeadEnds(hosts) {
		for _, h := range hosts {
			p.interfaces[h.Name] = worker.SocketInterfaces{Interfaces: network.Ports(h)}
		}
	}
}

// run records one communicator, unless a host or the whole run is lost meanwhile.
func (p *ncclProbe) run(ctx context.Context, record profile.NCCL, hosts []*hostDevices) {
	// Some releases of NCCL hang on hosts with different numbers of ranks.
	each := slices.Min(lists.Map(hosts, func(d *hostDevices) int { return len(d.usable) }))
	record.Hosts = lists.Map(hosts, func(d *hostDevices) profile.NCCLHost {
		return profile.NCCLHost{Name: d.host.Name, GPUs: lists.Map(d.usable[:each], func(g profile.GPU) int { return g.Index })}
	})
	if failure, failed := p.communicate(ctx, &record, hosts); failed {
		record.Cause, record.Error = cmp.Or(failure.Cause, profile.CauseStalled), failure.Error
		p.endWorkers(ctx, hosts)
	}
	if ctx.Err() == nil && !slices.ContainsFunc(hosts, func(d *hostDevices) bool { return !d.host.Live() }) {
		record.Time = time.Now()
		p.session.Log.Record(record)
	}
}

// communicate fills in the figures. It returns at the first failure, since the other hosts then wait for ever.
func (p *ncclProbe) communicate(ctx context.Context, record *profile.NCCL, hosts []*hostDevices) (failure wire.Reply, failed bool) {
	meeting, ok := hosts[0].work(ctx, wire.Pack(worker.NewNCCLID{SocketInterfaces: p.interfaces[hosts[0].host.Name]}))
	if !ok {
		return meeting, true
	}
	task := gpu.NCCLTask{
		ID: wire.ResultOf[[]byte](meeting), Hosts: slices.Clone(record.Hosts), Sizes: p.session.Options.Sizes,
		Startup: p.session.Timeout * time.Duration(1+record.Ranks()/ranksPerStartup),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failures := make(chan wire.Reply, len(hosts))
	results := parallel.Map(hosts, func(d *hostDevices) profile.NCCL {
		own := worker.TimeNCCL{SocketInterfaces: p.interfaces[d.host.Name], NCCLTask: task}
		own.Host, own.GPUs = slices.Index(hosts, d), d.usable[:len(task.Hosts[0].GPUs)]
		reply, ok := d.work(ctx, wire.Pack(own))
		if !ok {
			if !strings.HasPrefix(reply.Error, wire.WorkerHung) { // all hang together, so the first to say so means nothing
				reply.Error = fmt.Sprintf("on %s, %s", d.host.Name, reply.Error)
			}
			failures <- reply
			stop()
		}
		return wire.ResultOf[profile.NCCL](reply)
	})
	if len(failures) > 0 {
		return <-failures, true
	}
	record.Library, record.Timings, record.Links = results[0].Library, results[0].Timings, results[0].Links
	for i, result := range results {
		record.Hosts[i].Network = result.Hosts[i].Network
	}
	return failure, false
}

func (p *ncclProbe) endWorkers(ctx context.Context, hosts []*hostDevices) {
	parallel.Each(hosts, func(d *hostDevices) {
		_, _ = d.host.Agent.Call(ctx, wire.Order{EndWork: true}, nil)
		d.health.lapsed = true
		p.session.NoteLoss(d.host)
	})
}
