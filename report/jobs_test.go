package report

import (
	"context"
	"testing"

	"ape/internal/testing/testbrowser"
	"ape/profile"
)

// withCollectives adds a ring allreduce at the links' own speed, and one that is held out and takes twice that.
func withCollectives(run *profile.Run) *profile.Run {
	for bytes := int64(1 << 20); bytes <= 64<<20; bytes *= 4 {
		add := func(scope profile.Scope, ranks int, factor float64) {
			seconds := factor * 2 * float64(ranks-1) * (3.6e-6 + float64(bytes)/float64(ranks)/12e9)
			run.Add(profile.Collective{Operation: profile.Allreduce, Scope: scope, Hosts: numbered(ranks), Ranks: ranks, Bytes: bytes, Stats: profile.Stats{Median: seconds}})
		}
		add(profile.ScopeAll, 4, 1)
		add(profile.ScopeValidation, 2, 2)
	}
	return run
}

func trainedRun() *profile.Run {
	settings := &profile.Training{Model: "resnet50", BatchSize: 32, BatchesPerIteration: 10, ModelParallel: 1}
	run := &profile.Run{End: &profile.End{}}
	run.Header = profile.Header{Hosts: []profile.Host{{Name: "n01"}}, Options: profile.Options{Training: settings, Probes: []profile.Section{profile.SectionTraining}}}
	run.Add(profile.Inventory{Host: "n01"})
	run.Add(profile.Layout{Hosts: []profile.Host{{Name: "n01", Slots: 8}}, GPUs: true, Library: "MPICH 4.0.2", Compute: hostileName, AloneSeconds: 0.1})
	run.Add(profile.Iteration{Seconds: 1.25, ComputeSeconds: 1})
	return run
}

func TestJobsInSummaryAndMetrics(t *testing.T) {
	runs := sampleRuns()
	contains(t, summaryOf(t, runs["collectives"]), "allreduce on 4 ranks", "12.0 GB/s at 64 MiB")
	contains(t, metricsOf(t, runs["collectives"], Options{}), `ape_collective_seconds{library="",operation="allreduce",ranks="4",size="1048576"} 0.000152`)
	contains(t, summaryOf(t, runs["trained"]), "Img/sec per GPU: 256.0\nTotal img/sec on 8 GPU(s): 2048.0\nTime spent communicating: 20.0%\nScaling efficiency: 80.0%")
	contains(t, metricsOf(t, runs["trained"], Options{}), `ape_train_samples_per_second{model="resnet50"} 2048`, `library="MPICH 4.0.2"`)
}

func checkJobs(ctx context.Context, t *testing.T, runs map[string]*profile.Run) {
	t.Helper()
	openReport(ctx, t, runs["collectives"])
	contains(t, testbrowser.Evaluate[string](ctx, t, `byId("collectives").innerText`), "On 4 allreduces that it was not fitted to", "median of 50%", "held out")
	openReport(ctx, t, runs["trained"])
	contains(t, testbrowser.Evaluate[string](ctx, t, `byId("training").innerText`), "2048.0", "80.0%", "not NCCL", hostileName)
}
