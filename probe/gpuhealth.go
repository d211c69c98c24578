package probe

import (
	"context"
	"time"

	"ape/internal/lists"
	"ape/probe/internal/parallel"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/probe/internal/worker"
	"ape/profile"
)

// healthWatch is how far the watch over one host's GPUs has got.
type healthWatch struct {
	// on is set between the two readings, as long as NVML answers.
	on bool
	// lapsed is set if the worker that collected the Xid errors has ended.
	lapsed bool
	// lastRead is the index of the last GPU whose health was recorded.
	lastRead int
}

// watchGPUHealth reads the health of all GPUs now, and again in record. Busy ones are read too, since that does not disturb them.
func watchGPUHealth(ctx context.Context, s *session.Session, devices clusterDevices) (record func()) {
	hosts := lists.Filter(s.Live(), func(h *session.Host) bool { return len(devices[h].found.GPUs) > 0 })
	parallel.Each(hosts, func(h *session.Host) { devices[h].health.on = devices[h].readHealth(ctx, profile.MomentBefore) })
	return func() {
		parallel.Each(hosts, func(h *session.Host) {
			if d := devices[h]; d.health.on && !h.Failed() && ctx.Err() == nil {
				d.health.on = false
				d.readHealth(ctx, profile.MomentAfter)
			}
		})
	}
}

func (d *hostDevices) readHealth(ctx context.Context, moment profile.Moment) (ok bool) {
	return d.askNVML(ctx, moment, wire.Pack(worker.ReadHealth{GPUs: d.found.GPUs, Moment: moment}))
}

// renewWatch has a new worker collect the Xid errors before it does anything else.
func (d *hostDevices) renewWatch(ctx context.Context) {
	if d.health.on && d.health.lapsed {
		d.health.on = d.askNVML(ctx, profile.MomentAfter, wire.Pack(worker.WatchXids{GPUs: d.found.GPUs}))
	}
}

// askNVML blames no GPU if NVML hangs or crashes, since one broken GPU holds up the answers about all. It records which are left unread.
func (d *hostDevices) askNVML(ctx context.Context, moment profile.Moment, task wire.Payload) (ok bool) {
	d.health.lastRead = -1
	last, ok := d.call(ctx, task)
	if !ok && last.Cause != "" {
		for _, g := range lists.Filter(d.found.GPUs, func(g profile.GPU) bool { return g.Index > d.health.lastRead }) {
			d.session.Log.Record(profile.GPUHealth{
				Host: g.Host, Index: g.Index, BusID: g.BusID, Time: time.Now(), Moment: moment, Hung: true, Unread: "when NVML was asked, " + last.Error,
			})
		}
	}
	return ok
}
