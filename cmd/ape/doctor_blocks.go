package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"ape/internal/hostlist"
	"ape/internal/lists"
	"ape/internal/parts"
	"ape/internal/run"
	"ape/internal/terminal"
	"ape/internal/units"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
)

// hostBlock is hosts that doctor found alike.
type hostBlock struct {
	names []string
	rows  []doctorRow
}

// doctorRow is one part of a host.
type doctorRow struct {
	name  string
	state run.State
	// details is what counts when hosts are compared. text adds what is each host's own or changes by the minute.
	details, text string
}

func (r doctorRow) sameAs(other doctorRow) bool { return r.compared() == other.compared() }

func (r doctorRow) compared() string { return fmt.Sprintf("%q %s %q", r.name, r.state, r.details) }

func newRow(name string, state run.State, details ...string) doctorRow {
	text := joinDetails(details...)
	return doctorRow{name, state, text, text}
}

func joinDetails(details ...string) string {
	return strings.Join(lists.Map(words.NonEmpty(details...), func(detail string) string {
		first, _, _ := strings.Cut(detail, "\n")
		return first
	}), ", ")
}

// blocksOf puts first the block that the others are held against: the largest, of those that answered.
func blocksOf(diagnosis *run.Diagnosis) []hostBlock {
	problems := map[string][]string{}
	for _, f := range diagnosis.Problems {
		for _, host := range f.Hosts {
			if !slices.Contains(problems[host], string(f.Kind)) {
				problems[host] = append(problems[host], string(f.Kind))
			}
		}
	}
	rowsFor := func(hosts ...run.HostHealth) []doctorRow {
		rows := rowsOf(hosts)
		if kinds := problems[hosts[0].Name]; len(kinds) > 0 {
			rows = append(rows, newRow("to fix", "", kinds...))
		}
		return rows
	}
	alike := lists.GroupBy(diagnosis.Hosts, func(host run.HostHealth) string { return fmt.Sprint(lists.Map(rowsFor(host), doctorRow.compared)) })
	weight := func(hosts []run.HostHealth) int {
		if hosts[0].Inventory == nil {
			return 0
		}
		return len(hosts)
	}
	slices.SortStableFunc(alike, func(a, b []run.HostHealth) int {
		return cmp.Or(weight(b)-weight(a), len(problems[a[0].Name])-len(problems[b[0].Name]))
	})
	return lists.Map(alike, func(hosts []run.HostHealth) hostBlock {
		return hostBlock{lists.Map(hosts, func(h run.HostHealth) string { return h.Name }), rowsFor(hosts...)}
	})
}

// rowsOf describes hosts that are alike.
func rowsOf(hosts []run.HostHealth) (rows []doctorRow) {
	host := hosts[0]
	if host.SSH.State != run.Untried {
		rows = append(rows, newRow("SSH", host.SSH.State))
	}
	if host.Agent.State == run.Broken {
		rows = append(rows, newRow("agent", host.Agent.State, host.Agent.Detail))
	}
	if host.Inventory == nil {
		return rows
	}
	cpu := host.Inventory.CPU
	cores := words.CountIfKnown(cpu.Cores, "core")
	if cpu.Threads > cpu.Cores {
		cores += " with " + words.Counted(cpu.Threads, "thread")
	}
	rows = append(rows, newRow("network", host.Network.State), newRow("MPI", host.MPI.State, host.MPI.Detail),
		newRow("CPU", host.CPU.State, cpu.Model, strings.TrimPrefix(cores, " with "), host.CPU.Detail))
	if len(host.GPUs) == 0 {
		rows = append(rows, newRow("GPUs", host.Driver.State, host.Driver.Detail))
	}
	for i := range host.GPUs {
		rows = append(rows, gpuRow(lists.Map(hosts, func(h run.HostHealth) run.GPUHealth { return h.GPUs[i] })))
	}
	return append(rows, inventoryRows(*host.Inventory)...)
}

// inventoryRows are the parts that doctor does not try, but in which a host may differ.
func inventoryRows(inventory profile.Inventory) (rows []doctorRow) {
	names := map[string]string{"Memory": "memory", "Interfaces": "port", "RDMA": "RDMA", "MPI settings": "setting", "Kernel": "kernel"}
	for _, part := range parts.Of(inventory) {
		for _, line := range part.Lines {
			if name := names[part.Label]; name != "" && line != "none" && line != "none found" {
				rows = append(rows, newRow(name, "", strings.Split(line, " · ")...))
			}
		}
	}
	return rows
}

