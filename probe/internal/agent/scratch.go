//go:build linux

package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"ape/probe/internal/wire"
)

// scratch is an agent's private folder. It holds the agent's socket, links to the binary
// under the names of its roles, and the temporary files of MPI.
type scratch string

// longestBase leaves room for the sockets that MPI puts below it: their paths end at 107 bytes.
const longestBase = 32

const sharedMemory = "/dev/shm"

func newScratch() (scratch, error) {
	var failures error
	for _, base := range []string{os.TempDir(), "/tmp", sharedMemory} {
		if len(base) > longestBase || !filepath.IsAbs(base) {
			continue
		}
		dir, err := os.MkdirTemp(base, "ape-")
		if err == nil {
			if err = scratch(dir).furnish(); err == nil {
				return scratch(dir), nil
			}
			scratch(dir).remove()
		}
		failures = errors.Join(failures, err)
	}
	return "", fmt.Errorf("make a temporary folder: %w", failures)
}

func (s scratch) furnish() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return errors.Join(os.Symlink(self, s.program(wire.RoleRank)), os.Symlink(self, s.program(wire.RoleRelay)))
}

func (s scratch) program(role string) string { return filepath.Join(string(s), role) }
func (s scratch) socket() string             { return filepath.Join(string(s), "agent") }

func (s scratch) sharedMemoryPath() string {
	return filepath.Join(sharedMemory, filepath.Base(string(s))+"-shm")
}

// sharedMemory makes a folder for MPI's shared memory files. It is empty if there can be none.
func (s scratch) sharedMemory() string {
	if os.Mkdir(s.sharedMemoryPath(), 0o700) != nil {
		return ""
	}
	return s.sharedMemoryPath()
}

func (s scratch) remove() {
	_ = os.RemoveAll(s.sharedMemoryPath())
	_ = os.RemoveAll(string(s))
}
