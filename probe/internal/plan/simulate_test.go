package plan

import (
	"slices"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

// simulation is the planner at work on a simulated fabric.
type simulation struct {
	*fabric.Fabric
	options profile.Options
	kernels []string
	limit   time.Duration
	onRail  bool
	// before, if set, sees each stage before it runs.
	before func(Stage)
	// after, if set, may alter each new timing.
	after func(*profile.Timing)
	// afterFlows, if set, follows each round of flows.
	afterFlows func()
	stages     []Stage
}

func simulate(config fabric.Config) *simulation {
	s := &simulation{Fabric: fabric.New(config)}
	if config.SharedKernel {
		s.kernels = slices.Repeat([]string{"one"}, len(s.Hosts))
	}
	return s
}

func (s *simulation) state() State {
	if s.limit == 0 {
		return State{s.Run, Unlimited}
	}
	return State{s.Run, s.limit - s.Elapsed}
}

func (s *simulation) run() *model.Model {
	s.options.TimeLimit = s.limit.Seconds()
	s.Run.Header.Options = s.options
	for _, pass := range Passes(s.options) {
		s.runPass(pass)
	}
	s.Run.Add(profile.End{})
	return model.Build(s.Run)
}

func (s *simulation) runPass(pass Pass) {
	for stage := range Stages(Config{Hosts: s.Hosts, Kernels: s.kernels, Options: s.options, OnRail: s.onRail, Pass: pass}, s.state) {
		if s.stages = append(s.stages, stage); s.before != nil {
			s.before(stage)
		}
		began := s.Elapsed
		for _, r := range stage.Rounds {
			if s.state().Left > 0 && (stage.Limit == 0 || s.Elapsed-began < stage.Limit) {
				s.play(r)
			}
		}
		for _, r := range stage.Flows {
			if s.state().Left > 0 && (stage.Limit == 0 || s.Elapsed-began < stage.Limit) {
				s.Flows(CostOfFlows(r).Time, lists.Map(r, simulatedFlow)...)
				if s.afterFlows != nil {
					s.afterFlows()
				}
			}
		}
	}
}

func simulatedFlow(f Flow) fabric.Flow {
	return fabric.Flow{Pair: fabric.Pair{From: f.From, To: f.To}, Pattern: f.Pattern, SourcePort: f.SourcePort, Trace: f.Trace, Retest: f.Retest, Packets: f.Packets}
}

func (s *simulation) play(r Round) {
	pairs := make([]fabric.Pair, len(r))
	for i, step := range r {
		pairs[i] = fabric.Pair{From: step.From, To: step.To}
	}
	known := len(s.Run.Timings)
	switch r[0].Kind {
	case Latency:
		s.Latency(pairs...)
	case Load:
		s.Load(pairs...)
	case Sweep:
		s.Sweep(r[0].Budget, pairs...)
	case Stream:
		s.Stream(pairs...)
	}
	for i := known; s.after != nil && i < len(s.Run.Timings); i++ {
		s.after(&s.Run.Timings[i])
	}
}

func (s *simulation) steps(kind Kind) (steps []Step) {
	for _, stage := range s.stages {
		for _, r := range stage.Rounds {
			if r[0].Kind == kind {
				steps = append(steps, r...)
			}
		}
	}
	return steps
}

func groupsOf(groups []model.Group) (hosts [][]string) {
	for _, g := range groups {
		hosts = append(hosts, slices.Sorted(slices.Values(g.Hosts)))
	}
	slices.SortFunc(hosts, slices.Compare)
	return hosts
}

func problemsOf(m *model.Model) []model.Finding {
	return slices.DeleteFunc(slices.Clone(m.Findings), func(f model.Finding) bool { return f.Severity != model.Problem && !f.Unconfirmed })
}

func wantOnlyProblem(tb testing.TB, m *model.Model, kind model.Kind, direction model.Direction, hosts ...string) {
	tb.Helper()
	problems := problemsOf(m)
	if len(problems) != 1 || problems[0].Severity != model.Problem || problems[0].Kind != kind ||
		problems[0].Direction != direction || !slices.Equal(problems[0].Hosts, hosts) {
		tb.Errorf("want one problem, %s of %v %s; got %d: %+v", kind, hosts, direction, len(problems), problems[:min(len(problems), 4)])
	}
}

func (s *simulation) wantLeaves(tb testing.TB, m *model.Model) {
	tb.Helper()
	if got := groupsOf(m.Groups); !slices.EqualFunc(got, s.Leaves(), slices.Equal) {
		tb.Errorf("found %d groups by %s, which are not the %d leaves", len(got), m.GroupedBy, len(s.Leaves()))
	}
}
