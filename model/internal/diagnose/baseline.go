package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"ape/internal/lists"
	"ape/internal/words"
)

// noClass is that of a host to which no host of the baseline is similar.
const noClass = -1

// baseline is an earlier run, or one of its rails, with the place that each host of this run has in it.
type baseline struct {
	*evidence
	// hostOf is -1 for a host that was not live there. classOf is its class there, or noClass.
	hostOf, classOf []int
}

// Baseline is an earlier run to hold this one to.
type Baseline struct {
	Input
	Started time.Time
}

// BaselineResult says what was held to the baseline.
type BaselineResult struct {
	Sentence string
	// SmallestFault is the least loss of bandwidth that would have been seen on any host or port, or zero if none was judged.
	SmallestFault float64
}

// heldToBaseline is what came of that.
type heldToBaseline struct {
	BaselineResult
	// judged and skipped name the figures that the baseline has and lacks.
	judged  []judgedFigure
	skipped []string
	// The findings are of a fault that is known to be in one host, or else on the way between some.
	inHosts, betweenHosts []Finding
	missing               []string
	// lone marks the hosts with no other of their group in this run, and narrowPath the sides that are slow only for their paths.
	lone       map[int]bool
	narrowPath map[figureSide]bool
}

func hostsBelowBaseline(e *evidence) []Finding { return e.held.inHosts }
func linksBelowBaseline(e *evidence) []Finding { return e.held.betweenHosts }

// holdToBaseline sets each part against the healthy similar parts of an earlier run. docs/baseline.md has the rules.
func (e *evidence) holdToBaseline(in Baseline) {
	earlier := gatherEvidence(in.Input)
	earlier.surveyPorts()
	b := e.placeIn(earlier)
	if e.holdNetwork(b) {
		e.held.judged = append(e.held.judged, judgedFigure{"each host's bandwidth", e.held.SmallestFault})
	}
	e.holdRails(b)
	faults := earlier.faultyParts()
	e.holdDevices(b, faults)
	e.holdPeerCopies(b)
	if len(e.held.judged) == 0 && len(e.held.missing) == 0 {
		e.held.missing = []string{"The baseline has no speed in common with this run. Give one of similar hosts, with the same probes."}
	}
	e.held.Sentence = e.held.sentence(in)
	e.holdGPUCounts(b, faults)
	e.holdPorts(b)
	e.holdVirtualPorts(b)
	// A host that is drained for another problem needs no second finding.
	for i := range e.held.inHosts {
		e.held.inHosts[i].isEcho = true
	}
}

// judgedFigure is a sort of figure, with the least loss that would have been seen in it.
type judgedFigure struct {
	name string
	loss float64
}

func (f judgedFigure) percent() float64 { return math.Ceil(100*f.loss - 1e-9) }

// placeIn goes by a host's name if its processor is the same. A replacement joins the class with its processor and
// its ports' rate, or else with its processor and the fastest ports, since its own may have come up slow.
func (e *evidence) placeIn(earlier *evidence) baseline {
	b := baseline{earlier, make([]int, len(e.class)), make([]int, len(e.class))}
	var examples []int
	for h := range earlier.class {
		if earlier.Series.IsLive(h) {
			examples = append(examples, h)
		}
	}
	processor := func(in *evidence, h int) string {
		if in.inventory[h] == nil {
			return ""
		}
		return processorOf(in.inventory[h])
	}
	rate := func(in *evidence, h int) int64 {
		if in.inventory[h] == nil {
			return 0
		}
		return fastestPort(in.inventory[h])
	}
	examples = lists.Map(lists.GroupBy(examples, func(h int) int { return earlier.class[h] }), func(alike []int) int {
		return slices.MaxFunc(alike, func(x, y int) int { return cmp.Compare(rate(earlier, x), rate(earlier, y)) })
	})
	slices.SortStableFunc(examples, func(x, y int) int { return cmp.Compare(rate(earlier, y), rate(earlier, x)) })
	for h := range e.class {
		alike := func(other int) bool { // an import has no inventories
			now, then := processor(e, h), processor(earlier, other)
			return now == then || now == "" || then == ""
		}
		b.hostOf[h], b.classOf[h] = -1, noClass
		own, wasLive := earlier.liveHost(e.Series.Names[h])
		if wasLive {
			b.hostOf[h] = own
		}
		if similar := lists.Filter(examples, alike); wasLive && alike(own) {
			b.classOf[h] = earlier.class[own]
		} else if len(similar) > 0 {
			b.classOf[h] = earlier.class[similar[max(0, slices.IndexFunc(similar, func(other int) bool { return rate(earlier, other) == rate(e, h) }))]]
		}
	}
	return b
}

