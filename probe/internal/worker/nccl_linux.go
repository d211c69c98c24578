package worker

import "ape/probe/internal/wire"

func (w worker) ncclTasks() []wire.Handler { return nil }
