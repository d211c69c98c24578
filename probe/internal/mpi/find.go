//go:build linux

package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// Install is a launcher and the library that belongs to it.
type Install struct {
	Launcher string
	Library  string
	family   family
	prefix   string
}

type family int

const (
	openMPI4 family = iota // and older: they share ORTE's options
	openMPI5
	hydra
)

var launcherNames = []string{"mpirun", "mpiexec", "mpirun.openmpi", "mpiexec.hydra"}

// ErrAbsent is the error of a host that has no MPI at all.
var ErrAbsent = errors.New("no mpirun or mpiexec is on the PATH")

// Find locates the launcher, which is mpirun if given, and its library.
// With the wrong library a launcher starts N jobs of one rank each, so the launcher decides.
func Find(ctx context.Context, mpirun string) (*Install, error) {
	launcher, err := findLauncher(mpirun)
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, launcher, "--version")
	command.WaitDelay = time.Second // a wrapper script's children may hold the pipe
	banner, err := command.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s --version: %w: %.300s", launcher, err, banner)
	}
	family, known := familyOf(string(banner))
	if !known {
		return nil, fmt.Errorf("%s is neither Open MPI's launcher nor Hydra: it says %.100q", launcher, banner)
	}
	resolved, err := filepath.EvalSymlinks(launcher)
	if err != nil {
		return nil, err
	}
	install := &Install{Launcher: launcher, family: family, prefix: filepath.Dir(filepath.Dir(resolved))}
	install.Library = install.findLibrary()
	return install, nil
}

// IsOpenMPI is false for the MPICH family.
func (in *Install) IsOpenMPI() bool { return in.family != hydra }

func findLauncher(mpirun string) (string, error) {
	names := launcherNames
	if mpirun != "" {
		names = []string{mpirun}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Abs(path)
		}
	}
	if mpirun != "" {
		return "", fmt.Errorf("there is no program %s", mpirun)
	}
	return "", ErrAbsent
}

var openMPIBanner = regexp.MustCompile(`\((?:Open MPI|OpenRTE)\) (\d+)\.`)

func familyOf(banner string) (family, bool) {
	if match := openMPIBanner.FindStringSubmatch(banner); match != nil {
		if len(match[1]) == 1 && match[1] < "5" {
			return openMPI4, true
		}
		return openMPI5, true
	}
	return hydra, strings.Contains(banner, "HYDRA") || strings.Contains(banner, "Intel(R) MPI")
}

// findLibrary looks under the launcher's own prefix, and otherwise leaves it to the dynamic loader.
func (in *Install) findLibrary() string {
	names := []string{"libmpi.so.40"}
	if in.family == hydra {
		names = []string{"libmpi.so.12", "libmpich.so.12"}
	}
	multiarch := map[string]string{"amd64": "lib/x86_64-linux-gnu", "arm64": "lib/aarch64-linux-gnu"}[runtime.GOARCH]
	for _, dir := range []string{"lib", "lib64", "lib/release", multiarch} {
		for _, name := range names {
			path := filepath.Join(in.prefix, dir, name)
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return names[0]
}
