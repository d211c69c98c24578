package worker

import (
	"errors"
	"os"
	"strings"

	"ape/gpu"
	"ape/probe/internal/wire"
)

func (w worker) ncclTasks() []wire.Handler {
	return []wire.Handler{wire.Handle(w.findNCCL), wire.Handle(w.newNCCLID), wire.Handle(w.timeNCCL)}
}

func (worker) findNCCL(_ FindNCCL, last *wire.Reply) error {
	library, err := gpu.FindNCCL()
	found := FoundNCCL{Library: library}
	if errors.Is(err, gpu.ErrAbsent) {
		found.WhyAbsent, err = err.Error(), nil
	}
	last.Result = wire.Pack(found)
	return err
}

// Apply must come before NCCL's first use in the process, which reads the setting once.
func (s SocketInterfaces) Apply() {
	const name = "NCCL_SOCKET_IFNAME"
	if _, chosen := os.LookupEnv(name); !chosen && len(s.Interfaces) > 0 {
		_ = os.Setenv(name, "="+strings.Join(s.Interfaces, ","))
	}
}

func (worker) newNCCLID(task NewNCCLID, last *wire.Reply) error {
	task.Apply()
	id, err := gpu.NewNCCLID()
	last.Result = wire.Pack(id)
	return err
}

func (w worker) timeNCCL(task TimeNCCL, last *wire.Reply) error {
	task.Apply()
	result, err := gpu.TimeNCCL(task.NCCLTask, wire.Sink{Agent: w.agent, ID: last.ID})
	last.Result = wire.Pack(result)
	return err
}
