package model

// Finding is something that the user should know, in a sentence with the evidence and the next step.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Hosts    []string `json:"hosts"`
	// Device is the part of the host that is to blame: "gpu0", "gpu" for the driver, or "cpu".
	Device string `json:"device,omitempty"`
	// PeerDevice is the receiver of a link from Device.
	PeerDevice string    `json:"peer_device,omitempty"`
	Direction  Direction `json:"direction,omitempty"`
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
	// FailedCollective hung or gave a wrong result. It names no host.
	FailedCollective Kind = "failed-collective"
	// SlowKind is a third or more of the hosts, equally slow, that no inventory tells from the rest.
	SlowKind Kind = "slow-kind"
	// SlowDevice is a GPU or a CPU that is slower than its like.
	SlowDevice Kind = "slow-device"
	// SlowPort is a physical port that runs, or carries traffic, far below its line rate.
	SlowPort Kind = "slow-port"
	// SlowUplink is an uplink far below those of the other groups.
	SlowUplink     Kind = "slow-uplink"
	Oversubscribed Kind = "oversubscribed-uplink"
	// UnusedRDMA is MPI over Ethernet or IPoIB while an RDMA port is active.
	UnusedRDMA Kind = "unused-rdma"
	NarrowPCIe Kind = "narrow-pcie"
	// MissingDevice is a host that lacks a GPU or a port that its like have.
	MissingDevice Kind = "missing-device"
	MixedMTU      Kind = "mixed-mtu"
	MixedMPI      Kind = "mixed-mpi"
	MixedDriver   Kind = "mixed-driver"
	// UnsteadyStreams vary too much to show a small loss. It names no host.
	UnsteadyStreams Kind = "unsteady-streams"
	// HostPastLimit and LinkPastLimit miss a limit of the Criteria, so only Check gives them.
	HostPastLimit Kind = "host-past-limit"
	LinkPastLimit Kind = "link-past-limit"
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
