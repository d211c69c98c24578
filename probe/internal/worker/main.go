//go:build linux

package worker

import (
	"errors"
	"os"
	"slices"

	"ape/gpu"
	"ape/internal/payload"
	"ape/probe/internal/blas"
	"ape/probe/internal/wire"
	"ape/profile"
)

// socketFD is the first descriptor after stderr. Libraries print to stdout, so that cannot serve.
const socketFD = 3

type worker struct{ agent *wire.Server }

// Main does the agent's tasks, which come one at a time.
func Main() error {
	socket := os.NewFile(socketFD, "agent")
	w := worker{wire.NewServer(socket, socket)}
	for {
		order, err := w.agent.Receive()
		if err != nil {
			os.Exit(0) // the work may never return from C
		}
		go w.do(order)
	}
}

func (w worker) do(order wire.Order) {
	// A new task needs a type for its arguments, a method, and a row here or in its family's list.
	last, err := wire.Dispatch(slices.Concat([]wire.Handler{
		wire.Handle(w.findGPUs),
		wire.Handle(w.runOnGPUs),
		wire.Handle(w.checkCPU),
		wire.Handle(w.timeCPU),
	}, w.healthTasks(), w.memoryTasks(), w.ncclTasks(), w.soakTasks()), order.ID, *order.Work)
	if err != nil {
		// A driver may stay in an error state.
		last.Error, last.Cause, last.EndWorker = err.Error(), profile.CauseDevice, true
	}
	if errors.Is(err, payload.ErrWrong) {
		last.Cause = profile.CauseWrongBytes
	}
	// The agent may end this process before its next task.
	last.Records = append(last.Records, gpu.TakeXids()...)
	_ = w.agent.Send(last) // if the agent is gone, Main ends the process
}

func (w worker) findGPUs(task FindGPUs, last *wire.Reply) error {
	gpus, err := gpu.List(task.Host)
	for _, device := range gpus {
		last.Records = append(last.Records, device)
	}
	last.Result = wire.Pack(FoundGPUs{gpus, errors.Is(err, gpu.ErrAbsent)})
	return err
}

func (w worker) runOnGPUs(task gpu.Task, last *wire.Reply) error {
	return gpu.Run(task, wire.Sink{Agent: w.agent, ID: last.ID})
}

func (worker) checkCPU(_ CheckCPU, last *wire.Reply) (err error) {
	last.EndWorker = true // a BLAS keeps its threads spinning
	last.Output, err = blas.Check()
	return err
}

func (w worker) timeCPU(task TimeCPU, last *wire.Reply) error {
	last.EndWorker = true // as after checkCPU
	return blas.Measure(task.Host, task.Plan, wire.Sink{Agent: w.agent, ID: last.ID})
}
