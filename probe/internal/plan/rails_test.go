package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

// railed is a simulated cluster whose hosts have a port on each of several rails.
type railed struct {
	// racks has the hosts of each leaf switch.
	racks  [][]string
	config fabric.Config
	run    profile.Run
	// longest is the simulated time of the slowest rail.
	longest time.Duration
}

// railFault is what sets one rail apart. Its hosts go by name.
type railFault struct {
	slow    string
	out, in float64
	// moved are plugged into the switch of the rack movedTo, and dead passes nothing.
	moved   []string
	dead    string
	movedTo int
	// share of the usual rate is what all of its ports give.
	share float64
	// uncounted is a port whose streams went through another.
	uncounted string
}

func newRailed(config fabric.Config) *railed {
	r := &railed{config: config, racks: fabric.New(config).Leaves()}
	for _, host := range slices.Sorted(slices.Values(slices.Concat(r.racks...))) {
		r.run.Header.Hosts = append(r.run.Header.Hosts, profile.Host{Name: host})
	}
	return r
}

// measure runs the planner on a fabric of its own. For the rail "" it times the hosts, as a library would that uses one port.
func (r *railed) measure(name string, fault railFault) {
	config, racks := r.config, make([][]string, len(r.racks))
	config.Seed, config.Leaves = config.Seed+uint64(1+len(r.run.Rails))*1e6, nil
	for i, rack := range r.racks {
		racks[i] = slices.DeleteFunc(slices.Clone(rack), func(host string) bool { return slices.Contains(fault.moved, host) || host == fault.dead })
		if i == fault.movedTo {
			racks[i] = append(racks[i], fault.moved...)
		}
		config.Leaves = append(config.Leaves, len(racks[i]))
	}
	if fault.share > 0 {
		config.Link, config.Uplink = config.Link*fault.share, config.Uplink*fault.share
	}
	wired, hostOf := fabric.New(config), map[string]string{}
	for i, simulated := range wired.Hosts {
		leaf := wired.Leaf(i)
		hostOf[simulated], racks[leaf] = racks[leaf][0], racks[leaf][1:]
		if hostOf[simulated] == fault.slow {
			config.SlowHosts = []fabric.SlowHost{{Host: i, Out: fault.out, In: fault.in}}
		}
	}
	s := simulate(config)
	s.onRail = name != ""
	s.run()
	r.longest = max(r.longest, s.Elapsed)
	carrier := func(host string) string {
		if host == fault.uncounted {
			return "other"
		}
		return name
	}
	for _, t := range s.Run.Timings {
		from, to, conditions := hostOf[t.From], hostOf[t.To], *t.Conditions
		conditions.FromPort, conditions.ToPort = carrier(from), carrier(to)
		if t.From, t.To, t.Conditions = from, to, &conditions; name == "" {
			r.run.Add(t)
			continue
		}
		t.From, t.To = from+"/"+name, to+"/"+name
		r.run.Add(profile.RailRecord{Rail: name, Records: profile.Records{t}})
	}
	if fault.dead != "" {
		r.run.Add(profile.RailRecord{Rail: name, Records: profile.Records{profile.Failure{Host: fault.dead + "/" + name, Cause: profile.CauseUnreachable, Error: "no route"}}})
	}
	if name != "" {
		rail := profile.Rail{Name: name}
		for _, h := range r.run.Header.Hosts {
			rail.Ports = append(rail.Ports, profile.Port{Host: h.Name, Device: name})
		}
		r.run.Add(rail)
	}
}

// build measures the hosts, which go by the first rail, and then the rails ib0, ib1 and so on.
func (r *railed) build(faults ...railFault) *model.Model {
	r.measure("", railFault{slow: faults[0].slow, out: faults[0].out, in: faults[0].in})
	for i, fault := range faults {
		r.measure(fmt.Sprint("ib", i), fault)
	}
	r.run.Add(profile.End{})
	return model.Build(&r.run)
}

// verdictOf is the outcome, each problem or suspect, and the hosts to drain.
func verdictOf(m *model.Model) string {
	parts := []string{string(m.Outcome)}
	for _, f := range problemsOf(m) {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprint(f.Kind, " ", strings.Join(f.Hosts, ","), " ", f.Device, " ", f.Direction)), " "))
	}
	return fmt.Sprint(strings.Join(parts, "; "), " ", m.Verdict().BadHosts)
}

func TestTheBadPortIsNamedAlone(t *testing.T) {
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 13))
		config := fabric.InfiniBand(seed, 1, 1)
		config.Leaves = []int{3 + random.IntN(3), 3 + random.IntN(3), 3 + random.IntN(3)}
		racks := newRailed(config).racks
		host := racks[0][random.IntN(len(racks[0]))]
		slow, healthy := railFault{slow: host, out: 0.7, in: 0.7}, railFault{}
		for want, faults := range map[string][]railFault{
			"pass []":                            {healthy, healthy, healthy},
			"fail; slow-port @ ib2 in [@]":       {healthy, healthy, {slow: host, in: 0.85}},
			"fail; slow-port @ ib0 out [@]":      {{slow: host, out: 0.5}, healthy},
			"fail; slow-host @ both [@]":         {slow, slow},
			"fail; failed-port @ ib1 both [@]":   {healthy, {dead: host}, healthy},
			"fail; miswired-port @ ib2 [@]":      {healthy, healthy, {moved: []string{host}, movedTo: 1}},
			"fail; slow-rail ib1 []":             {healthy, {share: 0.5}, healthy},
			"inconclusive; slow-rail ib1 []":     {healthy, {share: 0.8}},
			"inconclusive []":                    {healthy, {slow: host, out: 0.5, uncounted: host}},
			"pass [] with a management network":  {healthy, {share: 0.01, slow: host, out: 0.5}},
			"pass [] with two rails that differ": {healthy, {moved: []string{host}, movedTo: 1}},
		} {
			want, _, _ = strings.Cut(strings.ReplaceAll(want, "@", host), " with ")
			if m := newRailed(config).build(faults...); verdictOf(m) != want {
				t.Errorf("seed %d: got %q, want %q: %+v %q", seed, verdictOf(m), want, m.Findings, m.Missing)
			}
		}
	}
}

