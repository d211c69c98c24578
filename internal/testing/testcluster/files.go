package testcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// writeFiles writes the keys, the homes and what the nodes see in /etc.
func (c *Cluster) writeFiles() error {
	for key, kind := range map[string]string{"user_key": "ed25519", "host_ed25519": "ed25519", "host_ecdsa": "ecdsa"} {
		if err := run(exec.Command("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", c.path(key))); err != nil {
			return err
		}
	}
	var f files
	hosts, knownHosts := "127.0.0.1 localhost\n", ""
	// Only the Ed25519 key is on record, as after a first login with OpenSSH.
	hostKey := strings.TrimSpace(f.read(c.path("host_ed25519.pub")))
	for _, name := range append(c.Hosts(), Login) {
		hosts += fmt.Sprintf("%s %s %[2]s.cluster.test\n", c.nodes[name].address(0), name)
		knownHosts += fmt.Sprintf("%s,%[1]s.cluster.test,%s %s\n", name, c.nodes[name].address(0), hostKey)
	}
	f.write(c.path("hosts"), hosts, 0o644)
	account := func(name string, id int, home string) string {
		return fmt.Sprintf("%s:*:%d:%[2]d::%s:%s\n", name, id, home, c.spec.Shell)
	}
	f.write(c.path("passwd"), account(User, UID, homeOnNode)+account(OtherUser, UID+1, "/")+f.read("/etc/passwd")+account(admin, 0, "/"), 0o644)
	f.write(c.path("other_keys"), f.read(c.path("user_key.pub")), 0o644)
	f.note(os.Mkdir(c.path("slurm"), 0o755))
	f.write(c.path("group"), fmt.Sprintf("%s:x:%d:\n", User, UID)+f.read("/etc/group"), 0o644)
	f.write(c.path("sshd_config"), fmt.Sprintf(sshdConfig, c.path("host_ecdsa"), c.path("host_ed25519"), c.sharersOfTheKey()), 0o644)
	f.userDir(c.Dir(), 0o777)
	f.userFile(filepath.Join(c.Dir(), "hosts.txt"), strings.Join(c.hosts, "\n")+"\n")
	for name := range c.nodes {
		dotSSH := filepath.Join(c.Home(name), ".ssh")
		f.userDir(c.Home(name), 0o700)
		f.userDir(dotSSH, 0o700)
		f.userFile(filepath.Join(dotSSH, "authorized_keys"), f.read(c.path("user_key.pub")))
		if name == Login || c.spec.HostKeys {
			f.userFile(filepath.Join(dotSSH, "id_ed25519"), f.read(c.path("user_key")))
			f.userFile(filepath.Join(dotSSH, "known_hosts"), knownHosts)
		}
		f.write(c.path("fstab-"+name), c.fstab(name), 0o644)
	}
	return f.err
}

// sharersOfTheKey lists the other accounts that User may log in to.
func (c *Cluster) sharersOfTheKey() string {
	if c.spec.RDMA {
		return OtherUser + "," + admin
	}
	return OtherUser
}

const sshdConfig = `HostKey %s
HostKey %s
PidFile none
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
Match User %s
  AuthorizedKeysFile /run/other_keys
`

// fstab lists a node's mounts. The base folder is set aside while /var/tmp is replaced.
func (c *Cluster) fstab(host string) string {
	var table strings.Builder
	bind := func(from, to string) { fmt.Fprintf(&table, "%s %s none bind,X-mount.mkdir\n", from, to) }
	fresh := func(dir, mode string) { fmt.Fprintf(&table, "%s %s tmpfs mode=%s,X-mount.mkdir\n", host, dir, mode) }
	for _, name := range []string{"hosts", "passwd", "group"} {
		fmt.Fprintf(&table, "%s /etc/%s none bind\n", c.path(name), name)
	}
	fresh("/run", "755")
	fresh("/run/sshd", "755")
	if _, err := os.Stat("/etc/slurm"); err == nil {
		bind(c.path("slurm"), "/etc/slurm")
	}
	fresh("/home", "755")
	bind(c.Home(host), homeOnNode)
	bind(baseDir(), "/run/testcluster")
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		fresh(dir, "1777")
	}
	bind("/run/testcluster", baseDir())
	return table.String()
}

// files collects the errors of a series of file operations.
type files struct{ err error }

func (f *files) note(errs ...error) { f.err = errors.Join(f.err, errors.Join(errs...)) }

func (f *files) read(path string) string {
	data, err := os.ReadFile(path)
	f.note(err)
	return string(data)
}

func (f *files) write(path, text string, mode os.FileMode) {
	f.note(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode))
}

func (f *files) userFile(path, text string) {
	f.write(path, text, 0o600)
	f.note(os.Chown(path, UID, UID))
}

func (f *files) userDir(path string, mode os.FileMode) {
	f.note(os.MkdirAll(path, 0o755), os.Chmod(path, mode), os.Chown(path, UID, UID))
}
