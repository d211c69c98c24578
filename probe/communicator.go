package probe

import (
	"slices"
	"time"

	"ape/probe/internal/mpijob"
	"ape/probe/internal/plan"
	"ape/probe/internal/rank"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/profile"
)

const (
	// collectiveBudget is the time to spend on a size whose interval stays wide.
	collectiveBudget = 30 * time.Millisecond
	// Predictions rest on the allreduces, whose single times over TCP differ by a tenth. So they get more samples.
	allreduceSamples, longestAllreduceBudget = 10, 1500 * time.Millisecond
	// triesPerSize is a warm-up and the fewest samples.
	triesPerSize = 4
	// maxGrowth is the largest factor by which work may grow and its duration still be guessed.
	maxGrowth = 16
)

// communicator is the hosts of one MPI communicator, in the order of their ranks, at work on a series.
type communicator struct {
	session *session.Session
	job     *mpijob.Job
	series  plan.Series
	hosts   []*session.Host
	// sizes are those still to measure.
	sizes []int64
	// current describes the collective that it is at.
	current profile.Collective
	// largest is the largest size so far, and largestTook the time of one repetition of it.
	largest     int64
	largestTook time.Duration
}

func newCommunicator(s *session.Session, job *mpijob.Job, series plan.Series, members []int) *communicator {
	c := &communicator{session: s, job: job, series: series, current: profile.Collective{
		Operation: series.Operation, Scope: series.Scope, Ranks: len(members), Conditions: job.Conditions(s.Hosts[members[0]], "uint32"),
	}}
	for _, i := range members {
		c.hosts, c.current.Hosts = append(c.hosts, s.Hosts[i]), append(c.current.Hosts, s.Hosts[i].Name)
	}
	for _, bytes := range series.Sizes {
		if bytes = series.Fit(bytes, len(members)); bytes > 0 && !slices.Contains(c.sizes, bytes) {
			c.sizes = append(c.sizes, bytes)
		}
	}
	for _, done := range s.Log.Recorded().Collectives {
		switch {
		case done.Operation != series.Operation || !slices.Equal(done.Hosts, c.current.Hosts):
		case done.Cause != "" || series.EndsAfter(done.Bytes, done.Median):
			c.sizes = nil
		default:
			c.sizes = slices.DeleteFunc(c.sizes, func(bytes int64) bool { return bytes == done.Bytes })
		}
	}
	if len(c.sizes) > 0 {
		c.current.Bytes = c.sizes[0]
	}
	return c
}

func (c *communicator) hasAny(hosts []*session.Host) bool {
	return slices.ContainsFunc(hosts, func(h *session.Host) bool { return slices.Contains(c.hosts, h) })
}

// run checks odd lengths, and then times each size.
func (c *communicator) run(round int) {
	for _, bytes := range c.series.OddSizes(len(c.hosts)) {
		if _, ok := c.try(bytes, 0); !ok {
			return
		}
	}
	for _, bytes := range c.sizes {
		// A size far beyond the last has no known duration, and so no deadline.
		for c.largest*maxGrowth < bytes {
			if _, ok := c.try(c.series.Fit(c.largest*maxGrowth, len(c.hosts)), 0); !ok {
				return
			}
		}
		if outOfTimeForCollectives(c.session) {
			return
		}
		stats, ok := c.try(bytes, collectiveBudget)
		if !ok {
			return
		}
		result := c.current
		result.Stats, result.Round = stats, round
		c.session.Log.Record(result)
		if c.series.EndsAfter(bytes, stats.Median) {
			return
		}
	}
}

// try runs one size, or with no budget only checks it. It records a wrong result.
func (c *communicator) try(bytes int64, budget time.Duration) (stats profile.Stats, ok bool) {
	c.current.Bytes, c.current.Time = bytes, time.Now()
	each := time.Duration(float64(c.largestTook) * max(1, float64(bytes)/float64(max(c.largest, 1024))))
	if budget > 0 && c.series.Operation == profile.Allreduce && c.session.Options.TimeLimit == 0 {
		budget = max(budget, min(allreduceSamples*each, longestAllreduceBudget))
	}
	var tasks []*mpijob.Task
	for _, h := range c.hosts {
		tasks = append(tasks, &mpijob.Task{Host: h, Args: wire.Pack(rank.Collective{Operation: c.series.Operation, Bytes: bytes, Budget: budget})})
	}
	ok = c.job.Do(budget+triesPerSize*each, tasks...)
	for _, t := range tasks {
		if t.Reply.WrongBytes != "" {
			c.fail(profile.CauseWrongBytes, "on "+t.Host.Name+", "+t.Reply.WrongBytes)
			return stats, false
		}
	}
	stats, each = wire.ResultOf[profile.Stats](tasks[0].Reply), time.Since(c.current.Time)
	if stats.Median > 0 {
		each = time.Duration(stats.Median * float64(time.Second))
	}
	if bytes >= c.largest {
		c.largest, c.largestTook = bytes, each
	}
	return stats, ok
}

// fail records the current collective as failed.
func (c *communicator) fail(cause profile.Cause, why string) {
	failed := c.current
	failed.Time, failed.Cause, failed.Error = time.Now(), cause, why
	c.session.Log.Record(failed)
}
