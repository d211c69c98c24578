//go:build linux

// Package worker is the process that calls CUDA and BLAS, either of which may hang or crash.
// It takes work from its agent over a Unix socket, and exits when that closes.
package worker

import (
	"errors"
	"os"
	"time"

	"ape/gpu"
	"ape/internal/payload"
	"ape/probe/internal/blas"
	"ape/probe/internal/wire"
	"ape/profile"
)

// socketFD is the first descriptor after stderr. Libraries print to stdout, so that cannot serve.
const socketFD = 3

// Main does the agent's work, one order at a time.
func Main() error {
	socket := os.NewFile(socketFD, "agent")
	agent := wire.NewServant(socket, socket)
	for {
		order, err := agent.Receive()
		if err != nil {
			os.Exit(0) // the work may never return from C
		}
		go func() { _ = agent.Send(do(*order.Work, sink{agent, order.ID})) }()
	}
}

func do(work wire.Work, s sink) wire.Reply {
	var err error
	var gpus []profile.GPU
	var library string
	switch {
	case work.ListGPUs:
		gpus, err = gpu.List(work.Host)
	case work.GPU != nil:
		err = gpu.Run(*work.GPU, s)
	case work.CPU != nil:
		err = blas.Measure(work.Host, *work.CPU, s)
	default:
		library, err = blas.Check()
	}
	reply := wire.Last(s.id, err)
	reply.GPUs, reply.Output, reply.Absent = gpus, library, errors.Is(err, gpu.ErrAbsent)
	if errors.Is(err, payload.ErrWrong) {
		reply.Cause = profile.CauseWrongBytes
	} else if err != nil {
		reply.Cause = profile.CauseDevice
	}
	return reply
}

// sink drops errors: if the agent is gone, Main ends the process.
type sink struct {
	agent *wire.Servant
	id    uint64
}

func (s sink) Expect(busy time.Duration) { _ = s.agent.Send(wire.Reply{ID: s.id, Expect: busy}) }

func (s sink) Record(record profile.Record) {
	reply := wire.Reply{ID: s.id}
	switch record := record.(type) {
	case profile.Timing:
		record.Time = time.Now()
		reply.Timings = []profile.Timing{record}
	case profile.GPU:
		reply.GPUs = []profile.GPU{record}
	case profile.Notice:
		reply.Notices = []profile.Notice{record}
	}
	_ = s.agent.Send(reply)
}
