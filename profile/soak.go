package profile

import (
	"errors"
	"time"
)

// maxSoakIntervals is the most intervals that a soak may have, so that a longer one takes no more room.
const maxSoakIntervals = 60

// Soak is what one host did in one interval of a soak. Its devices have one record, and its network another.
type Soak struct {
	Host string `json:"host"`
	SoakPlan
	// Interval counts from 0.
	Interval int           `json:"interval"`
	Rates    []SoakRate    `json:"rates,omitempty"`
	Readings []SoakReading `json:"readings,omitempty"`
}

// SoakPlan is the time that a soak was to take, on the controller's clock. A resumed run begins
// an unfinished soak anew, and only the last one counts.
type SoakPlan struct {
	Began     time.Time `json:"began"`
	Seconds   float64   `json:"seconds"`
	Intervals int       `json:"intervals"`
}

// PlanSoak cuts a soak into intervals. Each is long enough to send both ways over a slow link.
func PlanSoak(began time.Time, seconds float64) SoakPlan {
	const shortestInterval = 0.5
	return SoakPlan{Began: began, Seconds: seconds, Intervals: max(1, int(min(seconds/shortestInterval, maxSoakIntervals)))}
}

// IntervalSeconds is the length of each interval.
func (p SoakPlan) IntervalSeconds() float64 { return p.Seconds / float64(p.Intervals) }

// SoakLoad is a kind of work in a soak.
type SoakLoad string

// The loads of a soak.
const (
	SoakMatmul SoakLoad = "matmul"
	SoakMemory SoakLoad = "memory"
	// SoakReceive is stored by the host that received. A model also shows it as the peer's SoakSend.
	SoakReceive SoakLoad = "receive"
	SoakSend    SoakLoad = "send"
)

// SoakRate is the speed of one load in one interval, over the time that was spent on it.
type SoakRate struct {
	// Device is a GPU such as "gpu0", or "cpu". It is empty for the network.
	Device string   `json:"device,omitempty"`
	Load   SoakLoad `json:"load"`
	// PerSecond is floating-point operations for a matmul, and otherwise bytes.
	PerSecond float64 `json:"per_second"`
	// Method is how the work was done, such as "bf16, N = 8192". Only rates with the same one compare.
	Method string `json:"method,omitempty"`
	// Peer is the host that sent the bytes.
	Peer string `json:"peer,omitempty"`
	// Doubt is the share of the time, from 0 to 1, that something else may have taken: the wait for a core,
	// or all of it if the ports carried other traffic. No part is blamed for that much of a loss.
	Doubt float64 `json:"doubt,omitempty"`
}

// SoakReading is the mean of a device's sensors over an interval. A field that is zero could not be read.
type SoakReading struct {
	Device  string  `json:"device"`
	ClockHz float64 `json:"clock_hz,omitempty"`
	Celsius float64 `json:"celsius,omitempty"`
	Watts   float64 `json:"watts,omitempty"`
	// Throttled has the driver's reasons for a lower clock at any time of the interval.
	Throttled []string `json:"throttled,omitempty"`
}

func (s Soak) addTo(r *Run) { r.Soak = append(r.Soak, s) }

func (Soak) droppedOnResume() bool { return false }

func (s Soak) check() error {
	if s.Host == "" || s.Seconds <= 0 || s.Interval < 0 || s.Interval >= s.Intervals || s.Intervals > maxSoakIntervals {
		return errors.New("the soak names no host, has no length, or has an interval out of range")
	}
	for _, rate := range s.Rates {
		if rate.Load == "" || rate.PerSecond < 0 || rate.Doubt < 0 || rate.Doubt > 1 || rate.Load == SoakReceive && rate.Peer == "" {
			return errors.New("a rate of the soak lacks its load or its sender, or has a figure out of range")
		}
	}
	return nil
}
