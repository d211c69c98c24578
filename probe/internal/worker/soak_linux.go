package worker

import "ape/probe/internal/wire"

func (w worker) soakTasks() []wire.Handler { return nil }
