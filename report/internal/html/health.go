package html

import (
	"cmp"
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
		return healthRow{h.Endpoint, view.HealthState(h), view.IsFaulty(h), view.BeforeLines(h), view.VitalsLines(h.Loaded), view.AfterLines(h), joinedLines(h)}
	})
	return healthTable{view.HealthText(m), rows, len(gpus) - len(rows)}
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
