//go:build linux

package flow

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ape/probe/internal/tcp"
	"ape/probe/internal/wire"
)

const token = "secret"

func listen(t *testing.T) wire.Flow {
	t.Helper()
	listener, err := tcp.Listen(tcp.Identity{Token: token, Index: 1}, func(conn *net.TCPConn, _ uint64) { Receive(conn) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return wire.Flow{Index: 1, Address: "127.0.0.1", Port: tcp.Port(listener), Rate: 1e8}
}

func TestFlowsTakeTheTracedPortAgainAtOnce(t *testing.T) {
	f := listen(t)
	f.Trace = true
	traced := Run(token, []wire.Flow{f})[0]
	if !traced.Traced || len(traced.Via) > 0 || traced.SourcePort == 0 {
		t.Fatalf("the trace gave %+v", traced)
	}
	f.Trace, f.SourcePort, f.Duration, f.Packets = false, traced.SourcePort, time.Minute, 500
	// Packets that the kernel had joined would be far fewer.
	if paced := Run(token, []wire.Flow{f})[0]; paced.SourcePort != f.SourcePort || paced.Sent < 500 || paced.Lost > 0 {
		t.Errorf("the paced flow gave %+v", paced)
	}
	f.Duration, f.Packets = 200*time.Millisecond, 0
	if bulk := Run(token, []wire.Flow{f})[0]; bulk.SourcePort != f.SourcePort || bulk.BytesPerSecond <= 0 {
		t.Errorf("the bulk flow gave %+v", bulk)
	}
}

func TestAFlowNeedsTheToken(t *testing.T) {
	f := listen(t)
	f.Duration = time.Millisecond
	if got := Run("another", []wire.Flow{f})[0]; got.Error == "" {
		t.Errorf("got %+v", got)
	}
}

func TestAPacketThatArrivedTwiceWasNotLost(t *testing.T) {
	for name, c := range map[string]struct {
		duplicates, received uint32
		want                 int64
	}{
		"both tell": {2, 1002, 3}, "no reports of duplicates": {0, 1002, 3}, "no receipt": {2, 0, 3}, "all spurious": {0, 1005, 0},
	} {
		if got := lost(unix.TCPInfo{Data_segs_out: 1005, Total_retrans: 5, Dsack_dups: c.duplicates}, c.received); got != c.want {
			t.Errorf("%s: %d were lost, want %d", name, got, c.want)
		}
	}
}
