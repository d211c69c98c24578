package probe

import (
	"context"

	"ape/probe/internal/session"
)

func watchGPUHealth(context.Context, *session.Session, clusterDevices) (record func()) {
	return func() {}
}
