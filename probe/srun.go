package probe

import (
	"context"
	"slices"
	"strings"

	"ape/probe/internal/slurm"
	"ape/probe/internal/wire"
	"ape/profile"
)

// Slurm has agents and ranks start through srun, in the allocation that this process is in.
type Slurm struct {
	// Args go to each srun, after ape's own.
	Args []string
}

// launcherFor returns the way to start agents on these hosts. Under Slurm one step starts them all first.
func (f *fleet) launcherFor(ctx context.Context, hosts []*host) Launcher {
	if f.Slurm == nil {
		return f.Launch
	}
	nodes := make([]string, len(hosts))
	for i, h := range hosts {
		nodes[i] = h.Name
	}
	agents := slurm.StartAgents(ctx, nodes, f.Slurm.Args, f.Timeout)
	f.agentSteps = append(f.agentSteps, agents)
	return func(_ context.Context, h profile.Host, _ ...string) (Stream, error) {
		stream, err := agents.Take(h.Name)
		if err != nil {
			return nil, err
		}
		return stream, nil
	}
}

// launchBySrun starts a job's ranks from the controller. Each finds its own node's agent.
func (j *job) launchBySrun(args []string) {
	ranks := slurm.Ranks{MPI: "pmi2", Args: args}
	if strings.HasPrefix(j.hosts[0].Inventory.MPI.Version, "Open MPI") {
		ranks.MPI = "pmix"
	}
	for _, h := range j.hosts {
		ranks.Nodes = append(ranks.Nodes, slices.Repeat([]string{h.Name}, len(j.members[h].ranks))...)
		if !slices.Contains(ranks.Scratch, h.Scratch) {
			ranks.Scratch = append(ranks.Scratch, h.Scratch)
		}
	}
	step := ranks.Start()
	j.stopLauncher = step.Stop
	go func() {
		output, err := step.Wait()
		j.launcher = wire.Last(0, err)
		j.launcher.Output = output
		close(j.launcherEnded)
		j.trouble(errLauncherEnded)
	}()
}
