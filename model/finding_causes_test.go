package model

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"ape/internal/lists"
	"ape/internal/testing/railrun"
	"ape/profile"
)

// cardCluster is gpuCluster with all that is known of its ports. mlx5_0 has the interface ib0, and eth0 is for management.
func cardCluster() *profile.Run {
	run := gpuCluster()
	link := profile.PCIeLink{Generation: 4, Width: 16}
	for i := range run.Inventories {
		host := &run.Inventories[i]
		for j := range host.RDMA {
			host.RDMA[j].Card = profile.Card{Link: link, BestLink: link, Firmware: "20.39"}
		}
		host.RDMA[0].Interface = "ib0"
		host.Interfaces = append(host.Interfaces, profile.Interface{Name: "ib0", Up: true, Physical: true, BitsPerSecond: 200e9, Addresses: []string{"10.1.0.1/24"}})
		old := []profile.ErrorCounter{{Name: "symbol_error", Counts: profile.SymbolError, Before: 5000, After: 5000}}
		run.Add(profile.PortErrors{Host: host.Host, Seconds: 60, Ports: []profile.PortCounters{{Device: "mlx5_0", Port: 1, Counters: old}, {Device: "mlx5_1", Port: 1}, {Device: "ib0"}, {Device: "eth0"}}})
	}
	return run
}

// onHosts edits the inventories of some hosts, each named by its one letter.
func onHosts(names string, edit func(*profile.Inventory)) change {
	return func(run *profile.Run) {
		for i := range run.Inventories {
			if strings.Contains(names, run.Inventories[i].Host) {
				edit(&run.Inventories[i])
			}
		}
	}
}

func counting(hosts, device string, counter profile.ErrorCounter) change {
	return func(run *profile.Run) {
		for _, record := range run.PortErrors {
			if strings.Contains(hosts, record.Host) {
				record.Ports[slices.IndexFunc(record.Ports, func(p profile.PortCounters) bool { return p.Device == device })].Counters = []profile.ErrorCounter{counter}
			}
		}
	}
}

type findingCase struct {
	changes []change
	// want is the gist of each finding, and words are in the first.
	want, words, drained string
}

func (c findingCase) check(t *testing.T, name string) {
	t.Helper()
	run := cardCluster()
	for _, apply := range c.changes {
		apply(run)
	}
	v := Build(run).Verdict()
	if strings.Join(lists.Map(v.Findings, gistOf), "; ") != c.want || strings.Join(v.BadHosts, "") != c.drained ||
		c.want != "" && strings.Count(v.Findings[0].Message, c.words) != 1 {
		t.Errorf("%s: want %q with %q once, and %q drained; got %v and %+v", name, c.want, c.words, c.drained, v.BadHosts, v.Findings)
	}
}

func TestASlowHostGetsTheCauseThatWasSeen(t *testing.T) {
	slowB := func(run *profile.Run) {
		slowing(2, func(t *profile.Timing) bool { return betweenHosts(t) && (t.From == "b" || t.To == "b") })(run)
		run.Add(streamed("b", "a", 12e9))
		run.Add(streamed("a", "b", 12e9))
	}
	const none = "ape saw no cause in the error counters, PCIe link, firmware or line rate of its ports. Next step: check the error counters and settings of its switch port"
	symbols := func(before, after int64) profile.ErrorCounter {
		return profile.ErrorCounter{Name: "symbol_error", Counts: profile.SymbolError, Before: before, After: after, Full: before == 65535}
	}
	lost := func(hosts string, n int64) change {
		return counting(hosts, "mlx5_0", profile.ErrorCounter{Name: "packet_seq_err", Counts: profile.LostPacket, After: n})
	}
	narrow := onHosts("b", func(i *profile.Inventory) { i.RDMA[0].Card.Link.Width = 8 })
	firmware := onHosts("b", func(i *profile.Inventory) { i.RDMA[0].Card.Firmware = "20.{part}" })
	for words, changes := range map[string][]change{
		none:        nil,
		"; " + none: {counting("b", "mlx5_1", symbols(0, 9)), counting("b", "mlx5_0", symbols(90, 2)), lost("abcd", 400)},
		"b/mlx5_0 had errors on its link during the run (symbol_error rose by 40). Next step: clean": {counting("b", "mlx5_0", symbols(7, 47))},
		"symbol_error rose by 9,000":               {counting("b", "mlx5_0", symbols(0, 9000))},
		"b/mlx5_0 had errors on its link":          {counting("b", "ib0", profile.ErrorCounter{Name: "rx_crc_errors", Counts: profile.LinkError, After: 3})},
		"lost packets during the run (packet_seq_": {lost("acd", 4), lost("b", 400)},
		"are full and cannot rise (symbol_error)":  {counting("b", "mlx5_0", symbols(65535, 65535))},
		"b/mlx5_0 has a PCIe link of generation 4 x8, against generation 4 x16 on 3 similar hosts": {narrow},
		"b/mlx5_0 has the firmware 20.{part}, against 20.39 on 3 similar hosts. Next step: give":   {firmware},
		"on 3 similar hosts. Next step: reseat the card":                                           {firmware, narrow},
		"at 100 Gb/s, against 200 Gb/s":                                                            {onHosts("b", func(i *profile.Inventory) { i.RDMA[0].BitsPerSecond, i.Interfaces[1].BitsPerSecond = 100e9, 100e9 })},
		"similar hosts. Next step: check its cable":                                                {func(r *profile.Run) { r.PortErrors = nil }, onHosts("abcd", func(i *profile.Inventory) { i.RDMA[0].Card = profile.Card{} })},
	} {
		findingCase{append(changes, slowB), "problem slow-host b both", words, "b"}.check(t, words)
	}
	findingCase{[]change{slowing(8, betweenHosts), onHosts("abcd", func(i *profile.Inventory) { i.RDMA[0].Card.Link = profile.PCIeLink{Generation: 3, Width: 4} })},
		"problem slow-port a,b,c,d", "a/mlx5_0 has a PCIe link of generation 3 x4, which carries 31.5 Gb/s at most, and its card can do generation 4 x16", "abcd"}.check(t, "all in narrow slots")
}

