package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ape/internal/train"
	"ape/probe/internal/mpijob"
	"ape/probe/internal/rank"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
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
	t := &trainer{session: s, settings: *s.Options.Training, discover: discover, gpus: map[*session.Host][]profile.GPU{}, done: len(s.Log.Recorded().Iterations)}
	for {
		jobs, err := mpijob.NewRunner(ctx, s)
		if err != nil {
			return err
		}
		t.findGPUs(ctx)
		if t.settings.NCCL && !t.onGPUs && ctx.Err() == nil {
			return errors.New("--nccl needs GPUs, and no host has one\nhint: `ape doctor` says why; without --nccl the CPUs train over MPI")
		}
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
	if t.settings.NCCL && jobs.Network.HasDeadEnds(hosts) {
		ranks.interfaces, _ = jobs.Network.JobPorts(hosts)
	}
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
		leaveOutBusyHosts(ctx, s, 0)
	}
	for _, h := range listed {
		delete(unlisted, h.Name)
	}
	changed = slices.ContainsFunc(s.Live(), func(h *session.Host) bool { return h.Index >= known || unlisted[h.Name] != t.unlisted[h.Name] })
	t.unlisted = unlisted
	return changed
}

const (
	// firstTrial is the share of a batch that ends well within a timeout on any cluster.
	firstTrial = 1.0 / (maxGrowth * maxGrowth * maxGrowth)
	// A sixteenth of a batch that takes longEnoughTrial predicts the whole well enough.
	longEnoughTrial = 300 * time.Millisecond
	// aloneTime is about how long one device is timed alone, if a batch takes no longer.
	aloneTime = time.Second
)

// trainingRanks is the ranks of one training job, in order.
type trainingRanks struct {
	trainer *trainer
	job     *mpijob.Job
	ranksOn mpijob.RanksOn
	// interfaces are those that NCCL is kept to, where some lead nowhere or the user has chosen.
	interfaces map[*session.Host][]string
	// batch is the time that a batch is expected to take.
	batch time.Duration
}

// tasks gives each rank the same arguments, in the order of the ranks.
func (r *trainingRanks) tasks(args wire.Payload) (tasks []*mpijob.Task) {
	for _, h := range r.job.Hosts {
		for slot := range r.ranksOn[h] {
			tasks = append(tasks, &mpijob.Task{Host: h, Slot: slot, Args: args})
		}
	}
	return tasks
}

// prepare readies each rank's device, and says what they compute and communicate with.
func (r *trainingRanks) prepare() profile.Layout {
	t, tasks, onKernel := r.trainer, r.tasks(wire.Payload{}), map[string]int{}
	for _, task := range tasks {
		onKernel[task.Host.Kernel()]++
	}
	passNotices := func(reply wire.Reply) {
		for _, notice := range wire.RecordsOf[profile.Notice](reply) {
			notice.Section, notice.Host = profile.SectionTraining, ""
			t.session.Log.NoticeOnce("training library", notice)
		}
	}
	work := train.WorkOf(t.settings, t.onGPUs)
	for i, task := range tasks {
		order := rank.PrepareTraining{
			Rank: i, Ranks: len(tasks), Parts: t.settings.ModelParallel, Work: work, RanksOnKernel: onKernel[task.Host.Kernel()],
			NCCL: t.settings.NCCL, Interfaces: r.interfaces[task.Host],
		}
		if t.onGPUs {
			order.GPU = &t.gpus[task.Host][task.Slot]
		}
		task.Args, task.OnReply = wire.Pack(order), passNotices
	}
	r.job.Do(t.session.Timeout, tasks...)
	layout := profile.Layout{GPUs: t.onGPUs, NCCL: t.settings.NCCL, Compute: tasks[0].Reply.Output, Library: r.job.Rank(r.job.Hosts[0], 0).Library}
	if layout.NCCL {
		// No rank joins before all are ready, or one that lacks NCCL would leave the others waiting.
		tasks = r.tasks(tasks[0].Reply.Result)
		r.job.Do(t.session.Timeout*time.Duration(1+len(tasks)/ranksPerStartup), tasks...)
		joined := wire.ResultOf[rank.JoinedNCCL](tasks[0].Reply)
		if layout.Library = joined.Library; len(r.job.Hosts) > 1 {
			layout.Network = joined.Network
		}
	}
	return layout
}

// time runs batches, and returns the slowest rank's time and the most that a copy of the model spent computing.
func (r *trainingRanks) time(order rank.Batches) (result rank.Trained) {
	tasks := r.tasks(wire.Pack(order))
	if order.Alone {
		tasks = tasks[:1]
	}
	if !r.job.Do(time.Duration(order.Share*float64(order.Count)*float64(r.batch)), tasks...) {
		return result
	}
	var computed time.Duration
	for i, task := range tasks {
		if i%r.trainer.settings.ModelParallel == 0 {
			computed = 0
		}
		trained := wire.ResultOf[rank.Trained](task.Reply)
		computed += trained.Computed
		result.Took, result.Computed = max(result.Took, trained.Took), max(result.Computed, computed)
	}
	return result
}

// warmUp readies the ranks, learns how long a batch takes from ever larger parts of one, and records the layout.
// Only the first layout gets all the warm-up batches.
func (r *trainingRanks) warmUp() {
	t := r.trainer
	advance := t.session.Log.Stage("Timing a first batch", 1, 0)
	layout := r.prepare()
	layout.FirstIteration = t.done
	for _, h := range r.job.Hosts {
		layout.Hosts = append(layout.Hosts, profile.Host{Name: h.Name, Slots: r.ranksOn[h]})
	}
	r.time(rank.Batches{Count: 1, Share: firstTrial}) // MPI connects at the first message
	for share, took := firstTrial, time.Duration(0); share <= 1 && (took < longEnoughTrial || share <= 1.0/maxGrowth); share *= maxGrowth {
		took = r.time(rank.Batches{Count: 1, Share: share}).Took
		r.batch = time.Duration(float64(took) / share)
	}
	warmup := min(t.settings.WarmupBatches, 1)
	if t.alone == 0 {
		count := int(min(max(aloneTime/max(r.batch, 1), 1), time.Duration(t.settings.BatchesPerIteration)))
		t.alone = r.time(rank.Batches{Count: count, Share: 1, Alone: true}).Took / time.Duration(count)
		warmup = t.settings.WarmupBatches
	}
	advance(1)
	if !r.job.Healthy() {
		return
	}
	batches := warmup + (t.settings.Iterations-t.done)*t.settings.BatchesPerIteration
	layout.Time, layout.AloneSeconds, layout.ExpectedSeconds = time.Now(), t.alone.Seconds(), float64(batches)*r.batch.Seconds()
	t.session.Log.Record(layout)
	if warmup > 0 {
		r.time(rank.Batches{Count: warmup, Share: 1})
	}
}

func (r *trainingRanks) iterate() {
	t, count := r.trainer, r.trainer.settings.BatchesPerIteration
	if result := r.time(rank.Batches{Count: count, Share: 1}); result.Took > 0 {
		t.session.Log.Record(profile.Iteration{
			Time: time.Now(), Index: t.done, Seconds: result.Took.Seconds(), ComputeSeconds: min(result.Computed, result.Took).Seconds(),
		})
		t.done, r.batch = t.done+1, result.Took/time.Duration(count)
	}
}
