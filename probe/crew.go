package probe

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"ape/internal/train"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// firstPilot is the share of a batch that ends well within a timeout on any cluster.
	firstPilot = 1.0 / (pilotStep * pilotStep * pilotStep)
	// A sixteenth of a batch that takes pilotEnough foretells the whole well enough.
	pilotEnough = 300 * time.Millisecond
	// aloneTime is about how long one device is timed alone, if a batch takes no longer.
	aloneTime = time.Second
)

// crew is the ranks of a training job, in order.
type crew struct {
	*trainer
	seats []seat
	// batch is the time that a batch is expected to take.
	batch time.Duration
}

type seat struct {
	host *host
	slot int
}

func (t *trainer) newCrew(hosts []*host) *crew {
	c := &crew{trainer: t}
	for _, h := range hosts {
		for slot := range t.ranksOn[h] {
			c.seats = append(c.seats, seat{h, slot})
		}
	}
	return c
}

// ask gives the first so many ranks a task each, and returns their replies. If one fails or hangs, so does the job.
func (c *crew) ask(ranks int, expect time.Duration, task func(rank int) wire.Task) (replies []wire.Reply, ok bool) {
	j := c.job
	watchdog := time.AfterFunc(c.Timeout+wire.ExpectSlack*expect, func() { j.trouble(errors.New("a step hung")) })
	defer watchdog.Stop()
	replies = make([]wire.Reply, ranks)
	var group sync.WaitGroup
	for rank, s := range c.seats[:ranks] {
		group.Go(func() {
			order := task(rank)
			order.Slot = s.slot
			var err error
			replies[rank], err = s.host.agent.call(j.healthy, wire.Order{Task: &order}, func(reply wire.Reply) {
				if reply.Expect > 0 {
					watchdog.Reset(c.Timeout + wire.ExpectSlack*max(expect, reply.Expect))
				}
			})
			if err != nil {
				j.trouble(fmt.Errorf("%s: %w", s.host.Name, err))
			}
		})
	}
	group.Wait()
	return replies, j.healthy.Err() == nil
}

// enlist returns the name of the library that multiplies.
func (c *crew) enlist() (library string) {
	onKernel := map[string]int{}
	for _, s := range c.seats {
		onKernel[s.host.kernel()]++
	}
	work := train.WorkOf(c.settings, c.onGPUs)
	replies, _ := c.ask(len(c.seats), c.Timeout, func(rank int) wire.Task {
		s := c.seats[rank]
		order := wire.Enlist{Rank: rank, Parts: c.settings.ModelParallel, Work: work, RanksOnKernel: onKernel[s.host.kernel()]}
		if c.onGPUs {
			order.GPU = &c.gpus[s.host][s.slot]
		}
		return wire.Task{Enlist: &order}
	})
	for _, reply := range replies {
		for _, notice := range reply.Notices {
			notice.Section, notice.Host = profile.SectionTraining, ""
			c.recordOnce("multiplier", notice)
		}
	}
	return replies[0].Output
}

// time runs batches, and returns the slowest rank's time and the most that a copy of the model spent computing.
func (c *crew) time(order wire.Batches) (result wire.Trained) {
	ranks := len(c.seats)
	if order.Alone {
		ranks = 1
	}
	expect := time.Duration(order.Share * float64(order.Count) * float64(c.batch))
	replies, ok := c.ask(ranks, expect, func(int) wire.Task { return wire.Task{Batches: &order} })
	var computed time.Duration
	for rank := 0; ok && rank < ranks; rank++ {
		if rank%c.settings.ModelParallel == 0 {
			computed = 0
		}
		computed += replies[rank].Trained.Computed
		result.Took, result.Computed = max(result.Took, replies[rank].Trained.Took), max(result.Computed, computed)
	}
	return result
}

// warmUp readies the ranks, learns how long a batch takes from ever larger parts of one, and records the layout.
// Only the first layout gets all the warm-up batches.
func (c *crew) warmUp() {
	advance := c.stage("Timing a first batch", 1)
	layout := profile.Layout{GPUs: c.onGPUs, Compute: c.enlist(), Library: c.job.rank(c.seats[0].host, 0).Library, FirstIteration: c.done}
	c.time(wire.Batches{Count: 1, Share: firstPilot}) // MPI connects at the first message
	for share, took := firstPilot, time.Duration(0); share <= 1 && (took < pilotEnough || share <= 1.0/pilotStep); share *= pilotStep {
		took = c.time(wire.Batches{Count: 1, Share: share}).Took
		c.batch = time.Duration(float64(took) / share)
	}
	warmup := min(c.settings.WarmupBatches, 1)
	if c.alone == 0 {
		count := int(min(max(aloneTime/max(c.batch, 1), 1), time.Duration(c.settings.BatchesPerIteration)))
		c.alone = c.time(wire.Batches{Count: count, Share: 1, Alone: true}).Took / time.Duration(count)
		warmup = c.settings.WarmupBatches
	}
	if advance(1); c.job.healthy.Err() != nil {
		return
	}
	for _, h := range c.job.hosts {
		layout.Hosts = append(layout.Hosts, profile.Host{Name: h.Name, Slots: c.ranksOn[h]})
	}
	batches := warmup + (c.settings.Iterations-c.done)*c.settings.BatchesPerIteration
	layout.Time, layout.AloneSeconds, layout.ExpectedSeconds = time.Now(), c.alone.Seconds(), float64(batches)*c.batch.Seconds()
	if c.record(layout); warmup > 0 {
		c.time(wire.Batches{Count: warmup, Share: 1})
	}
}

func (c *crew) iterate() {
	count := c.settings.BatchesPerIteration
	if result := c.time(wire.Batches{Count: count, Share: 1}); result.Took > 0 {
		c.record(profile.Iteration{
			Time: time.Now(), Index: c.done, Seconds: result.Took.Seconds(), ComputeSeconds: min(result.Computed, result.Took).Seconds(),
		})
		c.done, c.batch = c.done+1, result.Took/time.Duration(count)
	}
}
