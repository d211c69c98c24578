//go:build linux

package rank

import (
	"time"

	"ape/probe/internal/mpi"
)

// flood keeps a ring of InFlight transfers going each way, which end in order. The first InFlight requests
// receive and the others send. A request is used again until it has carried an empty message.
func (t *mpiTransport) flood(f *flood) (arrivals []time.Duration, err error) {
	var sentEmpty [2 * InFlight]bool
	var rings [2][]int // the requests in flight each way, oldest first
	start := func(i int) error {
		rings[i/InFlight] = append(rings[i/InFlight], i)
		if i < InFlight {
			f.slots[i][0] = 0
			return t.world.Start(mpi.Irecv, f.slots[i], f.in.(mpiPath).peer, t.request(i))
		}
		message := f.message
		if clock() >= f.until {
			message, sentEmpty[i] = message[:0], true
		}
		return t.world.Start(mpi.Issend, message, f.out.(mpiPath).peer, t.request(i))
	}
	for way, p := range []path{f.in, f.out} {
		for i := 0; i < InFlight && p != nil && err == nil; i++ {
			err = start(way*InFlight + i)
		}
	}
	for err == nil && len(rings[0])+len(rings[1]) > 0 {
		pause := f.pause
		for way, ring := range rings {
			done := false
			if len(ring) > 0 && err == nil {
				done, err = t.lib.Done(t.request(ring[0]))
			}
			if !done || err != nil {
				continue
			}
			rings[way], pause = ring[1:], 0
			if i := ring[0]; i < InFlight && f.slots[i][0] != 0 {
				arrivals = append(arrivals, clock())
				err = start(i)
			} else if i >= InFlight && !sentEmpty[i] {
				err = start(i)
			}
		}
		nanosleep(pause)
	}
	return arrivals, err
}
