package slurm

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
)

const (
	// maxTries bounds how often the agents start again without the nodes that broke their step.
	maxTries = 3
	// startPerNode adds to the deadline, since nodes may read the binary from one file server.
	startPerNode = 50 * time.Millisecond
	// copyTime is for sending the binary through srun.
	copyTime = time.Minute
)

//go:embed agent.sh
var agentScript string

// Agents is the outcome of starting an agent on each of some nodes.
type Agents struct {
	streams  map[string]*Stream
	failures map[string]string
	steps    []*Step
}

// StartAgents returns once each node's agent has dialled back or failed. One srun starts them all.
// A second one carries the binary to the nodes that do not see it.
func StartAgents(ctx context.Context, nodes, args []string, timeout time.Duration) *Agents {
	a := &Agents{streams: map[string]*Stream{}, failures: map[string]string{}}
	self, err := os.Executable()
	var binary []byte
	if err == nil {
		binary, err = os.ReadFile(self)
	}
	if err != nil {
		a.fail(nodes, err.Error())
		return a
	}
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	folder, _ := os.Getwd() // for relative paths in --setup; srun's own --chdir complains where a node lacks it
	launch := func(mode string) tasks {
		t := tasks{
			options: slices.Concat([]string{"--job-name=ape"}, args, []string{"--mpi=none", "--label"}),
			command: []string{"/bin/sh", "-c", agentScript, "ape", self, machine, fmt.Sprintf("%x", sha256.Sum256(binary)), mode, folder},
		}
		if mode == "copy" {
			t.stdin = bytes.NewReader(binary)
		}
		return t
	}
	patience := timeout + time.Duration(len(nodes))*startPerNode
	if absent := a.start(ctx, nodes, func() tasks { return launch("find") }, timeout, patience); len(absent) > 0 {
		a.start(ctx, absent, func() tasks { return launch("copy") }, timeout, patience+copyTime)
	}
	return a
}

// start returns the nodes that lack the binary. A node that Slurm cannot reach takes the whole step down, so then it tries again.
func (a *Agents) start(ctx context.Context, nodes []string, launch func() tasks, timeout, patience time.Duration) (absent []string) {
	for try := 1; len(nodes) > 0; try++ {
		call, err := newRollCall(nodes)
		if err != nil {
			a.fail(nodes, err.Error())
			return nil
		}
		t := launch()
		t.nodes, t.output, t.env = nodes, call, []string{call.invitation(timeout / 2)}
		step := t.start()
		if call.await(ctx, step, patience) {
			a.steps = append(a.steps, step)
			return call.handOver(a)
		}
		culprits, why := call.abandon(step, patience)
		if len(culprits) == 0 || try == maxTries || ctx.Err() != nil {
			culprits = nodes
		}
		a.fail(culprits, why)
		nodes = slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return a.failures[node] != "" })
	}
	return nil
}

func (a *Agents) fail(nodes []string, why string) {
	for _, node := range nodes {
		a.failures[node] = why
	}
}

// Take returns a node's stream, or why it has none. It is safe for concurrent use.
func (a *Agents) Take(node string) (*Stream, error) {
	if stream := a.streams[node]; stream != nil {
		return stream, nil
	}
	return nil, fmt.Errorf("srun started no agent: %s\nhint: try `srun --overlap -N1 -w %s hostname`; --launcher-arg passes what your site needs", a.failures[node], node)
}

// Stop ends the steps. Close the streams first.
func (a *Agents) Stop() {
	for _, step := range a.steps {
		step.Stop()
	}
}
