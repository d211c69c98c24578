package text

import (
	"slices"
	"strconv"
	"strings"

	"ape/internal/lists"
	"ape/internal/parts"
	"ape/internal/units"
	"ape/model"
	"ape/report/internal/view"
)

func (p *printer) gpus(gpus []view.GPUSheet) {
	type row = view.GPUSheet
	if len(gpus) == 0 {
		return
	}
	p.title("GPUs")
	p.table("  ", filled(
		wordColumn("GPU", gpus, row.Device),
		wordColumn("Model", gpus, func(g row) string { return g.Name }),
		figureColumn("Memory", gpus, func(g row) string { return parts.MemorySize(g.MemoryBytes) }),
		wordColumn("Bus", gpus, func(g row) string { return g.BusID }),
		wordColumn("PCIe", gpus, func(g row) string { return onlyIf(!g.C2C, parts.PCIe(g.Link)) }),
		figureColumn("NVLinks", gpus, func(g row) string {
			if g.Health == nil || g.Health.NVLinks == nil {
				return unknown
			}
			return strconv.Itoa(*g.Health.NVLinks)
		}),
		wordColumn("Near", gpus, func(g row) string { return g.NearestPort }),
	))
	p.gpuSpeeds(gpus)
	p.facts("GPU health", lists.Map(gpus, func(g row) parts.Part { return parts.Part{Label: g.Device(), Lines: healthLines(g)} }))
}

func (p *printer) gpuSpeeds(gpus []view.GPUSheet) {
	type row = view.GPUSheet
	figures := func(heading string, format func(float64) string, of func(row) float64) column {
		return figureColumn(heading, gpus, func(g row) string { return ifKnown(of(g), format) })
	}
	columns := filled(
		figures("To GPU", units.Rate, func(g row) float64 { return g.ToGPU.Rate() }),
		figures("From GPU", units.Rate, func(g row) float64 { return g.FromGPU.Rate() }),
		figures("To peers", units.Rate, func(g row) float64 { return g.PeerBytesPerSecond }),
		figures("float32", units.FLOPS, func(g row) float64 { return g.Matmul.FLOPS }),
		figures("bf16", units.FLOPS, func(g row) float64 { return g.BF16.FLOPS }),
		figures("Memory", units.Rate, func(g row) float64 { return g.MemoryBytesPerSecond }),
	)
	if len(columns) > 0 {
		p.title("GPU speed")
		p.table("  ", append([]column{wordColumn("GPU", gpus, row.Device)}, columns...))
		orders := view.NonEmpty(ordersOf("float32", gpus, func(g row) int { return g.Matmul.N }), ordersOf("bf16", gpus, func(g row) int { return g.BF16.N }))
		if len(orders) > 0 {
			p.line("  Matmuls: %s.", strings.Join(orders, ", "))
		}
	}
}

func ordersOf(name string, gpus []view.GPUSheet, order func(view.GPUSheet) int) string {
	orders := slices.DeleteFunc(lists.Map(gpus, order), func(n int) bool { return n == 0 })
	if len(orders) == 0 {
		return ""
	}
	return name + " at N = " + view.Span(strconv.Itoa(slices.Min(orders)), strconv.Itoa(slices.Max(orders)))
}

func healthLines(g view.GPUSheet) []string {
	reason, _, _ := strings.Cut(g.Error, "\n")
	lines := view.NonEmpty(onlyIf(g.Status == model.StatusFailed, "failed: "+reason), onlyIf(g.Busy != "", "in use: "+g.Busy),
		onlyIf(g.Status == model.StatusUnmeasured && g.Busy == "", "not measured"))
	h := g.Health
	if h == nil {
		return lines
	}
	loaded, counted := strings.Join(view.VitalsLines(h.Loaded), ", "), view.AfterLines(*h)
	loaded = onlyIf(loaded != "", "under load "+loaded)
	if len(h.Faults) == 0 && len(view.CountersOf(*h))+len(h.Xids)+h.RemappedRows == 0 {
		return append(lines, view.Joined(view.HealthState(*h), loaded))
	}
	return append(lines, view.NonEmpty(view.HealthState(*h), loaded, view.Joined(counted...))...)
}
