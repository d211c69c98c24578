package inventory

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"ape/internal/testing/need"
	"ape/profile"
)

func TestThisHost(t *testing.T) {
	t.Setenv("UCX_TLS", "tcp")
	inv := Read("/")
	var name unix.Utsname
	must(t, unix.Uname(&name))
	wantEqual(t, inv.Kernel, unix.ByteSliceToString(name.Release[:]))
	wantEqual(t, inv.Hostname, unix.ByteSliceToString(name.Nodename[:]))
	wantEqual(t, inv.Arch, runtime.GOARCH)
	if inv.BootID == "" || inv.MemoryBytes == 0 || inv.CPU.Threads < runtime.NumCPU() || !slices.Contains(inv.Settings, "UCX_TLS=tcp") {
		t.Errorf("incomplete: %+v", inv)
	}
}

// The test runs itself again in a new network namespace, where /sys still shows the old one.
func TestInsideNetworkNamespace(t *testing.T) {
	const inside = "APE_TEST_INSIDE_NAMESPACE"
	if os.Getenv(inside) != "" {
		// Some kernels put idle tunnel devices in every namespace.
		got := slices.DeleteFunc(Read("/").Interfaces, func(i profile.Interface) bool { return i.Name != "eth0" && len(i.Addresses) == 0 })
		wantEqual(t, got, []profile.Interface{{Name: "eth0", Addresses: []string{"192.0.2.7/24"}, MTU: 9000}})
		return
	}
	need.Tool(t, "ip", "apt-get install iproute2")
	if exec.Command("unshare", "--net", "true").Run() != nil {
		need.Missing(t, "a network namespace", "run the tests as root")
	}
	const script = `ip link add eth0 mtu 9000 type veth peer name other && ip address add 192.0.2.7/24 dev eth0 && exec "$@"`
	cmd := exec.Command("unshare", "--net", "sh", "-c", script, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
