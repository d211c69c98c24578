package diff

import (
	"fmt"
	"slices"

	"ape/internal/units"
	"ape/model"
	"ape/profile"
)

// The ratios from which a change counts. A small allreduce waits for the latest of all its ranks.
const largeAllreduceThreshold, smallAllreduceThreshold, trainingThreshold = 1.3, 2, 1.1

// compareAllreduces reports none if a part is blamed already, since it only follows from that.
func (c *comparison) compareAllreduces() {
	blamed := c.Regressions() > 0
	for _, now := range c.after.Model.Collectives {
		i := slices.IndexFunc(c.before.Model.Collectives, func(old model.Collective) bool { return sameCollective(old, now) })
		if i < 0 || now.Operation != profile.Allreduce || now.Scope != profile.ScopeAll && now.Scope != "" {
			continue
		}
		compare := func(threshold float64, wanted func(bytes int64) bool) {
			for _, old := range slices.Backward(c.before.Model.Collectives[i].Points) {
				if k := slices.IndexFunc(now.Points, func(p model.CollectivePoint) bool { return p.Bytes == old.Bytes }); k >= 0 && wanted(old.Bytes) {
					c.Compared++
					if p := now.Points[k]; beyond(old.Seconds/p.Seconds, threshold) && (p.Low > old.High || p.High < old.Low) && !blamed {
						c.addSpeed(Change{Speed: old.Seconds / p.Seconds}, allreduceName(now, p.Bytes), units.Seconds(old.Seconds), units.Seconds(p.Seconds))
					}
					return
				}
			}
		}
		compare(largeAllreduceThreshold, func(bytes int64) bool { return bytes >= largeBytes })
		compare(smallAllreduceThreshold, func(bytes int64) bool { return !c.sharedKernel && bytes > 0 && bytes <= smallBytes })
	}
}

// sameCollective lets one MPI stand for another, but not for NCCL.
func sameCollective(a, b model.Collective) bool {
	const nccl = "NCCL"
	return a.Operation == b.Operation && a.Ranks == b.Ranks && slices.Equal(a.Hosts, b.Hosts) && (a.Library == nccl) == (b.Library == nccl)
}

func allreduceName(c model.Collective, bytes int64) string {
	if c.Ranks == 0 {
		return "An allreduce of " + units.Bytes(bytes)
	}
	return fmt.Sprintf("An allreduce of %s on %d ranks", units.Bytes(bytes), c.Ranks)
}

func (c *comparison) compareTraining() {
	before, after := c.before.Model.Trained, c.after.Model.Trained
	was, now := c.before.Run.Header.Options.Training, c.after.Run.Header.Options.Training
	if len(before) > 0 && len(after) > 0 && was != nil && now != nil && *was == *now {
		c.Compared++
		if speed := after[0].Mean / before[0].Mean; beyond(speed, trainingThreshold) {
			c.addSpeed(Change{Speed: speed}, "Training, in samples per second and device", fmt.Sprintf("%.1f", before[0].Mean), fmt.Sprintf("%.1f", after[0].Mean))
		}
	}
}
