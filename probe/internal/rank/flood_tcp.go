//go:build linux

package rank

import (
	"time"
)

// flood acknowledges each message with a byte. The flow ends with a zero in place of a message.
func (*tcpTransport) flood(f *flood) (arrivals []time.Duration, err error) {
	// The first error is returned at once: the other direction may be stuck on a peer that is gone.
	failed := make(chan error, 2)
	go func() { failed <- floodOut(f) }()
	var received []time.Duration
	go func() { failed <- floodIn(f, &received) }()
	for range cap(failed) {
		if err := <-failed; err != nil {
			return nil, err
		}
	}
	return received, nil
}

func floodOut(f *flood) error {
	if f.out == nil {
		return nil
	}
	unacknowledged := 0
	for clock() < f.until {
		if err := f.out.send(f.message); err != nil {
			return err
		}
		if unacknowledged < InFlight-1 {
			unacknowledged++
		} else if err := f.out.receive(nil); err != nil {
			return err
		}
	}
	if err := f.out.send([]byte{0}); err != nil {
		return err
	}
	return f.out.receive(make([]byte, unacknowledged+1))
}

func floodIn(f *flood, arrivals *[]time.Duration) error {
	for f.in != nil {
		slot := f.slots[len(*arrivals)%len(f.slots)]
		if err := f.in.receive(slot[:1]); err != nil {
			return err
		}
		if slot[0] == 0 {
			return f.in.send(nil)
		}
		if err := f.in.receive(slot[1:]); err != nil {
			return err
		}
		*arrivals = append(*arrivals, clock())
		if err := f.in.send(nil); err != nil {
			return err
		}
	}
	return nil
}
