package gpu

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"ape/gpu/internal/cuda"
	"ape/internal/sample"
	"ape/profile"
)

// xidWatches are the GPUs whose Xid errors this process collects.
type xidWatches struct {
	sync.Mutex
	all []xidWatch
}

type xidWatch struct {
	cuda.XidWatch
	gpu profile.GPU
}

var xids xidWatches

func (w *xidWatches) list() []xidWatch {
	w.Lock()
	defer w.Unlock()
	return w.all
}

func (w *xidWatches) find(gpu profile.GPU) (xidWatch, bool) {
	for _, watch := range w.list() {
		if watch.gpu.Index == gpu.Index {
			return watch, true
		}
	}
	return xidWatch{}, false
}

func (w *xidWatches) watch(gpu profile.GPU, monitor cuda.Monitor) {
	if _, watched := w.find(gpu); watched {
		return
	}
	if watch, err := monitor.WatchXids(); err == nil {
		w.Lock()
		defer w.Unlock()
		w.all = append(w.all, xidWatch{watch, gpu})
	}
}

func (w *xidWatches) take(gpu profile.GPU) []profile.Xid {
	if watch, watched := w.find(gpu); watched {
		return watch.Take()
	}
	return nil
}

// WatchXids collects the GPUs' Xid errors for ReadHealth or TakeXids, in a process that has not called ReadHealth.
func WatchXids(gpus []profile.GPU, sink sample.Sink) {
	monitors, errs := findMonitors(gpus, sink)
	for i, gpu := range gpus {
		if errs[i] == nil {
			xids.watch(gpu, monitors[i])
		}
	}
}

// TakeXids returns the errors that would be lost if the process ended now. It gives up if NVML hangs.
func TakeXids() profile.Records {
	taken := onThread(func() (records profile.Records) {
		for _, watch := range xids.list() {
			health := healthOf(watch.gpu, profile.MomentDuring)
			if health.Xids = watch.Take(); len(health.Xids) > 0 {
				records = append(records, health)
			}
		}
		return records
	})
	select {
	case records := <-taken:
		return records
	case <-time.After(readingTime / 2):
		return nil
	}
}

// kernelLog gives one entry for each read. Tests use a file of their own.
var kernelLog = "/dev/kmsg"

// xidEntry matches the microseconds since the host's start, the GPU's slot and the code.
var xidEntry = regexp.MustCompile(`(?m)^\d+,\d+,(\d+),[^;\n]*;NVRM: Xid \((?:PCI:)?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+)[^)\n]*\): (\d+)`)

// loggedXids has the last entry of each code, by the GPU's slot. Most hosts let only root read the log.
func loggedXids() (bySlot map[pciDevice][]profile.LoggedXid, read bool) {
	// Go's files would wait for the next entry at the end of the log.
	fd, err := unix.Open(kernelLog, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	defer func() { _ = unix.Close(fd) }()
	bySlot = map[pciDevice][]profile.LoggedXid{}
	for entry := make([]byte, 8192); ; { // the kernel's longest
		n, err := unix.Read(fd, entry)
		if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.EINTR) { // EPIPE says that old entries were overwritten
			continue
		}
		if n <= 0 {
			return bySlot, err == nil || errors.Is(err, unix.EAGAIN)
		}
		for _, match := range xidEntry.FindAllStringSubmatch(string(entry[:n]), -1) {
			microseconds, _ := strconv.ParseFloat(match[1], 64)
			code, _ := strconv.Atoi(match[3])
			slot := parseBusID(match[2] + ".0").slot()
			others := slices.DeleteFunc(bySlot[slot], func(x profile.LoggedXid) bool { return int(x.Code) == code })
			bySlot[slot] = append(others, profile.LoggedXid{Code: profile.Xid(code), Uptime: microseconds / 1e6})
		}
	}
}
