package gpu

import (
	"errors"
	"fmt"

	"ape/gpu/internal/cuda"
	"ape/internal/payload"
	"ape/profile"
)

// route is one direction between two memories.
type route struct {
	// device queues the copies.
	device     *device
	from, to   string
	conditions *profile.Conditions
	copy       func(size int64) cuda.Op
	// reset puts the pattern at the source and wipes the destination.
	reset func(size int64) error
	// arrived returns what the destination holds.
	arrived func(size int64) ([]byte, error)
}

func (r route) verify(size int64) error {
	bytes, err := r.arrived(size)
	if err != nil {
		return err
	}
	if offset := payload.FirstWrong(bytes); offset >= 0 {
		return fmt.Errorf("%w: byte %d arrived changed\nhint: look for Xid and PCIe errors in dmesg, and at nvidia-smi -q -d ECC",
			payload.ErrWrong, offset)
	}
	return nil
}

func (r route) describe(size int64, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("copy %d bytes from %s to %s (%s): %w", size, r.from, r.to, r.conditions.Memory, err)
}

// buffers are the pattern and a place to receive on the host, and one place on a device.
type buffers struct {
	device            *device
	memory            profile.Memory
	pattern, received []byte
	remote            cuda.Pointer
}

// hostBuffers is how many times its size a set of buffers takes on the host.
const hostBuffers = 2

func newBuffers(d *device, memory profile.Memory, size int64) (*buffers, error) {
	alloc := d.AllocPinned
	if memory == profile.Pageable {
		alloc = d.AllocPageable
	}
	b := &buffers{device: d, memory: memory}
	var err error
	if b.remote, err = d.Alloc(size); err != nil {
		return nil, err
	}
	if b.pattern, err = alloc(size); err != nil {
		return nil, err
	}
	if b.received, err = alloc(size); err != nil {
		return nil, err
	}
	payload.Fill(b.pattern)
	return b, nil
}

func (b *buffers) copyIn(size int64) cuda.Op  { return b.device.CopyIn(b.remote, b.pattern[:size]) }
func (b *buffers) copyOut(size int64) cuda.Op { return b.device.CopyOut(b.received[:size], b.remote) }

func (b *buffers) wipeRemote(size int64) error {
	return b.device.runAndWait(b.device.Clear(b.remote, size))
}
func (b *buffers) fillRemote(size int64) error { return b.device.runAndWait(b.copyIn(size)) }

func (b *buffers) readRemote(size int64) ([]byte, error) {
	clear(b.received[:size])
	return b.received[:size], b.device.runAndWait(b.copyOut(size))
}

// runAndWait makes the device current, queues ops and waits for them.
func (d *device) runAndWait(ops ...cuda.Op) error {
	if err := d.MakeCurrent(); err != nil {
		return err
	}
	return cuda.Do(append(ops, d.Wait())...)
}

// routes go to the device and from it.
func (b *buffers) routes() [2]route {
	d := b.device
	return [...]route{{
		device: d, from: d.gpu.Host, to: d.gpu.Endpoint(),
		conditions: &profile.Conditions{Library: d.gpu.Driver, Memory: b.memory, FromCores: d.cores},
		copy:       b.copyIn, reset: b.wipeRemote, arrived: b.readRemote,
	}, {
		device: d, from: d.gpu.Endpoint(), to: d.gpu.Host,
		conditions: &profile.Conditions{Library: d.gpu.Driver, Memory: b.memory, ToCores: d.cores},
		copy:       b.copyOut,
		reset: func(size int64) error {
			clear(b.received[:size])
			return b.fillRemote(size)
		},
		arrived: func(size int64) ([]byte, error) { return b.received[:size], nil },
	}}
}

// peerRoute leaves the sender current after each step.
func peerRoute(from, to *buffers, memory profile.Memory) route {
	sender, receiver := from.device, to.device
	return route{
		device: sender, from: sender.gpu.Endpoint(), to: receiver.gpu.Endpoint(),
		conditions: &profile.Conditions{Library: sender.gpu.Driver, Memory: memory},
		copy: func(size int64) cuda.Op {
			return sender.CopyToPeer(receiver.Context, to.remote, from.remote, size)
		},
		reset: func(size int64) error { return errors.Join(to.wipeRemote(size), from.fillRemote(size)) },
		arrived: func(size int64) ([]byte, error) {
			bytes, err := to.readRemote(size)
			return bytes, errors.Join(err, sender.MakeCurrent())
		},
	}
}
