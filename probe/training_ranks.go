package probe

import (
	"time"

	"ape/internal/train"
	"ape/probe/internal/mpijob"
	"ape/probe/internal/rank"
	"ape/probe/internal/wire"
	"ape/profile"
)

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

// prepare readies each rank's device, and returns the name of the library that multiplies.
func (r *trainingRanks) prepare() (library string) {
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
		order := rank.PrepareTraining{Rank: i, Parts: t.settings.ModelParallel, Work: work, RanksOnKernel: onKernel[task.Host.Kernel()]}
		if t.onGPUs {
			order.GPU = &t.gpus[task.Host][task.Slot]
		}
		task.Args, task.OnReply = wire.Pack(order), passNotices
	}
	r.job.Do(t.session.Timeout, tasks...)
	return tasks[0].Reply.Output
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
	layout := profile.Layout{GPUs: t.onGPUs, Compute: r.prepare(), Library: r.job.Rank(r.job.Hosts[0], 0).Library, FirstIteration: t.done}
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
