package model

import (
	"cmp"
	"fmt"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model/internal/fit"
	"ape/profile"
)

func linksOf(communicators []profile.NCCL) (links []NCCLLink) {
	var tries []NCCLLink
	for _, n := range communicators {
		for _, sizes := range lists.GroupBy(n.Links, func(l profile.NCCLLink) [2]string { return [2]string{l.From, l.To} }) {
			curve := curveOf(fit.Transits(lists.Map(sizes, func(l profile.NCCLLink) *profile.Timing { return &profile.Timing{Bytes: l.Bytes, Stats: l.Stats} })))
			largest := slices.MaxFunc(sizes, func(a, b profile.NCCLLink) int { return cmp.Compare(a.Bytes, b.Bytes) })
			tries = append(tries, NCCLLink{largest.From, largest.To, curve, float64(largest.Bytes) / largest.Median})
		}
	}
	for _, same := range lists.GroupBy(tries, func(l NCCLLink) [2]string { return [2]string{l.From, l.To} }) {
		links = append(links, fastest(same, NCCLLink.rate))
	}
	return links
}

func (l NCCLLink) rate() float64 { return l.BytesPerSecond }

// PredictDirect returns the transit time of one message between GPUs of two hosts through NCCL, where Predict adds up
// the links through the hosts' memory. A pair that was not measured is Estimated by the slowest of the sender's
// best link, the receiver's best link and, between groups, the median link between groups.
func (m *Model) PredictDirect(from, to string, bytes int64) (Prediction, error) {
	if err := m.checkKnown(from, to); err != nil {
		return Prediction{}, err
	}
	links := lists.Filter(m.NCCL.Links, func(l NCCLLink) bool { return bytes >= 0 && l.reaches(bytes) })
	if i := slices.IndexFunc(links, func(l NCCLLink) bool { return l.From == from && l.To == to }); i >= 0 {
		return links[i].At(bytes), nil
	}
	sender, receiver := endpoint.Parse(from).Host, endpoint.Parse(to).Host
	out := lists.Filter(links, func(l NCCLLink) bool { return l.From == from })
	in := lists.Filter(links, func(l NCCLLink) bool { return l.To == to })
	if len(out) == 0 || len(in) == 0 || sender == receiver || m.linkFailed(sender, receiver) {
		return Prediction{}, fmt.Errorf("%s to %s: %w through NCCL at this size\nhint: `ape run --probes nccl` times the GPUs of different hosts", from, to, ErrUnmeasured)
	}
	bounds := []Prediction{fastest(out, NCCLLink.rate).At(bytes), fastest(in, NCCLLink.rate).At(bytes)}
	bySeconds := func(a, b Prediction) int { return cmp.Compare(a.Seconds, b.Seconds) }
	if m.groupChanges([]string{sender, receiver}) > 0 {
		across := lists.Filter(links, func(l NCCLLink) bool {
			return m.groupChanges([]string{endpoint.Parse(l.From).Host, endpoint.Parse(l.To).Host}) > 0
		})
		times := slices.SortedFunc(slices.Values(lists.Map(across, func(l NCCLLink) Prediction { return l.At(bytes) })), bySeconds)
		bounds = append(bounds, times[len(times)/2:min(len(times)/2+1, len(times))]...)
	}
	p := slices.MaxFunc(bounds, bySeconds)
	for _, bound := range bounds {
		p.Low, p.High = min(p.Low, bound.Low), max(p.High, bound.High)
	}
	if p.Basis == Measured {
		p.Basis = Estimated
	}
	return p, nil
}
