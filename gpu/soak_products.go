package gpu

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"time"

	"ape/gpu/internal/cuda"
	"ape/internal/hold"
	"ape/internal/matmul"
	"ape/internal/payload"
	"ape/internal/sample"
)

// longestChain keeps the values of the last product within the range of float32.
const longestChain = 256

// arithmetic is a way to multiply matrices of one order, whose product has been checked against the host's.
type arithmetic struct {
	name       string
	valueBytes int64
	// put writes a value at an index of a matrix.
	put func(matrix []byte, index int, value float32)
	// product returns the function that queues one.
	product func(left, right, result cuda.Pointer) (queue func() error, err error)
}

func checkedBF16(d *device, n int) (arithmetic, error) {
	library, err := openBF16(d)
	if err != nil {
		return arithmetic{}, err
	}
	defer d.Scope()()
	trial, err := newBF16Product(d, library, n)
	if err == nil {
		err = trial.queue(1)
	}
	if err == nil {
		err = trial.check()
	}
	return arithmetic{
		name: library.Name() + ", bf16", valueBytes: 2,
		put: func(matrix []byte, index int, value float32) {
			halves(matrix)[index] = uint16(math.Float32bits(value) >> 16)
		},
		product: func(left, right, result cuda.Pointer) (func() error, error) {
			return func() error { return library.Multiply(left, right, result, n) }, nil
		},
	}, err
}

func checkedFloat32(d *device, n int, sink sample.Sink) (arithmetic, error) {
	multiplier, err := chooseMultiplier(d, sink)
	if err != nil {
		return arithmetic{}, err
	}
	trial := newEngine(d, multiplier)
	defer trial.free()
	if err = matmul.Prepare(trial, n); errors.Is(err, matmul.ErrNoRoom) {
		err = fmt.Errorf("%w: %w", errCannot, err)
	}
	return arithmetic{
		name: multiplier.Name() + ", float32", valueBytes: 4,
		put: func(matrix []byte, index int, value float32) { floats(matrix)[index] = value },
		product: func(left, right, result cuda.Pointer) (func() error, error) {
			op, err := multiplier.Multiply(left, right, result, n)
			return func() error { return cuda.Do(op) }, err
		},
	}, err
}

// productChain raises a random matrix to a power. A GPU makes products far faster than they can be fetched, but here each
// is a factor of the next, so a wrong one spoils the last. That must come out the same each time, bit for bit.
type productChain struct {
	device    *device
	n, length int
	// The first product squares the matrix into the first result. The next ones go from one result to the other.
	first   func() error
	next    [2]func() error
	results [2]cuda.Pointer
	fetched []byte
	// digest is that of the first chain's end, and zero before.
	digest uint64
	seed   maphash.Seed
}

// newProductChain makes a chain that takes about a turn. It needs no more memory than the arithmetic's check did.
func newProductChain(d *device, a arithmetic, n int, turn time.Duration) (*productChain, error) {
	c, size := &productChain{device: d, n: n, seed: maphash.MakeSeed()}, a.valueBytes*int64(n)*int64(n)
	var errs [4]error
	var matrix cuda.Pointer
	matrix, errs[0] = d.Alloc(size)
	c.results[0], errs[1] = d.Alloc(size)
	c.results[1], errs[2] = d.Alloc(size)
	c.fetched, errs[3] = d.AllocPinned(size)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	// With a variance of 1/n the powers neither grow nor fade.
	bound := float32(math.Sqrt(3 / float64(n)))
	for i := range n * n {
		a.put(c.fetched, i, bound*(2*rand.Float32()-1))
	}
	errs[0] = d.runAndWait(d.CopyIn(matrix, c.fetched))
	c.first, errs[1] = a.product(matrix, matrix, c.results[0])
	c.next[0], errs[2] = a.product(c.results[0], matrix, c.results[1])
	c.next[1], errs[3] = a.product(c.results[1], matrix, c.results[0])
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	one, err := timeOne(c.run)
	c.length = int(min(max(turn/one, 1), longestChain))
	return c, err
}

func (c *productChain) run(length int) (time.Duration, error) {
	return c.device.TimeQueued(func() error {
		err := c.first()
		for i := 0; i < length-1 && err == nil; i++ {
			err = c.next[i%2]()
		}
		return err
	})
}

func (c *productChain) step() (hold.Work, error) {
	d, size := c.device, int64(len(c.fetched))
	took, err := c.run(c.length)
	if err == nil {
		err = d.runAndWait(d.CopyOut(c.fetched, c.results[(c.length-1)%2]), d.Clear(c.results[0], size), d.Clear(c.results[1], size))
	}
	if err != nil {
		return hold.Work{}, err
	}
	digest := maphash.Bytes(c.seed, c.fetched)
	if c.digest != 0 && digest != c.digest {
		return hold.Work{}, fmt.Errorf("%w: the same products came out differently\n%s", payload.ErrWrong, hardwareHint)
	}
	c.digest = digest
	return hold.Work{Amount: 2 * cube(c.n) * float64(c.length), Took: took}, nil
}
