package worker

import "ape/probe/internal/wire"

func (w worker) memoryTasks() []wire.Handler { return nil }
