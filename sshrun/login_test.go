package sshrun

import (
	"strings"
	"testing"

	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
)

func TestUnreachableHosts(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{3}})
	s.configure("Host n02\nConnectTimeout 1\n")
	s.StopSSH("n01")
	s.Cut("n02")
	s.write("n03", ".ssh/authorized_keys", "")
	s.fails("n01", "down or unreachable: connection refused")
	s.fails("n02", "down or unreachable: no answer")
	s.fails("n03", "key refused")
	s.fails("nosuch.invalid", "name does not resolve")
	s.fails("-oProxyCommand=x", "not a valid SSH destination")
	s.fails("a;b", "not a valid SSH destination")
	s.configure("Nonsense 1\n")
	s.fails("n01", "cannot read the SSH config")
}

func TestHostKeys(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}})
	s.succeeds("n01") // the host has an ECDSA key too, but only its Ed25519 key is on record
	s.asUser("cp known_hosts good; ssh-keygen -H")
	s.succeeds("n01")

	s.asUser("sed -n 's/^n01[^ ]*/alias/p' good >known_hosts")
	s.fails("n01", "host key is unknown")
	s.configure("Host nick\nHostName n01\nHostKeyAlias alias\n")
	s.succeeds("nick")

	s.configure("StrictHostKeyChecking accept-new\nHashKnownHosts yes\n")
	s.succeeds("n01")
	s.configure("StrictHostKeyChecking yes\n")
	s.succeeds("n01")
	s.asUser("ssh n01 true; grep -q '^|1|' known_hosts")

	s.configure("StrictHostKeyChecking no\n")
	s.asUser(`echo "n01 $(ssh-keygen -yf id_ed25519)" >known_hosts`)
	s.fails("n01", "host key has changed")
	s.asUser("sed 's/^/@revoked /' good >known_hosts")
	s.fails("n01", "host key is refused")
}

func TestUserKeys(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{3}, SharedHome: true})
	s.asUser("ssh-agent -a ~/agent >/dev/null; SSH_AUTH_SOCK=~/agent ssh-add; ssh-keygen -p -N sesame -f id_ed25519; ssh-keygen -t ecdsa -N unused -f id_ecdsa")
	if r := s.succeeds(s.Hosts()...); r.Asked != 1 {
		t.Errorf("asked for %d passphrases, want 1", r.Asked)
	}
	s.env = []string{"SSH_AUTH_SOCK=/home/tester/agent"}
	if r := s.succeeds(s.Hosts()...); r.Asked != 0 {
		t.Errorf("asked for the passphrase of a key that the agent holds")
	}
	s.env = nil
	s.asUser("ssh-keygen -p -P sesame -N other -f id_ed25519")
	s.fails("n01", "key refused")

	authority := s.asUser("ssh-keygen -qt ed25519 -N '' -f ca; ssh-keygen -qt rsa -b 2048 -N sesame -f key-n01; ssh-keygen -s ca -I me -n tester key-n01.pub; cat ca.pub")
	s.write("n01", ".ssh/authorized_keys", "cert-authority "+authority+"\n")
	s.configure("IdentityFile ~/.ssh/key-%h\n")
	s.succeeds("n01")
}

func TestWithoutSSHBinary(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}})
	s.env = []string{"PATH=/nonexistent"}
	s.succeeds("n01")
}

func TestProxies(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{12}, SharedHome: true})
	behind := s.Hosts()[1:]
	s.configure("Host * !n01\nProxyJump tester@n01:22\n")
	s.succeeds(behind...)
	if n := strings.Count(s.Log("n01"), "Accepted publickey"); n != 1 {
		t.Errorf("%d logins to the jump host, want 1", n)
	}
	s.configure("Host n03\nProxyJump n01,n02\nHost n04\nProxyCommand ssh -W %h:%p n01\n")
	s.succeeds("n03", "n04")
	if !strings.Contains(s.Log("n03"), "from 198.18.0.3 ") {
		t.Errorf("n03 was not reached from n02: %s", s.Log("n03"))
	}
	s.StopSSH("n03")
	s.fails("n03", "down or unreachable from jump host n02")
	s.StopSSH("n01")
	s.fails("n03", "jump host n02: jump host n01: down")
	s.fails("n04", "ProxyCommand failed: ssh: connect to host n01")
	s.configure("Host n01\nProxyJump n02\nHost n02\nProxyJump n01\n")
	s.fails("n01", "ProxyJump loops")
}

func TestNoisyTcsh(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}, Shell: need.Tool(t, "tcsh", "apt-get install tcsh")})
	s.write("n01", ".tcshrc", "echo Welcome\nsh -c 'echo warning >&2'\nhead -c 100000 /dev/zero\n")
	s.succeeds("n01")
	s.write("n01", ".tcshrc", "echo account expired\nexec false\n")
	s.fails("n01", "logged in, but the session ended early: account expired")
}

func TestCloseUnblocks(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}})
	s.env = []string{"DEAF=1"}
	s.succeeds("n01")
}

func TestHostCertificateOnAnotherPort(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}})
	authority := s.asRoot("n01", `cd /tmp; ssh-keygen -qt ecdsa -N '' -f ca; ssh-keygen -qt ed25519 -N '' -f key
		ssh-keygen -qs ca -h -I n01 -n n01 key.pub; cat ca.pub
		/usr/sbin/sshd -f /dev/null -p 2222 -h /tmp/key -o HostCertificate=/tmp/key-cert.pub -o PidFile=/tmp/pid
		timeout 30 sh -c 'until [ -e pid ]; do sleep 0.02; done'`)
	s.configure("Port 2222\n")
	s.write(testcluster.Login, ".ssh/known_hosts", "@cert-authority * "+authority+"\n")
	s.succeeds("n01")
	s.fails("n01.cluster.test", "host certificate is not valid")
}

func Test64HostsBehindOneBastion(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{65}, SharedHome: true})
	s.configure("Host * !n01\nProxyJump n01\n")
	s.succeeds(s.Hosts()[1:]...)
	s.env = []string{"OPENSSH=1"}
	s.succeeds(s.Hosts()[1:25]...) // well past the 10 logins at once at which sshd starts to drop them
	if log := s.Log("n01"); strings.Contains(log, "MaxStartups") {
		t.Errorf("the bastion dropped logins:\n%s", log)
	}
}