func TestAStorageRailWithOtherSwitchesIsNotMiswired(t *testing.T) {
	r := newRailed(fabric.InfiniBand(1, 2, 16))
	if got := verdictOf(r.build(railFault{}, railFault{}, railFault{moved: r.racks[1][:4]})); got != "pass []" {
		t.Errorf("got %q", got)
	}
}

func TestPortsPredictAlsoFromModelJSON(t *testing.T) {
	config := fabric.InfiniBand(1, 3, 4)
	built := newRailed(config).build(railFault{dead: "n0009"}, railFault{slow: "n0002", out: 0.5}, railFault{uncounted: "n0003"})
	text, err := json.Marshal(built)
	decoded := new(model.Model)
	if err = errors.Join(err, json.Unmarshal(text, decoded)); err != nil {
		t.Fatal(err)
	}
	const bytes = 256 << 20
	for _, m := range []*model.Model{built, decoded} {
		for ends, share := range map[[2]string]float64{{"n0002/ib1", "n0007/ib1"}: 0.5, {"n0007/ib1", "n0002/ib1"}: 1, {"n0002/ib0", "n0007/ib0"}: 1} {
			p, err := m.Predict(ends[0], ends[1], bytes)
			streamed, _, _ := m.StreamRate(ends[0], ends[1])
			if want := share * config.Link; err != nil || math.Abs(bytes/p.Seconds/want-1) > 0.05 || math.Abs(streamed/want-1) > 0.05 {
				t.Errorf("%v: predicted %+v, streams %g, %v; want %g bytes per second", ends, p, streamed, err, want)
			}
		}
		for ends, want := range map[[2]string]string{
			{"n0001/ib0", "n0002/ib1"}: "not two ports of one rail", {"n0001/ib0", "n0002"}: "not two ports of one rail",
			{"n0001/ib0", "n0009/ib0"}: "port n0009/ib0 failed: no route", {"n0001/ib2", "n0003/ib2"}: "not measured",
			{"n0001/ib7", "n0002/ib0"}: "n0001/ib0, n0001/ib1, n0001/ib2",
		} {
			if _, err := m.Predict(ends[0], ends[1], bytes); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v: got %v, want %q", ends, err, want)
			}
		}
	}
}

// BenchmarkScaleWithRails has 1,024 hosts of 8 ports, on rails of three levels. The hosts are timed first, and then all rails at once.
func BenchmarkScaleWithRails(b *testing.B) {
	const mostSeconds = 120
	config := fabric.InfiniBand(1, 32, 32)
	config.LeavesPerPod = 8
	faults := make([]railFault, 8)
	faults[5] = railFault{slow: "n0700", in: 0.75}
	r := newRailed(config)
	if got, want := verdictOf(r.build(faults...)), "fail; slow-port n0700 ib5 in [n0700]"; got != want {
		b.Errorf("got %.1000s, want %s", got, want)
	}
	seconds := 2 * r.longest.Seconds()
	if b.ReportMetric(seconds, "simulated-s"); seconds > mostSeconds {
		b.Errorf("it took %.0f simulated seconds, want at most %d", seconds, mostSeconds)
	}
}

func TestALibraryThatUsesFewerPortsOnSomeLinksDrainsNobody(t *testing.T) {
	r := newRailed(fabric.InfiniBand(1, 2, 4))
	r.build(railFault{}, railFault{})
	for i := range r.run.Timings {
		if timing := &r.run.Timings[i]; timing.From == "n0003" || timing.To == "n0003" {
			timing.Conditions.FromPort, timing.Stats = "ib0", profile.Stats{Median: 2 * timing.Median}
		} else {
			timing.Conditions.FromPort = "ib0,ib1"
		}
	}
	r.run.Timings = slices.DeleteFunc(r.run.Timings, func(timing profile.Timing) bool {
		return timing.Pattern == profile.Transit && timing.Bytes <= LatencyBytes
	})
	m := model.Build(&r.run)
	if verdictOf(m) != "pass []" || !slices.ContainsFunc(m.Findings, func(f model.Finding) bool { return f.Kind == model.UnevenPorts }) {
		t.Errorf("got %q: %+v %q", verdictOf(m), m.Findings, m.Missing)
	}
}

func TestWorkThatLeavesAFaultOpenDoesNotPass(t *testing.T) {
	r := newRailed(fabric.InfiniBand(1, 1, 4))
	r.run.Add(profile.Notice{Message: "Counting lost packets: the time limit left out 2 of 4 rounds.", LeavesOpen: true})
	if m := r.build(railFault{}, railFault{}); m.Outcome != model.Inconclusive || len(m.Missing) != 1 || !strings.Contains(m.Missing[0], "2 of 4 rounds") {
		t.Errorf("got %s: %q", m.Outcome, m.Missing)
	}
}
