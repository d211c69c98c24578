package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ape/internal/testing/property"
	"ape/internal/testing/testcluster"
	"ape/model"
)

// Two cores can shape nine hosts of four such ports without falling behind.
const railMbit, mostRailHosts = 50, 9

var directions = map[testcluster.Direction]model.Direction{testcluster.Out: model.Out, testcluster.In: model.In, testcluster.Both: model.Both}

// railTrial is one cluster with rails or spines, drawn by lot.
type railTrial struct {
	*site
	lot  *rand.Rand
	spec testcluster.Spec
	// fault says what was spoilt, and culprit is the one host that may be drained for it.
	fault, culprit string
}

// railRow is a row of the scorecard.
type railRow struct {
	// Of so many trials, so many may be misjudged.
	trials, misses int
	draw           func(*rand.Rand) testcluster.Spec
	// prepare spoils the cluster, and returns the judge of what ape then says.
	prepare func(*railTrial) (right func(*output) bool)
}

// run gives each trial a seed of its own, which with APE_TRIALS=1 repeats that trial.
func (row railRow) run(b *testing.B) {
	first, trials := property.Seed(b), trialCount(b, row.trials)
	var right, wronged, passed int
	for trial := range uint64(trials) {
		seed := first + trial
		lot, over := rand.New(rand.NewPCG(seed, 13)), mainTransports[seed%uint64(len(mainTransports))]
		spec := row.draw(lot)
		onNewSite(b, spec, func(s *site) {
			t := &railTrial{site: s, lot: lot, spec: spec}
			judge, began := row.prepare(t), time.Now()
			ended := s.ape(over.run(b, "-f", "hosts.txt", "-o", "out")...)
			b.Logf("seed %d: racks %v, %d rails, %d spines, %s, %s: %.0f s",
				seed, s.Racks(), max(spec.Rails, 1), spec.Spines, over.name, t.fault, time.Since(began).Seconds())
			if ended.status != exitDone && ended.status != exitPartial {
				b.Errorf("seed %d: ape exited %d:\n%s%s", seed, ended.status, ended.stdout, ended.stderr)
				return
			}
			out := s.load("out")
			out.wantTransport(over)
			listed, pass := s.badHosts("out")
			isRight, isWronged := judge(out), slices.ContainsFunc(listed, func(host string) bool { return host != t.culprit })
			right, wronged, passed = right+oneIf(isRight), wronged+oneIf(isWronged), passed+oneIf(pass)
			if !isRight || isWronged {
				b.Logf("seed %d MISJUDGED: %s, listed %v, left open %q, findings:%v", seed, out.model.Outcome, listed, out.model.Missing, out.ports().Findings)
				s.keepMisjudged(fmt.Sprint(b.Name(), "-", seed))
			}
		})
	}
	b.ReportMetric(float64(trials), "trials")
	b.ReportMetric(float64(passed), "passed")
	atLeast(b, float64(right), float64(trials-trials*row.misses/row.trials), "right")
	atMost(b, float64(wronged), 0, "listed-a-healthy-host")
}

// drawRacks gives a shuffled cluster of fewest to four racks, each of least hosts or more.
func drawRacks(lot *rand.Rand, fewest, least int) testcluster.Spec {
	hosts := between(lot, max(4, fewest*least), mostRailHosts)
	return racks(1+lot.Int64N(1<<31), railMbit, splitHosts(lot, hosts, between(lot, fewest, hosts/least), least)...)
}

func drawRails(lot *rand.Rand) testcluster.Spec {
	spec := drawRacks(lot, 1, 2)
	spec.Rails = between(lot, 2, 4)
	return spec
}

func (t *railTrial) drawWay() testcluster.Direction {
	return oneOf(t.lot, testcluster.Out, testcluster.In, testcluster.Both)
}

