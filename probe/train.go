package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ape/profile"
)

// trainer runs the training benchmark on one set of hosts after another.
type trainer struct {
	*executor
	settings profile.Training
	// wanted holds the hosts that the user lists now.
	wanted map[*host]bool
	onGPUs bool
	// gpus holds the free GPUs of each host that has been asked.
	gpus map[*host][]profile.GPU
	// alone is the time of a batch on one device. It is zero until the first layout has measured it.
	alone time.Duration
	done  int
}

var errHostsChanged = errors.New("the hosts have changed")

func (f *fleet) train(ctx context.Context) error {
	t := &trainer{settings: *f.Options.Training, wanted: map[*host]bool{}, gpus: map[*host][]profile.GPU{}}
	for _, h := range f.hosts {
		t.wanted[h] = true
	}
	for err := errHostsChanged; ; {
		if errors.Is(err, errHostsChanged) {
			if t.executor, err = newExecutor(ctx, f); err != nil {
				return err
			}
			t.findGPUs(ctx)
		}
		err = t.runLayout(ctx)
		if t.closeJob(ctx); ctx.Err() != nil || t.done == t.settings.Iterations || err != nil && !errors.Is(err, errHostsChanged) {
			return err
		}
	}
}

// findGPUs asks the hosts that are new. The first of them decide between GPUs and CPUs.
func (t *trainer) findGPUs(ctx context.Context) {
	first := len(t.gpus) == 0
	if t.settings.NoCUDA || !first && !t.onGPUs {
		return
	}
	fresh := slices.DeleteFunc(t.live(), func(h *host) bool { _, asked := t.gpus[h]; return asked })
	t.listGPUs(ctx, fresh)
	for _, h := range fresh {
		t.gpus[h] = t.freeGPUs(h).usable
		t.onGPUs = t.onGPUs || first && len(h.gpuList.GPUs) > 0
	}
	for _, h := range fresh {
		if t.onGPUs && len(t.gpus[h]) < h.Slots {
			t.failHost(h, profile.CauseDevice, fmt.Sprintf("its slots outnumber its free GPUs, %d to %d\n"+
				"hint: list fewer slots, or give --no-cuda or --busy-gpus", h.Slots, len(t.gpus[h])))
		}
	}
}

// layout deals the ranks to the hosts, and leaves out a last one that would have no other half.
func (t *trainer) layout() (hosts []*host, ranks map[*host]int, err error) {
	hosts, ranks = slices.DeleteFunc(t.clique(), func(h *host) bool { return !t.wanted[h] }), map[*host]int{}
	total := 0
	for _, h := range hosts {
		ranks[h] = max(h.Slots, 1)
		total += ranks[h]
	}
	if total%t.settings.ModelParallel != 0 {
		last := hosts[len(hosts)-1]
		if total, ranks[last] = total-1, ranks[last]-1; ranks[last] == 0 {
			hosts = hosts[:len(hosts)-1]
		}
	}
	switch missing := slices.DeleteFunc(slices.Clone(t.hosts), func(h *host) bool { return ranks[h] > 0 }); {
	case t.settings.MinRanks == 0 && len(missing) > 0:
		err = fmt.Errorf("the training stopped, because %s cannot take part\nhint: with --min-np it goes on with the hosts that can", names(missing))
	case total < max(t.settings.MinRanks, 1):
		err = fmt.Errorf("the training stopped, because the number of ranks is %d and --min-np is %d", total, t.settings.MinRanks)
	}
	return hosts, ranks, err
}

// runLayout trains on the hosts that there are. It returns nil if it is done, or if another try can do without a host that failed.
func (t *trainer) runLayout(ctx context.Context) error {
	hosts, ranks, err := t.layout()
	if err != nil {
		return err
	}
	t.ranksOn = ranks
	if err := t.startAmong(ctx, hosts); err != nil || t.job == nil || len(t.job.hosts) < len(hosts) {
		return err
	}
	crew := t.newCrew(hosts)
	for crew.warmUp(); t.job.healthy.Err() == nil; {
		if crew.iterate(); t.done == t.settings.Iterations {
			return nil
		}
		if t.job.healthy.Err() == nil && t.rediscover(ctx) {
			return errHostsChanged
		}
	}
	if unexplained := t.blameRanks(ctx); unexplained != nil {
		return fmt.Errorf("the training broke: %w", unexplained)
	}
	return nil
}

// rediscover starts agents on the hosts that are newly listed, and reports whether the hosts to use have changed.
// A host that has failed is not tried again, and one that is known keeps its slots.
func (t *trainer) rediscover(ctx context.Context) (changed bool) {
	if t.Discover == nil {
		return false
	}
	listed, err := t.Discover(ctx)
	if err != nil {
		t.noticeOnce(profile.SectionTraining, "discovery", "The hosts stay as they are, because their discovery failed: %v", err)
		return false
	}
	wanted := map[*host]bool{}
	var fresh []*host
	for _, entry := range listed {
		if t.named[entry.Name] == nil {
			fresh = append(fresh, t.add(entry))
		}
		wanted[t.named[entry.Name]] = true
	}
	if len(fresh) > 0 {
		t.start(ctx, fresh)
	}
	changed = slices.ContainsFunc(t.live(), func(h *host) bool { return wanted[h] != t.wanted[h] })
	t.wanted = wanted
	return changed
}
