package probe

import (
	"context"
	"slices"
	"sync"
	"time"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

// executor runs plans. It keeps a job up, and starts another when that breaks or lacks a host.
type executor struct {
	*fleet
	network   *network
	transport profile.Transport
	job       *job
	// ranksOn, if set, replaces the usual number of ranks on each host.
	ranksOn map[*host]int
	// unexplained counts the jobs in a row that broke with nobody to blame.
	unexplained int
	// startedAgain is set once a failed start has been put down to chance.
	startedAgain bool
	pace         loadPace
	// advance reports progress on the stage that is running.
	advance func(units int)

	mu    sync.Mutex
	links linkHistory
}

// unitsPerStep is about the number of timings in a sweep, so that progress shows within one.
const unitsPerStep = 38

// newExecutor chooses the transport and finds the network.
func newExecutor(ctx context.Context, f *fleet) (*executor, error) {
	transport, err := chooseTransport(f)
	if err != nil {
		return nil, err
	}
	x := &executor{fleet: f, network: findNetwork(ctx, f), transport: transport, pace: firstPace, links: newLinkHistory()}
	x.links.measured = f.earlier.link != nil
	return x, nil
}

// run measures each step of a stage, except those that a failure rules out.
func (x *executor) run(ctx context.Context, stage plan.Stage) error {
	rounds, total := stage.Rounds, 0
	for _, r := range rounds {
		total += len(r) * unitsPerStep
	}
	x.network.tryUntried(ctx, rounds)
	x.advance = nil
	var began time.Time
	for len(rounds) > 0 && ctx.Err() == nil {
		var later []plan.Round
		for i, r := range rounds {
			if stage.Limit > 0 && x.advance != nil && time.Since(began) > stage.Limit {
				x.noteCut(stage, len(later)+len(rounds)-i)
				return nil
			}
			if err := x.ensureJob(ctx, r); err != nil || ctx.Err() != nil {
				return err
			}
			if x.advance == nil {
				x.advance, began = x.stage(stage.Name, total), time.Now()
			}
			left, err := x.runRound(ctx, r)
			if err != nil {
				return err
			}
			x.advance((len(r) - len(left)) * unitsPerStep)
			if len(left) > 0 {
				later = append(later, left)
			}
		}
		// What is left needs another set of hosts, or was cut short by another step's failure.
		if rounds = later; len(rounds) > 0 && !slices.ContainsFunc(rounds[0], x.covers) {
			x.closeJob(ctx)
		}
	}
	return nil
}

func (x *executor) possible(s plan.Step) bool {
	from, to := x.hosts[s.From], x.hosts[s.To]
	return !from.failed.Load() && !to.failed.Load() && x.network.cut(from, to) == "" && !x.links.failed[link{s.From, s.To}]
}

func (x *executor) covers(s plan.Step) bool {
	return x.job != nil && x.job.members[x.hosts[s.From]] != nil && x.job.members[x.hosts[s.To]] != nil
}

// ensureJob starts a job for the first possible step of a round, unless one is up.
func (x *executor) ensureJob(ctx context.Context, r plan.Round) error {
	for x.job == nil && ctx.Err() == nil {
		first := slices.IndexFunc(r, x.possible)
		if first < 0 {
			return nil
		}
		if err := x.startAmong(ctx, x.company(r[first])); err != nil {
			return err
		}
	}
	return nil
}

// company is the hosts for a job that can run s. Under MPI all of them must reach each other.
func (x *executor) company(s plan.Step) []*host {
	if x.transport == profile.TCP {
		return x.live()
	}
	company := slices.Compact([]*host{x.hosts[s.From], x.hosts[s.To]})
	for _, h := range x.live() {
		if !slices.ContainsFunc(company, func(other *host) bool { return other == h || x.network.cut(other, h) != "" }) {
			company = append(company, h)
		}
	}
	return company
}

func (x *executor) closeJob(ctx context.Context) {
	if x.job != nil {
		x.job.close(ctx)
		x.job = nil
	}
}

// runRound runs the steps that the job covers, and returns those that are still to do.
func (x *executor) runRound(ctx context.Context, r plan.Round) (left plan.Round, err error) {
	var now plan.Round
	for _, s := range r {
		switch {
		case !x.possible(s):
		case x.covers(s):
			now = append(now, s)
		default:
			left = append(left, s)
		}
	}
	if len(now) == 0 {
		return left, nil
	}
	var unfinished plan.Round
	if now[0].Kind == plan.Load {
		unfinished = x.load(now)
	} else {
		unfinished = x.sweepAll(now)
	}
	if x.job.healthy.Err() != nil {
		return append(left, unfinished...), x.blameBreak(ctx)
	}
	x.unexplained = 0
	return left, nil
}

// conditions describes the ranks of a step.
func (x *executor) conditions(s plan.Step) *profile.Conditions {
	leader, follower := x.job.rank(x.hosts[s.From], 0), x.job.rank(x.hosts[s.To], followerSlot(s))
	return &profile.Conditions{
		Transport: x.transport, Library: leader.Library, RanksPerHost: followerSlot(s) + 1,
		FromCores: leader.Cores, ToCores: follower.Cores, Memory: profile.Pageable, DataType: "byte",
	}
}

// ends tells the two ranks of a step how to find each other. label is new for each connection.
func (x *executor) ends(s plan.Step, label int, polite bool) (sender, receiver wire.Peer) {
	from, to := x.hosts[s.From], x.hosts[s.To]
	follower := x.job.rank(to, followerSlot(s))
	sender = wire.Peer{Rank: x.job.rank(from, 0).Rank, Step: uint64(label), Polite: polite}
	receiver = sender
	receiver.Rank, receiver.Index, receiver.Address, receiver.Port = follower.Rank, to.index, x.network.route(from, to), follower.Port
	return sender, receiver
}

// followerSlot gives the rank that follows in a step. Slot 0 leads.
func followerSlot(s plan.Step) int {
	if s.From == s.To {
		return 1
	}
	return 0
}
