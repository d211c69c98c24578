package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ape/probe/internal/mpijob"
	"ape/probe/internal/session"
	"ape/profile"
)

// trainer runs the training benchmark on one set of hosts after another.
type trainer struct {
	session  *session.Session
	settings profile.Training
	discover func(context.Context) ([]profile.Host, error)
	// unlisted holds the hosts that the latest discovery did not list.
	unlisted map[string]bool
	onGPUs   bool
	// gpus holds the free GPUs of each host that has been asked.
	gpus map[*session.Host][]profile.GPU
	// alone is the time of a batch on one device. It is zero until the first layout has measured it.
	alone time.Duration
	// done counts the iterations so far.
	done int
}

var errHostsChanged = errors.New("the hosts have changed")

func runTraining(ctx context.Context, s *session.Session, discover func(context.Context) ([]profile.Host, error)) error {
	t := &trainer{session: s, settings: *s.Options.Training, discover: discover, gpus: map[*session.Host][]profile.GPU{}}
	for {
		jobs, err := mpijob.NewRunner(ctx, s)
		if err != nil {
			return err
		}
		t.findGPUs(ctx)
		for err == nil && ctx.Err() == nil && t.done < t.settings.Iterations {
			err = t.runLayout(ctx, jobs)
		}
		if !errors.Is(err, errHostsChanged) || ctx.Err() != nil {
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
	fresh := slices.DeleteFunc(t.session.Live(), func(h *session.Host) bool { _, asked := t.gpus[h]; return asked })
	devices := findDevices(ctx, t.session, fresh)
	for _, h := range fresh {
		devices[h].chooseGPUs()
		t.gpus[h] = devices[h].usable
		t.onGPUs = t.onGPUs || first && len(devices[h].found.GPUs) > 0
	}
	for _, h := range fresh {
		if t.onGPUs && len(t.gpus[h]) < h.Slots {
			t.session.FailHost(h, profile.CauseDevice, fmt.Sprintf("it needs a free GPU for each slot (slots: %d, free GPUs: %d)\n"+
				"hint: list fewer slots, or give --no-cuda or --busy-gpus", h.Slots, len(t.gpus[h])))
		}
	}
}

// layout gives each host its ranks, and leaves out a last rank that would hold half a model with no partner.
func (t *trainer) layout() (hosts []*session.Host, ranks mpijob.RanksOn, err error) {
	hosts, ranks = slices.DeleteFunc(connectedHosts(t.session), func(h *session.Host) bool { return t.unlisted[h.Name] }), mpijob.RanksOn{}
	total := 0
	for _, h := range hosts {
		ranks[h] = max(h.Slots, 1)
		total += ranks[h]
	}
	if total%t.settings.ModelParallel != 0 {
		total--
		ranks[hosts[len(hosts)-1]]--
		hosts = slices.DeleteFunc(hosts, func(h *session.Host) bool { return ranks[h] == 0 })
	}
	switch missing := slices.DeleteFunc(slices.Clone(t.session.Hosts), func(h *session.Host) bool { return ranks[h] > 0 }); {
	case t.settings.MinRanks == 0 && len(missing) > 0:
		err = fmt.Errorf("the training stopped, because %s cannot take part\nhint: with --min-np it goes on with the hosts that can", session.Names(missing))
	case total < max(t.settings.MinRanks, 1):
		err = fmt.Errorf("the training stopped, because the number of ranks is %d and --min-np is %d", total, t.settings.MinRanks)
	}
	return hosts, ranks, err
}

// runLayout trains on the hosts that there are. It returns nil if it is done, or if another try can do without a host that failed.
func (t *trainer) runLayout(ctx context.Context, jobs *mpijob.Runner) error {
	hosts, ranksOn, err := t.layout()
	if err != nil {
		return err
	}
	defer jobs.Close(ctx)
	if err := jobs.Start(ctx, hosts, ranksOn); err != nil || jobs.Job == nil || len(jobs.Job.Hosts) < len(hosts) {
		return err
	}
	ranks := &trainingRanks{trainer: t, job: jobs.Job, ranksOn: ranksOn}
	ranks.warmUp()
	for jobs.Job.Healthy() {
		ranks.iterate()
		if t.done == t.settings.Iterations {
			return nil
		}
		if jobs.Job.Healthy() && t.rediscover(ctx) {
			return errHostsChanged
		}
	}
	if err := jobs.ExplainJoint(ctx); err != nil {
		return fmt.Errorf("the training broke: %w", err)
	}
	return nil
}

// rediscover starts agents on the hosts that are newly listed, and reports whether the hosts to use have changed.
// A host that has failed is not tried again, and one that is known keeps its slots.
func (t *trainer) rediscover(ctx context.Context) (changed bool) {
	if t.discover == nil {
		return false
	}
	s := t.session
	listed, err := t.discover(ctx)
	if err != nil {
		s.Log.NoticeOnce("discovery", profile.Notice{Section: profile.SectionTraining,
			Message: "The hosts stay as they are, because their discovery failed: " + err.Error()})
		return false
	}
	known, unlisted := len(s.Hosts), map[string]bool{}
	for _, h := range s.Hosts {
		unlisted[h.Name] = true
	}
	// Until the listed hosts are taken out of it, unlisted holds all that are known.
	if fresh := slices.DeleteFunc(slices.Clone(listed), func(h profile.Host) bool { return unlisted[h.Name] }); len(fresh) > 0 {
		s.Connect(ctx, fresh)
	}
	for _, h := range listed {
		delete(unlisted, h.Name)
	}
	changed = slices.ContainsFunc(s.Live(), func(h *session.Host) bool { return h.Index >= known || unlisted[h.Name] != t.unlisted[h.Name] })
	t.unlisted = unlisted
	return changed
}