// blamePort notes a fault in a port of the culprit, and returns the test for the finding that names it.
func (t *railTrial) blamePort(kind string, port int, direction model.Direction, how string) func(portFinding) bool {
	device := testcluster.PortName(port)
	t.fault = fmt.Sprintf("%s/%s %s %s", t.culprit, device, how, direction)
	return func(f portFinding) bool {
		return f.Kind == kind && slices.Equal(f.Hosts, []string{t.culprit}) && f.Device == device && (direction == "" || f.Direction == direction)
	}
}

func named(is func(portFinding) bool) func(*output) bool {
	return func(out *output) bool { return slices.ContainsFunc(out.ports().problems(), is) }
}

func namedAlone(is func(portFinding) bool) func(*output) bool {
	return func(out *output) bool { return named(is)(out) && len(out.ports().problems()) == 1 }
}

// BenchmarkScorecardPorts has one port at 85% or less, or dead.
func BenchmarkScorecardPorts(b *testing.B) {
	railRow{trials: 20, misses: 1, draw: drawRails, prepare: func(t *railTrial) func(*output) bool {
		t.culprit = oneOf(t.lot, t.Hosts()...)
		if t.lot.IntN(4) == 0 {
			port := between(t.lot, 1, t.spec.Rails-1) // ssh needs the first
			t.DropOnPort(t.culprit, port, 100, testcluster.Both)
			return namedAlone(t.blamePort("failed-port", port, model.Both, "dead"))
		}
		port, mbit, way := t.lot.IntN(t.spec.Rails), railMbit*oneOf(t.lot, 85, 85, 70, 50, 25)/100, t.drawWay()
		t.SetPortRate(t.culprit, port, mbit, way)
		return namedAlone(t.blamePort("slow-port", port, directions[way], fmt.Sprintf("at %d Mbit/s", mbit)))
	}}.run(b)
}

func lossyPort(percent float64) func(*railTrial) func(*output) bool {
	return func(t *railTrial) func(*output) bool {
		t.culprit = oneOf(t.lot, t.Hosts()...)
		port, way := t.lot.IntN(t.spec.Rails), t.drawWay()
		t.DropOnPort(t.culprit, port, percent, way)
		return named(t.blamePort("lossy-port", port, directions[way], fmt.Sprintf("loses %g%%", percent)))
	}
}

// BenchmarkScorecardLoss has one port that loses 0.5% of its packets.
func BenchmarkScorecardLoss(b *testing.B) {
	railRow{trials: 10, draw: drawRails, prepare: lossyPort(0.5)}.run(b)
}

// BenchmarkScorecardFaintLoss counts how often a tenth of that is named. It has no target but to list no healthy host.
func BenchmarkScorecardFaintLoss(b *testing.B) {
	railRow{trials: 10, misses: 10, draw: drawRails, prepare: lossyPort(0.05)}.run(b)
}

// BenchmarkScorecardCables has one cable to a spine at 50% or less, or losing 1%. With two racks either could be its rack.
func BenchmarkScorecardCables(b *testing.B) {
	draw := func(lot *rand.Rand) testcluster.Spec {
		spec := drawRacks(lot, 3, 2)
		spec.Spines = between(lot, 2, 4)
		return spec
	}
	railRow{trials: 20, misses: 2, draw: draw, prepare: func(t *railTrial) func(*output) bool {
		rack, spine, way := t.lot.IntN(len(t.spec.Racks)), t.lot.IntN(t.spec.Spines), t.drawWay()
		kind, how := "lossy-path", "loses 1%"
		if t.lot.IntN(2) == 0 {
			t.DropOnCable(rack, spine, 1, way)
		} else {
			mbit := railMbit * oneOf(t.lot, 50, 50, 40, 25) / 100
			kind, how = "slow-path", fmt.Sprintf("at %d Mbit/s", mbit)
			t.SetCableRate(rack, spine, mbit, way)
		}
		via := []string{testcluster.RackRouter(rack), testcluster.SpineRouter(spine)}
		t.fault = fmt.Sprintf("cable %v of %v %s %s", via, t.Racks()[rack], how, directions[way])
		return named(func(f portFinding) bool {
			return f.Kind == kind && sameSet(f.Hosts, t.Racks()[rack]) && sameSet(f.Via, via)
		})
	}}.run(b)
}

