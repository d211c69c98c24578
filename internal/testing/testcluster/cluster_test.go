package testcluster

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func TestHostsAreSeparate(t *testing.T) {
	c := Start(t, Spec{Racks: []int{1, 1}, Docker0: true})
	got := output(t, c.Command("ssh", "n02", "touch /tmp/a /dev/shm/b c; echo $(hostname) $USER $(ls -d /sys/class/net/docker0) $(ip route show default)"))
	if want := "n02 tester /sys/class/net/docker0"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := c.TempFiles("n02"); !slices.Equal(got, []string{"/tmp/a", "/dev/shm/b"}) || len(c.TempFiles("n01")) > 0 {
		t.Errorf("temporary files: n02 has %v, n01 has %v", got, c.TempFiles("n01"))
	}
	if got, _ := filepath.Glob(c.path("home", "*", "c")); !slices.Equal(got, []string{c.Home("n02") + "/c"}) {
		t.Errorf("the file in n02's home is at %v", got)
	}
	out, _ := c.Command("ssh", "n01", "ssh -o StrictHostKeyChecking=no n02 true").CombinedOutput()
	if !strings.Contains(string(out), "Permission denied") {
		t.Errorf("one host logging in to another: %s", out)
	}
}

func TestSharedHomeAndHostKeys(t *testing.T) {
	c := Start(t, Spec{SharedHome: true, HostKeys: true})
	if got := output(t, c.Command("ssh", "n01", "echo hello >f; ssh n02 cat f")); got != "hello" {
		t.Errorf("got %q", got)
	}
}

func TestFaults(t *testing.T) {
	c := Start(t, Spec{})
	fails := func(want string) {
		t.Helper()
		if out, _ := c.Command("ssh", "-o", "ConnectTimeout=1", "n01", "true").CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("got %q, want %q", out, want)
		}
	}
	c.Cut("n01")
	fails("timed out")
	c.Heal("n01")
	output(t, c.Command("ssh", "n01", "true"))
	c.StopSSH("n01")
	fails("refused")
}

func TestRateLimitsATransfer(t *testing.T) {
	c := Start(t, Spec{LinkMbit: 400})
	c.SetRate("n01", 8, Out)
	c.SetRate("n01", 0, In)
	start := time.Now()
	output(t, c.Command("sh", "-c", "ssh n01 head -c 1000000 /dev/zero >/dev/null"))
	if took := time.Since(start).Seconds(); took < 0.95*1e6/PayloadBytesPerSecond(8) {
		t.Errorf("1 MB left through 8 Mbit/s in %.2f s", took)
	}
}

func TestSignalsReachTheProgram(t *testing.T) {
	c := Start(t, Spec{Racks: []int{1}})
	cmd := c.Command("sleep", "600")
	c.check(cmd.Start())
	eventually(t, "the process", func() bool { return slices.Equal(c.Processes(Login), []Process{{cmd.Process.Pid, "sleep 600"}}) })
	c.check(cmd.Process.Signal(syscall.SIGTERM))
	if err := cmd.Wait(); err == nil || len(c.Processes(Login)) > 0 {
		t.Errorf("after SIGTERM: %v, %v", err, c.Processes(Login))
	}
}

func TestSeedShufflesTheRacks(t *testing.T) {
	racks := func(seed int64) [][]string {
		c := &Cluster{tb: t, spec: Spec{Racks: []int{4, 4}, Seed: seed}}
		c.assignRacks()
		return c.Racks()
	}
	if a, b := racks(1), racks(1); !reflect.DeepEqual(a, b) || reflect.DeepEqual(a, racks(0)) || len(a[0]) != 4 {
		t.Errorf("seed 1 gave %v, then %v; no seed gave %v", a, b, racks(0))
	}
}

func TestKilledTestLeavesNothing(t *testing.T) {
	if os.Getenv("TESTCLUSTER_CHILD") != "" {
		c := Start(t, Spec{Racks: []int{1}})
		fmt.Println(c.root, c.nodes["n01"].sshd.Process.Pid)
		time.Sleep(time.Hour) // until it is killed
		return
	}
	c := Start(t, Spec{Racks: []int{1}})
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "TESTCLUSTER_CHILD=1")
	stdout, err := child.StdoutPipe()
	c.check(err)
	c.check(child.Start())
	var root, sshd string
	_, err = fmt.Fscan(bufio.NewReader(stdout), &root, &sshd)
	c.check(err)
	c.check(child.Process.Kill())
	_ = child.Wait()
	eventually(t, "the cluster go", func() bool {
		spaces, _ := filepath.Glob("/run/netns/" + filepath.Base(root) + "-*")
		_, noRoot := os.Stat(root)
		_, noSSHD := os.Stat("/proc/" + sshd + "/ns/net")
		return len(spaces) == 0 && noRoot != nil && noSSHD != nil
	})
	output(t, c.Command("ssh", "n01", "true")) // the other cluster is untouched
}

func BenchmarkStartLargest(b *testing.B) {
	for b.Loop() {
		c := Start(b, Spec{Racks: []int{40, 40, 40, 40}, LinkMbit: 25})
		c.check(run(c.Command("ssh", "n160", "true")))
	}
}
