package html

import (
	"slices"

	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/units"
	"ape/model"
	"ape/report/internal/view"
)

// portGrid is the section that shows hosts by ports. It has no Rails if the run has none.
type portGrid struct {
	Rails []railColumn
	Rows  []portRow
}

type railColumn struct{ Name, Median string }

// portRow has a cell for each rail.
type portRow struct {
	Host  string
	Cells []portCell
}

// portCell is empty if the host has no port on the rail.
type portCell struct {
	Endpoint string
	// Device is empty if the port has the name of its rail.
	Device string
	// Rates are for sending and receiving. If there are none, Absent says why.
	Rates  []portRate
	Absent string
	// Trouble is a few words on the problem that names the port, if one does.
	Trouble string
}

// portRate has a class in the style sheet, by how it compares with the rail's median.
type portRate struct{ Text, Class string }

func portGridOf(m *model.Model, layout hostLayout) (g portGrid) {
	if len(m.Rails) == 0 {
		return g
	}
	trouble := map[string]string{}
	for _, f := range slices.Backward(m.Findings) {
		for _, port := range view.PortsNamedBy(m, f) {
			if f.Severity == model.Problem {
				trouble[port.String()] = f.Summary
			}
		}
	}
	g.Rows = lists.Map(layout.Hosts, func(h view.Host) portRow { return portRow{h.Name, make([]portCell, len(m.Rails))} })
	for column, rail := range m.Rails {
		median := view.RatesOf(rail.Ports).Median
		g.Rails = append(g.Rails, railColumn{rail.Name, portRateOf(median, median).Text})
		for _, port := range rail.Ports {
			if row, listed := layout.index[port.Host]; listed {
				g.Rows[row].Cells[column] = portCellOf(port, rail.Name, median, trouble[port.Endpoint()])
			}
		}
	}
	// Among a thousand rows a bad port would be out of sight.
	isTroubled := func(row portRow) bool {
		return slices.ContainsFunc(row.Cells, func(c portCell) bool { return c.Trouble != "" })
	}
	slices.SortStableFunc(g.Rows, func(a, b portRow) int { return int(view.OneIf(isTroubled(b)) - view.OneIf(isTroubled(a))) })
	return g
}

func portCellOf(port model.Port, rail string, median float64, trouble string) portCell {
	c := portCell{Endpoint: port.Endpoint(), Trouble: plain.Lines(trouble)}
	if port.Device != rail {
		c.Device = port.Device
	}
	switch port.Status {
	case model.StatusOK:
		c.Rates = []portRate{portRateOf(port.OutBytesPerSecond, median), portRateOf(port.InBytesPerSecond, median)}
	case model.StatusFailed:
		c.Absent = "failed"
	default:
		c.Absent = "not measured"
	}
	return c
}

func portRateOf(rate, median float64) portRate {
	const farBelow = 1.5
	r := portRate{Text: units.Rate(rate), Class: "typical"}
	switch {
	case rate == 0:
		return portRate{Text: "–"}
	case rate*farBelow < median:
		r.Class = "worst"
	case rate*view.NoiseFactor < median:
		r.Class = "worse"
	case rate > median*view.NoiseFactor:
		r.Class = "better"
	}
	return r
}
