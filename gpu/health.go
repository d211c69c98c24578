package gpu

import (
	"errors"
	"slices"
	"time"

	"ape/gpu/internal/cuda"
	"ape/internal/sample"
	"ape/profile"
)

// readingTime is far beyond what NVML needs to answer some hundred questions about one GPU.
const readingTime = time.Second

// ReadHealth records a profile.GPUHealth for each of a host's GPUs, in order, and from then on collects their Xid errors.
// It makes no context, and so disturbs no job. What cannot be read is left out, but NVML may hang.
func ReadHealth(gpus []profile.GPU, moment profile.Moment, sink sample.Sink) {
	monitors, errs := findMonitors(gpus, sink)
	logged, logRead := loggedXids()
	for i, gpu := range gpus {
		sink.Expect(readingTime)
		health := healthOf(gpu, moment)
		health.LoggedXids, health.LogRead = logged[pciDevice(gpu.BusID).slot()], logRead
		switch err := errs[i]; {
		case err == nil:
			xids.watch(gpu, monitors[i])
			health.GPUVitals, health.GPUState, health.Counters = restingVitals(monitors[i]), monitors[i].State(), monitors[i].Counters()
			addConnections(&health.GPUState, i, gpus, monitors, errs)
		case errors.Is(err, cuda.ErrGPULost), errors.Is(err, cuda.ErrResetRequired):
			health.Lost, health.NeedsReset = errors.Is(err, cuda.ErrGPULost), errors.Is(err, cuda.ErrResetRequired)
		default:
			health.Unread = err.Error()
		}
		health.Xids = xids.take(gpu)
		sink.Record(health)
	}
}

func healthOf(gpu profile.GPU, moment profile.Moment) profile.GPUHealth {
	return profile.GPUHealth{Host: gpu.Host, Index: gpu.Index, BusID: gpu.BusID, Time: time.Now(), Moment: moment}
}

// findMonitors gives a monitor or an error for each GPU.
func findMonitors(gpus []profile.GPU, sink sample.Sink) ([]cuda.Monitor, []error) {
	sink.Expect(coldStartTime)
	nvml, err := cuda.OpenNVML()
	monitors, errs := make([]cuda.Monitor, len(gpus)), slices.Repeat([]error{err}, len(gpus))
	for i := 0; err == nil && i < len(gpus); i++ {
		monitors[i], errs[i] = nvml.Monitor(gpus[i].UUID)
	}
	return monitors, errs
}

// addConnections says how gpus[own] is joined to the others.
func addConnections(state *profile.GPUState, own int, gpus []profile.GPU, monitors []cuda.Monitor, errs []error) {
	links, known := monitors[own].NVLinks()
	if !known {
		return
	}
	state.NVLinks = new(len(links))
	direct := map[pciDevice]int{}
	for _, link := range links {
		if link.ToSwitch {
			state.SwitchLinks++
		} else {
			direct[parseBusID(link.Remote)]++
		}
	}
	// A link whose far end is unknown may lead to any of them.
	if direct[""] > 0 {
		return
	}
	for i, other := range gpus {
		if errs[i] == nil && other.BusID != gpus[own].BusID {
			state.Peers = append(state.Peers, profile.GPUPeer{
				Index: other.Index, NVLinks: direct[pciDevice(other.BusID)], PCIe: monitors[own].PCIePath(monitors[i]),
			})
		}
	}
}
