package diagnose

import (
	"fmt"
	"iter"
	"slices"

	"ape/internal/contract"
	"ape/internal/lists"
	"ape/internal/words"
	"ape/model/internal/matrix"
)

// fewestCompared hosts are enough for one to be told from its links.
const fewestCompared = 3

func (e *evidence) canCompare() bool { return e.judged >= fewestCompared && len(e.bandwidth.Pairs) > 0 }

// lacksBandwidth reports whether enough hosts were timed, but only with small messages, and more than their latency is asked of them.
func (e *evidence) lacksBandwidth() bool {
	_, inContract := e.Criteria.Contract.Item(contract.Latency)
	onlyLatency := (e.Criteria.MaxLatencySeconds > 0 || inContract) && e.Criteria.Tolerance == 0
	return e.judged >= fewestCompared && len(e.bandwidth.Pairs) == 0 && len(e.latency.Pairs) > 0 && !onlyLatency
}

// openSides yields the sides on which a loss beyond the tolerance is neither found nor ruled out.
func (e *evidence) openSides() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for h, terms := range e.bandwidth.Sides {
			for way, term := range terms {
				if e.canCompare() && e.isJudged(h) && e.bandwidth.isOpen(term) && !e.inSlowGroup(h) && !e.portCounts.uneven[h] && !yield(h, way) {
					return
				}
			}
		}
	}
}

// smallestFault is the least loss that would have been seen on any host, or zero if bandwidth was not judged.
func (e *evidence) smallestFault() (loss float64) {
	if e.canCompare() && len(e.bandwidth.Faster.Hosts) > 0 {
		return 1
	}
	for h := 0; e.canCompare() && h < len(e.class); h++ {
		for way, term := range e.bandwidth.Sides[h] {
			if e.hasNarrowPath(bytesPerSecond, h, way) {
				loss = max(loss, 1-term.Speed/term.Expected)
			}
			if e.isJudged(h) && term.State != matrix.Slow && !e.portCounts.uneven[h] {
				loss = max(loss, term.Worst, e.bandwidth.HostMargin)
			}
		}
	}
	return loss
}

// undecided says which hosts could not be judged, why, and what to do. Suspects have findings of their own.
func (e *evidence) undecided() (missing []string) {
	var untimed, disturbed, noisy, tooFast []string
	faster := e.bandwidth.Faster
	for h, way := range e.openSides() {
		switch term, name := e.bandwidth.Sides[h][way], e.Series.Names[h]; {
		case looksSlow(term), slices.Contains(faster.Hosts, h):
		case e.bandwidth.Disturbed(h, way):
			disturbed = append(disturbed, name)
		case term.Timings == 0:
			untimed = append(untimed, name)
		default:
			noisy = append(noisy, name)
		}
	}
	for _, ends := range e.tooFast() {
		tooFast = append(tooFast, e.Series.Names[ends[0]]+" to "+e.Series.Names[ends[1]])
	}
	list := func(form string, names []string) {
		if len(names) > 0 {
			missing = append(missing, fmt.Sprintf(form, words.SomeOf(slices.Compact(names))))
		}
	}
	list("No bandwidth was measured both to and from %s with a healthy peer. Measure again, with more time or more hosts.", untimed)
	list("Other traffic, or other work on the cores, disturbed the timings of %s. Measure again when the hosts are idle.", disturbed)
	list("The timings of %s are too few or too noisy to rule out a slow host. Measure again, with more time or when the hosts are idle.", noisy)
	list("A stream read faster than healthy hosts allow, and was not repeated: %s. Measure again.", tooFast)
	list(fmt.Sprintf("These hosts reach each other %.1f times as fast as the others do, which may all be slow: %%s. Look for what sets them apart.", faster.Factor),
		lists.Map(faster.Hosts, func(h int) string { return e.Series.Names[h] }))
	if e.lacksBandwidth() {
		missing = append(missing, "No bandwidth was measured, so a slow host is not ruled out. Time streams, or messages of 64 KiB or more.")
	}
	return missing
}

// tooFast lists the pairs whose one timing is well above the others'. That is as suspect as one below.
func (e *evidence) tooFast() (pairs [][2]int) {
	for i := 0; !e.Imported && i < len(e.bandwidth.Pairs); i++ {
		if p := &e.bandwidth.Pairs[i]; e.bandwidth.TooFast(p) {
			pairs = append(pairs, p.Ends)
		}
	}
	return pairs
}

// unsteadyStreams gives the noise that keeps a run from a verdict.
func unsteadyStreams(e *evidence) []Finding {
	// With two timings of a host, an interval of 99% is about two of their standard deviations wide each way.
	if steady := e.tolerance() / 2; e.bandwidth.Noise() > steady && e.smallestFault() > e.tolerance() {
		return []Finding{e.about(Cluster).withFigures(e.bandwidth.Noise(), steady, ratio).saying(Noted,
			"Timings of similar links scatter by {measured}, and a verdict takes many of them above {expected}",
			"measure again when the hosts and the network are idle")}
	}
	return nil
}
