package probe

import (
	"context"

	"ape/probe/internal/session"
)

func measureNCCL(context.Context, *session.Session, clusterDevices) error { return nil }
