//go:build linux

package rank

import (
	"errors"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ape/probe/internal/wire"
)

// corruptingPath flips a bit of what arrives at one size.
type corruptingPath struct {
	path
	size, offset int
}

func (d corruptingPath) exchange(leading bool, buffer []byte, b block, count int64, samples []time.Duration) error {
	err := d.path.exchange(leading, buffer, b, count, samples)
	if len(buffer) == d.size {
		buffer[d.offset] ^= 0x10
	}
	return err
}

func TestFollowerChecksWhatArrives(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	near, nearErr := newMemory()
	far, farErr := newMemory()
	if err := errors.Join(err, nearErr, farErr); err != nil {
		t.Fatal(err)
	}
	l := &leader{path: &tcpPath{fd: fds[0]}, memory: near, reply: new(wire.Reply), send: func(wire.Reply) error { return nil }}
	defer l.path.close()
	ended := make(chan error, 1)
	go func() {
		p := corruptingPath{&tcpPath{fd: fds[1]}, 1001, 1000}
		defer p.close()
		_, err := followBlocks(p, far)
		ended <- err
	}()
	for _, bytes := range []int64{0, 1, 1 << 20, 13} {
		if samples, err := l.run(block{Bytes: bytes, Window: 2, Batch: 3, Samples: 4}, time.Millisecond); err != nil || len(samples) != 4 {
			t.Fatalf("%d bytes: %v, %v", bytes, samples, err)
		}
	}
	_, err = l.run(block{Bytes: 1001, Window: 1, Batch: 1, Samples: 1}, time.Millisecond)
	if wrong, ok := errors.AsType[*wrongBytesError](err); !ok || *wrong != (wrongBytesError{1001, 1000}) {
		t.Errorf("a changed byte gave %v", err)
	}
	if err := errors.Join(l.announce(block{}), <-ended); err != nil {
		t.Error(err)
	}
}
