// Package e2e tests ape as a user meets it: the real binary, on a cluster with real sshd and MPI.
//
// Tests run side by side, so none may depend on speed. They assert the structure of a run, and bounds
// that a slow moment cannot break, such as that no stream reads faster than its link. Where ape must judge
// a speed, a test gives it a simulated run. What it concludes from real timings is for the benchmarks.
package e2e

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
