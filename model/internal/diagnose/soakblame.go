package diagnose

import (
	"slices"

	"ape/internal/lists"
	"ape/model/internal/soak"
	"ape/profile"
)

// Under a soak the network also depends on the hosts' memory and cores, so it is given the room of a device.
var soakNetworkMargin = margin{0.1, 0.25}

// soakEvidence is the series of a soak whose speed says something of their parts' health, each with its fall.
type soakEvidence struct {
	// modules is equal for hosts of one processor that seem to have the same memory modules.
	modules map[int]int
	*soak.Course
	tracks  []*track
	trackOf map[*soak.Series]*track
	gpus    map[[2]string]*GPU
}

// judgeSoak returns nil if the run had no soak.
func (e *evidence) judgeSoak() *soakEvidence {
	course := soak.Gather(e.Soak)
	if course == nil {
		return nil
	}
	s := &soakEvidence{Course: course, trackOf: map[*soak.Series]*track{}, gpus: map[[2]string]*GPU{}}
	for _, g := range e.liveGPUs() {
		s.gpus[[2]string{g.Host, g.Device()}] = g
	}
	for _, p := range course.Parts {
		h, live := e.liveHost(p.Host)
		g := s.gpuOf(p)
		// The speed of a device that has other work says nothing of its health.
		if !live || !e.isJudged(h) || g != nil && g.Busy != "" || p.Device == profile.DeviceCPU && e.sharesKernel(h) {
			continue
		}
		for _, series := range p.Series {
			t := newTrack(series, h)
			s.tracks, s.trackOf[series] = append(s.tracks, t), t
		}
	}
	s.modules = e.hostsByModules()
	for _, similar := range lists.GroupBy(s.tracks, func(t *track) soakTask { return e.soakTaskOf(s, t) }) {
		e.findSoakFalls(s, similar)
	}
	for _, tracks := range lists.GroupBy(s.tracks, (*track).sort) {
		if tracks[0].onNetwork() {
			e.blamePeers(s, tracks)
		} else {
			e.blameDevices(tracks)
		}
	}
	return s
}

func (s *soakEvidence) gpuOf(p *soak.Part) *GPU { return s.gpus[[2]string{p.Host, p.Device}] }

// soakTask is equal for similar tracks.
type soakTask struct {
	load          profile.SoakLoad
	method, model string
	class         int
}

func (e *evidence) soakTaskOf(s *soakEvidence, t *track) soakTask {
	task := soakTask{load: t.Load, method: t.Method}
	switch g := s.gpuOf(t.Part); {
	case t.onNetwork():
		task.class = e.class[t.host]
	case g != nil && g.Name != "":
		task.model = g.Name
	case t.Part.Device == profile.DeviceCPU && e.inventory[t.host] != nil && e.inventory[t.host].CPU.Model != "":
		task.model = processorOf(e.inventory[t.host])
		if t.Load == profile.SoakMemory {
			task.class = s.modules[t.host]
		}
	default:
		task.model = t.Part.Host + "/" + t.Part.Device // an unknown part is like no other
	}
	return task
}

func (e *evidence) findSoakFalls(s *soakEvidence, tracks []*track) {
	similar := similarTracks{tracks: tracks, bounds: gpuMargin, tolerance: e.Criteria.Tolerance}
	similar.comparable = func(t *track, i int) bool {
		peer := s.peerOf(t, i)
		return !t.onNetwork() || peer != nil && e.distance(t.host, peer.host) == 0 && e.class[t.host] == e.class[peer.host]
	}
	if tracks[0].onNetwork() {
		similar.bounds = soakNetworkMargin
	} else if tracks[0].Part.Device == profile.DeviceCPU {
		similar.bounds = cpuMargin
	}
	similar.findFalls()
}

// peerOf is the other end of a sample, or nil if it has none that is judged.
func (s *soakEvidence) peerOf(t *track, interval int) *track {
	return s.trackOf[t.Samples[interval].Peer]
}

// blameDevices takes the tracks of all GPUs, or of all CPUs. A host has fallen if most of them have there. If that is so of a whole
// group, or of a large part of all hosts, it is more likely the room's cooling or power that has failed, and the fall is shared.
func (e *evidence) blameDevices(tracks []*track) {
	const fewestShared = 3 // two hosts may well have a fault each
	hasFall := func(t *track) bool { return t.fall != nil }
	byHost, fallen, fallenCount, farCount := lists.GroupBy(tracks, func(t *track) int { return t.host }), map[int]bool{}, 0, 0
	for _, own := range byHost {
		parts := lists.GroupBy(own, func(t *track) *soak.Part { return t.Part })
		most := 2*len(lists.Filter(parts, func(loads []*track) bool { return slices.ContainsFunc(loads, hasFall) })) > len(parts)
		fallen[own[0].host], fallenCount = most, fallenCount+oneIf(most)
		farCount += oneIf(slices.ContainsFunc(own, func(t *track) bool { return hasFall(t) && t.fall.kind == fellFar }))
	}
	many := fallenCount >= fewestShared && isClass(fallenCount, len(byHost))
	for _, t := range lists.Filter(tracks, hasFall) {
		var neighbours []int
		if place := e.Tree.Places[t.host]; len(place) > 0 {
			neighbours = lists.Filter(e.Tree.Levels[0][place[0]].Hosts, func(h int) bool {
				_, judged := fallen[h]
				return judged && h != t.host
			})
		}
		wholeGroup := len(neighbours) > 0 && !slices.ContainsFunc(neighbours, func(h int) bool { return !fallen[h] })
		// Where similar parts fell nearly as far, it is chance which of them crossed the line.
		withOthers := t.fall.kind == fellFar && (farCount > 1 || t.comparedAcrossHosts)
		t.fall.shared = withOthers || fallen[t.host] && (wholeGroup || many)
	}
}

// blamePeers blames a host's sending or receiving only if it was low with two peers that were well with others. One of
// them must be of its own group, or it may be an uplink that fell. A fall that such hosts account for is explained.
func (e *evidence) blamePeers(s *soakEvidence, tracks []*track) {
	fallen := lists.Filter(tracks, func(t *track) bool { return t.fall != nil })
	for _, t := range fallen {
		witnesses, near := map[*track]bool{}, false
		for _, i := range t.fall.low {
			if peer := s.peerOf(t, i); peer != nil && peer.wasWellAround(i, t.fall.kind) {
				witnesses[peer], near = true, near || e.distance(t.host, peer.host) == 0
			}
		}
		t.fall.shared = t.fall.kind == fellFar || len(witnesses) < 2 || !near
	}
	for _, t := range fallen {
		unexplained := lists.Filter(t.fall.low, func(i int) bool {
			peer := s.peerOf(t, i)
			return peer != nil && (peer.fall == nil || peer.fall.shared)
		})
		t.fall.explained = t.fall.shared && len(unexplained) < lastingSamples/2
	}
}

// wasWellAround reports whether the track showed no such fall in an interval, and was fine with some peer just before and just after.
func (t *track) wasWellAround(interval int, kind fallKind) bool {
	marks := t.marks[kind]
	return (t.fall == nil || t.fall.kind > kind || !t.fall.covers(interval)) &&
		slices.Contains(marks[max(interval-peerCycle, 0):interval], fineSample) &&
		slices.Contains(marks[interval:min(interval+peerCycle+1, len(marks))], fineSample)
}
