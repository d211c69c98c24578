package train

import "slices"

// forwardShare is the forward pass's part of the compute. The backward pass costs twice as much.
const forwardShare = 1.0 / 3

// Stage is so many equal parts of a model, with the seconds that each takes to compute both ways, to gather and to reduce.
type Stage struct {
	Count                   int64
	Compute, Gather, Reduce float64
}

// LeastExposed is the time that a step waits for traffic if all that can runs beside the compute, one collective at a time.
// A sharded model's stages are in the order of the forward pass. Fusion buffers are in the order in which they fill.
func LeastExposed(stages []Stage, sharded bool) float64 {
	var parts []Stage
	for _, s := range stages {
		parts = append(parts, slices.Repeat([]Stage{s}, int(s.Count))...)
	}
	if sharded {
		return exposedBySharding(parts)
	}
	// A buffer is reduced once the backward pass has filled it and the one before it is done.
	var filled, reduced float64
	for _, p := range parts {
		filled += (1 - forwardShare) * p.Compute
		reduced = max(reduced, filled) + p.Reduce
	}
	return reduced - filled
}

// exposedBySharding gathers one layer ahead. While a layer's backward pass runs, the one before it is reduced too.
func exposedBySharding(layers []Stage) float64 {
	at := func(i int) Stage {
		if i < 0 || i >= len(layers) {
			return Stage{}
		}
		return layers[i]
	}
	exposed := at(0).Gather + at(len(layers)-1).Gather + at(0).Reduce
	for i, layer := range layers {
		exposed += max(0, at(i+1).Gather-forwardShare*layer.Compute)
		exposed += max(0, at(i-1).Gather+at(i+1).Reduce-(1-forwardShare)*layer.Compute)
	}
	return exposed
}
