package gpu

import (
	"ape/gpu/internal/cuda"
	"ape/profile"
)

const (
	// maxAllToAll is the most ranks in an all-to-all. Each connects to every other, which takes time and the GPU's memory.
	maxAllToAll = 256
	// peersPerStartup connections of one rank may take as long as the whole start of a communicator.
	peersPerStartup = 16
)

// step is one rank's part in one call of an operation, and what its result must then hold: blocks of count values.
type step struct {
	ops    []cuda.Op
	count  int64
	blocks []ramp
}

// operation makes the step for a buffer of so many values.
type operation struct {
	name profile.Operation
	// parts is the number of equal blocks in the buffer.
	parts int
	step  func(values int64) step
}

func (r *ncclRank) operations() []operation {
	all := []operation{
		{profile.Allreduce, 1, r.allreduce},
		{profile.Allgather, r.Ranks, r.allgather},
		{profile.ReduceScatter, r.Ranks, r.reduceScatter},
		{profile.SendRecv, 1, r.sendRecv},
	}
	if r.Ranks <= maxAllToAll {
		all = append(all, operation{profile.AllToAll, r.Ranks, r.allToAll})
	}
	return all
}

func (r *ncclRank) allreduce(values int64) step {
	return step{[]cuda.Op{r.AllReduce(r.result, r.source, values, cuda.Float32, cuda.Sum)}, values, []ramp{sumOfRamps(r.Ranks)}}
}

func (r *ncclRank) allgather(values int64) step {
	s := step{count: values / int64(r.Ranks)}
	s.ops = []cuda.Op{r.AllGather(r.result, r.source, s.count)}
	for peer := range r.Ranks {
		s.blocks = append(s.blocks, rampOf(peer, r.Ranks))
	}
	return s
}

func (r *ncclRank) reduceScatter(values int64) step {
	count := values / int64(r.Ranks)
	return step{[]cuda.Op{r.ReduceScatter(r.result, r.source, count)}, count, []ramp{sumOfRamps(r.Ranks).from(int64(r.Rank) * count)}}
}

func (r *ncclRank) sendRecv(values int64) step {
	next, before := (r.Rank+1)%r.Ranks, (r.Rank+r.Ranks-1)%r.Ranks
	return step{r.AtOnce(r.Send(r.source, values, next), r.Receive(r.result, values, before)), values, []ramp{rampOf(before, r.Ranks)}}
}

func (r *ncclRank) allToAll(values int64) step {
	s := step{count: values / int64(r.Ranks)}
	for peer := range r.Ranks {
		block := cuda.Pointer(int64(peer) * s.count * valueBytes)
		s.ops = append(s.ops, r.Send(r.source+block, s.count, peer), r.Receive(r.result+block, s.count, peer))
		s.blocks = append(s.blocks, rampOf(peer, r.Ranks).from(int64(r.Rank)*s.count))
	}
	s.ops = r.AtOnce(s.ops...)
	return s
}

// roundTrip is a message from one rank to another, and the least reply. The other ranks rest.
func (r *ncclRank) roundTrip(from, to int) operation {
	const reply = alignment / valueBytes
	return operation{parts: 1, step: func(values int64) step {
		switch r.Rank {
		case from:
			return step{[]cuda.Op{r.Send(r.source, values, to), r.Receive(r.result, reply, to)}, reply, []ramp{rampOf(to, r.Ranks)}}
		case to:
			return step{[]cuda.Op{r.Receive(r.result, values, from), r.Send(r.source, reply, from)}, values, []ramp{rampOf(from, r.Ranks)}}
		}
		return step{}
	}}
}
