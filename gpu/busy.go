package gpu

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"ape/gpu/internal/cuda"
	"ape/profile"
)

const (
	// An idle GPU has memory in use too: the driver's reserve, which grows with the device, a display, and ape's own context.
	idleBytes = 1 << 30
	idleShare = 0.03
)

// busyTimeout bounds the check of all devices, which may make a context on each at half a second apiece.
// A device that has not answered by then is left to its Check, which will hang in turn.
const busyTimeout = 10 * time.Second

// markBusy sets Busy on the GPUs that another job is using.
func markBusy(driver cuda.Driver, nvml *cuda.NVML, gpus []profile.GPU) {
	deadline, cancel := context.WithTimeout(context.Background(), busyTimeout)
	defer cancel()
	answers := make([]<-chan string, len(gpus))
	for i, gpu := range gpus {
		answers[i] = onThread(func() string { return whyBusy(driver, nvml, gpu) })
	}
	for i, answer := range answers {
		select {
		case gpus[i].Busy = <-answer:
		case <-deadline.Done():
			if len(answer) > 0 {
				gpus[i].Busy = <-answer
			}
		}
	}
}

// whyBusy makes a context on the device only if nvml is nil or cannot tell.
func whyBusy(driver cuda.Driver, nvml *cuda.NVML, gpu profile.GPU) string {
	device, err := driver.Find(gpu.UUID)
	if err != nil {
		return ""
	}
	sharesMemory := gpu.C2C || device.Integrated()
	if nvml != nil {
		if use, err := nvml.Use(gpu.UUID); err == nil {
			return describeUse(use, sharesMemory)
		}
	}
	opened, err := device.Open()
	switch {
	case errors.Is(err, cuda.ErrOutOfMemory):
		return "its memory is full"
	case device.Exclusive() && (errors.Is(err, cuda.ErrDeviceUnavailable) || errors.Is(err, cuda.ErrInvalidDevice)):
		return "another process holds it in exclusive mode"
	case err != nil:
		return ""
	}
	defer opened.Close()
	free, total, err := opened.Memory()
	if err != nil {
		return ""
	}
	return describeUse(cuda.Use{Used: total - free, Total: total}, sharesMemory)
}

// describeUse does not go by memory that the system shares, since its page cache alone may fill that.
func describeUse(use cuda.Use, sharesMemory bool) string {
	switch {
	case use.Processes == 1:
		return "another process is computing on it"
	case use.Processes > 1:
		return fmt.Sprintf("%d other processes are computing on it", use.Processes)
	case float64(use.Used) > min(idleBytes+idleShare*float64(use.Total), float64(use.Total)/2) && !sharesMemory:
		return fmt.Sprintf("%s of its %s are in use", humanize.IBytes(uint64(use.Used)), humanize.IBytes(uint64(use.Total)))
	}
	return ""
}
