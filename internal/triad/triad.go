//go:build linux

// Package triad loads the memory of a NUMA node with the triad of the STREAM benchmark, a[i] = b[i] + s*c[i].
package triad

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"gonum.org/v1/gonum/floats"

	"ape/internal/payload"
	"ape/internal/timedloop"
)

const (
	scalar = 3
	// cacheMultiple is STREAM's rule: each array is four times the last-level caches.
	cacheMultiple = 4
	// lineValues fill a cache line, which no two threads should share.
	lineValues = 8
	// stagger keeps the same index of the three arrays out of the same cache set.
	stagger = 40 * lineValues
)

// ErrCannot is wrapped by the error for a node that the job's limits, or other jobs, keep from being measured. It is no fault.
var ErrCannot = errors.New("not measured")

// Triad is three arrays on a node, and a thread on each of its CPUs. It is called from one goroutine.
type Triad struct {
	mapping []byte
	a, b, c []float64
	threads []chan func(first, end int)
}

// New starts the threads and fills the arrays. The caller may first drop some of the node's CPUs, to leave them to other work.
// It raises GOMAXPROCS to the number of threads if that is less.
func New(node Node) (*Triad, error) {
	share := int(cacheMultiple*node.CacheBytes/8)/len(node.CPUs)/lineValues*lineValues + lineValues
	n := share * len(node.CPUs)
	size := 3 * 8 * int64(n+stagger)
	if size > node.Room {
		return nil, fmt.Errorf("%w: arrays well beyond the cache need %s, and ape's share of the free memory is %s",
			ErrCannot, humanize.IBytes(uint64(size)), humanize.IBytes(uint64(node.Room)))
	}
	mapping, err := timedloop.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCannot, err)
	}
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // Small pages do as well, but take longer to fill.
	values := unsafe.Slice((*float64)(unsafe.Pointer(&mapping[0])), size/8)
	t := &Triad{mapping: mapping, a: values[:n], b: values[n+stagger:][:n], c: values[2*(n+stagger):][:n]}
	if runtime.GOMAXPROCS(0) < len(node.CPUs) {
		runtime.GOMAXPROCS(len(node.CPUs))
	}
	for i, cpu := range node.CPUs {
		err = cmp.Or(err, t.startThread(cpu, i*share, (i+1)*share))
	}
	if err == nil {
		err = node.place(mapping, t.fill)
	}
	if err != nil {
		t.Close()
		return nil, fmt.Errorf("%w: %w", ErrCannot, err)
	}
	return t, nil
}

// startThread gives a range of the arrays to a thread, which ends with its goroutine and takes its binding along.
func (t *Triad) startThread(cpu, first, end int) error {
	orders, bound := make(chan func(first, end int), 1), make(chan error)
	t.threads = append(t.threads, orders)
	go func() {
		runtime.LockOSThread()
		var set unix.CPUSet
		set.Set(cpu)
		bound <- unix.SchedSetaffinity(0, &set)
		for work := range orders {
			work(first, end)
		}
	}()
	if err := <-bound; err != nil {
		return fmt.Errorf("bind a thread to CPU %d: %w", cpu, err)
	}
	return nil
}

// onThreads has each thread work on its range, and waits for all.
func (t *Triad) onThreads(work func(first, end int)) {
	var running sync.WaitGroup
	running.Add(len(t.threads))
	for _, orders := range t.threads {
		orders <- func(first, end int) {
			defer running.Done()
			work(first, end)
		}
	}
	running.Wait()
}

// inputs depend on the position and are never zero. They are whole numbers, so the result is exact however it is computed.
func inputs(i int) (b, c float64) {
	x := uint64(i) * 0x9e3779b97f4a7c15
	return float64(int64(x>>14) + 1), float64(int64(x<<14>>14) + 1)
}

func (t *Triad) fill() {
	t.onThreads(func(first, end int) {
		for i := first; i < end; i++ {
			t.a[i] = 0
			t.b[i], t.c[i] = inputs(i)
		}
	})
}

// Bytes is what one pass moves as STREAM counts it: two arrays read and one written.
func (t *Triad) Bytes() int64 { return 3 * 8 * int64(len(t.a)) }

// Run makes passes over the arrays, and returns how long the last thread took to end.
func (t *Triad) Run(passes int) time.Duration {
	took, _ := t.run(passes)
	return took
}

// run also returns the most time that a thread spent off its core.
func (t *Triad) run(passes int) (took, lost time.Duration) {
	var arrived atomic.Int64
	var start atomic.Pointer[time.Time]
	var results sync.Mutex
	t.onThreads(func(first, end int) {
		// Waking many threads takes a good part of a pass, so the clock starts when the last one is awake.
		if arrived.Add(1) == int64(len(t.threads)) {
			start.Store(new(time.Now()))
		}
		for start.Load() == nil { //nolint:revive // A sleep would have to be woken from in turn.
		}
		before := threadTime()
		for range passes {
			floats.AddScaledTo(t.a[first:end], t.b[first:end], scalar, t.c[first:end])
		}
		ran, elapsed := threadTime()-before, time.Since(*start.Load())
		results.Lock()
		defer results.Unlock()
		took, lost = max(took, elapsed), max(lost, elapsed-ran)
	})
	return took, lost
}

// threadTime is how long the calling thread has run. It leaves out the time that a hypervisor says it took.
func threadTime() time.Duration {
	var spent unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &spent) // Every Linux has this clock.
	return time.Duration(spent.Nano())
}

// Check verifies every value of the result and wipes it, so it needs a Run before it. A wrong one wraps payload.ErrWrong.
func (t *Triad) Check() (err error) {
	var once sync.Once
	t.onThreads(func(first, end int) {
		for i := first; i < end; i++ {
			if b, c := inputs(i); t.a[i] != b+scalar*c {
				once.Do(func() {
					err = fmt.Errorf("%w: value %d of the triad is %.17g, not %.17g\nhint: look for memory errors in dmesg, and at edac-util or rasdaemon",
						payload.ErrWrong, i, t.a[i], b+scalar*c)
				})
				return
			}
			t.a[i] = 0
		}
	})
	return err
}

// Close ends the threads and frees the arrays.
func (t *Triad) Close() {
	for _, orders := range t.threads {
		close(orders)
	}
	_ = unix.Munmap(t.mapping) // It fails only on what Mmap did not return.
}
