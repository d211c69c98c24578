package probe

import (
	"context"
	"slices"

	"ape/gpu"
	"ape/probe/internal/mpijob"
	"ape/probe/internal/parallel"
	"ape/probe/internal/plan"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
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
	err := withSession(ctx, config, func(ctx context.Context, s *session.Session) error {
		hosts := s.Live()
		devices := findDevices(ctx, s, hosts)
		recordHealth := watchGPUHealth(ctx, s, devices)
		advance := s.Log.Stage("Checking devices", len(hosts), 0)
		checkups = parallel.Map(hosts, func(h *session.Host) Checkup {
			defer advance(1)
			return devices[h].examine(ctx)
		})
		recordHealth()
		if slices.ContainsFunc(hosts, func(h *session.Host) bool { return h.Inventory.MPI != nil }) {
			s.Options.Transport = string(profile.MPI) // an MPI that is there has to work
		}
		jobs, err := mpijob.NewRunner(ctx, s)
		if err != nil {
			return err
		}
		defer jobs.Close(ctx)
		links := newLinkProbe(s, jobs)
		err = links.run(ctx, plan.Stage{Name: "Passing messages", Rounds: plan.Ring(session.Indexes(s.Live()))})
		timedAlone := len(s.Live()) == 1 && len(s.Log.Recorded().Timings) > 0
		for i, h := range hosts {
			if links.history[h.Index].worked || timedAlone && !h.Failed() {
				checkups[i].Transport = jobs.Transport
			}
		}
		return err
	})
	return checkups, err
}

func (d *hostDevices) examine(ctx context.Context) Checkup {
	checkup := Checkup{Host: d.host.Name, NoMPI: d.host.MPIError}
	if d.found.Absent {
		checkup.NoGPU = d.search.Error
	}
	d.examining = true
	d.chooseGPUs()
	d.onEachGPU(ctx, gpu.Check, d.usable)
	for _, device := range d.usable {
		checkup.GoodGPUs = append(checkup.GoodGPUs, device.Index)
	}
	if reply, ok := d.work(ctx, wire.Pack(worker.CheckCPU{})); ok {
		checkup.BLAS = reply.Output
	} else {
		d.fail(profile.DeviceCPU, reply)
	}
	return checkup
}
