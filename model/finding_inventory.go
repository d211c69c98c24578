package model

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ape/profile"
)

// census lists the hosts that have each value of something.
type census[V cmp.Ordered] map[V][]int

// usual returns the commonest value, and of equally common ones the highest.
func (c census[V]) usual() V {
	return slices.MaxFunc(slices.Collect(maps.Keys(c)), func(a, b V) int { return cmp.Or(len(c[a])-len(c[b]), cmp.Compare(a, b)) })
}

func (c census[V]) size() (n int) {
	for _, hosts := range c {
		n += len(hosts)
	}
	return n
}

// like is the hosts of one kind that have something by one name.
type like struct {
	kind int
	name string
}

// censuses holds one census for each like.
type censuses[V cmp.Ordered] map[like]census[V]

func (all censuses[V]) count(l like, value V, h int) {
	if all[l] == nil {
		all[l] = census[V]{}
	}
	if hosts := all[l][value]; len(hosts) == 0 || hosts[len(hosts)-1] != h {
		all[l][value] = append(hosts, h)
	}
}

func (all censuses[V]) likes() []like {
	return slices.SortedFunc(maps.Keys(all), func(a, b like) int { return cmp.Or(a.kind-b.kind, strings.Compare(a.name, b.name)) })
}

// shortage is a host with fewer of something than is usual among its like.
type shortage struct{ host, has, usual, others int }

// shortages leaves out many hosts that have half as many or fewer: they were built so.
func shortages(all censuses[int]) (found []shortage) {
	for _, l := range all.likes() {
		c := all[l]
		usual := c.usual()
		for _, n := range slices.Sorted(maps.Keys(c)) {
			if n < usual && (2*n > usual || !isKind(len(c[n]), c.size())) {
				for _, h := range c[n] {
					found = append(found, shortage{h, n, usual, len(c[usual])})
				}
			}
		}
	}
	return found
}

// finding is a Problem if the usual number rests on several hosts, or if sure is set.
func (s shortage) finding(host, thing string, sure bool) (f Finding, evidence string) {
	f = Finding{Kind: MissingDevice, Severity: Note, Hosts: []string{host}}
	if s.others >= 2 || sure {
		f.Severity = Problem
	}
	return f, fmt.Sprintf("%s has %s, against %d on %s like it", host, counted(s.has, thing), s.usual, counted(s.others, "host"))
}

func (d *diagnosis) findMissingGPUs() {
	counts, models, excused := make([]int, len(d.Hosts)), make([]string, len(d.Hosts)), map[string]bool{}
	for _, g := range d.liveGPUs {
		counts[d.rank[g.Host]]++
		models[d.rank[g.Host]] = max(models[d.rank[g.Host]], g.Name)
	}
	for _, f := range d.run.Failures {
		excused[f.Host] = excused[f.Host] || f.Device == driverDevice
	}
	byModel, byKind := censuses[int]{}, censuses[int]{}
	for h, inventory := range d.inventory {
		if inventory == nil || excused[inventory.Host] {
			continue
		}
		if byKind.count(like{kind: d.kind[h]}, counts[h], h); counts[h] > 0 {
			byModel.count(like{d.kind[h], models[h]}, counts[h], h)
		}
	}
	// An unfinished run may not have listed a host's GPUs yet.
	none := slices.DeleteFunc(shortages(byKind), func(s shortage) bool { return s.has > 0 || !d.Complete })
	for _, s := range append(shortages(byModel), none...) {
		f, evidence := s.finding(d.Hosts[s.host].Name, "GPU", 2*s.has > s.usual)
		f.Message = advise(evidence, "unless CUDA_VISIBLE_DEVICES or the job hides the rest, compare `lspci` with `nvidia-smi -L` and look for Xid errors")
		d.add(f, 1-float64(s.has)/float64(s.usual))
	}
}

func (d *diagnosis) findMissingPorts() {
	named := map[int]bool{} // an RDMA port that is down takes its interface along
	for _, rdma := range []bool{true, false} {
		thing, all, down := "working network port", censuses[int]{}, map[int][]string{}
		if rdma {
			thing = "active RDMA port"
		}
		for h, inventory := range d.inventory {
			if inventory == nil || len(inventory.Interfaces)+len(inventory.RDMA) == 0 {
				continue
			}
			up := 0
			for _, p := range portsOf(inventory) {
				if p.rdma == rdma && p.physical && p.up {
					up++
				} else if p.rdma == rdma && p.physical {
					down[h] = append(down[h], p.name)
				}
			}
			all.count(like{kind: d.kind[h]}, up, h)
		}
		for _, s := range shortages(all) {
			if named[s.host] {
				continue
			}
			named[s.host] = true
			f, evidence := s.finding(d.Hosts[s.host].Name, thing, rdma && len(down[s.host]) > 0)
			if len(down[s.host]) > 0 {
				evidence += " (down: " + someOf(down[s.host]) + ")"
			}
			d.addCause(f, evidence, "check the port's cable and switch port, and that `lspci` shows its card")
		}
	}
}

// findMixedSettings notes what differs between hosts that work together.
func (d *diagnosis) findMixedSettings() {
	mtus, libraries, drivers := censuses[string]{}, censuses[string]{}, censuses[string]{}
	for h, inventory := range d.inventory {
		if inventory == nil {
			continue
		}
		if inventory.MPI != nil && inventory.MPI.Version != "" {
			libraries.count(like{name: "MPI library"}, inventory.MPI.Version, h)
		}
		for _, port := range inventory.Interfaces {
			inUse := port.Physical || port.BitsPerSecond > 0 || slices.Contains(d.carriers[h], port.Name)
			if subnet, ok := subnetOf(port); ok && inUse && port.Up && port.MTU > 0 {
				mtus.count(like{name: "MTU on " + subnet.String()}, strconv.Itoa(port.MTU), h)
			}
		}
	}
	for _, g := range d.liveGPUs {
		if g.Driver != "" {
			drivers.count(like{name: "driver of the " + cmp.Or(g.Name, "GPUs")}, g.Driver, d.rank[g.Host])
		}
	}
	d.noteMixed(MixedMTU, mtus, "set one MTU on all hosts and switch ports of the subnet")
	d.noteMixed(MixedMPI, libraries, "install or load the same MPI on all hosts")
	d.noteMixed(MixedDriver, drivers, "install the same driver on all of them")
}

func subnetOf(port profile.Interface) (netip.Prefix, bool) {
	for _, address := range port.Addresses {
		if prefix, err := netip.ParsePrefix(address); err == nil && prefix.Addr().IsGlobalUnicast() {
			return prefix.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

func (d *diagnosis) noteMixed(kind Kind, all censuses[string], step string) {
	for _, l := range all.likes() {
		c := all[l]
		usual := c.usual()
		var odd []int
		var values []string
		for _, value := range slices.Sorted(maps.Keys(c)) {
			if value != usual {
				odd, values = append(odd, c[value]...), append(values, fmt.Sprintf("%s on %s", value, someOf(d.hostNames(c[value]...))))
			}
		}
		if slices.Sort(odd); len(odd) > 0 {
			evidence := fmt.Sprintf("The %s is %s on %s, but %s", l.name, usual, counted(len(c[usual]), "host"), someOf(values))
			d.add(Finding{Kind: kind, Severity: Note, Hosts: d.hostNames(slices.Compact(odd)...), Message: advise(evidence, step)}, 0)
		}
	}
}
