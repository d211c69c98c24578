// Package model turns a stored run into a cost model: what it costs to move
// any number of bytes over each link, with an interval and the basis of the figure.
//
// It works from records alone and never contacts a host.
package model

import (
	"time"

	"ape/profile"
)

// Model is what a run says about a cluster. It is read-only once built, and safe for concurrent use.
// Its JSON form is model.json.
type Model struct {
	Format int `json:"format"`
	// Transport and Library are empty if the run does not say, as after some imports.
	Transport profile.Transport `json:"transport"`
	Library   string            `json:"library,omitempty"`
	Started   time.Time         `json:"started"`
	// Complete is false if the run was interrupted or killed.
	Complete bool      `json:"complete"`
	Hosts    []Host    `json:"hosts"`
	Groups   []Group   `json:"groups"`
	Findings []Finding `json:"findings"`
	Links    []Link    `json:"links"`

	// rank numbers the endpoints, hosts first. Links is sorted by it.
	rank map[string]int
}

// Host is one host of the run, in the order of the host list.
type Host struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Error  string `json:"error,omitempty"`
}

// Status says whether a host answered.
type Status string

// The statuses of a Host.
const (
	StatusOK     Status = "ok"
	StatusFailed Status = "failed"
	// StatusUnmeasured is a host that the run ended before reaching.
	StatusUnmeasured Status = "unmeasured"
)

// Group is a set of hosts behind one uplink: a switch or a rack.
type Group struct {
	Hosts []string `json:"hosts"`
	// UplinkBytesPerSecond is nil if unknown.
	UplinkBytesPerSecond *float64 `json:"uplink_bytes_per_second"`
}

// Finding is something that the user should know, in a sentence with the evidence and the next step.
type Finding struct {
	Kind      Kind      `json:"kind"`
	Severity  Severity  `json:"severity"`
	Hosts     []string  `json:"hosts"`
	Direction Direction `json:"direction,omitempty"`
	Message   string    `json:"message"`
}

// Kind names a sort of Finding.
type Kind string

// The kinds of Finding.
const (
	FailedHost Kind = "failed-host"
	FailedLink Kind = "failed-link"
	WrongBytes Kind = "wrong-bytes"
)

// Severity says whether a Finding calls for action.
type Severity string

// The severities of a Finding.
const (
	Problem Severity = "problem"
	Note    Severity = "note"
)

// Direction is the way of the traffic, as seen from a Finding's first host.
type Direction string

// The directions of a Finding.
const (
	Out  Direction = "out"
	In   Direction = "in"
	Both Direction = "both"
)

// Link is the measured cost of one directed pair of endpoints.
type Link struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Curve is empty if only the streamed bandwidth was measured.
	Curve
	// StreamBytesPerSecond is the bandwidth with many messages in flight, or zero if it was not measured.
	StreamBytesPerSecond float64 `json:"stream_bytes_per_second,omitempty"`
	// Warning says why the curve deserves less trust, such as a noisy run.
	Warning string `json:"warning,omitempty"`
}

// Curve is transit time as a piecewise linear function of bytes.
type Curve struct {
	Segments []Segment `json:"segments"`
	// Tail is nil if the measurements give no bandwidth.
	Tail *Tail `json:"tail,omitempty"`
	// Points are the measurements behind the segments, one per size, in rising order.
	Points []Point `json:"-"`
}

// Segment gives seconds = Intercept + Slope * bytes from MinBytes to MaxBytes, both included.
type Segment struct {
	MinBytes  int64   `json:"min_bytes"`
	MaxBytes  int64   `json:"max_bytes"`
	Intercept float64 `json:"intercept"`
	Slope     float64 `json:"slope"`
	// Spread gives a prediction's interval: seconds / (1 + Spread) to seconds * (1 + Spread).
	Spread float64 `json:"spread"`
}

// Tail is the cost of each byte beyond the last segment, in seconds, with its bounds.
type Tail struct {
	Slope float64 `json:"slope"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
	// Streamed is set if the slope is from the streamed bandwidth and not from transit times.
	Streamed bool `json:"streamed,omitempty"`
}

// Point is the median time at one size, with its interval.
type Point struct {
	Bytes     int64
	Seconds   float64
	Low, High float64
}

// Prediction is a time with bounds on its median.
type Prediction struct {
	Seconds float64 `json:"seconds"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
	Basis   Basis   `json:"basis"`
}

// Basis says how far a figure is from a measurement.
type Basis string

// The bases of a Prediction.
const (
	// Measured is a size within the range that was measured on this very link.
	Measured Basis = "measured"
	// Estimated is a figure taken from other links.
	Estimated Basis = "estimated"
	// Extrapolated is a size outside the measured range.
	Extrapolated Basis = "extrapolated"
)
