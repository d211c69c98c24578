package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/contract"
	"ape/internal/lists"
	"ape/internal/words"
)

// Outcome is whether an item of a contract is met. The values rise with how bad that is.
type Outcome int

// The outcomes.
const (
	Met Outcome = iota
	// Open is neither shown to be met nor to be missed.
	Open
	// Missed may be another part's fault, and MissedByHost is the host's own or its cable's.
	Missed
	MissedByHost
)

// Check holds one host, or with no Host the cluster, to one item. Package model describes the fields.
type Check struct {
	contract.Item
	Host    string
	Outcome Outcome
	// Figure is nil unless Measured is one. Measured is empty if nothing was.
	Figure           *float64
	Measured, Detail string
}

// checkers has the function for each key. One that is about the cluster is called once, with no host.
var checkers = map[contract.Key]struct {
	ofHost    func(k *checker, h int, item contract.Item) Check
	ofCluster func(k *checker, item contract.Item) Check
	step      string
}{
	contract.Hosts:           {ofCluster: (*checker).hostCount, step: "check the host list, and the hosts that did not answer"},
	contract.Cores:           {ofHost: (*checker).cores, step: "look at `lscpu`, and for cores that the firmware turned off"},
	contract.Memory:          {ofHost: (*checker).memory, step: "look for a missing or disabled module in `dmidecode -t memory`"},
	contract.MemoryBandwidth: {ofHost: (*checker).memoryBandwidth, step: "check the memory modules' speeds and slots in `dmidecode -t memory`"},
	contract.Latency:         {ofHost: (*checker).hostSpeed, step: "check the transport, the CPUs' power saving, and the network cards' interrupt settings"},
	contract.Bandwidth:       {ofHost: (*checker).hostBandwidth, step: "check the ports and their cables, or if all hosts miss it, the transport and the switches"},
	contract.PortCount:       {ofHost: (*checker).portCount, step: "check the ports' cables and switch ports, and that `lspci` shows their cards"},
	contract.PortBandwidth:   {ofHost: (*checker).portBandwidth, step: "check the ports' cables, line rates and PCIe links"},
	contract.GPUCount:        {ofHost: (*checker).gpuCount, step: "compare `lspci` with `nvidia-smi -L`, and look for Xid errors"},
	contract.GPUModel:        {ofHost: (*checker).gpuModel, step: "compare the contract with the names in `nvidia-smi -L`"},
	contract.GPUCopy:         {ofHost: (*checker).gpuCopy, step: pcieStep},
	contract.GPUPeer:         {ofHost: (*checker).gpuPeer, step: "look at `nvidia-smi nvlink -s` and `nvidia-smi topo -m`"},
	contract.GPUMatmul:       {ofHost: (*checker).gpuMatmul, step: clocksStep},
	contract.NCCLWithinHost:  {ofHost: (*checker).ncclWithinHost, step: "run nccl-tests there with NCCL_DEBUG=INFO"},
	contract.NCCLAcrossHosts: {ofCluster: (*checker).ncclAcrossHosts, step: "run nccl-tests on all hosts with NCCL_DEBUG=INFO"},
	contract.Topology:        {ofHost: (*checker).place, step: "trace the cables, or correct the file"},
}

// checker is the evidence, sorted by host as the items need it.
type checker struct {
	*evidence
	speeds map[speedKey]hostSpeeds
	nodes  map[string][]timedWork
	// allreduces has the communicators of one host, by that host.
	allreduces map[int][]communicator
	places     map[int]Check
}

// checkContract lists the checks by item, and then by host.
func (e *evidence) checkContract() (checks []Check) {
	if e.Criteria.Contract == nil {
		return nil
	}
	k := &checker{evidence: e, speeds: map[speedKey]hostSpeeds{}}
	k.nodes, k.allreduces, k.places = k.timedNodes(), k.hostCommunicators(), k.checkPlaces()
	for _, item := range e.Criteria.Contract.Items {
		add := func(host string, c Check) {
			c.Item, c.Host = item, host
			checks = append(checks, c)
		}
		row := checkers[item.Key]
		if row.ofCluster != nil {
			add("", row.ofCluster(k, item))
			continue
		}
		for h, host := range e.Series.Hosts {
			if e.Series.IsLive(h) {
				add(host.Name, row.ofHost(k, h, item))
			} else {
				add(host.Name, unknown("the host failed or was not reached"))
			}
		}
	}
	return checks
}

