package probe

import (
	"context"

	"ape/probe/internal/session"
)

func measureMemory(context.Context, *session.Session, clusterDevices) {}