// BenchmarkScorecardWiring has one port in another rack's switch. A rack keeps two hosts or more, since
// the uplink of one host alone cannot be told from that host's own link.
func BenchmarkScorecardWiring(b *testing.B) {
	draw := func(lot *rand.Rand) testcluster.Spec {
		spec := drawRacks(lot, 2, 3)
		spec.Rails = between(lot, 3, 4)
		return spec
	}
	railRow{trials: 10, misses: 1, draw: draw, prepare: func(t *railTrial) func(*output) bool {
		order := t.lot.Perm(len(t.spec.Racks))
		t.culprit = oneOf(t.lot, t.Racks()[order[0]]...)
		t.Replug(t.culprit, order[1])
		return named(t.blamePort("miswired-port", t.spec.Rails-1, "", fmt.Sprint("is with ", t.Racks()[order[1]])))
	}}.run(b)
}

// BenchmarkScorecardRails has healthy rails and spines: no problem, each port within 5%, and each uplink within 20%.
func BenchmarkScorecardRails(b *testing.B) {
	draw := func(lot *rand.Rand) testcluster.Spec {
		spec := drawRacks(lot, 2, 2)
		spec.Rails, spec.Spines = between(lot, 2, 4), between(lot, 2, 4)
		return spec
	}
	var worstPort, worstUplink float64
	railRow{trials: 20, draw: draw, prepare: func(t *railTrial) func(*output) bool {
		t.fault = "healthy"
		return func(out *output) bool {
			view := out.ports()
			port, uplink := t.worstPortError(view), t.worstUplinkError(view)
			worstPort, worstUplink = max(worstPort, port), max(worstUplink, uplink)
			return len(view.problems()) == 0 && port <= portTolerance && uplink <= uplinkTolerance
		}
	}}.run(b)
	b.ReportMetric(100*worstPort, "worst-port-error-%")
	b.ReportMetric(100*worstUplink, "worst-uplink-error-%")
}

const portTolerance, uplinkTolerance = 0.05, 0.2

// rateError is the share by which a rate misses that of a link. It is 1 for a rate that is absent.
func (t *railTrial) rateError(what string, rate float64, mbit int, tolerance float64) float64 {
	truth := testcluster.PayloadBytesPerSecond(mbit)
	share := math.Abs(rate/truth - 1)
	if share > tolerance {
		t.tb.Logf("%s reads %.2f MB/s, want %.2f", what, rate/1e6, truth/1e6)
	}
	return share
}

func (t *railTrial) worstPortError(view portsView) (worst float64) {
	for _, host := range t.Hosts() {
		for rail := range t.spec.Rails {
			port, _ := view.port(host, testcluster.PortName(rail))
			name := host + "/" + testcluster.PortName(rail)
			worst = max(worst, t.rateError(name+" out", port.Out, railMbit, portTolerance), t.rateError(name+" in", port.In, railMbit, portTolerance))
		}
	}
	return worst
}

// worstUplinkError leaves out an uplink that the hosts on either side of it are too few to fill.
func (t *railTrial) worstUplinkError(view portsView) (worst float64) {
	for number := range t.spec.Rails {
		cables, device := 1, testcluster.PortName(number)
		if number == 0 {
			cables = t.spec.Spines
		}
		_, rail := view.port(t.Hosts()[0], device)
		for _, rack := range t.Racks() {
			if min(len(rack), len(t.Hosts())-len(rack)) < cables {
				continue
			}
			var rate float64
			for _, group := range rail.Groups {
				if sameSet(group.Hosts, rack) && group.UplinkBytesPerSecond != nil {
					rate = *group.UplinkBytesPerSecond
				}
			}
			worst = max(worst, t.rateError(fmt.Sprint("the uplink of ", rack, " on ", device), rate, cables*railMbit, uplinkTolerance))
		}
	}
	return worst
}
