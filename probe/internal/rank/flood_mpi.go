//go:build linux

package rank

import (
	"time"

	"ape/probe/internal/mpi"
)

// floodDirection is the sending or the receiving half of a flood: a ring of transfers in flight, which end in order.
type floodDirection struct {
	// start begins the transfer in a slot. finish, once it is done, says whether the slot goes on.
	start  func(slot int) error
	finish func(slot int) (again bool)
	// waiting holds the slots in flight, oldest first.
	waiting []int
	// first is the index of the request that slot 0 uses.
	first int
}

func (t *mpiTransport) flood(f *flood) (arrivals []time.Duration, err error) {
	var directions []*floodDirection
	if f.in != nil {
		directions = append(directions, &floodDirection{
			start: func(slot int) error {
				f.slots[slot][0] = 0
				return t.world.Start(mpi.Irecv, f.slots[slot], f.in.(mpiPath).peer, t.request(slot))
			},
			finish: func(slot int) bool {
				if f.slots[slot][0] != 0 {
					arrivals = append(arrivals, clock())
				}
				return f.slots[slot][0] != 0
			},
		})
	}
	if f.out != nil {
		var ended [InFlight]bool
		directions = append(directions, &floodDirection{
			first: InFlight,
			start: func(slot int) error {
				message := f.message
				ended[slot] = clock() >= f.until
				if ended[slot] {
					message = message[:0]
				}
				return t.world.Start(mpi.Issend, message, f.out.(mpiPath).peer, t.request(InFlight+slot))
			},
			finish: func(slot int) bool { return !ended[slot] },
		})
	}
	err = t.drive(directions, f.pause)
	return arrivals, err
}

func (t *mpiTransport) drive(directions []*floodDirection, pause time.Duration) error {
	for _, d := range directions {
		for slot := range InFlight {
			if err := d.start(slot); err != nil {
				return err
			}
			d.waiting = append(d.waiting, slot)
		}
	}
	for busy := true; busy; {
		busy = false
		moved := false
		for _, d := range directions {
			advanced, err := t.advance(d)
			if err != nil {
				return err
			}
			moved, busy = moved || advanced, busy || len(d.waiting) > 0
		}
		if !moved {
			nanosleep(pause)
		}
	}
	return nil
}

func (t *mpiTransport) advance(d *floodDirection) (moved bool, err error) {
	if len(d.waiting) == 0 {
		return false, nil
	}
	slot := d.waiting[0]
	if done, err := t.lib.Done(t.request(d.first + slot)); !done || err != nil {
		return false, err
	}
	d.waiting = d.waiting[1:]
	if !d.finish(slot) {
		return true, nil
	}
	d.waiting = append(d.waiting, slot)
	return true, d.start(slot)
}
