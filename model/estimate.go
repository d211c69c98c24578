package model

import (
	"cmp"
	"slices"

	"ape/model/internal/series"
	"ape/model/internal/topology"
)

// Estimates holds what predicts the pairs of hosts that were not swept. docs/model.md has the formula.
type Estimates struct {
	// Hosts lacks the hosts that failed or were never timed.
	Hosts map[string]HostTerms `json:"hosts"`
	// Uplinks has the limits of each of Model.Groups, and then of each level's groups.
	Uplinks [][]Limits `json:"uplinks"`
	Likes   []Like     `json:"likes"`
	// ByDistance[d] is the index in Likes, or -1, for hosts whose groups differ at d levels.
	ByDistance []int `json:"by_distance"`
	// ByGroups[a][b] is the same from group a to group b, and comes first. It is empty if groups are many.
	ByGroups [][]int `json:"by_groups"`
	// Streamed is false if the bandwidths are from transit times, as in an import.
	Streamed bool `json:"streamed"`
}

// HostTerms is a host's part in an estimate.
type HostTerms struct {
	Limits
	// Groups is the index of its group at each level. It is empty if no link to another host was timed.
	Groups []int `json:"groups"`
	// Self is the index in Likes, or -1, for two ranks on the host.
	Self int `json:"self"`
	// FailedTo lists the receivers of its links that failed.
	FailedTo []string `json:"failed_to,omitempty"`
}

// Limits are the most that passes out of and into a host or a group.
type Limits struct {
	Out Limit `json:"out,omitzero"`
	In  Limit `json:"in,omitzero"`
}

// Limit is a bandwidth with its bounds. The zero Limit holds nothing back.
type Limit struct {
	BytesPerSecond float64 `json:"bytes_per_second"`
	Low            float64 `json:"low"`
	High           float64 `json:"high"`
}

// Like is a typical swept link, which stands for similar pairs.
type Like struct {
	Curve
	// BytesPerSecond is that link's bandwidth, or zero if it has none.
	BytesPerSecond float64 `json:"bytes_per_second,omitempty"`
	// LatencySeconds is the median of all the pairs that it stands for, or zero if the curve shows none.
	LatencySeconds float64 `json:"latency_seconds,omitempty"`
	// Path limits these pairs beyond what their hosts and uplinks do.
	Path Limit `json:"path,omitzero"`
	// Spread is how far the swept links lie from their estimates below 1 MiB, and BulkSpread from there up.
	Spread     float64 `json:"spread"`
	BulkSpread float64 `json:"bulk_spread"`
}

// StreamRate returns the streamed bandwidth from one endpoint to another: Measured if that
// very link was streamed, and else Estimated. It allocates nothing.
func (m *Model) StreamRate(from, to string) (bytesPerSecond float64, basis Basis, ok bool) {
	m, from, to = m.between(from, to)
	if link, ok := m.Link(from, to); ok && link.StreamBytesPerSecond > 0 {
		return link.StreamBytesPerSecond, Measured, true
	}
	if like, rate := m.Estimates.lookUp(from, to); like != nil && m.Estimates.Streamed && rate.BytesPerSecond > 0 {
		return rate.BytesPerSecond, Estimated, true
	}
	return 0, "", false
}

// estimate predicts a pair of hosts from the typical link of similar pairs. own is nil if nothing was measured on the pair.
func (m *Model) estimate(from, to string, own *Link, bytes int64) (Prediction, bool) {
	like, rate := m.Estimates.lookUp(from, to)
	if like == nil || !like.reaches(bytes) {
		return Prediction{}, false
	}
	var latency float64
	if own != nil {
		latency = own.smallTime()
		if r := own.StreamBytesPerSecond; r > 0 {
			rate = Limit{r, r, r}
		}
	}
	if latency == 0 {
		if back, ok := m.Link(to, from); ok {
			latency = back.smallTime()
		}
	}
	return like.scaled(bytes, latency, rate), true
}

// lookUp returns a pair's typical link and bandwidth, or nil if the pair must not be estimated.
func (e *Estimates) lookUp(from, to string) (*Like, Limit) {
	a, aKnown := e.Hosts[from]
	b, bKnown := e.Hosts[to]
	switch {
	case !aKnown || !bKnown || slices.Contains(a.FailedTo, to):
		return nil, Limit{}
	case from == to && a.Self >= 0:
		like := &e.Likes[a.Self]
		return like, Limit{like.BytesPerSecond, like.BytesPerSecond, like.BytesPerSecond}
	case from == to || len(a.Groups) == 0 || len(b.Groups) == 0:
		return nil, Limit{}
	}
	index := e.ByDistance[topology.Distance(a.Groups, b.Groups)]
	if len(e.ByGroups) > 0 && e.ByGroups[a.Groups[0]][b.Groups[0]] >= 0 {
		index = e.ByGroups[a.Groups[0]][b.Groups[0]]
	}
	if index < 0 {
		return nil, Limit{}
	}
	return &e.Likes[index], e.narrowest(&a, &b).and(e.Likes[index].Path)
}

// narrowest is the least of the limits on the way from one host to another.
func (e *Estimates) narrowest(a, b *HostTerms) Limit {
	rate := a.Out.and(b.In)
	for hop := range topology.Path(a.Groups, b.Groups) {
		if hop.Level < len(e.Uplinks) {
			rate = rate.and(e.Uplinks[hop.Level][hop.Up].Out).and(e.Uplinks[hop.Level][hop.Down].In)
		}
	}
	return rate
}

func (l Limit) and(other Limit) Limit {
	if l.BytesPerSecond == 0 || other.BytesPerSecond == 0 {
		return cmp.Or(l, other)
	}
	return Limit{min(l.BytesPerSecond, other.BytesPerSecond), min(l.Low, other.Low), min(l.High, other.High)}
}

// scaled moves the curve to another latency and bandwidth. Either may be zero, to keep the curve's own.
func (l *Like) scaled(bytes int64, latency float64, rate Limit) Prediction {
	p := l.At(bytes)
	if latency == 0 || l.LatencySeconds == 0 {
		latency = l.LatencySeconds
	}
	moving := max(0, p.Seconds-l.smallTime())
	middle, least, most := moving, moving, moving
	if l.BytesPerSecond > 0 && rate.BytesPerSecond > 0 {
		work := moving * l.BytesPerSecond
		middle, least, most = work/rate.BytesPerSecond, work/rate.High, work/rate.Low
		// One message may fill a slow link though it does not fill a fast one.
		least = min(least, max(moving, float64(bytes)/rate.High))
	}
	spread := l.BulkSpread
	if bytes < series.SettledBytes { // a burst or a buffer may hide the bandwidth
		spread, least, most = l.Spread, min(least, moving), max(most, moving)
	}
	return Prediction{
		Seconds: latency + middle,
		Low:     (latency + least) * p.Low / p.Seconds / (1 + spread),
		High:    (latency + most) * p.High / p.Seconds * (1 + spread),
		Basis:   Estimated,
	}
}
