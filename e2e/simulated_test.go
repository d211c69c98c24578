package e2e

import (
	"os"
	"time"

	"ape/internal/testing/fabric"
	"ape/profile"
)

// sweptFabric simulates a run that sweeps and surveys every pair.
func sweptFabric(config fabric.Config) (*fabric.Fabric, *profile.Run) {
	f := fabric.New(config)
	sweepAllPairs(f)
	f.Survey(len(f.Hosts) - 1)
	return f, f.Run
}

func sweepAllPairs(f *fabric.Fabric) {
	for from := range f.Hosts {
		for to := range f.Hosts {
			if from != to {
				f.Sweep(0, fabric.Pair{From: from, To: to})
			}
		}
	}
}

// saveSimulated stores a finished run of the hosts n0001 to n0004, whose timings owe nothing to this machine.
func (s *site) saveSimulated(dir string, slow ...fabric.SlowHost) {
	s.tb.Helper()
	config := fabric.InfiniBand(1, 1, 4)
	config.SlowHosts = slow
	f, run := sweptFabric(config)
	sweepAllPairs(f) // a slow host is a problem only once a second timing confirms it
	run.Header.Started = time.Now()
	run.Add(profile.End{Time: time.Now()})
	// The folder appears whole, since a service may be watching for it.
	s.check(profile.Save(s.path("saving"), run))
	s.check(os.Rename(s.path("saving"), s.path(dir)))
}
