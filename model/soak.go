package model

import (
	"cmp"
	"slices"
	"time"

	"ape/internal/lists"
	"ape/model/internal/soak"
	"ape/profile"
)

// Soak is what each part did under a lasting load. Its moments are seconds since Began, on the controller's clock.
type Soak struct {
	Began time.Time `json:"began"`
	// Seconds is the length that was asked for, and HeldSeconds how far the soak came.
	Seconds     float64 `json:"seconds"`
	HeldSeconds float64 `json:"held_seconds"`
	// IntervalSeconds is the time that each value of a Timeline stands for.
	IntervalSeconds float64 `json:"interval_seconds"`
	// Parts are in the order of the host list. Within a host the network comes first, then the CPU, then the GPUs.
	Parts []SoakPart `json:"parts"`
}

// Timeline has a value for each interval that a soak held, so the one at i begins at i * IntervalSeconds.
// A value is nil if it was not measured, and the whole is empty if none was.
type Timeline []*float64

// SoakPart is one GPU, one host's CPU, or one host's way to the network.
type SoakPart struct {
	Host string `json:"host"`
	// Device is such as "gpu0" or "cpu". It is empty for the network.
	Device string `json:"device,omitempty"`
	// Loads are matmul and memory for a device, and receive and send for the network.
	Loads   []SoakLoad `json:"loads"`
	ClockHz Timeline   `json:"clock_hz,omitempty"`
	Celsius Timeline   `json:"celsius,omitempty"`
	Watts   Timeline   `json:"watts,omitempty"`
	// Throttled has, by the driver's reason for a lower clock, the intervals in which it gave that reason.
	Throttled map[string][]int `json:"throttled,omitempty"`
	// FailedAt is the moment at which the part hung or gave a wrong result, or nil. A Finding says how.
	FailedAt *float64 `json:"failed_at,omitempty"`
}

// SoakLoad is the speed of one part at one kind of work, over time.
type SoakLoad struct {
	Load profile.SoakLoad `json:"load"`
	// Method is how the work was done, such as "bf16, N = 8192".
	Method string `json:"method,omitempty"`
	// Unit is flop_per_second or bytes_per_second.
	Unit  string   `json:"unit"`
	Rates Timeline `json:"rates"`
	// Peers has, for the network, the other host in each interval. A rate also dips while that one is slow.
	Peers []string `json:"peers,omitempty"`
	// Disturbed lists the intervals in which other traffic or a lost core may have slowed it by a tenth or more.
	Disturbed []int `json:"disturbed,omitempty"`
	// Sag is nil unless the rate had a lasting fall.
	Sag *Sag `json:"sag,omitempty"`
}

// Sag is a lasting fall of a rate.
type Sag struct {
	// From is the start of the first slow interval, and Until the end of the last.
	From  float64 `json:"from"`
	Until float64 `json:"until"`
	// Before is the rate until then, and During the median in that time.
	Before float64 `json:"before"`
	During float64 `json:"during"`
	// Shared is set if the fall could not be put down to this part, because others fell with it.
	Shared bool `json:"shared,omitempty"`
}

func (m *Model) addSoak(run *profile.Run) {
	course := soak.Gather(run.Soak)
	if course == nil {
		return
	}
	interval := course.IntervalSeconds()
	m.Soak = &Soak{Began: course.Began, Seconds: course.Seconds, HeldSeconds: float64(course.Reached) * interval, IntervalSeconds: interval}
	m.Soak.Parts = lists.Map(course.Parts, func(p *soak.Part) SoakPart { return soakPartOf(p, course.Reached) })
	slices.SortFunc(m.Soak.Parts, func(a, b SoakPart) int {
		// The shorter name first puts gpu2 before gpu10.
		return cmp.Or(m.number[a.Host]-m.number[b.Host], len(a.Device)-len(b.Device), cmp.Compare(a.Device, b.Device))
	})
	for _, failure := range run.Failures {
		m.Soak.noteFailure(failure)
	}
}

// addSags marks the falls that the diagnosis found.
func (m *Model) addSags(sags []soak.Sag) {
	for _, sag := range sags {
		part := slices.IndexFunc(m.Soak.Parts, func(p SoakPart) bool { return p.Host == sag.Host && p.Device == sag.Device })
		loads, interval := m.Soak.Parts[part].Loads, m.Soak.IntervalSeconds
		loads[slices.IndexFunc(loads, func(l SoakLoad) bool { return l.Load == sag.Load })].Sag = &Sag{
			From: float64(sag.From) * interval, Until: float64(sag.Until) * interval, Before: sag.Before, During: sag.During, Shared: sag.Shared,
		}
	}
}

// noteFailure marks the part that failed. The failure of a host is that of all its parts, and that of a link is its sender's.
func (s *Soak) noteFailure(f profile.Failure) {
	if f.Time.Before(s.Began) {
		return
	}
	for i := range s.Parts {
		p := &s.Parts[i]
		if p.Host == f.Host && p.FailedAt == nil && (p.Device == f.Device || f.Device+f.Peer == "") {
			p.FailedAt = new(min(f.Time.Sub(s.Began).Seconds(), s.Seconds))
		}
	}
}

func soakPartOf(p *soak.Part, intervals int) SoakPart {
	part := SoakPart{Host: p.Host, Device: p.Device, Loads: lists.Map(p.Series, func(s *soak.Series) SoakLoad { return soakLoadOf(s, intervals) })}
	readings := p.Readings[:min(intervals, len(p.Readings))]
	part.ClockHz = timelineOf(readings, func(r profile.SoakReading) (float64, bool) { return r.ClockHz, r.ClockHz != 0 })
	part.Celsius = timelineOf(readings, func(r profile.SoakReading) (float64, bool) { return r.Celsius, r.Celsius != 0 })
	part.Watts = timelineOf(readings, func(r profile.SoakReading) (float64, bool) { return r.Watts, r.Watts != 0 })
	for i, reading := range readings {
		for _, reason := range reading.Throttled {
			if part.Throttled == nil {
				part.Throttled = map[string][]int{}
			}
			part.Throttled[reason] = append(part.Throttled[reason], i)
		}
	}
	return part
}

func soakLoadOf(s *soak.Series, intervals int) SoakLoad {
	const visibleDoubt = 0.1
	samples := s.Samples[:intervals]
	load := SoakLoad{Load: s.Load, Method: s.Method, Unit: "bytes_per_second"}
	load.Rates = timelineOf(samples, func(s soak.Sample) (float64, bool) { return s.Rate, s.Measured })
	if s.Load == profile.SoakMatmul {
		load.Unit = "flop_per_second"
	}
	if s.Part.Device == "" {
		load.Peers = make([]string, intervals)
	}
	for i, sample := range samples {
		if sample.Doubt > visibleDoubt {
			load.Disturbed = append(load.Disturbed, i)
		}
		if sample.Peer != nil && load.Peers != nil {
			load.Peers[i] = sample.Peer.Part.Host
		}
	}
	return load
}

func timelineOf[T any](intervals []T, valueOf func(T) (value float64, measured bool)) (line Timeline) {
	for i, interval := range intervals {
		if value, measured := valueOf(interval); measured {
			if line == nil {
				line = make(Timeline, len(intervals))
			}
			line[i] = &value
		}
	}
	return line
}
