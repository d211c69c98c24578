package probe

import (
	"slices"
	"testing"
	"time"

	"ape/probe/internal/inventory"
	"ape/probe/internal/rank"
	"ape/probe/internal/session"
	"ape/probe/internal/wire"
	"ape/profile"
)

func TestOtherTrafficIsWhatMattersOnADataPort(t *testing.T) {
	port := func(name string, gigabits int64) profile.Interface {
		return profile.Interface{Name: name, BitsPerSecond: gigabits * 1e9, Addresses: []string{"192.0.2.1/24"}}
	}
	rdma := func(name string) profile.RDMAPort {
		return profile.RDMAPort{Device: name, Active: true, BitsPerSecond: 400e9}
	}
	virtual := profile.Inventory{Interfaces: []profile.Interface{port("eth0", 0)}}
	ethernet := profile.Inventory{Interfaces: []profile.Interface{port("eno1", 1), port("eth0", 25), port("docker0", 0)}}
	infiniBand := profile.Inventory{Interfaces: []profile.Interface{port("eno1", 10)}, RDMA: []profile.RDMAPort{rdma("mlx5_0"), rdma("mlx5_1")}, MPI: &profile.MPILibrary{}}
	type ports = map[string]inventory.PortTraffic
	// Each segment has 66 bytes of headers, and every second one is acknowledged.
	tcp := func(payload int64) inventory.PortTraffic {
		packets := payload / 1448 * 3 / 2
		return inventory.PortTraffic{Bytes: payload + 66*packets, Packets: packets}
	}
	for name, c := range map[string]struct {
		host        profile.Inventory
		inASecond   ports
		own, resent int64
		fastest     float64
		want        string
	}{
		"ssh chatter":              {host: virtual, inASecond: ports{"eth0": tcp(50e3)}},
		"a port of unknown speed":  {host: virtual, inASecond: ports{"eth0": {Bytes: 12e6}}, want: "other traffic of 12.0 MB/s on eth0"},
		"little":                   {host: virtual, inASecond: ports{"eth0": {Bytes: 2e6}}},
		"much for a slow link":     {host: virtual, inASecond: ports{"eth0": {Bytes: 2.016e6}}, fastest: 12e6, want: "other traffic of 2.00 MB/s on eth0"},
		"a full management port":   {host: ethernet, inASecond: ports{"eno1": tcp(118e6), "docker0": tcp(1e9)}},
		"ape's own, with headers":  {host: ethernet, inASecond: ports{"eth0": tcp(2.9e9)}, own: 2.9e9, fastest: 2.9e9},
		"ape's own, sent twice":    {host: ethernet, inASecond: ports{"eth0": tcp(1.2e9)}, own: 1e9, resent: 138_000, fastest: 1e9},
		"a tenth beside ape's own": {host: ethernet, inASecond: ports{"eth0": tcp(2.9e9)}, own: 2.6e9, fastest: 2.9e9, want: "other traffic of 198 MB/s on eth0"},
		"storage beside RDMA":      {host: infiniBand, inASecond: ports{"eno1": tcp(1.1e9), "mlx5_0": {Bytes: 1e9}}},
		"ape's own on two rails":   {host: infiniBand, inASecond: ports{"mlx5_0": {Bytes: 45e9}, "mlx5_1": {Bytes: 45e9}}, own: 90e9},
		"a job on one rail":        {host: infiniBand, inASecond: ports{"mlx5_1": {Bytes: 20e9}}, want: "other traffic of 20.0 GB/s on mlx5_1"},
	} {
		h := &session.Host{Welcome: wire.Welcome{Inventory: c.host}}
		traffic := inventory.Traffic{Ports: c.inASecond, Resent: c.resent, Took: time.Second}
		if got := otherTraffic(new(session.Session), h, traffic, c.own, c.fastest); got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func (r *fakeRun) wantBusy(want ...string) {
	r.t.Helper()
	var got []string
	for _, busy := range r.stored.Busy {
		got = append(got, busy.Host)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Errorf("busy: %v, want %v", got, want)
	}
}

func TestABusyHostGetsNoWork(t *testing.T) {
	for name, options := range map[string]func(*profile.Options){
		"probes": func(o *profile.Options) { o.Probes, o.Light = nil, true },
		"training": func(o *profile.Options) {
			o.Training = &profile.Training{BatchSize: 1, ModelParallel: 1, Iterations: 1, BatchesPerIteration: 1, MinRanks: 1}
		},
	} {
		inMemory(t, name, 4, func(t *testing.T, r *fakeRun) {
			options(&r.config.Options)
			r.cluster.host("n1").otherRate = fakeRate / 2
			r.finish()
			r.wantBusy("n1")
			r.wantBlamed("")
			r.wantNotice("another job's traffic: n1.")
			if busy, idle := r.cluster.host("n1"), r.cluster.host("n2"); busy.worked || !idle.worked {
				t.Errorf("n1 got work: %v; n2: %v", busy.worked, idle.worked)
			}
		})
	}
	inMemory(t, "all of them", 2, func(_ *testing.T, r *fakeRun) {
		r.cluster.host("n1").otherRate, r.cluster.host("n2").otherRate = fakeRate, fakeRate
		r.finish()
		r.wantBusy("n1", "n2")
	})
}

func TestAJobThatStartsDuringARunIsFound(t *testing.T) {
	// The first round only finds the pace, and is not recorded.
	atItsPace := func(task fakeTask) bool {
		join, ok := wire.Unpack[rank.Join](task.args)
		return ok && task.host == "n2" && join.Bytes != firstPace.bytes
	}
	for name, at := range map[string]func(fakeTask) bool{"under load": atItsPace, "in a sweep": sweepOf("n2", "n3")} {
		for lasts, busy := range map[bool][]string{true: {"n2"}, false: nil} {
			inMemory(t, name, 4, func(t *testing.T, r *fakeRun) {
				n2, begins := r.cluster.host("n2"), first(at)
				r.cluster.onTask = func(task fakeTask) behaviour {
					if begins(task) {
						n2.otherRate, n2.otherEnds = fakeRate/2, !lasts
					}
					return works
				}
				r.finish()
				r.wantBusy(busy...)
				r.wantSwept(profile.MPI, busy...)
				marked := slices.DeleteFunc(slices.Clone(r.stored.Timings), func(t profile.Timing) bool { return t.Disturbed != profile.OtherTraffic })
				if len(marked) == 0 || slices.ContainsFunc(marked, func(t profile.Timing) bool { return t.Round != marked[0].Round || t.From != "n2" && t.To != "n2" }) {
					t.Errorf("want n2's timings of one round marked: %+v", marked)
				}
				if lasts {
					r.wantAllreduceOn("n1", "n3", "n4")
				}
			})
		}
	}
	inMemory(t, "on a host that ape has finished with", 3, func(_ *testing.T, r *fakeRun) {
		r.cluster.onTask = func(task fakeTask) behaviour {
			if sweepOf("n3", "n3")(task) {
				r.cluster.host("n1").otherRate = fakeRate / 2
			}
			return works
		}
		r.finish()
		r.wantBusy("n1")
	})
}

func TestOnlyASteadyStreamAtFullSpeedLostNothing(t *testing.T) {
	for name, c := range map[string]struct {
		stats   profile.Stats
		fastest float64
		want    bool
	}{
		"steady and fast":    {profile.Stats{Count: 3, Low: 1, Median: 1, High: 1.005}, 101, true},
		"steady and slow":    {profile.Stats{Count: 3, Low: 1, Median: 1, High: 1.005}, 105, false},
		"unsteady":           {profile.Stats{Count: 3, Low: 0.95, Median: 1, High: 1.1}, 90, false},
		"one window":         {profile.Stats{Count: 1, Low: 1, Median: 1, High: 1}, 100, false},
		"nothing to compare": {profile.Stats{Count: 3, Low: 1, Median: 1, High: 1}, 0, false},
	} {
		if got := lostNothing(profile.Timing{Bytes: 100, Stats: c.stats}, c.fastest); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}
