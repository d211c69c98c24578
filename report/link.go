package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"ape/internal/plain"
	"ape/model"
)

// linkDetail is what a click on a cell shows. Its rows are arrays because 64 hosts have 100,000 of them.
type linkDetail struct {
	From int `json:"from"`
	To   int `json:"to"`
	// Figures are [value, bytes] for each measure, and zero if unmeasured.
	Figures [viewCount][2]rounded `json:"figures"`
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
func linkDetails(index hostIndex, m *model.Model, links []linkFigures, failed map[pair]string) []linkDetail {
	limit := maxDetails
	if len(index) > maxVectorHosts {
		limit = maxBitmapDetails
	}
	byPair := map[pair]linkDetail{}
	for _, link := range mostTelling(m, links, limit) {
		byPair[pair{link.From, link.To}] = detailOf(link)
	}
	inOrder := func(a, b pair) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) }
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
func mostTelling(m *model.Model, links []linkFigures, limit int) []linkFigures {
	if len(links) <= limit {
		return links
	}
	blamed := map[pair]bool{}
	for _, f := range m.Findings {
		if f.Kind == model.SlowHost && len(f.Hosts) > 0 {
			blamed[pair{from: f.Hosts[0]}] = true
		} else if f.Kind == model.SlowLink && len(f.Hosts) > 1 {
			blamed[pair{f.Hosts[0], f.Hosts[1]}], blamed[pair{f.Hosts[1], f.Hosts[0]}] = true, true
		}
	}
	var named, ofHosts, others []*linkFigures
	for i := range links {
		switch l := &links[i]; {
		case blamed[pair{l.From, l.To}]:
			named = append(named, l)
		case len(l.Points) < 2: // the heat map's cell says it all
		case blamed[pair{from: l.From}] || blamed[pair{from: l.To}]:
			ofHosts = append(ofHosts, l)
		default:
			others = append(others, l)
		}
	}
	picked := make([]linkFigures, 0, limit)
	take := func(from []*linkFigures, n int) {
		n = min(n, len(from))
		for i := range n {
			picked = append(picked, *from[i*len(from)/n])
		}
	}
	take(named, limit/4)
	take(ofHosts, limit/2)
	slices.SortStableFunc(others, func(a, b *linkFigures) int {
		return cmp.Compare(a.figures[oneMessage].value, b.figures[oneMessage].value)
	})
	slowest := min(len(others), limit/8)
	take(others[:slowest], slowest)
	take(others[slowest:], limit-len(picked))
	return picked
}

func (l linkFigures) roundedFigures() (figures [measureCount][2]rounded) {
	for what, f := range l.figures {
		figures[what] = [2]rounded{rounded(f.value), rounded(f.bytes)}
	}
	return figures
}

func detailOf(link linkFigures) linkDetail {
	d := linkDetail{Warning: link.Warning}
	for what := range viewCount {
		f := link.figure(what)
		d.Figures[what] = [2]rounded{rounded(f.value), rounded(f.bytes)}
	}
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
