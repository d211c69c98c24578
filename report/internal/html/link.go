package html

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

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

// linkDetails describes the failed links and as many others as the page has room for.
func linkDetails(index hostIndex, m *model.Model, links []view.LinkFigures, failed map[view.Pair]string) []linkDetail {
	limit := maxDetails
	if len(index) > maxVectorHosts {
		limit = maxBitmapDetails
	}
	byPair := map[view.Pair]linkDetail{}
	for _, link := range mostTelling(m, links, limit) {
		byPair[view.Pair{From: link.From, To: link.To}] = detailOf(link)
	}
	inOrder := func(a, b view.Pair) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) }
	for _, link := range slices.SortedFunc(maps.Keys(failed), inOrder)[:min(len(failed), limit)] {
		d := byPair[link]
		d.Failed, d.Error = true, plain.Lines(failed[link])
		byPair[link] = d
	}
	details := []linkDetail{}
	for link, d := range byPair {
		var ok bool
		if d.From, d.To, ok = index.cell(link); ok {
			details = append(details, d)
		}
	}
	slices.SortFunc(details, func(a, b linkDetail) int { return cmp.Or(a.From-b.From, a.To-b.To) })
	return details
}

// mostTelling picks at most limit links: those of slow hosts and links, then the slowest, then some from all over.
func mostTelling(m *model.Model, links []view.LinkFigures, limit int) []view.LinkFigures {
	if len(links) <= limit {
		return links
	}
	blamed := map[view.Pair]bool{}
	for _, f := range m.Findings {
		if f.Kind == model.SlowHost && len(f.Hosts) > 0 {
			blamed[view.Pair{From: f.Hosts[0]}] = true
		} else if f.Kind == model.SlowLink && len(f.Hosts) > 1 {
			blamed[view.Pair{From: f.Hosts[0], To: f.Hosts[1]}], blamed[view.Pair{From: f.Hosts[1], To: f.Hosts[0]}] = true, true
		}
	}
	var named, ofHosts, others []*view.LinkFigures
	for i := range links {
		switch l := &links[i]; {
		case blamed[view.Pair{From: l.From, To: l.To}]:
			named = append(named, l)
		case len(l.Points) < 2: // the heat map's cell says it all
		case blamed[view.Pair{From: l.From}] || blamed[view.Pair{From: l.To}]:
			ofHosts = append(ofHosts, l)
		default:
			others = append(others, l)
		}
	}
	picked := make([]view.LinkFigures, 0, limit)
	take := func(from []*view.LinkFigures, n int) {
		n = min(n, len(from))
		for i := range n {
			picked = append(picked, *from[i*len(from)/n])
		}
	}
	take(named, limit/4)
	take(ofHosts, limit/2)
	slices.SortStableFunc(others, func(a, b *view.LinkFigures) int {
		return cmp.Compare(a.Figures[view.OneMessage].Value, b.Figures[view.OneMessage].Value)
	})
	slowest := min(len(others), limit/8)
	take(others[:slowest], slowest)
	take(others[slowest:], limit-len(picked))
	return picked
}

func roundedFigures(link view.LinkFigures) (figures [view.AllMeasures][2]rounded) {
	for what := range view.AllMeasures {
		f := link.Figure(what)
		figures[what] = [2]rounded{rounded(f.Value), rounded(f.Bytes)}
	}
	return figures
}

func detailOf(link view.LinkFigures) linkDetail {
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
