// Package soak sorts the records of a soak into a series over time for each part and load.
package soak

import (
	"cmp"
	"slices"

	"ape/profile"
)

// Course is how a soak went.
type Course struct {
	profile.SoakPlan
	// Reached counts the intervals up to the last that has a record.
	Reached int
	// Parts are in the order of their first records.
	Parts []*Part
}

// Part is a GPU, a CPU or, with no Device, a host's way to the network.
type Part struct {
	Host, Device string
	Series       []*Series
	// Readings is nil, or has one for each interval.
	Readings []profile.SoakReading
}

// Series is one load on one part.
type Series struct {
	Part   *Part
	Load   profile.SoakLoad
	Method string
	// Samples has one for each interval.
	Samples []Sample
}

// Sample is a rate in one interval.
type Sample struct {
	Measured bool
	// Doubt is that of profile.SoakRate.
	Rate, Doubt float64
	// Peer is the other end of the bytes: its receiving for a series that sends, and the other way round.
	Peer *Series
}

// Sag is a lasting fall of a series, over the intervals from From to just before Until.
type Sag struct {
	Host, Device string
	Load         profile.SoakLoad
	From, Until  int
	// Before is its own earlier rate, and During its median in that time.
	Before, During float64
	// Shared is set if others fell with it, so that it is not to blame.
	Shared bool
}

// Gather returns the last soak among the records, or nil if there is none.
func Gather(records []profile.Soak) *Course {
	if len(records) == 0 {
		return nil
	}
	c := &Course{SoakPlan: records[len(records)-1].SoakPlan}
	parts := map[[2]string]*Part{}
	part := func(host, device string) *Part {
		key := [2]string{host, device}
		if parts[key] == nil {
			parts[key] = &Part{Host: host, Device: device}
			c.Parts = append(c.Parts, parts[key])
		}
		return parts[key]
	}
	for _, record := range records {
		if !record.Began.Equal(c.Began) || record.Interval >= c.Intervals {
			continue
		}
		c.Reached = max(c.Reached, record.Interval+1)
		for _, rate := range record.Rates {
			own := part(record.Host, rate.Device).series(rate.Load, rate.Method, c.Intervals)
			sample := Sample{Measured: true, Rate: rate.PerSecond, Doubt: rate.Doubt}
			if rate.Load == profile.SoakReceive {
				sender := part(rate.Peer, "").series(profile.SoakSend, rate.Method, c.Intervals)
				sample.Peer = own
				sender.Samples[record.Interval] = sample
				sample.Peer = sender
			}
			own.Samples[record.Interval] = sample
		}
		for _, reading := range record.Readings {
			p := part(record.Host, reading.Device)
			if p.Readings == nil {
				p.Readings = make([]profile.SoakReading, c.Intervals)
			}
			p.Readings[record.Interval] = reading
		}
	}
	return c
}

// series finds or adds that of a load.
func (p *Part) series(load profile.SoakLoad, method string, intervals int) *Series {
	if i := slices.IndexFunc(p.Series, func(s *Series) bool { return s.Load == load }); i >= 0 {
		return p.Series[i]
	}
	s := &Series{Part: p, Load: load, Method: method, Samples: make([]Sample, intervals)}
	p.Series = append(p.Series, s)
	slices.SortFunc(p.Series, func(a, b *Series) int { return cmp.Compare(a.Load, b.Load) })
	return s
}
