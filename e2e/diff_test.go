package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"ape/internal/diff"
	"ape/internal/testing/testcluster"
	"ape/model"
)

// blamed gives the exit status of `ape diff`, and its regressions.
func (s *site) blamed(before, after string) (int, []diff.Change) {
	var d diff.Difference
	answer := s.ape("diff", before, after, "--json")
	s.check(json.Unmarshal([]byte(answer.stdout), &d))
	return answer.status, slices.DeleteFunc(d.Changes, func(c diff.Change) bool { return !c.Regression })
}

// BenchmarkDiff compares two runs of an unchanged cluster, and then a third with one host at 75% in one direction.
func BenchmarkDiff(b *testing.B) {
	const tries, link = 10, 400
	var alarms, missed float64
	for try := range tries {
		onNewSite(b, racks(int64(try+1), link, 4, 4), func(s *site) {
			tr, host := mainTransports[try%len(mainTransports)], s.Hosts()[try%8]
			s.measure(tr, "old")
			s.measure(tr, "same")
			if status, changes := s.blamed("old", "same"); status != exitDone {
				alarms++
				b.Logf("try %d, unchanged: %+v", try, changes)
			}
			s.SetRate(host, link*3/4, []testcluster.Direction{testcluster.Out, testcluster.In}[try%2])
			s.measure(tr, "slow")
			want := fmt.Sprint([]string{host}, []model.Direction{model.Out, model.In}[try%2])
			if status, changes := s.blamed("old", "slow"); status != exitProblem || len(changes) != 1 || fmt.Sprint(changes[0].Hosts, changes[0].Direction) != want {
				missed++
				b.Logf("try %d, want %s: %+v", try, want, changes)
			}
		})
	}
	atMost(b, alarms, 0, "false-alarms")
	atMost(b, missed, 0, "missed-or-misblamed")
}
