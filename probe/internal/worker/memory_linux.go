package worker

import (
	"errors"
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/internal/triad"
	"ape/probe/internal/inventory"
	"ape/probe/internal/wire"
	"ape/profile"
)

func (w worker) memoryTasks() []wire.Handler {
	return []wire.Handler{wire.Handle(w.listNodes), wire.Handle(w.timeNode)}
}

// usableNodes gives each core one thread. A second adds no bandwidth, and hosts differ in whether they have it.
func usableNodes(host string, last *wire.Reply) []triad.Node {
	nodes, err := triad.Nodes("/", inventory.OnePerCore("/", inventory.AllowedCPUs()))
	if err != nil {
		noteMemory(host, last, "memory bandwidth of the NUMA nodes was not measured: %v", err)
	}
	return nodes
}

func noteMemory(host string, last *wire.Reply, format string, args ...any) {
	last.Records = append(last.Records, profile.Notice{Section: profile.SectionMemory, Host: host, Message: fmt.Sprintf(format, args...)})
}

func (worker) listNodes(task ListNodes, last *wire.Reply) error {
	last.Result = wire.Pack(NUMANodes(lists.Map(usableNodes(task.Host, last), func(n triad.Node) int { return n.ID })))
	return nil
}

func (w worker) timeNode(task TimeNode, last *wire.Reply) error {
	nodes, on := usableNodes(task.Host, last), endpoint.OfNUMA(task.Host, task.Node)
	err := fmt.Errorf("%w: the job has lost its cores there", triad.ErrCannot)
	if i := slices.IndexFunc(nodes, func(n triad.Node) bool { return n.ID == task.Node }); i >= 0 {
		err = triad.Measure(nodes[i], profile.Timing{
			From: on.String(), Conditions: &profile.Conditions{DataType: "float64", FromCores: inventory.FormatCPUList(nodes[i].CPUs)},
		}, wire.Sink{Agent: w.agent, ID: last.ID})
	}
	if errors.Is(err, triad.ErrCannot) {
		noteMemory(task.Host, last, "memory bandwidth on %s was %v", on.Device, err)
		return nil
	}
	return err
}
