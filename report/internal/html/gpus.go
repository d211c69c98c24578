package html

import (
	"cmp"
	"slices"

	"ape/internal/lists"
	"ape/internal/plain"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

// gpuSection is the device table and the copies. Its JSON form feeds the section's script.
type gpuSection struct {
	section
	Count string        `json:"-"`
	Rows  []view.Device `json:"-"`

	// Hosts holds only the GPUs that copied.
	Hosts  []gpuHost               `json:"hosts"`
	Routes [view.RouteCount]string `json:"routes"`
	// Sizes holds each list of sizes once, since thousands of curves share a few.
	Sizes [][]int64 `json:"sizes"`
}

type gpuHost struct {
	Name string      `json:"name"`
	GPUs []gpuCopies `json:"gpus"`
	// Peers are [from, to, bandwidth, latency, 1 if staged], where the ends are places in GPUs.
	Peers [][5]rounded `json:"peers,omitempty"`
}

type gpuCopies struct {
	Device string                      `json:"device"`
	Slowed bool                        `json:"slowed,omitempty"`
	Copies [view.RouteCount]copyDetail `json:"copies"`
}

type copyDetail struct {
	// Figures are [value, bytes] for each measure, and zero if unmeasured.
	Figures [view.AllMeasures][2]rounded `json:"figures"`
	One     copyCurve                    `json:"one,omitzero"`
	Stream  copyCurve                    `json:"stream,omitzero"`
}

type copyCurve struct {
	// Sizes is a place in gpuSection.Sizes.
	Sizes   int       `json:"sizes"`
	Seconds []rounded `json:"seconds"`
}

func gpuSectionOf(run *profile.Run, m *model.Model) gpuSection {
	devices := view.DevicesOf(m)
	s := gpuSection{section: sectionOf(run, m, profile.SectionGPU, "GPU", len(devices)), Count: view.GPUCount(m), Routes: view.RouteNames}
	s.Hosts = lists.Map(lists.GroupBy(lists.Filter(devices, view.Device.HasCopies), func(d view.Device) string { return d.Host }), s.hostOf)
	if len(s.Hosts) == 0 && len(devices) > 0 {
		s.Notices = slices.Insert(s.Notices, 0, view.Remark{Message: whyEmpty(run, m, profile.SectionGPU, "GPU copy")})
	}
	if slices.ContainsFunc(devices, lacksMemoryKind) {
		s.Notices = append(s.Notices, view.Remark{Message: "Copies whose kind of memory was not recorded are shown as pinned."})
	}
	// A failed device would be lost among hundreds of rows.
	failed := func(d view.Device) float64 { return view.OneIf(d.Status == model.StatusFailed) }
	s.Rows = slices.SortedStableFunc(slices.Values(devices), func(a, b view.Device) int { return cmp.Compare(failed(b), failed(a)) })
	return s
}

func lacksMemoryKind(d view.Device) bool {
	return slices.ContainsFunc(d.Copies[:], func(l view.LinkFigures) bool { return l.Link != nil && l.Memory == "" })
}

func (s *gpuSection) hostOf(devices []view.Device) gpuHost {
	host := gpuHost{Name: plain.Line(devices[0].Host)}
	for from, d := range devices {
		gpu := gpuCopies{Device: d.Device(), Slowed: len(d.SlowedWith) > 0}
		for r, link := range d.Copies {
			if link.Link != nil {
				gpu.Copies[r] = copyDetail{roundedFigures(&link), s.curveOf(link.Points), s.curveOf(link.Stream)}
			}
		}
		host.GPUs = append(host.GPUs, gpu)
		for _, peer := range d.Peers {
			if to := slices.IndexFunc(devices, func(other view.Device) bool { return other.GPU == peer.Peer }); to >= 0 {
				host.Peers = append(host.Peers, [5]rounded{
					rounded(from), rounded(to), rounded(peer.Figures[view.Streamed].Value), rounded(peer.Figures[view.Latency].Value), rounded(view.OneIf(peer.Memory == profile.Staged)),
				})
			}
		}
	}
	return host
}

func (s *gpuSection) curveOf(points []model.Point) copyCurve {
	points = lists.Filter(points, func(p model.Point) bool { return p.Bytes > 0 }) // a log axis has no zero
	if points == nil {
		return copyCurve{}
	}
	sizes := lists.Map(points, func(p model.Point) int64 { return p.Bytes })
	curve := copyCurve{Seconds: lists.Map(points, func(p model.Point) rounded { return rounded(p.Seconds) })}
	curve.Sizes = slices.IndexFunc(s.Sizes, func(known []int64) bool { return slices.Equal(known, sizes) })
	if curve.Sizes < 0 {
		curve.Sizes, s.Sizes = len(s.Sizes), append(s.Sizes, sizes)
	}
	return curve
}
