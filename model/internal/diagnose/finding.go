package diagnose

import (
	"cmp"
	"fmt"

	"ape/model/internal/matrix"
)

// Finding is what a detector saw. Package model describes the exported fields.
type Finding struct {
	Kind               string
	Certainty          Certainty
	Part               Part
	Hosts              []string
	Device, PeerDevice string
	Direction          Direction
	Via                []string
	Item               string
	// Measured and Expected mean nothing if there is no Unit, as after a failure.
	Measured, Expected float64
	Unit               Unit
	// Summary and Message are made last, from the rest.
	Summary, Message string

	// claim is the sentence's pattern. {part}, {sends}, {measured}, {expected}, {share} and {factor} come from the
	// fields above. Text from a user or a host must not be in it: that goes into name, for {part}, or into {detail}.
	claim, name, detail string
	// rail is the name of the rail that it was found on, for {rail}.
	rail string
	// step is what to do next.
	step string
	// A confirmed cause joins a confirmed symptom of the same host.
	isSymptom, isCause bool
	// An echo is left out if another problem explains it. Much that is wrong with a host also slows its collectives, or its soak.
	isEcho           bool
	causes           []Finding
	seeksCauses      bool
	stepWithoutCause string
	rank             int
}

// Certainty is how far the evidence goes.
type Certainty int

const (
	// Noted is worth knowing, and calls for no action and no retest.
	Noted Certainty = iota
	// Suspected awaits a retest.
	Suspected
	// Confirmed is a problem.
	Confirmed
)

func confirmedIf(sure bool) Certainty {
	if sure {
		return Confirmed
	}
	return Noted
}

// Part is the sort of thing that a finding is about.
type Part string

// The parts.
const (
	Host    Part = "host"
	Hosts   Part = "hosts"
	Device  Part = "device"
	Link    Part = "link"
	Uplink  Part = "uplink"
	Cluster Part = "cluster"
)

// Direction is the way of the traffic, as seen from the first host.
type Direction string

// The directions.
const (
	Out  Direction = "out"
	In   Direction = "in"
	Both Direction = "both"
)

// Unit is that of a finding's figures.
type Unit string

const (
	bytesPerSecond Unit = "bytes_per_second"
	bitsPerSecond  Unit = "bits_per_second"
	flopPerSecond  Unit = "flop_per_second"
	seconds        Unit = "seconds"
	devices        Unit = "devices"
	lanes          Unit = "lanes"
	generation     Unit = "generation"
	ratio          Unit = "ratio"
)

// about starts a finding on some hosts.
func (e *evidence) about(part Part, hosts ...int) Finding {
	f := Finding{Part: part, Hosts: make([]string, len(hosts))}
	for i, h := range hosts {
		f.Hosts[i] = e.Series.Names[h]
	}
	return f
}

func (e *evidence) aboutLink(ends [2]int, direction Direction) Finding {
	f := e.about(Link, ends[:]...)
	f.Direction = direction
	return f
}

// aboutGPU gives what it takes to find the card.
func aboutGPU(g *GPU) Finding {
	f := Finding{Part: Device, Hosts: []string{g.Host}, Device: g.Device()}
	if g.BusID+g.UUID != "" {
		f.name = fmt.Sprintf("%s (bus id %s, UUID %s)", g.Endpoint(), cmp.Or(g.BusID, "unknown"), cmp.Or(g.UUID, "unknown"))
	}
	return f
}

// withFigures takes figures of which more is better, so a latency comes inverted.
func (f Finding) withFigures(measured, expected float64, unit Unit) Finding {
	if unit == seconds {
		measured, expected = 1/measured, 1/expected
	}
	f.Measured, f.Expected, f.Unit = measured, expected, unit
	return f
}

// saying sets the sentence's pattern and the next step.
func (f Finding) saying(certainty Certainty, claim, step string) Finding {
	f.Certainty, f.claim, f.step = certainty, claim, step
	return f
}

// loss is the share of the expected that the part lacks, or zero without figures.
func (f *Finding) loss() float64 {
	if f.Unit == "" {
		return 0
	}
	return 1 - min(f.Measured, f.Expected)/max(f.Measured, f.Expected)
}

// directions names the sides of a host.
var directions = [2]Direction{matrix.Sending: Out, matrix.Receiving: In}

// and joins two directions, of which the first may be empty.
func (d Direction) and(other Direction) Direction {
	if d == "" || d == other {
		return other
	}
	return Both
}
