package worker

import "ape/probe/internal/wire"

func (w worker) healthTasks() []wire.Handler { return nil }
