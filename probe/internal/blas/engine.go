//go:build linux

package blas

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"ape/internal/freemem"
	"ape/internal/matmul"
	"ape/internal/timedloop"
)

// cacheLine aligns each matrix, as vector loads like it.
const cacheLine = 64

// scalars are sgemm_'s other arguments, which Fortran takes by address.
type scalars struct {
	// n also reads right as a 32-bit integer, since both architectures are little-endian.
	n           int64
	alpha, beta float32
	transpose   byte
}

// engine is a matmul.Engine. Its memory lies outside the Go heap, as the timed loop requires.
type engine struct {
	library library
	// root holds the proc and sys that tell how much memory there is.
	root    string
	mapping []byte
	scalars *scalars
	a, b, c []float32
}

func (e *engine) Load(n int, fill func(a, b []float32)) error {
	e.free()
	available, err := freemem.Bytes(e.root)
	if err != nil {
		return err
	}
	if need := matmul.Bytes(n); need > available/100*freemem.UsablePercent {
		return fmt.Errorf("%w: N = %d needs %s, and ape takes at most %d%% of the %s available", matmul.ErrNoRoom,
			n, humanize.IBytes(uint64(need)), freemem.UsablePercent, humanize.IBytes(uint64(available)))
	}
	stride := (4*n*n + cacheLine - 1) / cacheLine * cacheLine
	e.mapping, err = timedloop.Alloc(int64(cacheLine + 3*stride))
	if errors.Is(err, unix.ENOMEM) {
		return fmt.Errorf("%w: the system refused %s for N = %d (see `ulimit -v`)", matmul.ErrNoRoom, humanize.IBytes(uint64(matmul.Bytes(n))), n)
	}
	if err != nil {
		return err
	}
	matrix := func(i int) []float32 {
		return unsafe.Slice((*float32)(unsafe.Pointer(&e.mapping[cacheLine+i*stride])), n*n)
	}
	e.scalars = (*scalars)(unsafe.Pointer(&e.mapping[0]))
	*e.scalars = scalars{n: int64(n), alpha: 1, transpose: 'N'}
	e.a, e.b, e.c = matrix(0), matrix(1), matrix(2)
	fill(e.a, e.b)
	return nil
}

func (e *engine) free() {
	if e.mapping != nil {
		_ = unix.Munmap(e.mapping) // It fails only on what Mmap did not return.
	}
	*e = engine{library: e.library, root: e.root}
}

func (e *engine) Time(batch int, samples []time.Duration) error {
	if e.library.sgemm == 0 {
		n := int(e.scalars.n)
		return timedloop.RunGo(func() error {
			gonum.Implementation{}.Sgemm(blas.NoTrans, blas.NoTrans, n, n, n, 1, e.a, n, e.b, n, 0, e.c, n)
			return nil
		}, batch, samples)
	}
	s := e.scalars
	n, plain := address(&s.n), address(&s.transpose)
	// Fortran sees each matrix transposed, so its B A is the row-major A B.
	sgemm := timedloop.NewCall(e.library.sgemm, plain, plain, n, n, n,
		address(&s.alpha), address(&e.b[0]), n, address(&e.a[0]), n, address(&s.beta), address(&e.c[0]), n)
	return timedloop.Run([]timedloop.Call{sgemm.Void()}, batch, samples)
}

func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

func (e *engine) Product() ([]float32, error) { return e.c, nil }
