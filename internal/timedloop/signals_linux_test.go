package timedloop

import (
	"io"
	"math"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The runtime must be able to stop the world, walk stacks and take signals on the
// loop's own thread, and the loop must come through with its state intact.
func TestSurvivesCollectionsAndSignals(t *testing.T) {
	state, address := memory(t)
	call := NewCall(compileCallee(t).symbol(t, "stop_when_set"), address)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGUSR1)
	defer signal.Stop(signals)
	// This fails only if the test is being profiled already, which serves as well.
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}

	thread, done := make(chan int), make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread <- unix.Gettid()
		done <- Run([]Call{call}, math.MaxInt, make([]time.Duration, 1))
	}()
	tid := <-thread
	for range 30 {
		for calls := atomic.LoadUint64(&state[0]); atomic.LoadUint64(&state[0]) == calls; {
			select {
			case err := <-done:
				t.Fatalf("the loop ended early: %v", err)
			case <-time.After(5 * time.Millisecond):
			}
		}
		runtime.GC()
		runtime.Stack(make([]byte, 1<<16), true)
		for _, sig := range []unix.Signal{unix.SIGURG, unix.SIGPROF, unix.SIGUSR1} {
			if err := unix.Tgkill(os.Getpid(), tid, sig); err != nil {
				t.Error(err)
			}
		}
		<-signals
	}
	atomic.StoreUint64(&state[1], 42)
	wantCallError(t, <-done, CallError{Index: 0, Code: 42})
}
