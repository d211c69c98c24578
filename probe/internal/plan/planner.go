package plan

import (
	"cmp"
	"iter"
	"math"
	"time"

	"ape/model"
	"ape/profile"
)

// Config is what is known before the first measurement.
type Config struct {
	Hosts []string
	// Kernels is equal for hosts that share cores. If it is nil, none do.
	Kernels []string
	Options profile.Options
	// Rate is the bytes per second to expect until a link has been timed, or zero for no idea.
	Rate float64
	// OnRail is set if the hosts are the ports of a rail. There are several of those, so each gets a sample and short sweeps.
	OnRail bool
	Pass   Pass
	// Forecast is set if nothing is to be run. Rounds that are too many to list are then only counted.
	Forecast bool
}

// Pass is the part of the work to plan.
type Pass int

// The passes.
const (
	// Whole is all that a run measures.
	Whole Pass = iota
	// Cover is the least that tries each host once.
	Cover
	// Suspects is the rest of what a verdict needs: above all, to decide on the parts that Cover left in doubt.
	Suspects
)

// Passes lists those of a run. Where time is short, each part is tried once before any is tried twice.
func Passes(options profile.Options) []Pass {
	switch {
	case options.Health:
		return []Pass{Cover, Suspects}
	case options.TimeLimit > 0:
		return []Pass{Cover, Suspects, Whole}
	}
	return []Pass{Whole}
}

// Covers reports whether a run begins by trying each part once.
func Covers(options profile.Options) bool { return Passes(options)[0] == Cover }

// LastPass is the one with which a run's links are done.
func LastPass(options profile.Options) Pass {
	passes := Passes(options)
	return passes[len(passes)-1]
}

// State is how far a run has come.
type State struct {
	Run *profile.Run
	// Left is the time that remains, or Unlimited.
	Left time.Duration
}

// Unlimited is the time left in a run with no limit.
const Unlimited = time.Duration(math.MaxInt64)

// Stages gives the order of work. It looks at the state after each stage, and plans the next from it.
// What the run holds already is not planned again.
func Stages(config Config, look func() State) iter.Seq[Stage] {
	return func(yield func(Stage) bool) {
		p := &planner{Config: config, known: newKnown(config.Hosts), look: look, yield: yield}
		p.refresh()
		switch config.Pass {
		case Cover:
			p.coverHosts()
		case Suspects:
			p.followUpCover()
		case Whole:
			p.measureWhole()
		}
	}
}

func (p *planner) measureWhole() {
	p.traceRoutes()
	p.mapHosts()
	if p.Left != Unlimited { // the verdict needs these, and only predictions need the sweeps
		p.testPaths()
		p.retestSuspects()
	}
	p.sweepPairs()
	p.testPaths()
	p.retestSuspects()
	p.after = 0
	p.sweepWithinHosts()
}

type planner struct {
	Config
	State
	*known
	look    func() State
	yield   func(Stage) bool
	stopped bool
	// crowded is set once links side by side are known to have slowed each other.
	crowded bool
	// after is the guess to go with the next stages.
	after time.Duration
	// built is the model of the state, or nil if nobody has asked for it yet. grouped has only its groups.
	built, grouped *model.Model
}

func (p *planner) refresh() {
	p.State, p.built, p.grouped = p.look(), nil, nil
	p.read(p.Run)
}

func (p *planner) model() *model.Model {
	if p.built == nil {
		p.built = model.Build(p.Run)
	}
	return p.built
}

// groups returns a model in which only the groups may be relied on.
func (p *planner) groups() *model.Model {
	if p.grouped = cmp.Or(p.built, p.grouped); p.grouped == nil {
		p.grouped = model.BuildGroups(p.Run)
	}
	return p.grouped
}

// do has a stage run in at most a share of the time left, and reports whether there was anything to run.
func (p *planner) do(stage Stage, share float64) bool {
	if p.stopped || stage.Length() == 0 {
		return false
	}
	stage.After = p.after
	if p.Left != Unlimited {
		stage.Limit = max(time.Duration(share*float64(p.Left)), 1)
		stage.After = min(stage.After, p.Left-stage.Limit)
	}
	p.stopped = !p.yield(stage)
	if p.stopped {
		return false
	}
	p.refresh()
	return true
}