func TestACauseGoesToItsOwnPort(t *testing.T) {
	type shares = map[string]float64
	messages := func(out shares, edit change) string {
		run := railrun.Config{Hosts: strings.Split("abcdef", ""), Rails: []string{"eth0", "eth1", "eth2"}, Out: out}.Run()
		onHosts("abcdef", func(i *profile.Inventory) {
			for j := range i.Interfaces {
				port := &i.Interfaces[j]
				port.Physical, port.BitsPerSecond, port.Addresses = true, 100e9, []string{"10.0.0.1/24"}
				port.Card.Link = profile.PCIeLink{Generation: 4, Width: 16}
			}
		})(run)
		edit(run)
		return strings.Join(lists.Map(Build(run).Findings, func(f Finding) string { return gistOf(f) + ": " + f.Message }), "\n")
	}
	halfRate := func(port int) change {
		return onHosts("c", func(i *profile.Inventory) { i.Interfaces[port].BitsPerSecond = 50e9 })
	}
	slowPort, slowRail := shares{"c/eth1": 0.5}, shares{}
	for _, host := range strings.Split("abcdef", "") {
		slowRail[host+"/eth2"] = 0.5
	}
	for want, got := range map[string]string{
		`^problem slow-port c eth1 out: .*; c has its port eth1 at 50 Gb/s[^;\n]*$`:                            messages(slowPort, halfRate(1)),
		`^problem slow-port c eth1 out: .*saw no cause .* of this port.*\nproblem slow-port c eth2: c has its`: messages(slowPort, halfRate(2)),
		`^problem slow-rail eth2: .*; a/eth2 has a PCIe link of generation 3 x8, which carries 63`: messages(slowRail,
			onHosts("abcdef", func(i *profile.Inventory) { i.Interfaces[2].Card.Link = profile.PCIeLink{Generation: 3, Width: 8} })),
	} {
		if !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("want %s, got:\n%s", want, got)
		}
	}
}

func TestErrorsThatAreAFindingByThemselves(t *testing.T) {
	downed := func(hosts, device string) change {
		return counting(hosts, device, profile.ErrorCounter{Name: "link_downed", Counts: profile.LinkDowned, Before: 3, After: 4})
	}
	symbols := func(rise int64) change {
		return counting("c", "mlx5_1", profile.ErrorCounter{Name: "symbol_error", Counts: profile.SymbolError, Before: 50, After: 50 + rise})
	}
	for name, c := range map[string]findingCase{
		"old totals":          {},
		"a few symbol errors": {changes: []change{symbols(100)}},
		"many symbol errors":  {[]change{symbols(500)}, "problem port-errors c mlx5_1", "symbol_error rose by 500", "c"},
		"as many in a day":    {changes: []change{symbols(500), func(r *profile.Run) { r.PortErrors[2].Seconds = 24 * 3600 }}},
		"a link went down":    {[]change{downed("c", "mlx5_0"), downed("c", "ib0")}, "problem port-errors c mlx5_0", "lost its link during the run", "c"},
		"a management link":   {[]change{downed("c", "eth0")}, "note port-errors c eth0", "lost its link", ""},
		"a switch restarted":  {[]change{downed("abc", "mlx5_1")}, "note port-errors a,b,c", "may be in their switch", ""},
	} {
		c.check(t, name)
	}
}