func unknown(why string) Check { return Check{Outcome: Open, Detail: why} }

// held sets a figure of a host's own against an item.
func held(item contract.Item, figure float64) Check {
	c := Check{Item: item, Figure: &figure, Measured: item.Format(figure)}
	if !item.Met(figure) {
		c.Outcome = MissedByHost
	}
	return c
}

// unless leaves a miss open if there is a reason to doubt it. What else goes on can only slow a part, so a pass stands.
func (c Check) unless(doubted bool, why string) Check {
	if doubted && c.Outcome >= Missed {
		c.Outcome, c.Detail = Open, why
	}
	return c
}

// of names the part of a host that keeps it from meeting the item.
func (c Check) of(part string) Check {
	if c.Outcome != Met {
		c.Detail = joinDetails(part, c.Detail)
	}
	return c
}

func joinDetails(part, detail string) string {
	if part == "" || detail == "" {
		return part + detail
	}
	return part + ": " + detail
}

// worseFirst orders the checks of one item.
func worseFirst(a, b Check) int {
	order := int(b.Outcome - a.Outcome)
	switch {
	case order != 0, a.Figure == nil && b.Figure == nil:
		return order
	case a.Figure == nil, b.Figure == nil:
		return oneIf(b.Figure == nil) - oneIf(a.Figure == nil)
	case a.Key == contract.Latency:
		return cmp.Compare(*b.Figure, *a.Figure)
	}
	return cmp.Compare(*a.Figure, *b.Figure)
}

func worst(parts []Check) Check { return slices.MinFunc(parts, worseFirst) }

// byItem groups the checks that have an outcome.
func (e *evidence) byItem(outcome Outcome) [][]Check {
	return lists.GroupBy(lists.Filter(e.checks, func(c Check) bool { return c.Outcome == outcome }), func(c Check) contract.Key { return c.Key })
}

func hostsOf(checks []Check) []string {
	return slices.DeleteFunc(lists.Map(checks, func(c Check) string { return c.Host }), func(host string) bool { return host == "" })
}

// missedItems has one finding for each item, so that a thousand hosts without GPUs are one problem.
func missedItems(outcome Outcome) detector {
	return func(e *evidence) []Finding {
		return lists.Map(e.byItem(outcome), func(checks []Check) Finding {
			c := worst(checks)
			f := Finding{Part: Hosts, Hosts: hostsOf(checks), Item: string(c.Key)}
			claim, measured := "{part} miss the contract's {item}: {detail}", c.Measured
			switch len(f.Hosts) {
			case 0:
				f.Part, f.name, claim = Cluster, "the cluster", "The cluster misses the contract's {item}: {detail}"
			case 1:
				f.Part, claim = Host, "{part} misses the contract's {item}: {detail}"
			}
			if c.Detail != "" {
				measured += " (" + c.Detail + ")"
			}
			if slices.ContainsFunc(checks, func(other Check) bool { return other.Measured != c.Measured || other.Detail != c.Detail }) {
				measured += " on " + c.Host
			}
			f.detail = fmt.Sprintf("required %s, measured %s", c.Required, measured)
			if c.Figure != nil {
				f.Measured, f.Expected, f.Unit = *c.Figure, c.Limit, Unit(c.Unit())
			}
			return f.saying(Confirmed, claim, checkers[c.Key].step)
		})
	}
}

// openItems has a sentence for each reason, with the items that it leaves open.
func (e *evidence) openItems() []string {
	return lists.Map(lists.GroupBy(e.byItem(Open), func(checks []Check) string { return fmt.Sprint(checks[0].Detail, hostsOf(checks)) }), func(alike [][]Check) string {
		keys, first := lists.Map(alike, func(checks []Check) string { return string(checks[0].Key) }), alike[0]
		where, why := "", first[0].Detail
		if hosts := hostsOf(first); len(hosts) > 0 {
			where = " on " + words.SomeOf(hosts)
		}
		if slices.ContainsFunc(first, func(c Check) bool { return c.Detail != why }) {
			why += " (" + first[0].Host + ")"
		}
		return fmt.Sprintf("The contract's %s could not be judged%s: %s.", words.SomeNames(keys, len(keys)), where, why)
	})
}
