package sshrun

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ape/internal/testing/testcluster"
)

func (s *site) wantCopies(want int, hosts ...string) (path string) {
	s.tb.Helper()
	if got := s.copiesSent(func() { path = s.succeeds(hosts...).Hosts[0].Path }); got != want {
		s.tb.Errorf("sent %d copies, want %d", got, want)
	}
	return path
}

func TestCache(t *testing.T) {
	s := newSite(t, testcluster.Spec{})
	path := s.wantCopies(2, "n01", "n02")
	s.wantCopies(0, "n01", "n02")
	s.asRoot("n01", "printf damage | dd conv=notrunc bs=1 seek=100000 of="+path)
	s.wantCopies(1, "n01", "n02")
	if !strings.HasPrefix(path, "/home/tester/.cache/ape/") || len(s.TempFiles("n01")) > 0 {
		t.Errorf("binary at %s, temporary files %v", path, s.TempFiles("n01"))
	}
}

func TestSharedHomeGetsOneCopy(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{6}, SharedHome: true})
	s.wantCopies(1, s.Hosts()...)
}

func TestClonedHomesGetACopyEach(t *testing.T) {
	s := newSite(t, testcluster.Spec{})
	s.asUser("for h in n01 n02; do ssh $h 'mkdir -p .cache/ape; ln -s same .cache/ape/id'; done")
	s.wantCopies(2, s.Hosts()...)
}

func TestPruning(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}})
	s.asUser(`ssh n01 'mkdir -p .cache/ape; cd .cache/ape; for h in 1 2 3 100 200; do mkdir build-h$h; touch -d "$h hours ago" build-h$h; done
		touch part-new; touch -d "9 days ago" part-old notes'`)
	s.succeeds("n01")
	got := s.asRoot("n01", "cd /home/tester/.cache/ape; echo build-h* part-* notes*")
	if want := "build-h1 build-h2 build-h3 part-new notes"; got != want {
		t.Errorf("kept %q, want %q", got, want)
	}
}

func TestUnusableFolders(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{4}})
	for i, options := range []string{"ro", "noexec", "size=64k"} {
		host := s.Hosts()[i]
		s.asRoot(host, fmt.Sprintf("cd /home/tester; mkdir .cache; mount -t tmpfs -o %s x .cache", options))
		if path := s.succeeds(host).Hosts[0].Path; !strings.HasPrefix(path, "/tmp/ape-4243/") {
			t.Errorf("with a home that is %s the binary is at %s", options, path)
		}
		s.wantCopies(0, host)
		if got := s.asRoot(host, "stat -c %a /tmp/ape-4243; find /home/tester/.cache -type f"); got != "700" {
			t.Errorf("with a home that is %s: mode and leftovers %q", options, got)
		}
	}
	s.asRoot("n04", "touch /home/tester/.cache; mkdir -m 777 /tmp/ape-4243; ln -s /home/tester /var/tmp/ape-4243; mount -o remount,noexec /dev/shm")
	s.fails("n04", "cannot install the binary: mkdir: ")
}

func TestOtherArchitecture(t *testing.T) {
	s := newSite(t, testcluster.Spec{Racks: []int{1}})
	s.env = []string{"BINARY=" + s.Dir() + "/hosts.txt"} // like a macOS build, it runs on no host
	s.fails("n01", "there is no binary for linux/")
	s.Install(os.Args[0], "ape-linux-"+linuxArch(os.Args[0]))
	s.succeeds("n01")
}

func BenchmarkCachedStartOf64Hosts(b *testing.B) {
	s := newSite(b, testcluster.Spec{Racks: []int{64}, SharedHome: true})
	s.succeeds(s.Hosts()...)
	for b.Loop() {
		s.succeeds(s.Hosts()...)
	}
}
