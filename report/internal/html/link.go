package html

import (
	"cmp"
	"slices"
	"strconv"

	"ape/internal/lists"
	"ape/internal/plain"
	"ape/model"
	"ape/report/internal/view"
)

// linkDetail is what a click on a cell shows. Its rows are arrays because 64 hosts have 100,000 of them.
type linkDetail struct {
	From int `json:"from"`
	To   int `json:"to"`
	// Figures are [value, bytes] for each measure, and zero if unmeasured.
	Figures [view.AllMeasures][2]rounded `json:"figures"`
	// Points are [bytes, seconds, low, high].
	Points [][4]rounded `json:"points,omitempty"`
	// Fit is [bytes, seconds] at both ends of each segment. The curve is straight from one to the next.
	Fit     [][2]rounded `json:"fit,omitempty"`
	Warning string       `json:"warning,omitempty"`
	Failed  bool         `json:"failed,omitempty"`
	Error   string       `json:"error,omitempty"`
}

// rounded is a number that the page stores to five digits, unless it is whole.
type rounded float64

// MarshalJSON implements json.Marshaler.
func (r rounded) MarshalJSON() ([]byte, error) {
	if whole := int64(r); rounded(whole) == r {
		return strconv.AppendInt(nil, whole, 10), nil
	}
	return strconv.AppendFloat(nil, float64(r), 'g', 5, 64), nil
}

// A curve takes about 1.4 kB of the page. These limits keep all of them for 64 hosts, and the page under 20 MB for 1,024.
const (
	maxDetails       = 64 * 64
	maxBitmapDetails = 2048
)

// linkDetails describes as many links as the page has room for.
func linkDetails(m *model.Model, cells []cell, failed map[view.Pair]string, sharing int) []linkDetail {
	hosts, limit := len(m.Hosts), maxDetails
	if hosts > maxVectorHosts {
		limit = maxBitmapDetails
	}
	return lists.Map(worthShowing(m, cells, limit/sharing), func(c cell) linkDetail {
		d := detailOf(c.link)
		d.From, d.To, d.Failed, d.Error = c.at/hosts, c.at%hosts, c.failed, plain.Lines(failed[c.link.Pair()])
		return d
	})
}

// worthShowing picks about limit links: those that failed, those of slow hosts and links, then the slowest, then some from all over.
func worthShowing(m *model.Model, cells []cell, limit int) (picked []cell) {
	if len(cells) <= limit {
		return cells
	}
	blamed := map[view.Pair]bool{}
	for _, f := range m.Findings {
		if blamesSpeed(f) && len(f.Hosts) == 1 {
			blamed[view.Pair{From: f.Hosts[0]}] = true
		} else if blamesSpeed(f) && len(f.Hosts) == 2 {
			blamed[view.Pair{From: f.Hosts[0], To: f.Hosts[1]}], blamed[view.Pair{From: f.Hosts[1], To: f.Hosts[0]}] = true, true
		}
	}
	var failed, named, ofHosts, others []cell
	for _, c := range cells {
		switch {
		case c.failed:
			failed = append(failed, c)
		case blamed[c.link.Pair()]:
			named = append(named, c)
		case len(c.link.Points) < 2: // the heat map's cell says it all
		case blamed[view.Pair{From: c.link.From}] || blamed[view.Pair{From: c.link.To}]:
			ofHosts = append(ofHosts, c)
		default:
			others = append(others, c)
		}
	}
	picked = slices.Concat(lists.EvenSample(failed, limit), lists.EvenSample(named, limit/4), lists.EvenSample(ofHosts, limit/2))
	slices.SortStableFunc(others, func(a, b cell) int {
		return cmp.Compare(a.link.Figures[view.OneMessage].Value, b.link.Figures[view.OneMessage].Value)
	})
	slowest := min(len(others), limit/8)
	return slices.Concat(picked, others[:slowest], lists.EvenSample(others[slowest:], limit-len(picked)-slowest))
}

func roundedFigures(link *view.LinkFigures) (figures [view.AllMeasures][2]rounded) {
	for what, f := range link.Figures {
		figures[what] = [2]rounded{rounded(f.Value), rounded(f.Bytes)}
	}
	return figures
}

func detailOf(link *view.LinkFigures) linkDetail {
	d := linkDetail{Figures: roundedFigures(link), Warning: link.Warning}
	for _, p := range link.Points {
		d.Points = append(d.Points, [4]rounded{rounded(p.Bytes), rounded(p.Seconds), rounded(p.Low), rounded(p.High)})
	}
	for _, s := range link.Segments {
		for _, bytes := range slices.Compact([]int64{s.MinBytes, s.MaxBytes}) {
			d.Fit = append(d.Fit, [2]rounded{rounded(bytes), rounded(link.At(bytes).Seconds)})
		}
	}
	return d
}