// holdRails holds each rail to the one of its name.
func (e *evidence) holdRails(b baseline) {
	var judged, lost []string
	loss := 0.0
	for _, r := range e.rails {
		i := slices.IndexFunc(b.rails, func(earlier *rail) bool { return earlier.Name == r.Name })
		switch {
		case r.management:
		case i < 0:
			e.held.skipped = append(e.held.skipped, "rail "+r.Name)
		default:
			if r.holdNetwork(r.placeIn(b.rails[i].evidence)) {
				judged, loss = append(judged, r.Name), max(loss, r.held.SmallestFault)
			}
			e.held.missing = append(e.held.missing, r.held.missing...)
		}
	}
	for _, earlier := range b.rails {
		if !earlier.management && !slices.ContainsFunc(e.rails, func(r *rail) bool { return r.Name == earlier.Name }) && e.shouldBeOn(earlier, b) {
			lost = append(lost, earlier.Name)
		}
	}
	if len(judged) > 0 {
		figure := judgedFigure{e.nameJudgedPorts(judged, len(e.rails)+len(lost)), loss}
		e.held.judged, e.held.SmallestFault = append(e.held.judged, figure), max(e.held.SmallestFault, loss)
	}
	if len(lost) > 0 {
		e.held.missing = append(e.held.missing, fmt.Sprintf("Rails of the baseline that this run did not find: %s. Check the ports' state and addresses, and --interface.", words.SomeOf(lost)))
	}
}

// nameJudgedPorts claims no more than was judged: some of so many rails, and on those the ports that gave figures.
func (e *evidence) nameJudgedPorts(judged []string, rails int) string {
	ports := "each port"
	if slices.ContainsFunc(e.rails, func(r *rail) bool { return slices.Contains(judged, r.Name) && r.judged < len(r.Ports) }) {
		ports = "each working port"
	}
	if len(judged) == rails {
		return ports + "'s bandwidth"
	}
	return fmt.Sprintf("the bandwidth of %s on %s %s", ports, english.PluralWord(len(judged), "rail", ""), words.SomeNames(judged, len(judged)))
}

// shouldBeOn reports whether two hosts that were streamed are similar to hosts with a port on a rail of the baseline.
func (e *evidence) shouldBeOn(earlier *rail, b baseline) bool {
	classes, hosts := map[int]bool{}, 0
	for _, port := range earlier.Ports {
		if h, live := b.liveHost(port.Host); live {
			classes[b.class[h]] = true
		}
	}
	for h := range e.class {
		hosts += oneIf(e.isJudged(h) && classes[b.classOf[h]])
	}
	return hosts > 1 && len(e.bandwidth.Pairs) > 0
}

func (h heldToBaseline) sentence(b Baseline) string {
	name := "the baseline of " + words.Counted(len(b.Series.Hosts), "host")
	if !b.Started.IsZero() {
		name += " from " + b.Started.UTC().Format("2006-01-02 15:04 MST")
	}
	if len(h.judged) == 0 {
		return "No speed was judged against " + name + "."
	}
	// Figures with one tolerance share a clause.
	clauses := lists.Map(lists.GroupBy(h.judged, judgedFigure.percent), func(same []judgedFigure) string {
		names := english.WordSeries(lists.Map(same, func(f judgedFigure) string { return f.name }), "and")
		if same[0].percent() >= 100 {
			return "any loss could have gone unseen in " + names
		}
		return fmt.Sprintf("a loss of over %.0f%% would have been seen in %s", same[0].percent(), names)
	})
	sentence := "Speed was judged against " + name + ": " + strings.Join(clauses, "; ") + "."
	if len(h.skipped) > 0 {
		sentence += " The baseline has nothing to compare with " + english.WordSeries(lists.Map(h.skipped, h.someIfJudged), "or") + "."
	}
	return sentence
}

// someIfJudged words a figure that the baseline lacks for only some parts.
func (h heldToBaseline) someIfJudged(name string) string {
	if slices.ContainsFunc(h.judged, func(f judgedFigure) bool { return f.name == name }) {
		return "some of the " + name
	}
	return name
}
