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
	var problems error
	for _, file := range blasFiles {
		b, err := c.startBLAS(file)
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

func (c *Context) startBLAS(file string) (*blas, error) {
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
		lib.call("cublasSetMathMode", b.handle, blasDefaultMath))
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
