// Package allreduce plays the algorithms of an allreduce over a network's links, and finds
// the algorithm, and how far short of the ideal it falls, that best explain measured times.
package allreduce

import (
	"math/bits"
	"slices"

	"ape/internal/lists"
)

// Algorithm is a way to carry out an allreduce. Package model describes them.
type Algorithm string

// The algorithms.
const (
	RecursiveDoubling Algorithm = "recursive-doubling"
	HalvingDoubling   Algorithm = "halving-doubling"
	Ring              Algorithm = "ring"
	Tree              Algorithm = "tree"
)

// algorithms has the commoner ones first, which win a tie.
var algorithms = []Algorithm{HalvingDoubling, RecursiveDoubling, Ring, Tree}

// step is transfers between ranks that happen at once, each of a share of the buffer, and so many times over.
type step struct {
	transfers []transfer
	share     float64
	times     int
	// twoWay is set if ranks send and receive at the same time.
	twoWay bool
}

type transfer struct{ from, to int }

// stepsOf lists an algorithm's steps. Open MPI has a way of its own to halve on a count that is no power of two.
func stepsOf(algorithm Algorithm, ranks int, openMPI bool) []step {
	switch {
	case ranks < 2:
		return nil
	case algorithm == Ring:
		return []step{ringStep(ranks)}
	case algorithm == Tree:
		return treeSteps(ranks)
	}
	halving := algorithm == HalvingDoubling
	steps, active := fold(ranks, halving && openMPI)
	for distance := 1; distance < len(active); distance *= 2 {
		s := step{share: 1, times: 1, twoWay: true}
		if halving {
			s.share, s.times = 0.5/float64(distance), 2
		}
		for i, rank := range active {
			s.transfers = append(s.transfers, transfer{rank, active[i^distance]})
		}
		steps = append(steps, s)
	}
	return steps
}

func ringStep(ranks int) step {
	s := step{share: 1 / float64(ranks), times: 2 * (ranks - 1), twoWay: true}
	for rank := range ranks {
		s.transfers = append(s.transfers, transfer{rank, (rank + 1) % ranks})
	}
	return s
}

func treeSteps(ranks int) (steps []step) {
	for distance := 1; distance < ranks; distance *= 2 {
		var up []transfer
		for parent := 0; parent+distance < ranks; parent += 2 * distance {
			up = append(up, transfer{parent + distance, parent})
		}
		steps = append(steps, step{transfers: up, share: 1, times: 1}, step{transfers: reversed(up), share: 1, times: 1})
	}
	return steps
}

// fold leaves a power of two of ranks active. Each of the others hands its data to a neighbour, and gets the result back.
func fold(ranks int, byHalves bool) (steps []step, active []int) {
	extra := ranks - 1<<(bits.Len(uint(ranks))-1)
	var in []transfer
	for even := 0; even < 2*extra; even += 2 {
		t := transfer{even, even + 1}
		if byHalves {
			t = transfer{even + 1, even}
		}
		in, active = append(in, t), append(active, t.to)
	}
	for rank := 2 * extra; rank < ranks; rank++ {
		active = append(active, rank)
	}
	out := step{transfers: reversed(in), share: 1, times: 1}
	switch {
	case extra == 0:
		return nil, active
	case byHalves:
		exchange := step{transfers: slices.Concat(in, out.transfers), share: 0.5, times: 1, twoWay: true}
		return []step{exchange, {transfers: in, share: 0.5, times: 1}, out}, active
	}
	return []step{{transfers: in, share: 1, times: 1}, out}, active
}

func reversed(transfers []transfer) []transfer {
	return lists.Map(transfers, func(t transfer) transfer { return transfer{t.to, t.from} })
}
