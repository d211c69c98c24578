package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"ape/internal/words"
	"ape/profile"
)

// shortage is a host with fewer of something than is usual among similar hosts.
type shortage struct{ host, has, usual, others int }

// shortages leaves out many hosts that have half as many or fewer: they were built so.
func shortages(all censuses[int]) (found []shortage) {
	for _, c := range all.sorted() {
		usual := c.usual()
		for _, n := range slices.Sorted(maps.Keys(c)) {
			if n < usual && (2*n > usual || !isClass(len(c[n]), c.size())) {
				for _, h := range c[n] {
					found = append(found, shortage{h, n, usual, len(c[usual])})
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

func missingGPUs(e *evidence) (findings []Finding) {
	counts, models, driverFailed := map[int]int{}, map[int]string{}, map[string]bool{}
	for h, g := range e.liveGPUs() {
		counts[h]++
		models[h] = max(models[h], g.Name)
	}
	for _, f := range e.Failures {
		driverFailed[f.Host] = driverFailed[f.Host] || f.Device == profile.DeviceDriver
	}
	byModel, byClass := censuses[int]{}, censuses[int]{}
	for h, inventory := range e.described() {
		if driverFailed[inventory.Host] {
			continue
		}
		byClass.count(topic{class: e.class[h]}, counts[h], h)
		if counts[h] > 0 {
			byModel.count(topic{e.class[h], models[h]}, counts[h], h)
		}
	}
	// An unfinished run may not have listed a host's GPUs yet.
	none := slices.DeleteFunc(shortages(byClass), func(s shortage) bool { return s.has > 0 || !e.Complete })
	for _, s := range append(shortages(byModel), none...) {
		findings = append(findings, e.shortageFinding(s, "GPU", 2*s.has > s.usual,
			"unless CUDA_VISIBLE_DEVICES or the job hides the rest, compare `lspci` with `nvidia-smi -L` and look for Xid errors"))
	}
	return findings
}

func missingPorts(e *evidence) (findings []Finding) {
	named := map[int]bool{} // an RDMA port that is down takes its interface along
	for i, thing := range []string{"active RDMA port", "working network port"} {
		rdma, all, down := i == 0, censuses[int]{}, map[int][]string{}
		for h, inventory := range e.described() {
			ports, up := portsOf(inventory), 0
			for _, p := range ports {
				if p.rdma == rdma && p.physical && p.up {
					up++
				} else if p.rdma == rdma && p.physical {
					down[h] = append(down[h], p.name)
				}
			}
			if len(ports) > 0 {
				all.count(topic{class: e.class[h]}, up, h)
			}
		}
		for _, s := range slices.DeleteFunc(shortages(all), func(s shortage) bool { return named[s.host] }) {
			f := e.shortageFinding(s, thing, rdma && len(down[s.host]) > 0, "check the port's cable and switch port, and that `lspci` shows its card")
			if len(down[s.host]) > 0 {
				f.detail = " (down: " + words.SomeOf(down[s.host]) + ")"
			}
			f.isCause, named[s.host] = true, true
			findings = append(findings, f)
		}
	}
	return findings
}
