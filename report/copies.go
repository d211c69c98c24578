package report

import (
	"maps"
	"slices"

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

// gpuIndex gives each GPU's place in the model's list, by endpoint.
func gpuIndex(m *model.Model) map[string]int {
	index := make(map[string]int, len(m.GPUs))
	for i := range m.GPUs {
		index[m.GPUs[i].Endpoint()] = i
	}
	return index
}

// networkLinks are the model's links that touch no GPU.
func networkLinks(m *model.Model) []*model.Link {
	gpus := gpuIndex(m)
	var links []*model.Link
	for i := range m.Links {
		_, fromGPU := gpus[m.Links[i].From]
		_, toGPU := gpus[m.Links[i].To]
		if !fromGPU && !toGPU {
			links = append(links, &m.Links[i])
		}
	}
	return links
}

func devicesOf(run *profile.Run, m *model.Model) []device {
	devices := make([]device, len(m.GPUs))
	for i := range devices {
		devices[i].GPU = &m.GPUs[i]
	}
	index := gpuIndex(m)
	streams := streamsOf(run, index)
	for _, link := range slices.Concat(m.Links, m.PageableLinks) {
		from, isFromGPU := index[link.From]
		to, isToGPU := index[link.To]
		l := copyFigures(&link, streams[keyOfCopy(link.From, link.To, link.Memory)])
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

func keyOfCopy(from, to string, memory profile.Memory) copyKey {
	return copyKey{pair{from, to}, memory == profile.Pageable}
}

// streamsOf gives the time per copy of many in a row, by rising size. The model keeps only the largest.
func streamsOf(run *profile.Run, gpus map[string]int) map[copyKey][]model.Point {
	repeats := map[copyKey]map[int64][]float64{}
	for _, t := range run.Timings {
		_, isFromGPU := gpus[t.From]
		_, isToGPU := gpus[t.To]
		if t.Pattern != profile.Stream || t.Bytes <= 0 || t.Median <= 0 || !isFromGPU && !isToGPU {
			continue
		}
		key := keyOfCopy(t.From, t.To, "")
		if t.Conditions != nil {
			key = keyOfCopy(t.From, t.To, t.Conditions.Memory)
		}
		if repeats[key] == nil {
			repeats[key] = map[int64][]float64{}
		}
		repeats[key][t.Bytes] = append(repeats[key][t.Bytes], t.Median)
	}
	streams := map[copyKey][]model.Point{}
	for key, bySize := range repeats {
		for _, bytes := range slices.Sorted(maps.Keys(bySize)) {
			streams[key] = append(streams[key], model.Point{Bytes: bytes, Seconds: spreadOf(bySize[bytes]).median})
		}
	}
	return streams
}
