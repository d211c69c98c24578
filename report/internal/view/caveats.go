package view

import (
	"maps"
	"slices"
	"strings"

	"ape/model"
	"ape/profile"
)

// scopeCaveats says, a sentence each, what even a pass does not cover.
func scopeCaveats(run *profile.Run, m *model.Model) []string {
	var sentences []string
	if m.Coverage.Swept > 0 && len(m.Hosts) < fewestToCompare {
		sentences = append(sentences, "Two hosts are too few to tell whether one of them is slow.")
	}
	if len(m.Links) > 0 && !IsImported(run) {
		sentences = append(sentences, notExercised(run))
	}
	return sentences
}

func notExercised(run *profile.Run) string {
	hostsOf := idlePorts(run)
	if len(hostsOf) == 0 {
		return "Not exercised: NCCL and GPUDirect RDMA."
	}
	var ports []string
	for _, port := range slices.Sorted(maps.Keys(hostsOf)) {
		where := Counted(len(hostsOf[port]), "host")
		if len(hostsOf[port]) == 1 {
			where = hostsOf[port][0]
		}
		ports = append(ports, port+" on "+where)
	}
	return "Not exercised: NCCL, GPUDirect RDMA, and active ports that carried none of the traffic (" + SomeNames(ports, 2*namesShown) + ")."
}

// idlePorts gives the hosts on which each active port carried nothing. It skips a host whose timings name no port.
func idlePorts(run *profile.Run) map[string][]string {
	type use struct{ host, port string }
	known, used := map[string]bool{}, map[use]bool{}
	note := func(host, ports string) {
		for port := range strings.FieldsFuncSeq(ports, func(r rune) bool { return r == ',' }) {
			known[host], used[use{host, port}] = true, true
		}
	}
	for i := range run.Timings {
		if t := &run.Timings[i]; t.Conditions != nil {
			note(t.From, t.Conditions.FromPort)
			note(t.To, t.Conditions.ToPort)
		}
	}
	hostsOf := map[string][]string{}
	for _, inventory := range slices.Backward(run.Inventories) {
		if !known[inventory.Host] {
			continue
		}
		delete(known, inventory.Host) // a resumed run has several, and the last holds
		for _, port := range activePorts(inventory) {
			if !used[use{inventory.Host, port}] {
				hostsOf[port] = append(hostsOf[port], inventory.Host)
			}
		}
	}
	return hostsOf
}

// activePorts uses the names that the traffic counters do: an RDMA device stands for all its ports.
func activePorts(inventory profile.Inventory) []string {
	var names []string
	for _, port := range inventory.RDMA {
		if port.Active && !slices.Contains(names, port.Device) {
			names = append(names, port.Device)
		}
	}
	for _, port := range inventory.Interfaces {
		if port.Up && port.Physical {
			names = append(names, port.Name)
		}
	}
	return names
}
