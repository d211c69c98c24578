package testcluster

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

//go:embed cleanup.sh
var cleanupScript string

// baseDir is the one part of /var/tmp that nodes share with the tests.
func baseDir() string { return fmt.Sprintf("/var/tmp/ape-testcluster-%d", os.Geteuid()) }

// scratchDir makes a uniquely named folder that all nodes can read. A process of its own
// cleans up on release, or when the test binary ends without calling it.
func scratchDir() (dir string, release func() error, err error) {
	if err := makeBaseDir(); err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(baseDir(), "apetest"); err != nil {
		return "", nil, err
	}
	cleanup := exec.Command("sh", "-c", cleanupScript, "cleanup", dir)
	cleanup.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	stdin, err := cleanup.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	release = func() error { return errors.Join(stdin.Close(), cleanup.Wait()) }
	return dir, release, errors.Join(cleanup.Start(), os.Chmod(dir, 0o755))
}

func makeBaseDir() error {
	if err := os.MkdirAll(baseDir(), 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(baseDir())
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user's\nhint: remove it", baseDir())
	}
	return os.Chmod(baseDir(), 0o755)
}
