//go:build linux

package rank

import (
	"slices"
	"sort"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ape/internal/payload"
	"ape/probe/internal/corewait"
	"ape/probe/internal/inventory"
	"ape/probe/internal/wire"
)

// epoch is the zero of the rank's own clock.
var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

// nanosleep gives the core away without telling Go's scheduler, which would wake another thread.
func nanosleep(pause time.Duration) {
	if pause > 0 {
		spec := unix.NsecToTimespec(int64(pause))
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&spec)), 0, 0)
	}
}

// flood is messages sent as fast as they are taken, with at most InFlight of them on their way.
// That bounds the queues, so flows share a link evenly from the start and end promptly.
type flood struct {
	// Either path may be nil.
	out, in path
	message []byte
	// slots take the incoming messages by turns. An empty message, which leaves a zero in the first byte, ends the flow.
	slots [][]byte
	until time.Duration
	pause time.Duration
	// sent counts the messages that have left, and traffic what the ports have moved since the flows were joined.
	sent    int
	traffic func() inventory.Traffic
	// checker is nil if only the last messages are checked, when the flood is over.
	checker *checker
}

// arrive notes a message that has come into a slot, and returns the time.
func (f *flood) arrive(slot []byte) time.Duration {
	now := clock()
	if f.checker != nil {
		f.checker.check(slot, f.message)
	}
	return now
}

// joinFlows connects to the peers of a round and tells the controller the time.
func (r *rank) joinFlows(join Join, reply *wire.Reply) (err error) {
	arrived, f := clock(), &r.flood
	for _, p := range []path{f.out, f.in} {
		if p != nil {
			p.close()
		}
	}
	*f = flood{pause: join.Pause}
	if join.To != nil {
		if f.out, err = r.transport.connect(*join.To, true); err != nil {
			return err
		}
	}
	if join.From != nil {
		if f.in, err = r.transport.connect(*join.From, false); err != nil {
			return err
		}
	}
	room, err := r.memory.incoming(InFlight * join.Bytes)
	if err != nil {
		return err
	}
	f.slots = slices.Collect(slices.Chunk(room, int(join.Bytes)))
	if f.message, err = r.memory.outgoing(join.Bytes); err != nil {
		return err
	}
	// MPI connects at the first message, and fresh memory is slow, so a flood of no length goes first.
	_, err = r.transport.flood(f)
	f.traffic = inventory.CountTraffic("/") // now, since it may take milliseconds
	reply.Result = wire.Pack(Clock{Arrived: arrived, Left: clock()})
	return err
}

// runFlood sends and receives for the given time, and reports how many messages came in during the window.
func (r *rank) runFlood(order Flood, reply *wire.Reply) error {
	f := &r.flood
	f.until = order.Until
	late := clock() - order.Start
	time.Sleep(-late)
	var waits corewait.Waits
	if order.CheckAll {
		f.checker, waits = &checker{began: order.Start}, corewait.OfProcess(order.Until-order.Start)
	}
	arrivals, err := r.transport.flood(f)
	if err != nil {
		return err
	}
	inWindow := arrivedBy(arrivals, order.Start, order.WindowEnd) - arrivedBy(arrivals, order.Start, order.WindowStart)
	use := PortUse{f.traffic(), int64(f.sent+len(arrivals)) * int64(len(f.message))}
	result := Flooded{PortUse: use, Messages: inWindow, Late: late}
	if order.CheckAll {
		result.Lost = corewait.OfProcess(order.Until - order.Start).LostSince(waits)
	}
	reply.Result = wire.Pack(result)
	if wrong := f.firstWrong(len(arrivals)); wrong != nil {
		reply.WrongBytes = wrong.Error()
	}
	return nil
}

func (f *flood) firstWrong(arrived int) *wrongBytesError {
	if f.checker != nil {
		return f.checker.wrong
	}
	for _, slot := range f.slots[:min(arrived, len(f.slots))] {
		slot[0] = f.message[0]
		if offset := payload.FirstWrong(slot); offset >= 0 {
			return &wrongBytesError{int64(len(slot)), int64(offset)}
		}
	}
	return nil
}

// arrivedBy counts the messages that had come by a time, with a part of the one that was on its way.
// A receiver that stalls finds several messages at once. They are spread over the stall, or a window
// that starts within it would be credited with bytes that came before it.
func arrivedBy(arrivals []time.Duration, start, at time.Duration) float64 {
	n := sort.Search(len(arrivals), func(i int) bool { return arrivals[i] > at })
	if n == len(arrivals) {
		return float64(n)
	}
	if n > 0 {
		start = arrivals[n-1]
	}
	var part float64
	for i, arrived := range arrivals[n:min(n+InFlight, len(arrivals))] {
		part = max(part, float64(i+1)*float64(at-start)/float64(arrived-start))
	}
	return float64(n) + part
}
