package probe

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

// withRails gives each host so many ports and cores.
func (r *fakeRun) withRails(ports, cores int) {
	r.config.Options.Probes = []profile.Section{profile.SectionNetwork}
	for _, a := range r.cluster.agents {
		a.rails, a.cores = ports-1, cores
	}
}

// wantPorts checks the verdict, and the status of each port that is not ok.
func (r *fakeRun) wantPorts(rails int, want string) {
	r.t.Helper()
	run := r.stored.Snapshot()
	run.Header.Hosts, run.Header.Options = r.config.Hosts, r.config.Options
	run.Add(profile.End{})
	m := model.Build(run)
	got := fmt.Sprint(m.Outcome, m.Verdict().BadHosts)
	for _, rail := range m.Rails {
		for _, port := range lists.Filter(rail.Ports, func(p model.Port) bool { return p.Status != model.StatusOK }) {
			got += fmt.Sprint(" ", port.Endpoint(), " ", port.Status)
		}
	}
	if got != want || len(m.Rails) != rails {
		r.t.Errorf("got %q on %d rails, want %q on %d: %+v %q %+v", got, len(m.Rails), want, rails, m.Findings, m.Missing, run.Notices)
	}
}

func TestRails(t *testing.T) {
	inMemory(t, "one port is no rail", 4, func(_ *testing.T, r *fakeRun) {
		r.withRails(1, 0)
		r.finish()
		r.wantPorts(0, "pass[]")
	})
	inMemory(t, "a dead port fails alone", 4, func(_ *testing.T, r *fakeRun) {
		r.withRails(3, 0)
		r.cluster.host("n2").deadAddress = "198.18.1.2"
		r.finish()
		r.wantBlamed("")
		r.wantPorts(3, "fail[n2] n2/eth1 failed")
	})
	inMemory(t, "a host that lacks a port does not pass", 4, func(_ *testing.T, r *fakeRun) {
		r.withRails(3, 0)
		r.cluster.host("n2").rails--
		r.finish()
		r.wantPorts(3, "inconclusive[]")
	})
	inMemory(t, "a rail that passes nothing blames no port", 3, func(_ *testing.T, r *fakeRun) {
		r.withRails(2, 0)
		for i, a := range r.cluster.agents {
			a.deadAddress = fmt.Sprint("198.18.1.", i+1)
		}
		r.finish()
		r.wantPorts(2, "inconclusive[] n1/eth1 unmeasured n2/eth1 unmeasured n3/eth1 unmeasured")
	})
	inMemory(t, "a host that dies on a rail is no failed port", 4, func(_ *testing.T, r *fakeRun) {
		r.withRails(2, 0)
		r.when(func(task fakeTask) bool { return task.host == "n3" && r.cluster.host("n3").port == "eth1" }, agentDies)
		r.finish()
		r.wantBlamed("", "n3 lost")
		r.wantPorts(2, "fail[n3] n3/eth0 unmeasured n3/eth1 unmeasured")
	})
	inMemory(t, "as many at once as the cores allow", 4, func(t *testing.T, r *fakeRun) {
		r.withRails(4, 3*coresPerRail)
		r.config.Options.Transport = string(profile.TCP)
		r.finish()
		r.wantPorts(4, "pass[]")
		if logins := r.cluster.host("n1").logins; logins != 3 {
			t.Errorf("n1 had %d agents, want 3", logins)
		}
		for _, rail := range r.stored.Rails {
			if slices.ContainsFunc(r.stored.OnRail(rail).Timings, func(t profile.Timing) bool { return t.Pattern == profile.Transit && t.Bytes > 8 && t.Beside == 0 }) {
				t.Errorf("a sweep on %s is stored as if nothing had run beside it", rail.Name)
			}
		}
	})
	inMemory(t, "a resumed run keeps what its rails had", 4, func(t *testing.T, r *fakeRun) {
		r.withRails(3, 0)
		ctx, interrupt := context.WithCancel(t.Context())
		store := r.config.Record
		r.config.Record = func(record profile.Record) error {
			if on, ok := record.(profile.RailRecord); ok && on.Rail == "eth1" {
				interrupt()
			}
			return store(record)
		}
		if err := Run(ctx, r.config); err == nil {
			t.Fatal("the run was not interrupted")
		}
		before := len(r.stored.OnRail(r.stored.Rails[0]).Timings)
		r.stored.Add(profile.Resumed{})
		r.config.Earlier, r.config.Record = r.stored.Snapshot(), store
		r.finish()
		r.wantPorts(3, "pass[]")
		if after := len(r.stored.OnRail(r.stored.Rails[0]).Timings); after != before {
			t.Errorf("the finished rail had %d timings, and now has %d", before, after)
		}
	})
}
