package worker

import (
	"ape/gpu"
	"ape/probe/internal/wire"
)

func (w worker) healthTasks() []wire.Handler {
	return []wire.Handler{wire.Handle(w.findUnseen), wire.Handle(w.readHealth), wire.Handle(w.watchXids), wire.Handle(w.runWatched)}
}

func (worker) findUnseen(task FindUnseen, last *wire.Reply) error {
	for _, health := range gpu.Unseen(task.Host, task.Shown) {
		last.Records = append(last.Records, health)
	}
	return nil
}

func (w worker) readHealth(task ReadHealth, last *wire.Reply) error {
	gpu.ReadHealth(task.GPUs, task.Moment, wire.Sink{Agent: w.agent, ID: last.ID})
	return nil
}

func (w worker) watchXids(task WatchXids, last *wire.Reply) error {
	gpu.WatchXids(task.GPUs, wire.Sink{Agent: w.agent, ID: last.ID})
	return nil
}

func (w worker) runWatched(task RunWatched, last *wire.Reply) error {
	return gpu.RunWatched(task.Task, wire.Sink{Agent: w.agent, ID: last.ID})
}
