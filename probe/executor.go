package probe

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"ape/profile"
)

// executor runs plans. It keeps a job up, and starts another when that breaks or lacks a host.
type executor struct {
	*fleet
	network   *network
	transport profile.Transport
	job       *job
	// unexplained counts the jobs in a row that broke with nobody to blame.
	unexplained int
	advance     func(units int)

	memoryNotice sync.Once

	mu    sync.Mutex
	links linkHistory
}

// newExecutor chooses the transport and finds the network.
func newExecutor(ctx context.Context, f *fleet) (*executor, error) {
	transport, err := chooseTransport(f)
	if err != nil {
		return nil, err
	}
	return &executor{fleet: f, network: findNetwork(ctx, f), transport: transport, links: newLinkHistory()}, nil
}

// run measures each step of a plan, except those that a failure rules out.
func (x *executor) run(ctx context.Context, stage string, plan []round) error {
	total := 0
	for _, r := range plan {
		total += len(r) * x.unitsPerStep()
	}
	x.advance = nil
	for len(plan) > 0 && ctx.Err() == nil {
		var later []round
		for _, r := range plan {
			if err := x.ensureJob(ctx, r); err != nil || ctx.Err() != nil {
				return err
			}
			if x.advance == nil {
				x.advance = x.stage(stage, total)
			}
			left, err := x.runRound(ctx, r)
			if err != nil {
				return err
			}
			x.advance((len(r) - len(left)) * x.unitsPerStep())
			if len(left) > 0 {
				later = append(later, left)
			}
		}
		// What is left needs another set of hosts, or was cut short by another step's failure.
		if plan = later; len(plan) > 0 && !slices.ContainsFunc(plan[0], x.covers) {
			x.closeJob(ctx)
		}
	}
	return nil
}

// unitsPerStep is about the number of timings in a sweep, so that progress shows within one.
func (x *executor) unitsPerStep() int { return cmp.Or(len(x.Options.Sizes), 36) + 2 }

func (x *executor) possible(s step) bool {
	from, to := x.hosts[s.from], x.hosts[s.to]
	return !from.failed.Load() && !to.failed.Load() && x.network.cut(from, to) == "" && !x.links.failed[link{s.from, s.to}]
}

func (x *executor) covers(s step) bool {
	return x.job != nil && x.job.members[x.hosts[s.from]] != nil && x.job.members[x.hosts[s.to]] != nil
}

// ensureJob starts a job for the first possible step of a round, unless one is up.
func (x *executor) ensureJob(ctx context.Context, r round) error {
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
func (x *executor) company(s step) []*host {
	if x.transport == profile.TCP {
		return x.live()
	}
	company := slices.Compact([]*host{x.hosts[s.from], x.hosts[s.to]})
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
func (x *executor) runRound(ctx context.Context, r round) (left round, err error) {
	var now round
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
	number := x.nextRound()
	finished := make([]bool, len(now))
	var group sync.WaitGroup
	for i, s := range now {
		group.Go(func() { finished[i] = x.sweep(x.job, s, number) })
	}
	group.Wait()
	var unfinished round
	for i, s := range now {
		if !finished[i] {
			unfinished = append(unfinished, s)
		}
	}
	if x.job.healthy.Err() != nil {
		return append(left, unfinished...), x.blameBreak(ctx, unfinished)
	}
	x.unexplained = 0
	return left, nil
}
