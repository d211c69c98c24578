package diagnose

import (
	"cmp"
	"maps"
	"slices"

	"ape/internal/lists"
	"ape/profile"
)

// socketName is NCCL's own name for TCP.
const socketName = "Socket"

// ncclOverSockets blames each such host if others use RDMA. If none does, the fault is in what they share.
func ncclOverSockets(e *evidence) (findings []Finding) {
	networks, ports := map[int]string{}, map[int]string{}
	for _, c := range e.nccl.records {
		for i, member := range c.Hosts {
			networks[c.hosts[i]] = cmp.Or(member.Network, networks[c.hosts[i]])
		}
	}
	othersUseRDMA := false
	for h, network := range networks {
		othersUseRDMA = othersUseRDMA || network != socketName && network != ""
		if i := slices.IndexFunc(e.ports[h], func(p port) bool { return p.rdma && p.up }); i >= 0 && network == socketName {
			ports[h] = e.ports[h][i].name
		}
	}
	if len(ports) == 0 || len(networks) < 2 {
		return nil
	}
	say := func(f Finding, h int) Finding {
		f.detail = OneLine(ports[h])
		// Many Ethernet cards offer RoCE on networks that were never set up for it. MPI then goes past it too.
		plainEthernet := !othersUseRDMA && e.Series.Transport == profile.MPI && e.portUseOf(h).bypassed.ethernet
		return f.saying(confirmedIf(!plainEthernet), "NCCL has fallen back to sockets on {part}, although the RDMA port {detail} is active",
			"check that libibverbs, or the network's NCCL plugin, is installed there, `ulimit -l`, and NCCL_IB_DISABLE, NCCL_IB_HCA and NCCL_NET")
	}
	hosts := slices.Sorted(maps.Keys(ports))
	if !othersUseRDMA {
		return []Finding{say(e.about(Hosts, hosts...), hosts[0])}
	}
	return lists.Map(hosts, func(h int) Finding { return say(e.about(Host, h), h) })
}
