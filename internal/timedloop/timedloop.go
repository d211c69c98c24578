// Package timedloop times C calls as a C program would.
//
// Crossing from Go to C costs more than a small MPI message does. So on linux/amd64 and
// linux/arm64 the loop is an assembly routine that is entered once, makes the calls and
// reads the clock. Elsewhere a Go loop does the same, and pays for each crossing.
package timedloop

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// MaxArgs is the most arguments that a call can have. Fortran's sgemm_ takes 13.
const MaxArgs = 14

// Call is a C function with its arguments. The assembly reads its fields.
type Call struct {
	fn   uintptr
	args [MaxArgs]uintptr
	// failureMask selects the bits of the result that mean failure.
	failureMask uint32
}

// NewCall describes a call of fn, which returns a C int that is nonzero on failure.
// Each argument is an integer, or a pointer to memory that Go does not manage.
// NewCall panics if there are more than MaxArgs.
func NewCall(fn uintptr, args ...uintptr) Call {
	if len(args) > MaxArgs {
		panic(fmt.Sprintf("timedloop: a call has %d arguments, and the most is %d", len(args), MaxArgs))
	}
	c := Call{fn: fn, failureMask: math.MaxUint32}
	copy(c.args[:], args)
	return c
}

// Alloc returns memory that Go does not manage, aligned to a page. unix.Munmap frees it.
func Alloc(size int64) ([]byte, error) {
	buffer, err := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	return buffer, nil
}

// Void returns the same call with its result ignored.
func (c Call) Void() Call {
	c.failureMask = 0
	return c
}

// CallError says that the call at Index in the list returned Code.
type CallError struct {
	Index int
	Code  int32
}

func (e *CallError) Error() string {
	return fmt.Sprintf("call %d of the timed loop returned %d", e.Index, e.Code)
}

// Run makes the calls in order, batch times per sample, and stores each sample's whole duration.
// The clock is read once per sample, so one sample starts where the last one ended.
//
// Run stops at the first failure with a *CallError, and leaves the unfinished samples zero.
// Nothing else stops it: a call that hangs needs a deadline on the process.
func Run(calls []Call, batch int, samples []time.Duration) error {
	if err := validate(calls, batch); err != nil {
		return err
	}
	if len(samples) == 0 {
		return nil
	}
	// Writing now also keeps the page faults of fresh memory out of the timed region.
	clear(samples)
	return loop(calls, batch, samples)
}

func validate(calls []Call, batch int) error {
	if len(calls) == 0 {
		return errors.New("the timed loop has no calls")
	}
	if batch < 1 {
		return fmt.Errorf("the timed loop's batch is %d, and must be at least 1", batch)
	}
	for i := range calls {
		if calls[i].fn == 0 {
			return fmt.Errorf("call %d of the timed loop has no function", i)
		}
	}
	return nil
}
