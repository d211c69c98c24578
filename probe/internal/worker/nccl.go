package worker

import "ape/gpu"

// FindNCCL loads NCCL. Its result is FoundNCCL.
type FindNCCL struct{}

// FoundNCCL has the library's name and version, or else why the host has none.
type FoundNCCL struct{ Library, WhyAbsent string }

// NewNCCLID makes the worker the meeting point of a new communicator. Its result is the id, as a []byte.
type NewNCCLID struct{ SocketInterfaces }

// TimeNCCL is the host's part in a communicator. Its result is a profile.NCCL.
type TimeNCCL struct {
	SocketInterfaces
	gpu.NCCLTask
}

// SocketInterfaces are the only ones that NCCL may use for sockets, unless the site has named some. With none, NCCL chooses.
type SocketInterfaces struct{ Interfaces []string }
