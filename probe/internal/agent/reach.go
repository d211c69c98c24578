//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"ape/probe/internal/flow"
	"ape/probe/internal/parallel"
	"ape/probe/internal/tcp"
	"ape/probe/internal/wire"
)

const (
	// reachAtOnce keeps the tries from flooding a slow link, while dead peers still time out together.
	reachAtOnce = 32
	// otherAddressGrace is the wait for a peer's other addresses once one has answered.
	// Those that lead nowhere would each take the whole timeout.
	otherAddressGrace = 500 * time.Millisecond
)

func servePeer(conn *net.TCPConn, label uint64) {
	if label == flow.Label {
		flow.Receive(conn)
	} else {
		echo(conn, label)
	}
}

// echo sends back as many bytes as the peer's label says, once it has them all.
func echo(conn *net.TCPConn, bytes uint64) {
	defer func() { _ = conn.Close() }()
	if data, err := io.ReadAll(io.LimitReader(conn, int64(bytes))); err == nil {
		_, _ = conn.Write(data)
	}
}

func (a *agent) reach(targets []wire.Target) []wire.Reached {
	turns := make(chan struct{}, reachAtOnce)
	return parallel.Map(targets, func(target wire.Target) wire.Reached {
		turns <- struct{}{}
		defer func() { <-turns }()
		return a.reachTarget(target)
	})
}

func (a *agent) reachTarget(target wire.Target) wire.Reached {
	ctx, cancel := context.WithTimeout(context.Background(), a.hello.Timeout/2)
	defer cancel()
	failures := parallel.Map(target.Addresses, func(address string) error {
		err := a.tryAddress(ctx, target, address)
		if err == nil {
			time.AfterFunc(otherAddressGrace, cancel)
		}
		return err
	})
	result := wire.Reached{Index: target.Index}
	for i, address := range target.Addresses {
		if failures[i] == nil {
			result.Addresses = append(result.Addresses, address)
		}
	}
	if len(result.Addresses) == 0 {
		result.Error = errors.Join(failures...).Error()
	}
	return result
}

func (a *agent) tryAddress(ctx context.Context, target wire.Target, address string) error {
	conn, err := tcp.DialFrom(ctx, tcp.Identity{Token: a.hello.Token, Index: target.Index}, target.Source, address, target.Port, uint64(target.Bytes))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	data := make([]byte, target.Bytes)
	if _, err = conn.Write(data); err == nil {
		_, err = io.ReadFull(conn, data)
	}
	if err != nil {
		return fmt.Errorf("small packets pass to and from %s but full-size ones do not, as when an MTU on the way is too low", address)
	}
	return nil
}
