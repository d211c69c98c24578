package model

// Finding is something that the user should know, in a sentence with the evidence and the next step.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Hosts    []string `json:"hosts"`
	// Device is the part of the host that is to blame: "gpu0", "gpu" for the driver, or "cpu".
	Device    string    `json:"device,omitempty"`
	Direction Direction `json:"direction,omitempty"`
	// Unconfirmed marks a suspect that no retest has agreed or disagreed with. It is a Note.
	Unconfirmed bool   `json:"unconfirmed,omitempty"`
	Message     string `json:"message"`
}

// Kind names a sort of Finding.
type Kind string

// The kinds of Finding.
const (
	FailedHost   Kind = "failed-host"
	FailedLink   Kind = "failed-link"
	FailedDevice Kind = "failed-device"
	SlowHost     Kind = "slow-host"
	SlowLink     Kind = "slow-link"
	WrongBytes   Kind = "wrong-bytes"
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
