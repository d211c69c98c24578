package probe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"ape/probe/internal/plan"
	"ape/probe/internal/wire"
	"ape/profile"
)

// network is how the hosts reach each other over TCP, found by trying. Even on InfiniBand MPI starts that way.
type network struct {
	fleet *fleet
	mu    sync.Mutex
	// reached holds, by host, the addresses at which some peer got through to it.
	reached map[int]map[string]bool
	// tried holds the outcome for each pair that was tried: empty, or why it failed.
	tried map[pair]string
	// routes holds the best address that worked, for each direction that was tried.
	routes map[link]string
}

// pair is two hosts in either order.
type pair struct{ low, high int }

func pairOf(a, b int) pair { return pair{min(a, b), max(a, b)} }

// attempt is one host trying another's addresses.
type attempt struct {
	from, to  *host
	addresses []address
}

const (
	// firstCallers try all of a host's addresses. If none gets through, up to allCallers do.
	firstCallers, allCallers = 2, 8
	// allPairsUpTo is the number of hosts whose pairs are all tried before MPI starts, which a cut could hang.
	allPairsUpTo = 128
	reachHint    = "\nhint: check the route and the firewall between them; ape and MPI both listen on unprivileged ports"
)

// findNetwork finds the addresses that connect the hosts, tries every pair, and reports those that fail.
func findNetwork(ctx context.Context, f *fleet) *network {
	n := &network{fleet: f, reached: map[int]map[string]bool{}, tried: map[pair]string{}, routes: map[link]string{}}
	n.dropHostsWithoutInterface()
	hosts := f.live()
	if len(hosts) < 2 {
		return n
	}
	advance := f.stage("Finding the network", 2)
	n.try(ctx, n.discovery(hosts, 0, firstCallers))
	n.try(ctx, n.discovery(hosts, firstCallers, allCallers))
	advance(1)
	var rest []attempt
	for i := 0; i < len(hosts) && len(hosts) <= allPairsUpTo; i++ {
		for _, b := range hosts[i+1:] {
			rest = n.addAttempt(rest, hosts[i], b)
		}
	}
	n.try(ctx, rest)
	n.try(ctx, n.detours(slices.Collect(maps.Keys(n.tried))))
	if f.rollCall(ctx, hosts); ctx.Err() == nil {
		n.reportCuts(f.live())
	}
	advance(1)
	return n
}

// addAttempt adds a try of a pair on its best address, unless it has had one.
func (n *network) addAttempt(attempts []attempt, a, b *host) []attempt {
	key := pairOf(a.index, b.index)
	if _, done := n.tried[key]; done || a == b || n.cut(a, b) != "" {
		return attempts
	}
	n.tried[key] = ""
	return append(attempts, attempt{a, b, n.addresses(b)[:1]})
}

// tryUntried tries the pairs of a large cluster as a plan comes to them, and reports those that fail.
func (n *network) tryUntried(ctx context.Context, rounds []plan.Round) {
	var attempts []attempt
	for _, r := range rounds {
		for _, s := range r {
			attempts = n.addAttempt(attempts, n.fleet.hosts[s.From], n.fleet.hosts[s.To])
		}
	}
	pairs := make([]pair, len(attempts))
	for i, a := range attempts {
		pairs[i] = pairOf(a.from.index, a.to.index)
	}
	n.try(ctx, attempts)
	n.try(ctx, n.detours(pairs))
	for _, a := range attempts {
		if n.cut(a.from, a.to) != "" && n.fleet.rollCall(ctx, []*host{a.from, a.to}) {
			n.reportCut(a.from, a.to)
			n.reportCut(a.to, a.from)
		}
	}
}

// discovery has each host that nobody has reached yet tried by the hosts that follow it in the list.
func (n *network) discovery(hosts []*host, first, last int) []attempt {
	var attempts []attempt
	for i, to := range hosts {
		for k := first; k < min(last, len(hosts)-1) && len(n.reached[to.index]) == 0; k++ {
			attempts = append(attempts, attempt{hosts[(i+k+1)%len(hosts)], to, n.allowed(to)})
		}
	}
	return attempts
}