// gpuRow describes the GPUs that have one place in hosts that are alike.
// Their present PCIe generation does not count, because an idle GPU lowers it.
func gpuRow(gpus []run.GPUHealth) doctorRow {
	g := gpus[0]
	span := func(of func(run.GPUHealth) int) string {
		values := lists.Map(gpus, of)
		return words.Span(strconv.Itoa(slices.Min(values)), strconv.Itoa(slices.Max(values)))
	}
	shared := func(of func(run.GPUHealth) string) string {
		if len(lists.GroupBy(gpus, of)) > 1 {
			return ""
		}
		return of(g)
	}
	kind, node := joinDetails(g.Name, units.Bytes(g.MemoryBytes)), "unknown"
	if g.NUMANode != nil {
		node = strconv.Itoa(*g.NUMANode)
	}
	setUp := joinDetails("NUMA node "+node, "driver "+g.Driver)
	var busy, heat string
	if g.Busy != "" {
		busy = strings.TrimSuffix("in use: "+shared(func(g run.GPUHealth) string { return g.Busy }), ": ")
	}
	if !slices.ContainsFunc(gpus, func(g run.GPUHealth) bool { return g.Health == nil || g.Health.Idle.Celsius == 0 }) {
		heat = span(func(g run.GPUHealth) int { return g.Health.Idle.Celsius }) + " °C"
	}
	health := joinDetails(describeHealth(g.Health)...)
	return doctorRow{
		name: g.Device(), state: g.State, details: joinDetails(kind, describeLink(g.GPU, "any"), setUp, health),
		text: joinDetails(kind, shared(func(g run.GPUHealth) string { return g.UUID }), shared(func(g run.GPUHealth) string { return "bus " + g.BusID }),
			describeLink(g.GPU, span(func(g run.GPUHealth) int { return g.Link.Generation })), setUp, busy, heat, health),
	}
}

func describeLink(device profile.GPU, generation string) string {
	pcie := func(generation string, width int) string {
		if width == 0 {
			return "unknown"
		}
		return fmt.Sprintf("gen %s x%d", generation, width)
	}
	if device.C2C {
		return "NVLink-C2C"
	}
	return fmt.Sprintf("PCIe %s (at best %s)", pcie(generation, device.Link.Width), pcie(strconv.Itoa(device.BestLink.Generation), device.BestLink.Width))
}

func describeHealth(health *model.GPUHealth) (details []string) {
	switch {
	case health == nil:
		return nil
	case health.Unread != "":
		return []string{"health unknown: " + health.Unread}
	case health.NVLinks != nil:
		details = append(details, words.CountIfKnown(*health.NVLinks, "NVLink"))
	}
	return append(details, health.Faults...)
}

// against returns the rows in which a block differs from the usual one, and those of the usual one that it lacks.
func (b hostBlock) against(usual hostBlock) (differing, lacking []doctorRow) {
	count := func(rows []doctorRow, name string) int {
		return len(lists.Filter(rows, func(r doctorRow) bool { return r.name == name }))
	}
	differing = lists.Filter(b.rows, func(r doctorRow) bool { return !slices.ContainsFunc(usual.rows, r.sameAs) })
	// A host that did not answer has no parts to lack, and one with no GPUs says so in one row.
	if count(b.rows, "CPU") == 0 {
		return differing, nil
	}
	return differing, lists.Filter(usual.rows, func(r doctorRow) bool {
		isGPU := strings.HasPrefix(strings.ToLower(r.name), "gpu")
		saidOtherwise := r.name == "to fix" || isGPU && count(b.rows, "GPUs")+count(usual.rows, "GPUs") > 0
		return !saidOtherwise && !slices.ContainsFunc(b.rows, r.sameAs) && count(b.rows, r.name) < count(usual.rows, r.name)
	})
}

func printBlocks(stdout io.Writer, blocks []hostBlock) error {
	output := terminal.Of(stdout)
	var lines []string
	for i, block := range blocks {
		title := hostlist.Fold(block.names)
		if len(block.names) > 1 {
			title += " (" + words.Counted(len(block.names), "host") + ")"
		}
		differing, lacking := block.against(blocks[0])
		if i > 0 {
			lines = append(lines, "")
			title += ": * marks what differs from the first block"
		}
		lines = append(lines, output.Wrap(title))
		for _, row := range lacking {
			row.state = "lacking"
			if strings.HasPrefix(row.name, "gpu") {
				row.text = "" // it has the other host's UUID
			}
			block.rows, differing = append(block.rows, row), append(differing, row)
		}
		for _, row := range block.rows {
			mark := " "
			if slices.Contains(differing, row) {
				mark = "*"
			}
			lines = append(lines, output.Hang(fmt.Sprintf("%s %-8s %-8s ", mark, row.name, row.state), row.text))
		}
	}
	_, err := fmt.Fprintln(stdout, strings.Join(lines, "\n"))
	return err
}
