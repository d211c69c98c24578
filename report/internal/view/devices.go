package view

import (
	"fmt"
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/plain"
	"ape/internal/stats"
	"ape/model"
	"ape/profile"
)

// Route is a way to copy between a host and one of its GPUs. The page's gpus.js relies on the order.
type Route int

// The routes are from pinned memory, unless they say otherwise.
const (
	ToGPU Route = iota
	FromGPU
	ToGPUPageable
	FromGPUPageable
	RouteCount
)

// RouteNames are the routes as a reader sees them.
var RouteNames = [RouteCount]string{"Host to GPU, pinned", "GPU to host, pinned", "Host to GPU, pageable", "GPU to host, pageable"}

// Device is a GPU with the links of its copies.
type Device struct {
	*model.GPU
	// Copies has a nil Link where nothing was measured.
	Copies [RouteCount]LinkFigures
	// Peers lead to other GPUs of the same host.
	Peers []PeerLink
}

// PeerLink leads to another GPU of the same host.
type PeerLink struct {
	LinkFigures
	Peer *model.GPU
}

// HasCopies reports whether any copy was timed on the GPU.
func (d Device) HasCopies() bool {
	return len(d.Peers) > 0 || slices.ContainsFunc(d.Copies[:], func(l LinkFigures) bool { return l.Link != nil })
}

func touchesGPU(from, to string) bool {
	return endpoint.Parse(from).IsGPU() || endpoint.Parse(to).IsGPU()
}

// networkLinks are the model's links that touch no GPU.
func networkLinks(m *model.Model) (links []*model.Link) {
	for i := range m.Links {
		if link := &m.Links[i]; !touchesGPU(link.From, link.To) {
			links = append(links, link)
		}
	}
	return links
}

// DevicesOf gives each of the model's GPUs its links.
func DevicesOf(run *profile.Run, m *model.Model) []Device {
	devices, index := make([]Device, len(m.GPUs)), map[string]int{}
	for i := range devices {
		devices[i].GPU, index[m.GPUs[i].Endpoint()] = &m.GPUs[i], i
	}
	streams := streamsOf(run)
	for _, link := range slices.Concat(m.Links, m.PageableLinks) {
		from, isFromGPU := index[link.From]
		to, isToGPU := index[link.To]
		l := copyFigures(&link, streams[copyKey{Pair{link.From, link.To}, link.Memory == profile.Pageable}])
		in, out := ToGPU, FromGPU
		if link.Memory == profile.Pageable {
			in, out = ToGPUPageable, FromGPUPageable
		}
		switch {
		case isToGPU && link.From == devices[to].Host:
			devices[to].Copies[in] = l
		case isFromGPU && link.To == devices[from].Host:
			devices[from].Copies[out] = l
		case isFromGPU && isToGPU && from != to && devices[from].Host == devices[to].Host:
			devices[from].Peers = append(devices[from].Peers, PeerLink{l, devices[to].GPU})
		}
	}
	return devices
}

func copyFigures(link *model.Link, stream []model.Point) LinkFigures {
	l := LinkFigures{Link: link, Stream: stream}
	l.Figures[Latency], l.Figures[UnderLoad] = latencyOf(link.Points), Figure{Value: link.LoadBytesPerSecond}
	if last := LargestPoint(link); last.Bytes >= largeBytes {
		l.Figures[OneMessage] = Figure{float64(last.Bytes) / last.Seconds, last.Bytes}
	}
	if n := len(stream); n > 0 {
		l.Figures[Streamed] = Figure{link.StreamBytesPerSecond, stream[n-1].Bytes}
	}
	return l
}

type copyKey struct {
	Pair
	pageable bool
}

// streamsOf gives the time per copy of many in a row, by rising size. The model keeps only the largest.
func streamsOf(run *profile.Run) map[copyKey][]model.Point {
	repeats := map[copyKey]map[int64][]float64{}
	for _, t := range run.Timings {
		if t.Pattern != profile.Stream || t.Bytes <= 0 || t.Median <= 0 || !touchesGPU(t.From, t.To) {
			continue
		}
		key := copyKey{Pair{t.From, t.To}, t.Conditions != nil && t.Conditions.Memory == profile.Pageable}
		if repeats[key] == nil {
			repeats[key] = map[int64][]float64{}
		}
		repeats[key][t.Bytes] = append(repeats[key][t.Bytes], t.Median)
	}
	streams := map[copyKey][]model.Point{}
	for key, bySize := range repeats {
		for _, bytes := range slices.Sorted(maps.Keys(bySize)) {
			streams[key] = append(streams[key], model.Point{Bytes: bytes, Seconds: stats.Median(bySize[bytes])})
		}
	}
	return streams
}

// GPUCount says how many GPUs gave figures, and what they are.
func GPUCount(m *model.Model) string {
	var names []string
	measured := 0
	for _, gpu := range m.GPUs {
		if gpu.Status == model.StatusOK {
			measured++
		}
		if name := plain.Line(gpu.Name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return Joined(fmt.Sprintf("%d of %d measured", measured, len(m.GPUs)), SomeNames(names, 3))
}
