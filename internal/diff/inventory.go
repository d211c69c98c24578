package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/lists"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// trait is a part of a host, and description what is known of it.
type (
	trait       string
	description string
)

func traitsOf(i profile.Inventory) map[trait]description {
	traits := map[trait]description{}
	set := func(name trait, format string, args ...any) { traits[name] = description(fmt.Sprintf(format, args...)) }
	set("kernel", "%s", i.Kernel)
	set("CPU", "%s, %d cores", i.CPU.Model, i.CPU.Cores)
	set("memory", "%.0f GiB", float64(i.MemoryBytes)/(1<<30))
	if i.MPI != nil {
		set("MPI", "%s", i.MPI.Version)
	}
	for _, port := range i.Interfaces {
		if port.Physical && port.Up {
			set(trait(port.Name), "%s, MTU %d", units.BitRate(float64(port.BitsPerSecond)), port.MTU)
		}
	}
	for _, port := range i.RDMA {
		if port.Active {
			set(trait(fmt.Sprintf("%s port %d", port.Device, port.Port)), "%s %s", port.LinkLayer, units.BitRate(float64(port.BitsPerSecond)))
		}
	}
	return traits
}

// cardTraits are compared only where both runs have them, since an older run has none.
func cardTraits(i profile.Inventory) map[trait]description {
	traits := map[trait]description{}
	add := func(name string, card profile.Card) {
		if card.Firmware != "" {
			traits[trait("the firmware of "+name)] = description(card.Firmware)
		}
		if link := card.Link; link.Width > 0 {
			traits[trait("the PCIe link of "+name)] = description(fmt.Sprintf("generation %d x%d", link.Generation, link.Width))
		}
	}
	for _, port := range i.RDMA {
		add(port.Device, port.Card)
	}
	for _, port := range i.Interfaces {
		if port.Up && !slices.ContainsFunc(i.RDMA, func(p profile.RDMAPort) bool { return p.Interface == port.Name }) {
			add(port.Name, port.Card)
		}
	}
	return traits
}

// hostTraits has the GPUs' traits only where the other run has that very GPU too.
func hostTraits(side, other Side) map[string]map[trait]description {
	hosts, shared := map[string]map[trait]description{}, map[string]bool{}
	otherCards := map[string]map[trait]description{}
	for _, i := range other.Run.Inventories {
		otherCards[i.Host] = cardTraits(i)
	}
	for _, i := range side.Run.Inventories {
		traits := traitsOf(i)
		for name, value := range cardTraits(i) {
			if otherCards[i.Host][name] != "" {
				traits[name] = value
			}
		}
		if !lookedForMPI(side) || !lookedForMPI(other) {
			delete(traits, "MPI")
		}
		hosts[i.Host] = traits
	}
	for _, g := range other.Model.GPUs {
		shared[g.Host+" "+g.UUID] = true
	}
	for _, g := range side.Model.GPUs {
		if traits := hosts[g.Host]; traits != nil && shared[g.Host+" "+g.UUID] {
			traits["GPU driver"], traits[trait("PCIe link of "+g.UUID)] = description(g.Driver), description(fmt.Sprintf("x%d", g.Link.Width))
		}
	}
	return hosts
}

// lookedForMPI is false for a run whose inventory lacks an MPI even where there is one.
func lookedForMPI(side Side) bool {
	options := side.Run.Header.Options
	return options.Transport != string(profile.TCP) && (options.Wants(profile.SectionNetwork) || side.Model.Transport == profile.MPI)
}

// compareInventories gives hosts with the same change one sentence between them.
func (c *comparison) compareInventories() {
	before, after := hostTraits(c.before, c.after), hostTraits(c.after, c.before)
	type difference struct{ host, sentence string }
	var all []difference
	for _, h := range c.after.Model.Hosts {
		old, now := before[h.Name], after[h.Name]
		if old == nil || now == nil || h.Status != model.StatusOK {
			continue
		}
		both := maps.Clone(old)
		maps.Copy(both, now)
		for _, name := range slices.Sorted(maps.Keys(both)) {
			if old[name] != now[name] {
				sentence := fmt.Sprintf("%s is %s, was %s", name, cmp.Or(now[name], "absent or down"), cmp.Or(old[name], "absent or down"))
				all = append(all, difference{h.Name, sentence})
			}
		}
	}
	for _, same := range lists.GroupBy(all, func(d difference) string { return d.sentence }) {
		hosts := lists.Map(same, func(d difference) string { return d.host })
		c.add(Change{Kind: Inventory, Hosts: hosts}, "On %s, %s.", words.SomeNames(hosts, hostsShown), same[0].sentence)
	}
}
