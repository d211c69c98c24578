//go:build linux

package rank

import (
	"fmt"

	"ape/internal/timedloop"
	"ape/probe/internal/mpi"
	"ape/profile"
)

// operands are a rank's buffers in a collective. Rank r gives i + r at index i, as integers so that sums are exact.
type operands struct {
	operation     profile.Operation
	send, receive []byte
	rank, ranks   uint32
}

func newOperands(m *memory, operation profile.Operation, bytes int64, rank, ranks int) (o operands, err error) {
	o = operands{operation: operation, rank: uint32(rank), ranks: uint32(ranks)}
	if o.send, err = m.overwritable(bytes); err != nil {
		return o, err
	}
	given := viewAs[uint32](o.send)
	for i := range given {
		given[i] = uint32(i) + o.rank
	}
	o.receive, err = m.incoming(bytes)
	return o, err
}

func (o operands) callOn(comm *mpi.Comm) timedloop.Call {
	switch o.operation {
	case profile.Broadcast:
		return comm.Broadcast(o.result())
	case profile.Allgather:
		return comm.Allgather(o.send, o.receive)
	case profile.AllToAll:
		return comm.AllToAll(o.send, o.receive)
	}
	return comm.Sum(o.send, o.receive, mpi.Uint32)
}

func (o operands) result() []byte {
	if o.operation == profile.Broadcast && o.rank == 0 {
		return o.send
	}
	return o.receive
}

// clearResult makes sure that a result that never arrives is seen to be wrong.
func (o operands) clearResult() { fillWith(viewAs[uint32](o.receive), ^uint32(0)) }

// check compares the result, which is one or more runs of evenly rising numbers, with what it should be.
func (o operands) check() error {
	got := viewAs[uint32](o.result())
	length, first, step := len(got), uint32(0), uint32(1)
	switch o.operation {
	case profile.Allreduce:
		first, step = uint32(uint64(o.ranks)*uint64(o.ranks-1)/2), o.ranks
	case profile.Allgather:
		length /= int(o.ranks)
	case profile.AllToAll:
		length /= int(o.ranks)
		first = o.rank * uint32(length)
	}
	for start := 0; start < len(got); start, first = start+length, first+1 {
		for i, value := range got[start : start+length] {
			if want := first + uint32(i)*step; value != want {
				return fmt.Errorf("element %d of %d is %d, and should be %d", start+i, len(got), value, want)
			}
		}
	}
	return nil
}
