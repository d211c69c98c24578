// Package plan decides what to measure next, from the hosts, the options and the records so far.
// It has no clock and contacts nobody.
package plan

import (
	"time"

	"ape/internal/lists"
)

// Kind is a way to measure one directed pair.
type Kind int

// The kinds of Step.
const (
	// Latency is the transit time of 8 bytes.
	Latency Kind = iota
	// Load streams while all other steps of its round do. It gives one UnderLoad timing.
	Load
	// Sweep is the transit time at each size, and then Stream.
	Sweep
	// Stream is the streamed bandwidth.
	Stream
)

// Step is one measurement between two hosts, by their places in the host list.
// Equal places mean two ranks on one host.
type Step struct {
	Kind     Kind
	From, To int
	// Budget is the time to spend on a size whose interval stays wide. Load has no use for it.
	Budget time.Duration
}

// Round is steps of one kind that run at the same time. A host is in at most one of them,
// except that under Load it may send in one and receive in another.
type Round []Step

// Stage is rounds that can be planned without their results. Those that matter most come first.
type Stage struct {
	// Name is for the progress bar. Consecutive stages may share one.
	Name   string
	Rounds []Round
	// Flows has rounds of plain TCP flows, in a stage that has no other Rounds.
	Flows [][]Flow
	// Unlisted counts further rounds like the last one. Only a forecast has any.
	Unlisted int
	// Limit, unless it is zero, is the time after which to begin no more of the rounds.
	Limit time.Duration
	// After is a guess at the time of the stages to come.
	After time.Duration
	// Needed is set if a run that lacks some of the rounds cannot pass, and no timing shows that it does.
	Needed bool
	// Note, if any, tells the user why the stage is needed.
	Note string
}

// Length counts the rounds of either sort.
func (s Stage) Length() int { return len(s.Rounds) + len(s.Flows) }

// pair is a directed pair of hosts, by their places in the host list.
type pair struct{ from, to int }

func (p pair) reversed() pair { return pair{p.to, p.from} }

func (p pair) step(kind Kind, budget time.Duration) Step { return Step{kind, p.from, p.to, budget} }

func stepsOf(pairs []pair, kind Kind, budget time.Duration) []Step {
	return lists.Map(pairs, func(p pair) Step { return p.step(kind, budget) })
}

func oneByOne(steps []Step) []Round {
	return lists.Map(steps, func(s Step) Round { return Round{s} })
}
