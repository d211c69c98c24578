package gpu

import (
	"errors"

	"ape/gpu/internal/cuda"
	"ape/internal/matmul"
	"ape/internal/sample"
	"ape/internal/train"
	"ape/profile"
)

// trainer is a train.Device whose gradients pass through pinned memory.
type trainer struct {
	*device
	train.Multiplier
	out, in            []byte
	gradients, reduced cuda.Pointer
}

// OpenTrainer readies a GPU for training steps on the calling thread, which must be locked. fill writes
// the gradients. The device stays open until the process ends.
func OpenTrainer(gpu profile.GPU, work train.Work, fill func(gradients []byte), sink sample.Sink) (train.Device, error) {
	if gpu.NUMANode != nil {
		bindThread(*gpu.NUMANode)
	}
	sink.Expect(coldStartTime)
	d, err := openDevice(gpu)
	if err != nil {
		return nil, err
	}
	t, size := &trainer{device: d}, work.BufferBytes()
	var errs [4]error
	t.out, errs[0] = d.AllocPinned(size)
	t.in, errs[1] = d.AllocPinned(size)
	t.gradients, errs[2] = d.Alloc(size)
	t.reduced, errs[3] = d.Alloc(size)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	fill(t.in)
	if err := d.runAndWait(d.CopyIn(t.gradients, t.in)); err != nil || work.Products == 0 {
		return t, err
	}
	multiplier, err := chooseMultiplier(d, sink)
	if err != nil {
		return nil, err
	}
	t.Engine, t.Name = newEngine(d, multiplier), multiplier.Name()
	return t, matmul.Prepare(t.Engine, work.N)
}

func (t *trainer) Buffers() (out, in []byte) { return t.out, t.in }
func (t *trainer) Fetch(bytes int64) error {
	return t.runAndWait(t.CopyOut(t.out[:bytes], t.gradients))
}
func (t *trainer) Store(bytes int64) error { return t.runAndWait(t.CopyIn(t.reduced, t.in[:bytes])) }
