package timedloop

import (
	"runtime"
	"time"

	"github.com/ebitengine/purego"
)

// goLoop is the fallback where there is no assembly, and the reference in tests.
func goLoop(calls []Call, batch int, samples []time.Duration) error {
	// C libraries keep state per thread, and the assembly never changes thread either.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return RunGo(func() error { return callEach(calls) }, batch, samples)
}

// RunGo is Run for work that takes so long that Go's own cost does not show.
func RunGo(work func() error, batch int, samples []time.Duration) error {
	start := time.Now()
	var last time.Duration
	for s := range samples {
		for range batch {
			if err := work(); err != nil {
				return err
			}
		}
		now := time.Since(start)
		samples[s], last = now-last, now
	}
	return nil
}

func callEach(calls []Call) error {
	for i := range calls {
		c := &calls[i]
		result, _, _ := purego.SyscallN(c.fn, c.args[:]...)
		if code := uint32(result) & c.failureMask; code != 0 {
			return &CallError{Index: i, Code: int32(code)}
		}
	}
	return nil
}
