//go:build linux

package rank

import (
	"time"

	"ape/probe/internal/wire"
)

// lane is one direction of a flood: a ring of transfers in flight, which end in order.
type lane struct {
	// start begins the transfer in a slot. finish, once it is done, says whether the slot goes on.
	start  func(slot int) error
	finish func(slot int) (again bool)
	// waiting holds the slots in flight, oldest first.
	waiting []int
	first   int
}

func (t *mpiTransport) flood(f *flood) (arrivals []time.Duration, err error) {
	var lanes []*lane
	if f.in != nil {
		lanes = append(lanes, &lane{
			start: func(slot int) error {
				f.slots[slot][0] = 0
				return t.lib.StartRecv(f.slots[slot], f.in.(mpiPath).peer, t.request(slot))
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
		var ended [wire.InFlight]bool
		lanes = append(lanes, &lane{
			first: wire.InFlight,
			start: func(slot int) error {
				message := f.message
				if ended[slot] = clock() >= f.until; ended[slot] {
					message = message[:0]
				}
				return t.lib.StartMatchedSend(message, f.out.(mpiPath).peer, t.request(wire.InFlight+slot))
			},
			finish: func(slot int) bool { return !ended[slot] },
		})
	}
	err = t.drive(lanes, f.pause)
	return arrivals, err
}

func (t *mpiTransport) drive(lanes []*lane, pause time.Duration) error {
	for _, l := range lanes {
		for slot := range wire.InFlight {
			if err := l.start(slot); err != nil {
				return err
			}
			l.waiting = append(l.waiting, slot)
		}
	}
	for busy := true; busy; {
		busy = false
		moved := false
		for _, l := range lanes {
			advanced, err := t.advance(l)
			if err != nil {
				return err
			}
			moved, busy = moved || advanced, busy || len(l.waiting) > 0
		}
		if !moved {
			doze(pause)
		}
	}
	return nil
}

func (t *mpiTransport) advance(l *lane) (moved bool, err error) {
	if len(l.waiting) == 0 {
		return false, nil
	}
	slot := l.waiting[0]
	if done, err := t.lib.Done(t.request(l.first + slot)); !done || err != nil {
		return false, err
	}
	if l.waiting = l.waiting[1:]; !l.finish(slot) {
		return true, nil
	}
	l.waiting = append(l.waiting, slot)
	return true, l.start(slot)
}
