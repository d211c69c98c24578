package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/series"
	"ape/profile"
)

// sameSize is above what the kernel and the firmware keep of one node and not of another, and below one module in sixteen.
const sameSize = 1.04

var (
	gpuMemory = &activity{
		verb: "reads and writes its memory", figure: "GPU memory", unit: bytesPerSecond, similar: "GPUs", bounds: gpuMargin, inMemory: true,
		step: "look at its memory clock, its memory's temperature and its ECC mode in `nvidia-smi -q`",
	}
	// One channel of eight is a loss of 12.5%, so the margin is below a CPU's if the nodes' scatter allows it.
	nodeMemory = &activity{
		verb: "reads and writes its memory", figure: "host memory", unit: bytesPerSecond, similar: "NUMA nodes", inMemory: true,
		bounds: margin{0.1, cpuMargin.most}, amongFew: cpuMargin.least,
		step: "compare its memory modules and their speeds with a healthy host's in `dmidecode -t memory`, and look for memory errors in the kernel's log",
	}
)

// slowMemory names the GPUs and NUMA nodes whose memory is slow.
func slowMemory(e *evidence) []Finding { return e.slowParts(true) }

// timedNode is a NUMA node whose speed can be set against others.
type timedNode struct {
	*series.Series
	// platform is the processor, and the number of nodes that the host is cut into.
	platform    string
	memoryBytes int64
}

func (e *evidence) addMemory(all speedsByTask, gpus map[int]*GPU) {
	add := func(work task, s *series.Series) {
		for _, t := range s.Of(profile.MemoryPass) {
			work.threads, work.passBytes = series.Cores(t), t.Bytes
			all.add(work, s.From, t.Bytes, t)
		}
	}
	cpus := e.comparableCPUs()
	var nodes []timedNode
	for i := range e.Series.Memory {
		s := &e.Series.Memory[i]
		on := e.Series.Endpoints[s.From]
		h := e.Series.Number[on.Host]
		if g := gpus[s.From]; g != nil && e.isJudged(h) {
			add(task{activity: gpuMemory, model: g.Name}, s)
		} else if on.Kind == endpoint.NUMA && cpus[h] {
			nodes = append(nodes, describeNode(s, e.inventory[h], on.Index))
		}
	}
	slices.SortFunc(nodes, func(a, b timedNode) int {
		return cmp.Or(cmp.Compare(a.platform, b.platform), cmp.Compare(b.memoryBytes, a.memoryBytes))
	})
	for alike := range series.Chunks(nodes, func(a, b timedNode) bool { return a.platform == b.platform }) {
		for i, class := range memoryClasses(alike) {
			add(task{activity: nodeMemory, model: alike[i].platform, class: class}, alike[i].Series)
		}
	}
}

func describeNode(s *series.Series, host *profile.Inventory, id int) timedNode {
	node, withCPUs := timedNode{Series: s}, 0
	for _, n := range host.NUMA {
		withCPUs += oneIf(n.CPUs != "")
		if n.ID == id {
			node.memoryBytes = n.MemoryBytes
		}
	}
	node.platform = fmt.Sprint(processorOf(host), " in ", withCPUs)
	return node
}

// memoryClasses numbers nodes, which come in falling order of size, by the modules that they seem to have.
// Other modules run at other speeds. But a rare node with less than most has more likely lost one, and stays in their class.
func memoryClasses(nodes []timedNode) (classes []int) {
	middle := (len(nodes) - 1) / 2
	for same := range series.Chunks(nodes, func(a, b timedNode) bool { return float64(a.memoryBytes) <= sameSize*float64(b.memoryBytes) }) {
		class := len(classes)
		if class > middle && !isClass(len(same), len(nodes)) {
			class = classes[middle]
		}
		classes = append(classes, slices.Repeat([]int{class}, len(same))...)
	}
	return classes
}

// hostsByModules gives whole hosts the classes that memoryClasses gives nodes.
func (e *evidence) hostsByModules() map[int]int {
	var hosts []int
	memory := map[int]int64{}
	for h, inventory := range e.described() {
		hosts = append(hosts, h)
		for _, node := range inventory.NUMA {
			memory[h] += node.MemoryBytes
		}
	}
	slices.SortStableFunc(hosts, func(a, b int) int { return cmp.Compare(memory[b], memory[a]) })
	classes := map[int]int{}
	for _, alike := range lists.GroupBy(hosts, func(h int) string { return processorOf(e.inventory[h]) }) {
		for i, class := range memoryClasses(lists.Map(alike, func(h int) timedNode { return timedNode{memoryBytes: memory[h]} })) {
			classes[alike[i]] = class
		}
	}
	return classes
}
