package gpu

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"ape/gpu/internal/cuda"
	"ape/internal/freemem"
	"ape/internal/payload"
	"ape/internal/sample"
	"ape/profile"
)

const (
	// cacheMultiple is how many times the L2 cache each buffer holds, so that next to no byte comes from the cache.
	cacheMultiple = 16
	// pieceBytes is how much of a buffer passes through the host at a time.
	pieceBytes = 4 << 20
	// pieceShift moves the pattern on from one piece to the next, so that no two pieces are alike.
	pieceShift = 64
	// memoryHold lets the clocks rise. Copies stay well below the power cap.
	memoryHold = 20 * time.Millisecond
	// memoryTimings are two, since a GPU is only called slow if it is so again.
	memoryTimings = 2
)

func timeMemory(d *device, sink sample.Sink) error {
	return noticeIfCannot(recordMemory(d, sink), d, profile.SectionMemory, "memory bandwidth", sink)
}

func recordMemory(d *device, sink sample.Sink) error {
	sink.Expect(coldStartTime)
	pass, err := newMemoryPass(d)
	if err != nil {
		return err
	}
	for range memoryTimings {
		stats, err := timeWorkload(pass, memoryHold, worstCase(1, pass.size()), sink)
		if err != nil {
			return err
		}
		sink.Record(profile.Timing{
			Pattern: profile.MemoryPass, From: d.gpu.Endpoint(), Bytes: int64(pass.amount()), Stats: stats, Time: time.Now(),
			Conditions: &profile.Conditions{Library: d.gpu.Driver},
		})
	}
	return nil
}

// memoryPass is a workload: a copy from one buffer on the device to another.
type memoryPass struct {
	device           *device
	pieces           int
	from, to         cuda.Pointer
	pattern, fetched []byte
}

// newMemoryPass fills the source. If the buffers do not fit in ape's share of memory it wraps errCannot.
func newMemoryPass(d *device) (*memoryPass, error) {
	cache, err := d.CacheBytes()
	if err != nil {
		return nil, err
	}
	p := &memoryPass{device: d, pieces: int(cacheMultiple*cache/pieceBytes) + 1}
	free, _, err := d.Memory()
	if err != nil {
		return nil, err
	}
	if need := 2 * p.size(); need > free/100*freemem.UsablePercent {
		return nil, fmt.Errorf("%w: buffers well beyond the cache need %s, and ape takes at most %d%% of the GPU's free %s",
			errCannot, humanize.IBytes(uint64(need)), freemem.UsablePercent, humanize.IBytes(uint64(free)))
	}
	var errs [4]error
	p.from, errs[0] = d.Alloc(p.size())
	p.to, errs[1] = d.Alloc(p.size())
	p.pattern, errs[2] = d.AllocPinned(pieceBytes + int64(p.pieces)*pieceShift)
	p.fetched, errs[3] = d.AllocPinned(pieceBytes)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	payload.Fill(p.pattern)
	// Fresh memory may still hold the pattern from an earlier run.
	ops := []cuda.Op{d.Clear(p.to, p.size())}
	for i := range p.pieces {
		ops = append(ops, d.CopyIn(p.from+cuda.Pointer(i*pieceBytes), p.piece(i)))
	}
	return p, d.runAndWait(ops...)
}

func (p *memoryPass) size() int64        { return int64(p.pieces) * pieceBytes }
func (p *memoryPass) piece(i int) []byte { return p.pattern[i*pieceShift:][:pieceBytes] }
func (p *memoryPass) amount() float64    { return 2 * float64(p.size()) }

func (p *memoryPass) run(count int) (time.Duration, error) {
	return p.device.TimeOnDevice(p.device.CopyWithin(p.to, p.from, p.size()), count, nil)
}

// check compares every byte of the copy.
func (p *memoryPass) check() error {
	d := p.device
	for i := range p.pieces {
		if err := d.runAndWait(d.CopyOut(p.fetched, p.to+cuda.Pointer(i*pieceBytes))); err != nil {
			return err
		}
		if !bytes.Equal(p.fetched, p.piece(i)) {
			return fmt.Errorf("%w: a copy within the GPU's memory arrived changed\n%s", payload.ErrWrong, hardwareHint)
		}
	}
	return d.runAndWait(d.Clear(p.to, p.size()))
}
