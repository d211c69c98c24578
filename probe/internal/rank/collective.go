//go:build linux

package rank

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"ape/internal/sample"
	"ape/internal/timedloop"
	"ape/probe/internal/mpi"
	"ape/probe/internal/wire"
	"ape/profile"
)

// maxRepetitions bounds a block, whose times the ranks exchange at its end.
const maxRepetitions = 512

var errNeedsMPI = errors.New("collectives need MPI")

// split leaves the rank's communicator for a new one, or for none.
func (r *rank) split(order Split, _ *wire.Reply) error {
	if r.mpi == nil {
		return errNeedsMPI
	}
	err := r.comm.Free()
	if err == nil {
		r.comm, err = r.mpi.lib.Split(order.Color, order.Key)
	}
	return err
}

// collective is one rank's part in an operation at one size.
type collective struct {
	*mpiTransport
	comm *mpi.Comm
	operands
	call timedloop.Call
	// blockTook is the time of the last block on the slowest rank, with its barriers.
	blockTook time.Duration
	// times has room for a block's times twice: this rank's, and the slowest.
	times []byte
	wrong error
}

// runCollective times an operation. All ranks hold the same samples, and so agree on when to stop.
// One that finds a wrong result goes on, since the others would wait for it.
func (r *rank) runCollective(order Collective, reply *wire.Reply) error {
	if r.comm == nil {
		return errNeedsMPI
	}
	c := &collective{mpiTransport: r.mpi, comm: r.comm, times: r.memory.times}
	var err error
	if c.operands, err = newOperands(r.memory, order.Operation, order.Bytes, r.comm.Rank, r.comm.Size); err != nil {
		return err
	}
	c.call = c.callOn(r.comm)
	if _, err = c.block(1); err == nil && order.Budget > 0 {
		var samples []time.Duration
		if samples, err = c.sampleUntilTight(order.Budget); err == nil && r.comm.Rank == 0 {
			reply.Result = wire.Pack(sample.Summarize(samples, 1))
		}
	}
	if c.wrong != nil {
		reply.WrongBytes = c.wrong.Error()
	}
	return err
}

// sampleUntilTight follows a block of one. The barriers count against the budget: on shared cores they outlast a small operation.
func (c *collective) sampleUntilTight(budget time.Duration) (samples []time.Duration, err error) {
	each := c.blockTook
	for spent := time.Duration(0); ; {
		wanted := min(int(budget/blocksPerBudget/max(each, 1)), max(firstBlock, blockGrowth*len(samples)), maxRepetitions/2)
		wanted = max(wanted, fewestSamples-len(samples), 1)
		warm := wanted / 10
		block, err := c.block(wanted + warm)
		if err != nil {
			return nil, err
		}
		spent += c.blockTook
		samples = append(samples, block[warm:]...)
		stats := sample.Summarize(samples, 1)
		each = c.blockTook / time.Duration(len(block))
		if spent >= budget || sample.Tight(stats) && spent >= budget/blocksPerBudget {
			return samples, nil
		}
	}
}

// block repeats the operation, each time from a barrier, and returns the slowest rank's times. They last until the next block.
func (c *collective) block(repetitions int) ([]time.Duration, error) {
	size, began := (repetitions+1)*int(unsafe.Sizeof(time.Duration(0))), time.Now()
	mine, slowest := c.times[:size], c.times[size:2*size]
	// Ranks that reach a barrier far apart also leave it far apart, so a second one follows.
	barrier, operation, own := []timedloop.Call{c.comm.Barrier(), c.comm.Barrier()}, []timedloop.Call{c.call}, viewAs[time.Duration](mine)
	c.clearResult()
	for i := range repetitions {
		if err := errors.Join(c.run(barrier, 1, own[i:i+1]), c.run(operation, 1, own[i:i+1])); err != nil {
			return nil, err
		}
	}
	own[repetitions] = time.Since(began)
	err := c.once(c.comm.Max(mine, slowest, mpi.Int64))
	if c.wrong == nil {
		c.wrong = c.check()
	}
	c.blockTook = viewAs[time.Duration](slowest)[repetitions]
	return viewAs[time.Duration](slowest)[:repetitions], err
}

type number interface {
	uint16 | uint32 | float32 | time.Duration
}

// viewAs reads a buffer as the numbers that MPI has put there.
func viewAs[T number](buffer []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(buffer))), len(buffer)/int(unsafe.Sizeof(T(0))))
}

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