func TestOnlyADataPortDrainsItsHost(t *testing.T) {
	adding := func(port profile.Interface) change {
		return onHosts("abcd", func(i *profile.Inventory) { i.Interfaces = append(i.Interfaces, port) })
	}
	fast := profile.Interface{Name: "eth1", Up: true, Physical: true, BitsPerSecond: 100e9}
	addressed := adding(profile.Interface{Name: "bond0", Up: true, BitsPerSecond: 100e9, Members: []string{"eth1"}, Addresses: []string{"10.2.0.1/24"}})
	down := func(index int) change {
		return onHosts("b", func(i *profile.Inventory) { i.Interfaces[index].Up, i.Interfaces[index].BitsPerSecond = false, 0 })
	}
	rdmaDown := func(hosts string, index int) change {
		return onHosts(hosts, func(i *profile.Inventory) { i.RDMA[index].Active, i.RDMA[index].BitsPerSecond = false, 0 })
	}
	third := func(layer, iface string) change {
		return onHosts("abcd", func(i *profile.Inventory) {
			i.RDMA = append(i.RDMA, profile.RDMAPort{Device: "mlx5_2", Port: 1, LinkLayer: layer, Interface: iface, Active: true, BitsPerSecond: 100e9})
		})
	}
	for name, c := range map[string]findingCase{
		"a management port is down": {changes: []change{down(0)}},
		"a management port is slow": {[]change{onHosts("b", func(i *profile.Inventory) { i.Interfaces[0].BitsPerSecond = 1e9 })}, "note slow-port b eth0", "1 Gb/s", ""},
		"a spare is down":           {changes: []change{adding(fast), down(2)}},
		"a spare with RoCE is down": {changes: []change{adding(fast), third("Ethernet", "eth1"), down(2), rdmaDown("b", 2)}},
		"a spare has one cable":     {changes: []change{third("InfiniBand", ""), rdmaDown("bcd", 2)}},
		"a cable in another socket": {changes: []change{third("InfiniBand", ""), rdmaDown("acd", 2), rdmaDown("b", 1)}},
		"half have no cable":        {[]change{third("InfiniBand", ""), rdmaDown("ab", 2)}, "note missing-device a mlx5_2; note missing-device b mlx5_2", "may be a spare", ""},
		"a bond's member is down":   {[]change{adding(fast), addressed, down(2)}, "problem missing-device b eth1", "down: eth1", "b"},
		"a data port is down":       {[]change{rdmaDown("b", 0), down(1)}, "problem missing-device b mlx5_0", "down: mlx5_0:1", "b"},
		"all data ports are down": {[]change{rdmaDown("b", 0), rdmaDown("b", 1), down(1)},
			"problem missing-device b mlx5_0; problem missing-device b mlx5_1", "0 active RDMA ports", "b"},
		"a card is gone": {[]change{onHosts("b", func(i *profile.Inventory) { i.RDMA = i.RDMA[:1] })}, "problem missing-device b", "1 active RDMA port, against 2", "b"},
	} {
		c.check(t, name)
	}
}

func TestAFallbackToTCPBesideRDMAIsNoPass(t *testing.T) {
	noMPI := onHosts("abcd", func(i *profile.Inventory) { i.MPI = nil })
	for name, c := range map[string]struct {
		change
		want Outcome
	}{
		"MPI did not start": {func(*profile.Run) {}, Inconclusive},
		"MPI does not load": {onHosts("abcd", func(i *profile.Inventory) { i.MPI, i.BrokenMPI = nil, true }), Inconclusive},
		"no MPI at all":     {noMPI, Pass},
		"TCP was asked for": {func(r *profile.Run) { r.Header.Options.Transport = "tcp" }, Pass},
		"no RDMA":           {onHosts("abcd", func(i *profile.Inventory) { i.RDMA = nil }), Pass},
	} {
		run := cardCluster()
		carriedBy("ib0")(run)
		for _, timing := range run.Timings {
			if timing.Conditions != nil && timing.Conditions.Transport == profile.MPI {
				timing.Conditions.Transport = profile.TCP
			}
		}
		c.change(run)
		if v := Build(run).Verdict(); v.Outcome != c.want || c.want == Inconclusive && !strings.Contains(v.Missing[0], "fell back to TCP") {
			t.Errorf("%s: %+v", name, v)
		}
	}
}
