//go:build linux

package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"ape/probe/internal/wire"
)

// scratch is an agent's private folder. It holds the agent's socket, links to the binary
// under the names of its roles, and the temporary files of MPI.
type scratch string

// longestBase leaves room for the sockets that MPI puts below it: their paths end at 107 bytes.
const longestBase = 32

const sharedMemory = "/dev/shm"

func newScratch(name string) (scratch, error) {
	var failures error
	for _, base := range []string{os.TempDir(), "/tmp", sharedMemory} {
		if len(base) > longestBase || !filepath.IsAbs(base) {
			continue
		}
		dir := filepath.Join(base, "ape-"+cmp.Or(name, rand.Text()[:12]))
		err := os.Mkdir(dir, 0o700)
		if err == nil {
			if err = scratch(dir).addPrograms(); err == nil {
				return scratch(dir), nil
			}
			scratch(dir).remove()
		}
		failures = errors.Join(failures, err)
	}
	return "", fmt.Errorf("make a temporary folder: %w", failures)
}

func (s scratch) addPrograms() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return errors.Join(os.Symlink(self, s.program(wire.RoleRank)), os.Symlink(self, s.program(wire.RoleRelay)))
}

func (s scratch) program(role string) string { return filepath.Join(string(s), role) }
func (s scratch) socket() string             { return filepath.Join(string(s), "agent") }
func (s scratch) settings() string           { return filepath.Join(string(s), "settings") }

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

// mappedSharedMemory lists the files in /dev/shm that the processes have mapped.
func mappedSharedMemory(pids []int) (files []string) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		maps, _ := process.ProcMaps()
		for _, mapping := range maps {
			if filepath.Dir(mapping.Pathname) == sharedMemory {
				files = append(files, mapping.Pathname)
			}
		}
	}
	return files
}

func topologyFiles() []string {
	files, _ := filepath.Glob("/tmp/hydra_hwloc_xmlfile_*")
	return slices.DeleteFunc(files, func(path string) bool {
		var info unix.Stat_t
		return unix.Lstat(path, &info) != nil || int(info.Uid) != os.Getuid()
	})
}

const removalMark = "remove-"

// markForRemoval makes a link, so that the keeper finds it if the agent is killed too.
func (s scratch) markForRemoval(path string) {
	_ = os.Symlink(path, filepath.Join(string(s), removalMark+filepath.Base(path)))
}

func sharedFiles() []string {
	files, _ := filepath.Glob(filepath.Join(sharedMemory, "*"))
	return append(files, topologyFiles()...)
}

func (s scratch) remove() {
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if path, err := os.Readlink(filepath.Join(string(s), entry.Name())); err == nil && strings.HasPrefix(entry.Name(), removalMark) {
			_ = os.Remove(path)
		}
	}
	_ = os.RemoveAll(s.sharedMemoryPath())
	_ = os.RemoveAll(string(s))
}