func (n *network) try(ctx context.Context, attempts []attempt) {
	targets := map[*host][]wire.Target{}
	var callers []*host
	for _, a := range attempts {
		target := wire.Target{Index: a.to.index, Port: a.to.ReachPort, Bytes: fullPackets(a.addresses)}
		for _, address := range a.addresses {
			target.Addresses = append(target.Addresses, address.ip.String())
		}
		if targets[a.from] == nil {
			callers = append(callers, a.from)
		}
		targets[a.from] = append(targets[a.from], target)
	}
	onEach(callers, func(from *host) {
		// A caller that is lost meanwhile has no results, and the roll call finds it.
		reply, _ := from.agent.call(ctx, wire.Order{Reach: &wire.Reach{Targets: targets[from]}}, nil)
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, result := range reply.Reached {
			key := pairOf(from.index, result.Index)
			if n.tried[key] == "" {
				n.tried[key] = result.Error
			}
			if n.reached[result.Index] == nil {
				n.reached[result.Index] = map[string]bool{}
			}
			if len(result.Addresses) > 0 {
				n.routes[link{from.index, result.Index}] = result.Addresses[0]
			}
			for _, ip := range result.Addresses {
				n.reached[result.Index][ip] = true
			}
		}
	})
}

// detours tries a pair both ways on every address if the best one failed it,
// as between two islands of a fast network that share a slow one.
func (n *network) detours(pairs []pair) []attempt {
	var attempts []attempt
	for _, key := range pairs {
		a, b := n.fleet.hosts[key.low], n.fleet.hosts[key.high]
		toA, toB := n.addresses(a), n.addresses(b)
		if len(toA) == 0 || len(toB) == 0 || len(toA)+len(toB) == 2 {
			continue
		}
		if n.tried[key] != "" || n.route(a, b) != toB[0].ip.String() || n.route(b, a) != toA[0].ip.String() {
			n.tried[key] = ""
			attempts = append(attempts, attempt{a, b, toB}, attempt{b, a, toA})
		}
	}
	return attempts
}

// route is the address at which one host reaches another.
func (n *network) route(from, to *host) string {
	if from == to {
		return "127.0.0.1"
	}
	return cmp.Or(n.routes[link{from.index, to.index}], n.addresses(to)[0].ip.String())
}

// addresses are those of a host that peers reached, best first.
func (n *network) addresses(h *host) []address {
	return slices.DeleteFunc(n.allowed(h), func(a address) bool { return !n.reached[h.index][a.ip.String()] })
}

// hasDeadEnds reports whether some host has an interface that leads to no other, or that the user has ruled out.
func (n *network) hasDeadEnds(hosts []*host) bool {
	return len(hosts) > 1 && slices.ContainsFunc(hosts, func(h *host) bool {
		return len(n.fleet.Options.Interfaces) > 0 || len(portNames(n.addresses(h))) < len(portNames(candidates(h.Inventory)))
	})
}

// cut says why two hosts cannot talk, or is empty if they can.
func (n *network) cut(a, b *host) string {
	if a == b {
		return ""
	}
	if why := n.tried[pairOf(a.index, b.index)]; why != "" {
		return why
	}
	for _, h := range []*host{a, b} {
		if len(n.reached[h.index]) == 0 {
			return "no host can connect to " + h.Name
		}
	}
	return ""
}

// reportCuts blames a host that can talk to nobody while others can, and otherwise each pair.
func (n *network) reportCuts(hosts []*host) {
	var isolated, connected []*host
	for _, h := range hosts {
		if slices.ContainsFunc(hosts, func(peer *host) bool {
			why, tried := n.tried[pairOf(h.index, peer.index)]
			return tried && why == "" && n.cut(h, peer) == ""
		}) {
			connected = append(connected, h)
		} else {
			isolated = append(isolated, h)
		}
	}
	if len(connected) > 0 {
		for _, h := range isolated {
			why := withOutput("it can exchange data with no other host", n.cut(h, connected[0]))
			n.fleet.failHost(h, profile.CauseUnreachable, why+reachHint)
		}
		hosts = connected
	}
	for _, from := range hosts {
		for _, to := range hosts {
			n.reportCut(from, to)
		}
	}
}

func (n *network) reportCut(from, to *host) {
	if why := n.cut(from, to); why != "" {
		n.fleet.failLink(from, to, profile.CauseUnreachable, withOutput("no data passes", why)+reachHint)
	}
}
