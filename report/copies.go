package report

import (
	"maps"
	"slices"

	"ape/internal/endpoint"
	"ape/internal/stats"
	"ape/model"
	"ape/profile"
)

// route is a way to copy between a host and one of its GPUs. assets/gpus.js relies on the order.
type route int

const (
	toGPU route = iota
	fromGPU
	toGPUPageable
	fromGPUPageable
	routeCount
)

var routeNames = [routeCount]string{"Host to GPU, pinned", "GPU to host, pinned", "Host to GPU, pageable", "GPU to host, pageable"}

// device is a GPU with the links of its copies.
type device struct {
	*model.GPU
	// copies has a nil Link where nothing was measured.
	copies [routeCount]linkFigures
	// peers lead to other GPUs of the same host.
	peers []peerLink
}

type peerLink struct {
	linkFigures
	to *model.GPU
}

func (d device) hasCopies() bool {
	return len(d.peers) > 0 || slices.ContainsFunc(d.copies[:], func(l linkFigures) bool { return l.Link != nil })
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

func devicesOf(run *profile.Run, m *model.Model) []device {
	devices, index := make([]device, len(m.GPUs)), map[string]int{}
	for i := range devices {
		devices[i].GPU, index[m.GPUs[i].Endpoint()] = &m.GPUs[i], i
	}
	streams := streamsOf(run)
	for _, link := range slices.Concat(m.Links, m.PageableLinks) {
		from, isFromGPU := index[link.From]
		to, isToGPU := index[link.To]
		l := copyFigures(&link, streams[copyKey{pair{link.From, link.To}, link.Memory == profile.Pageable}])
		in, out := toGPU, fromGPU
		if link.Memory == profile.Pageable {
			in, out = toGPUPageable, fromGPUPageable
		}
		switch {
		case isToGPU && link.From == devices[to].Host:
			devices[to].copies[in] = l
		case isFromGPU && link.To == devices[from].Host:
			devices[from].copies[out] = l
		case isFromGPU && isToGPU && from != to && devices[from].Host == devices[to].Host:
			devices[from].peers = append(devices[from].peers, peerLink{l, devices[to].GPU})
		}
	}
	return devices
}

func copyFigures(link *model.Link, stream []model.Point) linkFigures {
	l := linkFigures{Link: link, stream: stream}
	l.figures[latency] = latencyOf(link.Points)
	if n := len(link.Points); n > 0 && link.Points[n-1].Bytes >= largeBytes {
		last := link.Points[n-1]
		l.figures[oneMessage] = figure{float64(last.Bytes) / last.Seconds, last.Bytes}
	}
	if n := len(stream); n > 0 {
		l.figures[streamed] = figure{link.StreamBytesPerSecond, stream[n-1].Bytes}
	}
	return l
}

type copyKey struct {
	pair
	pageable bool
}

// streamsOf gives the time per copy of many in a row, by rising size. The model keeps only the largest.
func streamsOf(run *profile.Run) map[copyKey][]model.Point {
	repeats := map[copyKey]map[int64][]float64{}
	for _, t := range run.Timings {
		if t.Pattern != profile.Stream || t.Bytes <= 0 || t.Median <= 0 || !touchesGPU(t.From, t.To) {
			continue
		}
		key := copyKey{pair{t.From, t.To}, t.Conditions != nil && t.Conditions.Memory == profile.Pageable}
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
