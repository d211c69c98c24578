package gpu

import (
	"bytes"
	"errors"
	"fmt"

	"ape/gpu/internal/cuda"
	"ape/internal/freemem"
	"ape/internal/payload"
)

const (
	valueBytes = 4
	// period is a prime, so that no two blocks of a buffer hold the same values.
	period = 251
	// windowBytes of a buffer pass through the host at a time.
	windowBytes = period * valueBytes << 14
	// controlBytes hold the few values that ranks agree on.
	controlBytes = 256
	// exactBelow bounds the whole numbers that float32 adds without rounding, in whatever order.
	exactBelow = 1 << 24
)

// ramp is the values scale * (i mod period) + offset, from i = phase on. Sums and parts of ramps are ramps.
type ramp struct{ scale, offset, phase int64 }

// rampOf is what a rank sends.
func rampOf(rank, ranks int) ramp {
	return ramp{scale: 1, offset: 1 + int64(rank%max(1, exactBelow/ranks-period))}
}

func sumOfRamps(ranks int) (sum ramp) {
	for rank := range ranks {
		sum.scale, sum.offset = sum.scale+1, sum.offset+rampOf(rank, ranks).offset
	}
	return sum
}

func (r ramp) from(i int64) ramp { return ramp{r.scale, r.offset, r.phase + i} }

func (r ramp) at(i int) float32 { return float32(r.scale*((r.phase+int64(i))%period) + r.offset) }

// firstWrong gives the index of the first value that is not the ramp's, or -1.
func (r ramp) firstWrong(data []byte) int {
	values, shift := floats(data), period*valueBytes
	// If the data repeat themselves, one period stands for all.
	if len(data) > shift && bytes.Equal(data[shift:], data[:len(data)-shift]) {
		values = values[:period]
	}
	for i, value := range values {
		if value != r.at(i) {
			return i
		}
	}
	return -1
}

// rankBuffers are what one rank sends from and receives into.
type rankBuffers struct {
	device                  *device
	source, result, control cuda.Pointer
	// size is that of source and of result.
	size   int64
	window []byte
}

func newRankBuffers(d *device, wanted int64) (*rankBuffers, error) {
	free, _, err := d.Memory()
	if err != nil {
		return nil, err
	}
	b := &rankBuffers{device: d, size: min(wanted, free/100*freemem.UsablePercent/2) / alignment * alignment}
	var errs [4]error
	b.source, errs[0] = d.Alloc(b.size)
	b.result, errs[1] = d.Alloc(b.size)
	b.control, errs[2] = d.Alloc(controlBytes)
	b.window, errs[3] = d.AllocPinned(max(min(b.size, windowBytes), controlBytes))
	return b, errors.Join(errs[:]...)
}

func (b *rankBuffers) fillSource(with ramp) error {
	values := floats(b.window)
	for i := range values {
		values[i] = with.at(i)
	}
	for at := int64(0); at < b.size; at += windowBytes {
		if err := b.device.runAndWait(b.device.CopyIn(b.source+cuda.Pointer(at), b.window[:min(b.size-at, windowBytes)])); err != nil {
			return err
		}
	}
	return nil
}

// check wants the result to hold the blocks one after the other, each of count values.
func (b *rankBuffers) check(count int64, blocks []ramp) error {
	size := count * valueBytes
	for block, want := range blocks {
		// A window holds whole periods, so the ramp is the same in each.
		for at := int64(0); at < size; at += windowBytes {
			start, data := int64(block)*size+at, b.window[:min(size-at, windowBytes)]
			if err := b.device.runAndWait(b.device.CopyOut(data, b.result+cuda.Pointer(start))); err != nil {
				return err
			}
			if i := want.firstWrong(data); i >= 0 {
				return fmt.Errorf("%w: value %d is %v, not %v", payload.ErrWrong, start/valueBytes+int64(i), floats(data)[i], want.at(i))
			}
		}
	}
	return nil
}
