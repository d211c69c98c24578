package html

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// healthTable is what NVML said of each GPU. It has no Rows if it was not asked.
type healthTable struct {
	Title   string
	Rows    []healthRow
	LeftOut int
}

type healthRow struct {
	Endpoint, State string
	Faulty          bool
	// Each of these is a cell's lines.
	Before, Loaded, After, Joined []string
}

// healthTableOf puts the faulty GPUs first. If there is no room for all, the hottest of the others follow.
func healthTableOf(m *model.Model) healthTable {
	gpus := slices.Clone(m.GPUHealth)
	if len(gpus) > maxListed {
		slices.SortStableFunc(gpus, func(a, b model.GPUHealth) int { return b.Loaded.Celsius - a.Loaded.Celsius })
	}
	concern := func(h model.GPUHealth) float64 {
		return 2*view.OneIf(view.IsFaulty(h)) + view.OneIf(h.Unread != "" || len(h.Xids) > 0)
	}
	slices.SortStableFunc(gpus, func(a, b model.GPUHealth) int { return cmp.Compare(concern(b), concern(a)) })
	rows := lists.Map(listed(gpus), func(h model.GPUHealth) healthRow {
		return healthRow{h.Endpoint, healthState(h), view.IsFaulty(h), beforeLines(h), vitalsLines(h.Loaded), afterLines(h), joinedLines(h)}
	})
	return healthTable{view.HealthText(m), rows, len(gpus) - len(rows)}
}

func healthState(h model.GPUHealth) string {
	switch {
	case len(h.Faults) > 0:
		return strings.Join(h.Faults, "; ")
	case h.Missing:
		return "on the bus, but not shown by the driver"
	case h.Hidden != "":
		return "hidden by " + h.Hidden
	case h.Unread != "":
		return "not read: " + h.Unread
	}
	return "no fault"
}

func vitalsLines(v profile.GPUVitals) []string {
	return view.NonEmpty(view.VitalsText(v), strings.Join(v.Throttle.Reasons(), ", "))
}

func beforeLines(h model.GPUHealth) []string {
	lines := vitalsLines(h.Idle)
	if h.PowerLimitWatts > 0 {
		lines = append(lines, fmt.Sprintf("power limit %.0f W", h.PowerLimitWatts))
	}
	return append(lines, lists.Map(h.EarlierXids, func(code profile.Xid) string { return fmt.Sprintf("Xid %d in the log", code) })...)
}

func afterLines(h model.GPUHealth) []string {
	lines := lists.Map(h.Xids, func(code profile.Xid) string { return fmt.Sprintf("Xid %d", code) })
	for _, c := range view.CountersOf(h) {
		line := fmt.Sprintf("%s: %d", c.Name, c.Total)
		if c.Rise > 0 {
			line += fmt.Sprintf(" (%d new)", c.Rise)
		}
		lines = append(lines, line)
	}
	if h.RemappedRows > 0 {
		lines = append(lines, words.Counted(h.RemappedRows, "remapped row"))
	}
	if view.WasRead(h) && h.Counters != (profile.GPUCounters{}) {
		return orNone(lines, "no errors counted")
	}
	return lines
}

// joinedLines says how a GPU reaches the others of its host.
func joinedLines(h model.GPUHealth) []string {
	lines := view.NonEmpty(view.NVLinkText(h))
	if h.MIG {
		lines = append(lines, "MIG is on")
	}
	if h.SwitchLinks > 0 {
		return lines
	}
	wayTo := func(p profile.GPUPeer) string {
		if p.NVLinks > 0 {
			return words.Counted(p.NVLinks, "NVLink")
		}
		return strings.TrimSuffix("PCIe, "+string(p.PCIe), ", ")
	}
	for _, same := range lists.GroupBy(h.Peers, wayTo) {
		peers := lists.Map(same, func(p profile.GPUPeer) string { return profile.GPU{Index: p.Index}.Device() })
		lines = append(lines, wayTo(same[0])+": "+strings.Join(peers, " "))
	}
	return lines
}
