package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"ape/internal/hold"
	"ape/internal/lists"
	"ape/internal/matmul"
	"ape/internal/sample"
	"ape/internal/triad"
	"ape/internal/words"
	"ape/probe/internal/blas"
	"ape/probe/internal/corewait"
	"ape/probe/internal/inventory"
	"ape/probe/internal/parallel"
	"ape/profile"
)

// coresForNetwork are one for the rank, and one for the kernel's part of its work and for the agent.
const coresForNetwork = 2

// soakCores chooses among one CPU of each core, of which a quota lets so many run. It leaves a core to feed each GPU and
// some to the network, on each host that shares them. Where that leaves too few, a quarter of all is loaded, if need be part of the time.
func soakCores(cores []int, quota, gpus int, task SoakCPU) (chosen []int, duty float64) {
	usable := min(len(cores), quota)
	budget := max(float64(usable-task.Sharers*(gpus+coresForNetwork)), float64(usable)/4) / float64(task.Sharers)
	if len(cores) > 1 {
		cores = slices.DeleteFunc(slices.Clone(cores), func(cpu int) bool { return strconv.Itoa(cpu) == task.RankCores })
	}
	count := max(int(budget), 1)
	spread := lists.EvenSample(cores, count*task.Sharers)
	for i := range min(count, len(spread)) {
		chosen = append(chosen, spread[(i*task.Sharers+task.Place)%len(spread)])
	}
	return chosen, min(budget, 1)
}

func startCPUSoak(ctx context.Context, task StartSoak, sink sample.Sink) *hold.Device {
	cpus, duty := soakCores(inventory.OnePerCore("/", inventory.AllowedCPUs()), runtime.GOMAXPROCS(0), len(task.GPUs), *task.CPU)
	runtime.GOMAXPROCS(len(cpus) + 1) // gonum starts this many threads, and one more answers the agent
	held := hold.New(profile.DeviceCPU, task.Cycle, duty)
	go func() {
		runtime.LockOSThread() // the library's threads inherit this one's cores
		var set unix.CPUSet
		for _, cpu := range cpus {
			set.Set(cpu)
		}
		_ = unix.SchedSetaffinity(0, &set)
		var loads []hold.Load
		for _, open := range []func() (hold.Load, error){
			func() (hold.Load, error) { return blas.OpenSoak(len(cpus)) },
			func() (hold.Load, error) { return openTriads(cpus, task.CPU.Sharers) },
		} {
			switch load, err := open(); {
			case errors.Is(err, matmul.ErrNoRoom), errors.Is(err, triad.ErrCannot):
				sink.Record(profile.Notice{Section: profile.SectionSoak, Host: task.Host, Transient: true,
					Message: fmt.Sprintf("The soak left out the CPU's %s: %v", load.Name, err)})
			case err != nil:
				held.End(err)
				return
			default:
				loads = append(loads, inBatches(load, hold.Turn(load.Name, task.Cycle)/2))
			}
		}
		go held.Watch(ctx, inventory.WatchCPU("/", cpus))
		held.Work(ctx, loads)
	}()
	return held
}

// inBatches repeats a load's step for a span, and counts the waits for a core meanwhile. Those are slow to read for many threads.
func inBatches(load hold.Load, span time.Duration) hold.Load {
	step := load.Step
	load.Step = func() (all hold.Work, err error) {
		waits := corewait.OfProcess(span)
		for began := time.Now(); err == nil && (all.Took == 0 || time.Since(began) < span); {
			var work hold.Work
			work, err = step()
			all.Amount, all.Took = all.Amount+work.Amount, all.Took+work.Took
		}
		all.Lost = corewait.OfProcess(span).LostSince(waits)
		return all, err
	}
	return load
}

// openTriads loads the memory of all nodes at once. The arrays last as long as the process.
func openTriads(cpus []int, sharers int) (hold.Load, error) {
	load := hold.Load{Name: profile.SoakMemory, Method: "triad, " + words.Counted(len(cpus), "thread")}
	nodes, err := triad.Nodes("/", cpus)
	if err != nil || len(nodes) == 0 {
		return load, errors.Join(triad.ErrCannot, err)
	}
	var triads []*triad.Triad
	var bytes float64
	for _, node := range nodes {
		node.Room /= int64(sharers) // they all look at the free memory at the same moment
		t, err := triad.New(node)
		if err != nil {
			parallel.Each(triads, (*triad.Triad).Close)
			return load, err
		}
		triads, bytes = append(triads, t), bytes+float64(t.Bytes())
	}
	load.Step = func() (hold.Work, error) {
		took := slices.Max(parallel.Map(triads, func(t *triad.Triad) time.Duration { return t.Run(1) }))
		return hold.Work{Amount: bytes, Took: took}, errors.Join(parallel.Map(triads, (*triad.Triad).Check)...)
	}
	return load, nil
}
