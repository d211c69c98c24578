package mpi

import "testing"

func TestTheLauncherNamesTheHostOfADeadRank(t *testing.T) {
	for output, want := range map[string]string{
		"=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n=   PID 17294 RUNNING AT 10.0.0.3\n=   EXIT CODE: 9\n[proxy:0:0@n03] assert (!closed) failed": "10.0.0.3",
		"mpirun noticed that process rank 2 with PID 0 on node n02 exited on signal 9 (Killed).":                                                                 "n02",
		"[proxy:0:0@n03] assert (!closed) failed":                                                    "",
		"=   RANK 0 PID 311 RUNNING AT n01\n=   KILLED BY SIGNAL: 9 (Killed)":                        "",
		"=   PID 311 RUNNING AT n01\n=   EXIT CODE: 9\n=   PID 312 RUNNING AT n02\n=   EXIT CODE: 9": "",
	} {
		if got := HostOfDeadRank(output); got != want {
			t.Errorf("got %q, want %q, from %q", got, want, output)
		}
	}
}
