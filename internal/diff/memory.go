package diff

import (
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/units"
	"ape/model"
)

// compareBF16 takes the largest order that both have.
func (c *comparison) compareBF16(before, after model.BF16, change Change) {
	for _, old := range slices.Backward(before.Points) {
		if i := slices.IndexFunc(after.Points, func(p model.BF16Point) bool { return p.N == old.N }); i >= 0 && old.N >= leastOrder {
			c.Compared++
			now := after.Points[i]
			change.Speed = now.FLOPS / old.FLOPS
			if beyond(change.Speed, gpuThreshold) && (now.Low > old.High || now.High < old.Low) {
				c.addSpeed(change, fmt.Sprintf("A bf16 matmul of N = %d on %s", old.N, after.Endpoint), units.FLOPS(old.FLOPS), units.FLOPS(now.FLOPS))
			}
			return
		}
	}
}

// compareMemory needs the same work in both runs. A disturbed figure is a lower bound, so it is never the slower one.
func (c *comparison) compareMemory(old, now model.Memory, threshold float64, change Change) {
	if old.Bandwidth == 0 || old.Bytes != now.Bytes || old.Threads != now.Threads {
		return
	}
	c.Compared++
	change.Speed = now.Bandwidth / old.Bandwidth
	if beyond(change.Speed, threshold) && (now.Low > old.High && !old.Disturbed || now.High < old.Low && !now.Disturbed) {
		c.addSpeed(change, "The memory bandwidth of "+now.Endpoint, units.Rate(old.Bandwidth), units.Rate(now.Bandwidth))
	}
}

func (c *comparison) compareNodes() {
	earlier := memoriesOf(c.before.Model)
	for _, now := range c.after.Model.Memory {
		if node := endpoint.Parse(now.Endpoint); node.Kind == endpoint.NUMA {
			c.compareMemory(earlier[now.Endpoint], now, cpuThreshold, Change{Hosts: []string{node.Host}, Device: node.Device})
		}
	}
}

func memoriesOf(m *model.Model) map[string]model.Memory {
	return indexBy(m.Memory, func(memory model.Memory) string { return memory.Endpoint })
}

func bf16Of(m *model.Model) map[string]model.BF16 {
	return indexBy(m.BF16, func(b model.BF16) string { return b.Endpoint })
}
