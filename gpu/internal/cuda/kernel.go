package cuda

import (
	_ "embed"
	"unsafe"
)

// PTX is the source of ape's own kernel.
//
//go:embed matmul.ptx
var PTX string

const (
	// A block of blockSide x blockSide threads computes tileSide x tileSide entries, as matmul.ptx has it.
	blockSide = 16
	tileSide  = 32
)

// Multiplier computes C = A B for row-major float32 matrices of order n.
type Multiplier interface {
	// Multiply returns the op that queues a product. It is good until the context's scope ends.
	Multiply(a, b, c Pointer, n int) (Op, error)
	Name() string
}

type kernel struct {
	context  *Context
	function uintptr
}

// Kernel has the driver compile ape's own kernel.
func (c *Context) Kernel() (Multiplier, error) {
	source, name := []byte(PTX+"\x00"), []byte("matmul\x00")
	var module uintptr
	if err := c.lib.call("cuModuleLoadData", uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&source[0]))); err != nil {
		return nil, err
	}
	c.own("cuModuleUnload", module)
	k := &kernel{context: c}
	return k, c.lib.call("cuModuleGetFunction", uintptr(unsafe.Pointer(&k.function)), module, uintptr(unsafe.Pointer(&name[0])))
}

// KernelName is the Name of ape's own kernel.
const KernelName = "ape PTX kernel"

func (*kernel) Name() string { return KernelName }

// launch is what cuLaunchKernel reads: a pointer to each parameter.
type launch struct {
	pointers [4]uintptr
	a, b, c  Pointer
	n        uint32
}

func (k *kernel) Multiply(a, b, c Pointer, n int) (Op, error) {
	l, err := outsideHeap[launch](k.context)
	if err != nil {
		return Op{}, err
	}
	l.a, l.b, l.c, l.n = a, b, c, uint32(n)
	l.pointers = [...]uintptr{
		uintptr(unsafe.Pointer(&l.a)), uintptr(unsafe.Pointer(&l.b)), uintptr(unsafe.Pointer(&l.c)), uintptr(unsafe.Pointer(&l.n)),
	}
	blocks := uintptr((n + tileSide - 1) / tileSide)
	return k.context.lib.op("cuLaunchKernel", k.function, blocks, blocks, 1, blockSide, blockSide, 1,
		0, k.context.stream, uintptr(unsafe.Pointer(&l.pointers)), 0), nil
}

// outsideHeap makes a value that an Op may point to.
func outsideHeap[T any](c *Context) (*T, error) {
	var zero T
	memory, err := c.AllocPageable(int64(unsafe.Sizeof(zero)))
	return (*T)(unsafe.Pointer(unsafe.SliceData(memory))), err
}
