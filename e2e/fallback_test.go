package e2e

import (
	"fmt"
	"testing"
)

// brokenLauncher knows its version, and starts no job.
const brokenLauncher = `#!/bin/sh
[ "$1" = --version ] && exec %s --version
echo "the launcher is out of order" >&2
exit 1
`

func TestOnlyAutoFallsBackToTCP(t *testing.T) {
	t.Parallel()
	for launcher, reason := range map[string]string{"absent": "no program", "broken": "out of order"} {
		t.Run(launcher, func(t *testing.T) {
			script := fmt.Sprintf(brokenLauncher, openMPI4.mpirun(t))
			s := newSite(t, hosts(2))
			s.write(s.path("broken"), script)
			run := func(transport string) result {
				return s.ape("run", "--probes", "network", "-f", "hosts.txt", "-o", transport, "--sizes", "8", "--mpirun", s.path(launcher), "--transport", transport)
			}

			run("mpi").exits(exitFailed).warns(reason, "hint:")
			if timings := s.load("mpi").run.Timings; len(timings) > 0 {
				t.Errorf("--transport mpi measured without MPI: %+v", timings)
			}

			fellBack := run("auto").exits(exitDone)
			fellBack.warns("TCP", reason)
			fellBack.prints("# n01 and n02, over TCP", "\n8 ")
			wantLastLine(t, fellBack.stdout, "auto/report.html")
			out := s.load("auto")
			out.wantTransport(tcp)
			out.wantMeasured(s.Hosts()...)
			s.wantNothingLeft()
		})
	}
}
