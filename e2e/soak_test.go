package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ape/internal/testing/fakecuda"
	"ape/internal/testing/property"
	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

// startSoak returns a run whose stored records are enough. It measures little else.
func (s *site) startSoak(length string, enough func(*profile.Run) bool, flags ...string) (p *process, run *profile.Run) {
	s.tb.Helper()
	p = s.start("ape", append([]string{"run", "-f", "hosts.txt", "-o", "out", "--soak", length}, flags...)...)
	for deadline := time.Now().Add(commandTimeout); p.running() && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if run, err := profile.Load(s.path("out")); err == nil && enough(run) {
			return p, run
		}
	}
	p.ctrlC()
	s.tb.Fatalf("the soak did not come far enough:\n%s", p.wait().stderr)
	return nil, nil
}

func TestAnInterruptedSoakKeepsItsLoadsAndItsFailures(t *testing.T) {
	t.Parallel()
	s := newSite(t, hosts(2))
	s.equip("n01", fakecuda.Config{CuBLAS: true, Devices: []fakecuda.Device{{BF16FLOPS: 1e9}, {Fault: fakecuda.WrongMemory}}})
	p, _ := s.startSoak("30s", func(run *profile.Run) bool {
		loads := map[string]bool{}
		for _, record := range run.Soak {
			for _, rate := range record.Rates {
				loads[fmt.Sprint(record.Host, rate.Device, rate.Load)] = true
			}
		}
		return len(loads) >= 8 // each host receives, and two CPUs and one GPU have two loads
	}, "--transport", "tcp", "--probes", "collectives,compute", "--matmul-sizes", "10")
	p.ctrlC()
	p.wait().exits(exitFailed).warns("interrupted")
	s.wantNothingLeft()

	m := s.load("out").model
	var parts []string
	for _, part := range m.Soak.Parts {
		parts = append(parts, strings.TrimSuffix(part.Host+"/"+part.Device, "/"))
		if len(part.Loads) != 2 || (part.Device == "gpu0") && len(part.Celsius) == 0 {
			t.Errorf("%+v lacks a load or its temperature", part)
		}
	}
	if want := []string{"n01", "n01/cpu", "n01/gpu0", "n02", "n02/cpu"}; !slices.Equal(parts, want) || m.Complete {
		t.Errorf("the soak has %v, want %v in an incomplete run", parts, want)
	}
	if !slices.ContainsFunc(m.Findings, func(f model.Finding) bool {
		return f.Kind == model.WrongBytes && f.Device == "gpu1" && strings.Contains(f.Message, "the soak")
	}) {
		t.Errorf("n01/gpu1 is not named: %+v", m.Findings)
	}
}

// BenchmarkScorecardSoak slows one host's link half-way through every other soak.
func BenchmarkScorecardSoak(b *testing.B) {
	const length, mbit = 30 * time.Second, 100
	seed := property.Seed(b)
	for trial := range trialCount(b, 8) {
		lot := rand.New(rand.NewPCG(seed, uint64(trial)))
		spec, transport := hosts(between(lot, 3, 6)), oneOf(lot, "mpi", "tcp")
		spec.LinkMbit = mbit
		way := oneOf(lot, model.Out, model.In, model.Both)
		b.Run(fmt.Sprint(trial), func(b *testing.B) {
			s := newSite(b, spec)
			p, run := s.startSoak(length.String(), func(run *profile.Run) bool { return len(run.Soak) > 0 }, "--transport", transport, "--probes", "network", "--sizes", "8,1MiB")
			var bad []string
			if time.Sleep(time.Until(run.Soak[0].Began.Add(length / 2))); trial%2 == 0 {
				bad = []string{oneOf(lot, s.Hosts()...)}
				s.SetRate(bad[0], between(lot, mbit/10, mbit*7/10),
					map[model.Direction]testcluster.Direction{model.Out: testcluster.Out, model.In: testcluster.In, model.Both: testcluster.Both}[way])
			}
			slowedAt := time.Since(run.Soak[0].Began).Seconds()
			p.wait().exits(exitDone)
			m := s.load("out").model
			named := slices.ContainsFunc(m.Findings, func(f model.Finding) bool { return f.Kind == model.Sagging && f.Direction == way })
			if v := m.Verdict(); !slices.Equal(v.BadHosts, bad) || named != (bad != nil) || bad == nil && v.Outcome == model.Fail {
				s.keepMisjudged(fmt.Sprint("soak-", trial))
				b.Errorf("over %s, slowed %v %s: %+v", transport, bad, way, v)
			}
			miss := 0.0
			for _, part := range m.Soak.Parts {
				for _, load := range part.Loads {
					if load.Sag != nil {
						miss = max(miss, math.Abs(load.Sag.From-slowedAt))
					}
				}
			}
			if b.ReportMetric(miss, "s-off-the-moment"); miss > 3*m.Soak.IntervalSeconds {
				b.Errorf("the moment is off by %.1f s", miss)
			}
			b.ReportMetric(float64(oneIf(m.Outcome == model.Inconclusive)), "inconclusive")
		})
	}
}

// BenchmarkScorecardSoakedGPUs has one GPU of three fail in the middle of a soak. It is no test, since it needs time and a fair pace.
func BenchmarkScorecardSoakedGPUs(b *testing.B) {
	const onset = 14 * time.Second
	healthy := fakecuda.Device{BF16FLOPS: 5e8, MemoryRate: 2e8}
	for name, c := range map[string]struct {
		fault    fakecuda.Fault
		slowdown float64
		kind     model.Kind
	}{
		"sags": {slowdown: 0.4, kind: model.Sagging}, "hangs": {fault: fakecuda.Hang, kind: model.FailedDevice},
		"errs": {fault: fakecuda.WrongBF16, kind: model.WrongBytes},
	} {
		b.Run(name, func(b *testing.B) {
			s, bad := newSite(b, hosts(1)), healthy
			bad.Fault, bad.Slowdown, bad.Onset = c.fault, c.slowdown, onset
			s.equip("n01", fakecuda.Config{CuBLAS: true, Devices: []fakecuda.Device{healthy, bad, healthy}})
			s.ape("run", "n01", "-o", "out", "--soak", "40s", "--probes", "network", "--sizes", "8", "--transport", "tcp", "--timeout", "4s")
			s.wantNothingLeft()
			m := s.load("out").model
			problems := slices.DeleteFunc(m.Findings, func(f model.Finding) bool { return f.Severity != model.Problem })
			if len(problems) != 1 || problems[0].Kind != c.kind || problems[0].Device != "gpu1" || !strings.Contains(problems[0].Message, "into the soak") {
				b.Fatalf("%+v", problems)
			}
			b.Log(problems[0].Message, m.Missing)
			for _, part := range m.Soak.Parts {
				rates := part.Loads[0].Rates
				if wentOn := slices.ContainsFunc(rates[len(rates)*3/4:], func(rate *float64) bool { return rate != nil }); wentOn != (part.FailedAt == nil) {
					b.Errorf("%s failed at %v, and went on: %v", part.Device, part.FailedAt, wentOn)
				}
			}
		})
	}
}
