package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"ape/internal/words"
	"ape/profile"
)

func mixedMTUs(e *evidence) []Finding {
	mtus := censuses[string]{}
	for h, inventory := range e.described() {
		for _, port := range inventory.Interfaces {
			inUse := port.Physical || port.BitsPerSecond > 0 || slices.Contains(e.Series.Hosts[h].UsedPorts, port.Name)
			if subnet, ok := subnetOf(port); ok && inUse && port.Up && port.MTU > 0 {
				mtus.count(topic{name: "MTU on " + subnet.String()}, strconv.Itoa(port.MTU), h)
			}
		}
	}
	return e.mixed(mtus, "set one MTU on all hosts and switch ports of the subnet")
}

func mixedMPIs(e *evidence) []Finding {
	libraries := censuses[string]{}
	for h, inventory := range e.described() {
		if inventory.MPI != nil && inventory.MPI.Version != "" {
			libraries.count(topic{name: "MPI library"}, inventory.MPI.Version, h)
		}
	}
	return e.mixed(libraries, "install or load the same MPI on all hosts")
}

func mixedDrivers(e *evidence) []Finding {
	drivers := censuses[string]{}
	for h, g := range e.liveGPUs() {
		if g.Driver != "" {
			drivers.count(topic{name: "driver of the " + cmp.Or(g.Name, "GPUs")}, g.Driver, h)
		}
	}
	return e.mixed(drivers, "install the same driver on all of them")
}

func subnetOf(port profile.Interface) (netip.Prefix, bool) {
	for _, address := range port.Addresses {
		if prefix, err := netip.ParsePrefix(address); err == nil && prefix.Addr().IsGlobalUnicast() {
			return prefix.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

// mixed notes each setting that differs between hosts that work together.
func (e *evidence) mixed(all censuses[string], step string) (findings []Finding) {
	for t, c := range all.sorted() {
		usual := c.usual()
		var odd []int
		var values []string
		for _, value := range slices.Sorted(maps.Keys(c)) {
			if value != usual {
				odd, values = append(odd, c[value]...), append(values, value+" on "+words.SomeOf(e.about(Hosts, c[value]...).Hosts))
			}
		}
		if len(odd) > 0 {
			f := e.about(Hosts, slices.Compact(slices.Sorted(slices.Values(odd)))...)
			f.detail = fmt.Sprintf("%s is %s on %s, but %s", t.name, usual, words.Counted(len(c[usual]), "host"), words.SomeOf(values))
			findings = append(findings, f.saying(Noted, "The {detail}", step))
		}
	}
	return findings
}
