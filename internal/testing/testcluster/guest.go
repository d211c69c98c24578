package testcluster

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"ape/internal/testing/need"
)

const (
	// guestDir holds Debian's packages of the kernel and of a static busybox, unpacked.
	guestDir = "/opt/ape-test/guest"
	// admin is root under another name, which lets User in. Root's own account may be locked.
	admin    = "testroot"
	emulator = "qemu-system-x86_64"
)

//go:embed guest.sh
var guestInit string

// guestModules are what a guest needs. Soft-RoCE asks for its checksum by name, so modprobe does not know of that one.
var guestModules = []string{"virtio_pci", "virtio_net", "9pnet_virtio", "9p", "crc32_generic", "rdma_rxe", "ib_uverbs", "rdma_ucm"}

// guestStart runs in a guest, among its node's files. It is given the host's name, the commands for ip and rdma, and sshd's configuration.
const guestStart = `export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -n -t proc proc /proc
mount -n -t sysfs sysfs /sys
mount -n -t devtmpfs devtmpfs /dev
mkdir /dev/shm
for folder in /tmp /dev/shm; do mount -n -t tmpfs tmpfs $folder; done
echo %s >/proc/sys/kernel/hostname
ip -batch - <<END
%s
END
%s
chmod a+rw /dev/infiniband/*
ulimit -l unlimited
exec %s -D -e -f %s
`

// RDMADevice is an emulated host's Soft-RoCE device on a rail: rxe0 for port 0, and so on.
func RDMADevice(port int) string { return fmt.Sprint("rxe", port) }

// InGuest runs a shell command as root in an emulated host. On, Processes and TempFiles see only the node around it.
func (c *Cluster) InGuest(host, command string) *exec.Cmd {
	// The default key exchange takes a second under emulation.
	return c.Command("ssh", "-o", "KexAlgorithms=curve25519-sha256", admin+"@"+host, "PATH=/usr/sbin:$PATH; "+command)
}

// kernel finds the guests' kernel and its version, or ends the test.
func (c *Cluster) kernel() (image, version string) {
	c.tb.Helper()
	images, _ := filepath.Glob(guestDir + "/boot/vmlinuz-*")
	if len(images) != 1 {
		need.Missing(c.tb, "one kernel in "+guestDir, "run make test-tools on Debian for amd64")
	}
	return images[0], strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-")
}

// prepareGuests gathers what all guests' first file systems hold.
func (c *Cluster) prepareGuests() error {
	c.tb.Helper()
	need.Tool(c.tb, emulator, "apt-get install qemu-system-x86")
	busybox, modprobe := need.Tool(c.tb, guestDir+"/bin/busybox", "run make test-tools"), need.Tool(c.tb, "modprobe", "apt-get install kmod")
	var version string
	c.guestKernel, version = c.kernel()
	steps, err := exec.Command(modprobe, append([]string{"--show-depends", "--all", "--dirname", guestDir, "--set-version", version}, guestModules...)...).Output()
	if err != nil {
		return fmt.Errorf("find the modules in %s: %w", guestDir, err)
	}
	var f files
	f.note(os.MkdirAll(c.path("guest", "modules"), 0o755), os.Symlink(busybox, c.path("guest", "busybox")))
	f.write(c.path("guest", "init"), guestInit, 0o755)
	// Modules are numbered in the order in which they must be loaded.
	var modules []string
	for step := range strings.Lines(string(steps)) {
		if words := strings.Fields(step); words[0] == "insmod" && !slices.Contains(modules, words[1]) {
			modules = append(modules, words[1])
			f.note(os.Symlink(words[1], c.path("guest", "modules", fmt.Sprintf("%02d-%s", len(modules), filepath.Base(words[1])))))
		}
	}
	return f.err
}

// bootGuest starts an emulated machine in a node, behind the node's ports, and waits for its sshd.
func (c *Cluster) bootGuest(n *node) error {
	var rdma batch
	ip := c.interfaces(n)
	folder, initrd := c.path("guest-"+n.name), c.path("initrd-"+n.name)
	args := []string{
		"-nodefaults", "-no-reboot", "-display", "none", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-m", "1G",
		"-kernel", c.guestKernel, "-initrd", initrd, "-append", "console=ttyS0 quiet panic=-1 mitigations=off",
		"-chardev", "file,id=log,append=on,path=" + c.path("log-"+n.name), "-serial", "chardev:log",
		"-virtfs", "local,mount_tag=node,path=/,readonly=on,security_model=none,multidevs=remap",
	}
	for port := range c.spec.Rails {
		rdma.add("rdma link add %s type rxe netdev %s", RDMADevice(port), PortName(port))
		args = append(args, "-nic", fmt.Sprintf("tap,model=virtio-net-pci,ifname=tap%d,mac=%s,script=no,downscript=no", port, n.mac(port)))
	}
	var f files
	f.note(run(exec.Command("cp", "-rL", c.path("guest"), folder)))
	f.write(filepath.Join(folder, "start"), fmt.Sprintf(guestStart, n.name, ip.script(), rdma.script(), sshdPath, c.path("sshd_config")), 0o644)
	f.note(run(exec.Command("sh", "-ec", `cd "$0"; find . | ./busybox cpio -o -H newc >"$1"`, folder, initrd)))
	if f.err != nil {
		return f.err
	}
	return c.launch(n, c.On(n.name, emulator, args...), "boot its guest", func() bool { return strings.Contains(c.Log(n.name), "Server listening") })
}

// passThrough joins each of a node's ports to one of its guest's.
func (c *Cluster) passThrough() (ip batch) {
	for port := range c.spec.Rails {
		bridge, tap := fmt.Sprint("bridge", port), fmt.Sprint("tap", port)
		ip.add("link add name %s up type bridge", bridge)
		ip.add("tuntap add name %s mode tap", tap)
		ip.plug(tap, bridge)
		ip.plug(PortName(port), bridge)
	}
	return ip
}
