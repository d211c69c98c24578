package probe

import (
	"context"

	"ape/probe/internal/session"
)

func soak(context.Context, *session.Session, clusterDevices) error { return nil }
