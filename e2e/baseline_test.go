package e2e

import (
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/testcluster"
)

// BenchmarkBaseline proves a repair from a host and one peer. The baseline is the run in which that host was slow.
func BenchmarkBaseline(b *testing.B) {
	const link = 200
	var wrong float64
	for try, tr := range mainTransports {
		onNewSite(b, racks(int64(try+1), link, 4), func(s *site) {
			s.SetRate("n03", link*3/4, testcluster.Both)
			s.ape(tr.run(b, "-f", "hosts.txt", "-o", "before")...)
			want := func(what, verdict string, hosts ...string) {
				flags := slices.Concat(hosts, []string{"--baseline", "before", "--bad-hosts"})
				got := s.ape(append([]string{"health"}, tr.run(b, flags...)[1:]...)...)
				if !strings.Contains(got.stderr, verdict+": ") || got.stdout != "" {
					wrong++
					b.Logf("%s, %s: want %s and no host listed:\n%s%s", tr.name, what, verdict, got.stdout, got.stderr)
				}
			}
			want("still slow", "FAIL", "n03", "n01")
			s.SetRate("n03", link, testcluster.Both)
			want("repaired", "PASS", "n03", "n01")
			for _, host := range s.Hosts() {
				s.SetRate(host, link/2, testcluster.Both)
			}
			want("all halved", "FAIL", s.Hosts()...)
		})
	}
	atMost(b, wrong, 0, "wrong-verdicts")
}
