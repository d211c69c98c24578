package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"ape/internal/words"
	"ape/profile"
)

// shortage is a host with fewer of something than is usual among similar hosts.
type shortage struct {
	host, has, usual, others int
	// common is set if many hosts have that number.
	common bool
}

// shortages leaves out many hosts that have half as many or fewer: they were built so.
func shortages(all censuses[int]) (found []shortage) {
	for _, c := range all.sorted() {
		usual := c.usual()
		for _, n := range slices.Sorted(maps.Keys(c)) {
			if common := isClass(len(c[n]), c.size()); n < usual && (2*n > usual || !common) {
				for _, h := range c[n] {
					found = append(found, shortage{h, n, usual, len(c[usual]), common})
				}
			}
		}
	}
	return found
}

// shortageFinding is a problem if the usual number rests on several hosts, or if sure is set.
func (e *evidence) shortageFinding(s shortage, thing string, sure bool, step string) Finding {
	claim := fmt.Sprintf("{part} has %s, against {expected} on %s{detail}", words.Counted(s.has, thing), words.Counted(s.others, "similar host"))
	return e.about(Host, s.host).withFigures(float64(s.has), float64(s.usual), devices).saying(confirmedIf(s.others >= 2 || sure), claim, step)
}

const (
	missingGPUStep = "unless CUDA_VISIBLE_DEVICES or the job hides the rest, compare `lspci` with `nvidia-smi -L` and look for Xid errors"
	downPortStep   = "check the port's cable and switch port, and that `lspci` shows its card"
)

// portSorts are counted apart, RDMA first.
var portSorts = []string{"active RDMA port", "working network port"}

// countGPUs counts hidden GPUs as there. It leaves out a host whose driver failed or shows none of those that it has.
func (e *evidence) countGPUs() (counts map[int]int, models map[int]string) {
	counts, models = map[int]int{}, map[int]string{}
	shown, unseen, driverFailed := map[int]int{}, map[int]int{}, map[string]bool{}
	for _, g := range e.healthOfGPUs() {
		unseen[e.Series.Number[g.Host]] += oneIf(!g.Shown() && g.Model == "") // a resumed run may have seen it earlier
	}
	for h, g := range e.liveGPUs() {
		shown[h]++
		models[h] = max(models[h], g.Name)
	}
	for _, f := range e.Failures {
		driverFailed[f.Host] = driverFailed[f.Host] || f.Device == profile.DeviceDriver
	}
	for h, inventory := range e.described() {
		if !driverFailed[inventory.Host] && (shown[h] > 0 || unseen[h] == 0) {
			counts[h] = shown[h] + unseen[h]
		}
	}
	return counts, models
}

// missingGPUs names a GPU that is on the bus but that the driver lacks, and a host with fewer than similar hosts.
func missingGPUs(e *evidence) (findings []Finding) {
	for _, g := range e.healthOfGPUs() {
		if g.Missing {
			findings = append(findings, e.aboutHealthOf(g).saying(Confirmed, "{part} is on the PCI bus, but the driver does not show it",
				"look for NVRM and Xid errors in the kernel's log, and power-cycle the host"))
		}
	}
	counts, models := e.countGPUs()
	byModel, byClass := censuses[int]{}, censuses[int]{}
	for _, h := range slices.Sorted(maps.Keys(counts)) {
		byClass.count(topic{class: e.class[h]}, counts[h], h)
		if counts[h] > 0 {
			byModel.count(topic{e.class[h], models[h]}, counts[h], h)
		}
	}
	// An unfinished run may not have listed a host's GPUs yet.
	none := slices.DeleteFunc(shortages(byClass), func(s shortage) bool { return s.has > 0 || !e.Complete })
	for _, s := range append(shortages(byModel), none...) {
		findings = append(findings, e.shortageFinding(s, "GPU", 2*s.has > s.usual, missingGPUStep))
	}
	return findings
}

// missingPorts counts each host's data ports, since similar hosts may have their cables in different sockets.
func missingPorts(e *evidence) (findings []Finding) {
	named := map[int][]port{}
	for i, thing := range portSorts {
		rdma, all, down := i == 0, censuses[int]{}, map[int][]port{}
		for h := range e.described() {
			up := 0
			for _, p := range e.ports[h] {
				switch {
				case p.rdma != rdma || !p.physical || !e.isDataPort(h, p):
				case p.up:
					up++
				default:
					down[h] = append(down[h], p)
				}
			}
			if len(e.ports[h]) > 0 {
				all.count(topic{class: e.class[h]}, up, h)
			}
		}
		for _, s := range shortages(all) {
			// An RDMA port that is down takes its interface along. A card that is gone, or an older inventory, does not say which.
			earlier, isNamed := named[s.host]
			if isNamed && (len(earlier) == 0 || earlier[0].iface == "" || len(down[s.host]) == 0) {
				continue
			}
			named[s.host] = down[s.host]
			if len(down[s.host]) == 0 {
				f := e.shortageFinding(s, thing, false, "check that `lspci` shows its network cards, and that their driver is loaded")
				f.isCause = true
				findings = append(findings, f)
			}
			for _, p := range down[s.host] {
				if !p.hasRDMAPort(earlier) {
					findings = append(findings, e.downPort(s, thing, p))
				}
			}
		}
	}
	return findings
}

// downPort is only a suspect if the port has no address and many hosts are as short of ports: it may never have had a cable.
func (e *evidence) downPort(s shortage, thing string, p port) Finding {
	f := e.shortageFinding(s, thing, p.rdma || p.addressed, downPortStep)
	f.Part, f.Device, f.name, f.detail, f.isCause = Device, p.device, f.Hosts[0], " (down: "+p.name+")", true
	if s.common && !p.addressed {
		return f.saying(Suspected, f.claim+". Many hosts lack as many, so it may be a spare", "see whether it should have a cable, and if so check its switch")
	}
	return f
}
