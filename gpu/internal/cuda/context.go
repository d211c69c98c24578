package cuda

import (
	"errors"
	"slices"
	"time"
	"unsafe"

	"ape/internal/timedloop"

	"golang.org/x/sys/unix"
)

// Context is a device's primary context, with one stream that all work goes to.
// It must be current on the calling thread, and the goroutine locked to that thread.
type Context struct {
	lib                         *library
	device, handle              uintptr
	stream, startMark, stopMark uintptr
	// cleanups free what was made, and run last to first.
	cleanups []func()
}

// Pointer is an address on a device.
type Pointer uintptr

// Open returns the device's context, made current.
func (d Device) Open() (*Context, error) {
	c := &Context{lib: d.lib, device: d.handle}
	if err := c.lib.call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&c.handle)), c.device); err != nil {
		return nil, err
	}
	c.own("cuDevicePrimaryCtxRelease_v2", c.device)
	err := c.MakeCurrent()
	if err == nil {
		err = errors.Join(
			c.create(&c.stream, "cuStreamCreate", streamNonBlocking, "cuStreamDestroy_v2"),
			c.create(&c.startMark, "cuEventCreate", eventDefault, "cuEventDestroy_v2"),
			c.create(&c.stopMark, "cuEventCreate", eventDefault, "cuEventDestroy_v2"))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Context) create(handle *uintptr, create string, argument uintptr, destroy string) error {
	if err := c.lib.call(create, uintptr(unsafe.Pointer(handle)), argument); err != nil {
		return err
	}
	c.own(destroy, *handle)
	return nil
}

func (c *Context) own(destroy string, handle uintptr) {
	c.onClose(func() { _ = c.lib.call(destroy, handle) })
}

func (c *Context) onClose(free func()) { c.cleanups = append(c.cleanups, free) }

// MakeCurrent directs the calling thread's later calls to this context.
func (c *Context) MakeCurrent() error { return c.lib.call("cuCtxSetCurrent", c.handle) }

// Close frees all that was made through the context.
func (c *Context) Close() { c.freeTo(0) }

// Scope returns a function that frees all that is made from now until it is called.
func (c *Context) Scope() (free func()) {
	count := len(c.cleanups)
	return func() { c.freeTo(count) }
}

func (c *Context) freeTo(count int) {
	// After a failure, work that uses the memory may still be queued.
	if c.MakeCurrent() == nil && c.stream != 0 {
		_ = Do(c.Wait())
	}
	for _, free := range slices.Backward(c.cleanups[count:]) {
		free()
	}
	c.cleanups = c.cleanups[:count]
}

// Memory gives the device's free and total bytes.
func (c *Context) Memory() (free, total int64, err error) {
	err = c.lib.call("cuMemGetInfo_v2", uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, total, err
}

// CacheBytes is the size of the device's L2 cache.
func (c *Context) CacheBytes() (int64, error) {
	var size int32
	err := c.lib.call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(&size)), attributeL2Size, c.device)
	return int64(size), err
}

// Alloc returns memory on the device.
func (c *Context) Alloc(size int64) (Pointer, error) {
	var address uintptr
	err := c.create(&address, "cuMemAlloc_v2", uintptr(size), "cuMemFree_v2")
	return Pointer(address), err
}

// AllocPinned returns page-locked host memory.
func (c *Context) AllocPinned(size int64) ([]byte, error) {
	var first *byte
	if err := c.lib.call("cuMemAllocHost_v2", uintptr(unsafe.Pointer(&first)), uintptr(size)); err != nil {
		return nil, err
	}
	c.own("cuMemFreeHost", uintptr(unsafe.Pointer(first)))
	return unsafe.Slice(first, size), nil
}

// AllocPageable returns ordinary host memory, outside Go's heap.
func (c *Context) AllocPageable(size int64) ([]byte, error) {
	buffer, err := timedloop.Alloc(size)
	if err == nil {
		c.onClose(func() { _ = unix.Munmap(buffer) })
	}
	return buffer, err
}

// address is for memory from AllocPinned or AllocPageable.
func address(host []byte) uintptr { return uintptr(unsafe.Pointer(&host[0])) }

// CopyIn queues a copy to the device, from memory that came from AllocPinned or AllocPageable.
func (c *Context) CopyIn(to Pointer, from []byte) Op {
	return c.lib.op("cuMemcpyHtoDAsync_v2", uintptr(to), address(from), uintptr(len(from)), c.stream)
}

// CopyOut queues a copy from the device, to memory that came from AllocPinned or AllocPageable.
func (c *Context) CopyOut(to []byte, from Pointer) Op {
	return c.lib.op("cuMemcpyDtoHAsync_v2", address(to), uintptr(from), uintptr(len(to)), c.stream)
}

// CopyWithin queues a copy from one place on the device to another.
func (c *Context) CopyWithin(to, from Pointer, size int64) Op {
	return c.lib.op("cuMemcpyDtoDAsync_v2", uintptr(to), uintptr(from), uintptr(size), c.stream)
}

// CopyToPeer queues a copy to another device.
func (c *Context) CopyToPeer(peer *Context, to, from Pointer, size int64) Op {
	return c.lib.op("cuMemcpyPeerAsync", uintptr(to), peer.handle, uintptr(from), c.handle, uintptr(size), c.stream)
}

// Clear queues the zeroing of device memory.
func (c *Context) Clear(at Pointer, size int64) Op {
	return c.lib.op("cuMemsetD8Async", uintptr(at), 0, uintptr(size), c.stream)
}

// Wait returns when all that was queued is done.
func (c *Context) Wait() Op { return c.lib.op("cuStreamSynchronize", c.stream) }

// TimeOnDevice queues op count times between two events, and returns the time between those.
// If meanwhile is not nil, it is called when all is queued.
func (c *Context) TimeOnDevice(op Op, count int, meanwhile func()) (time.Duration, error) {
	if err := Do(slices.Concat([]Op{c.mark(c.startMark)}, slices.Repeat([]Op{op}, count), []Op{c.mark(c.stopMark)})...); err != nil {
		return 0, err
	}
	if meanwhile != nil {
		meanwhile()
	}
	return c.betweenMarks()
}

// TimeQueued is TimeOnDevice for work that is no Op. queue is called once.
func (c *Context) TimeQueued(queue func() error) (time.Duration, error) {
	if err := Do(c.mark(c.startMark)); err != nil {
		return 0, err
	}
	if err := queue(); err != nil {
		return 0, err
	}
	if err := Do(c.mark(c.stopMark)); err != nil {
		return 0, err
	}
	return c.betweenMarks()
}

func (c *Context) mark(event uintptr) Op { return c.lib.op("cuEventRecord", event, c.stream) }

func (c *Context) betweenMarks() (time.Duration, error) {
	if err := c.lib.call("cuEventSynchronize", c.stopMark); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := c.lib.call("cuEventElapsedTime", uintptr(unsafe.Pointer(&milliseconds)), c.startMark, c.stopMark)
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

// Reach makes the context current and lets it use the peer's memory directly, if the hardware can.
func (c *Context) Reach(peer *Context) (direct bool, err error) {
	if err := c.MakeCurrent(); err != nil {
		return false, err
	}
	var can int32
	if err := c.lib.call("cuDeviceCanAccessPeer", uintptr(unsafe.Pointer(&can)), c.device, peer.device); err != nil || can == 0 {
		return false, err
	}
	if err := c.lib.call("cuCtxEnablePeerAccess", peer.handle, 0); err != nil && !errors.Is(err, errPeerEnabled) {
		return false, err
	}
	return true, nil
}
