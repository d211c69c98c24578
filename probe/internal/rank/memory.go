//go:build linux

package rank

import (
	"golang.org/x/sys/unix"

	"ape/internal/payload"
	"ape/internal/timedloop"
	"ape/probe/internal/mpi"
)

const (
	controlSize = 64
	timesSize   = 2 * 8 * maxRepetitions
	// firstMapping holds the largest default size. Pages cost nothing until they are touched.
	firstMapping = maxSweepBytes
)

// memory is a rank's buffers. They are page-aligned and outside the Go heap, as C may keep pointers to them.
type memory struct {
	control, times, requests []byte
	out, in                  []byte
	// filled is how much of out holds the pattern.
	filled int64
}

func newMemory() (*memory, error) {
	small, err := timedloop.Alloc(controlSize + timesSize + maxWindow*mpi.RequestSize)
	if err != nil {
		return nil, err
	}
	return &memory{control: small[:controlSize], times: small[controlSize:][:timesSize], requests: small[controlSize+timesSize:]}, nil
}

// grow returns the start of a buffer, and maps a larger one if need be. The old one stays mapped, since the library may have it registered.
func grow(buffer *[]byte, size int64) ([]byte, error) {
	if *buffer == nil || int64(len(*buffer)) < size {
		_ = unix.Madvise(*buffer, unix.MADV_DONTNEED)
		var err error
		if *buffer, err = timedloop.Alloc(max(size, firstMapping)); err != nil {
			return nil, err
		}
	}
	return (*buffer)[:size], nil
}

// outgoing returns size bytes of the pattern.
func (m *memory) outgoing(size int64) ([]byte, error) {
	buffer, err := grow(&m.out, size)
	if err == nil && m.filled < size {
		payload.Fill(buffer)
		m.filled = size
	}
	return buffer, err
}

// overwritable returns size bytes to send, for the caller to fill.
func (m *memory) overwritable(size int64) ([]byte, error) {
	m.filled = 0
	return grow(&m.out, size)
}

// incoming returns size bytes, none of which matches the pattern.
func (m *memory) incoming(size int64) ([]byte, error) {
	buffer, err := grow(&m.in, size)
	clear(buffer)
	return buffer, err
}
