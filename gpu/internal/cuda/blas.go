package cuda

import (
	"errors"
	"fmt"
	"unsafe"
)

type blas struct {
	context *Context
	lib     *library
	handle  uintptr
	version int32
}

// BLAS starts the newest cuBLAS that the host has and its driver can run.
// The error wraps ErrNoLibrary if it has none at all.
func (c *Context) BLAS() (Multiplier, error) {
	b, err := c.newestBLAS(blasDefaultMath)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (c *Context) newestBLAS(mathMode uintptr) (*blas, error) {
	var problems error
	for _, file := range blasFiles {
		b, err := c.startBLAS(file, mathMode)
		if err == nil {
			return b, nil
		}
		if !errors.Is(err, ErrNoLibrary) {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", file, err))
		}
	}
	if problems == nil {
		problems = fmt.Errorf("%w any of %v", ErrNoLibrary, blasFiles)
	}
	return nil, problems
}

func (c *Context) startBLAS(file string, mathMode uintptr) (*blas, error) {
	lib, err := loadAnywhere(file, BLASSymbols)
	if err != nil {
		return nil, err
	}
	b := &blas{context: c, lib: lib}
	if err := lib.call("cublasCreate_v2", uintptr(unsafe.Pointer(&b.handle))); err != nil {
		return nil, err
	}
	c.onClose(func() { _ = lib.call("cublasDestroy_v2", b.handle) })
	return b, errors.Join(
		lib.call("cublasGetVersion_v2", b.handle, uintptr(unsafe.Pointer(&b.version))),
		lib.call("cublasSetStream_v2", b.handle, c.stream),
		lib.call("cublasSetMathMode", b.handle, mathMode))
}

func (b *blas) Name() string {
	major, minor, patch := b.version/10000, b.version%10000/100, b.version%100
	if b.version < 100000 {
		// The first releases of cuBLAS 11 counted the major version in thousands.
		major, minor = b.version/1000, b.version%1000/100
	}
	return fmt.Sprintf("cuBLAS %d.%d.%d", major, minor, patch)
}

func (b *blas) Multiply(left, right, product Pointer, n int) (Op, error) {
	scale, err := outsideHeap[struct{ alpha, beta float32 }](b.context)
	if err != nil {
		return Op{}, err
	}
	scale.alpha = 1
	order := uintptr(n)
	// cuBLAS is column-major, so it sees each matrix transposed: C' = B' A'.
	return b.lib.op("cublasSgemm_v2", b.handle, blasNoTranspose, blasNoTranspose, order, order, order,
		uintptr(unsafe.Pointer(&scale.alpha)), uintptr(right), order, uintptr(left), order,
		uintptr(unsafe.Pointer(&scale.beta)), uintptr(product), order), nil
}

// BF16 computes C = A B for row-major bf16 matrices, and adds up in float32.
type BF16 struct{ blas *blas }

// BF16 starts cuBLAS as BLAS does. Only a product shows whether the device can do bf16.
func (c *Context) BF16() (BF16, error) {
	b, err := c.newestBLAS(blasDefaultMath | blasFullSums)
	return BF16{b}, err
}

// Name is the library's, with its version.
func (m BF16) Name() string { return m.blas.Name() }

// Multiply queues a product of order n. It is no Op, since it has more arguments than the timed loop passes.
func (m BF16) Multiply(left, right, product Pointer, n int) error {
	alpha, beta, order := float32(1), float32(0), uintptr(n)
	// The factors change places as in a float32 product.
	return m.blas.lib.call("cublasGemmEx", m.blas.handle, blasNoTranspose, blasNoTranspose, order, order, order,
		uintptr(unsafe.Pointer(&alpha)), uintptr(right), blasBF16, order, uintptr(left), blasBF16, order,
		uintptr(unsafe.Pointer(&beta)), uintptr(product), blasBF16, order, blasComputeFloat32, blasAnyAlgorithm)
}
