package probe

import (
	"context"
	"slices"

	"ape/gpu"
	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

// Checkup is what Examine found to work on a host that answered. What failed is in the records.
type Checkup struct {
	Host string
	// Transport is set if messages passed over it, to another host if there is one.
	Transport profile.Transport
	// NoMPI says why the host has no MPI, and NoGPU why it has no GPU.
	NoMPI, NoGPU string
	// BLAS is the library that gave a right product on the CPU.
	BLAS string
	// GoodGPUs are the indexes of those that computed the right answer.
	GoodGPUs []int
}

// Examine is a Run that times nothing worth keeping: it only tries each part of each host.
// The error may come with checkups, as when MPI starts nowhere.
func Examine(ctx context.Context, config Config) ([]Checkup, error) {
	var checkups []Checkup
	err := withFleet(ctx, config, func(ctx context.Context, f *fleet) error {
		hosts := f.live()
		checkups = make([]Checkup, len(hosts))
		f.listGPUs(ctx, hosts)
		advance := f.stage("Checking devices", len(hosts))
		onEach(hosts, func(h *host) {
			checkups[slices.Index(hosts, h)] = f.examineDevices(ctx, h)
			advance(1)
		})
		if slices.ContainsFunc(hosts, func(h *host) bool { return h.Inventory.MPI != nil }) {
			f.Options.Transport = string(profile.MPI) // an MPI that is there has to work
		}
		x, err := newExecutor(ctx, f)
		if err != nil {
			return err
		}
		defer x.closeJob(ctx)
		err = x.run(ctx, plan.Stage{Name: "Passing messages", Rounds: plan.Ring(indexes(f.live()))})
		for i, h := range hosts {
			if x.links.worked[h.index] || len(f.live()) == 1 && x.links.measured && !h.failed.Load() {
				checkups[i].Transport = x.transport
			}
		}
		return err
	})
	return checkups, err
}

func (f *fleet) examineDevices(ctx context.Context, h *host) Checkup {
	checkup := Checkup{Host: h.Name, NoMPI: h.MPIError}
	if list := h.gpuList; list.Absent {
		checkup.NoGPU = list.Error
	} else if list.Cause == profile.CauseDevice {
		f.failDevice(h, profile.DeviceDriver, list.Cause, list.Error)
	}
	gpus := f.freeGPUs(h)
	gpus.each(ctx, gpu.Check, gpus.usable)
	for _, device := range gpus.usable {
		checkup.GoodGPUs = append(checkup.GoodGPUs, device.Index)
	}
	if reply, ok := f.workOn(ctx, h, profile.DeviceCPU, wire.Work{}); ok {
		checkup.BLAS = reply.Output
	}
	return checkup
}
