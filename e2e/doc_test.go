// Package e2e tests ape as a user meets it: the real binary, on a cluster with real sshd and MPI.
//
// Tests assert structure and one-sided figures, which a slow moment cannot break. They run one
// at a time, because the ranks of two clusters would starve each other. Targets are benchmarks.
//
// Tests run side by side, except those that need ape to judge a speed.
package e2e
