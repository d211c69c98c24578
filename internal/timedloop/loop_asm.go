//go:build linux && (amd64 || arm64)

package timedloop

import (
	"fmt"
	"sync"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
)

// routine is set by the assembly to the address of what C would declare as
//
//	uint64_t routine(Call *calls, size_t ncalls, size_t batch,
//	                 int64_t *samples, size_t nsamples, void *clock_gettime);
//
// No count may be zero. The result is 0, or holds a failed call's code in its low half
// and that call's offset in bytes from calls in its high half.
var routine uintptr

var clockGettime = sync.OnceValues(func() (uintptr, error) {
	return purego.Dlsym(purego.RTLD_DEFAULT, "clock_gettime")
})

func loop(calls []Call, batch int, samples []time.Duration) error {
	clock, err := clockGettime()
	if err != nil {
		return fmt.Errorf("find the C library's clock: %w", err)
	}
	// SyscallN keeps pointers that are converted in its argument list alive and on the heap.
	result, _, _ := purego.SyscallN(routine,
		uintptr(unsafe.Pointer(&calls[0])), uintptr(len(calls)), uintptr(batch),
		uintptr(unsafe.Pointer(&samples[0])), uintptr(len(samples)), clock)
	if result != 0 {
		return &CallError{Index: int((result >> 32) / unsafe.Sizeof(Call{})), Code: int32(result)}
	}
	return nil
}
