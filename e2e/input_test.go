package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestBadInputContactsNoHost(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(1))
	s.write(s.path("bad.txt"), "n01\nn02 slots=many\n")
	s.write(s.path("empty.txt"), "# no hosts\n")
	s.write(s.path("times.csv"), "sender,receiver,nbytes,seconds\nn01,n02,8,0.001\n")
	s.ape("import", "times.csv", "-o", "taken").exits(exitDone)
	taken, quietLog := s.load("taken").file("profile.jsonl"), s.Log("n01")

	for line, phrase := range map[string]string{
		"n01 -o out --sises 8":                  "--sises",
		"n01 -o out --sizes 8,lots":             "lots",
		"n01 -o out --sizes 8,1TiB":             "largest",
		"n01 -o out --transport udp":            "mpi, tcp",
		"n01 -o out --timeout 1ms":              "--timeout",
		"n01 -o out --transport tcp --mpirun x": "--mpirun",
		"n01 n[02-03 -o out":                    "n[02-03",
		"-f bad.txt -o out":                     "bad.txt:2",
		"-f empty.txt -o out":                   "empty.txt",
		"-f absent.txt -o out":                  "absent.txt",
		"n01 -o taken":                          "taken",
	} {
		s.ape(append([]string{"run"}, strings.Fields(line)...)...).exits(exitUsage).warns(phrase)
	}
	if log := s.Log("n01"); log != quietLog {
		t.Errorf("the host was contacted:\n%s", log)
	}
	if _, err := os.Stat(s.path("out")); err == nil {
		t.Error("a refused run made its folder")
	}
	if s.load("taken").file("profile.jsonl") != taken {
		t.Error("a refused run changed the one in its folder")
	}

	// The log does show a contact when there is one.
	s.ape(tcp.run(t, "n01", "-o", "out", "--sizes", "8")...).exits(exitDone)
	wantPhrases(t, "sshd's log", s.Log("n01"), "Accepted publickey")
}
