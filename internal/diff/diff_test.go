package diff

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
)

func sideOf(run *profile.Run) Side {
	run.Add(profile.End{})
	return Side{run, model.Build(run)}
}

// swept has every pair of 3 leaves of 4. Wiring follows the seed, so the noise is drawn anew by wasting some.
func swept(draws int, change func(*fabric.Config)) Side {
	config := fabric.InfiniBand(1, 3, 4)
	config.Noise = 0.015
	change(&config)
	f := fabric.New(config)
	f.Survey(draws)
	f.Run.Timings = nil
	for from := range f.Hosts {
		for to := range f.Hosts {
			if from != to {
				f.Sweep(0, fabric.Pair{From: from, To: to})
			}
		}
	}
	return sideOf(f.Run)
}

func unchanged(*fabric.Config) {}

func brief(d Difference) string {
	var all []string
	for _, c := range d.Changes {
		all = append(all, strings.TrimSpace(fmt.Sprintln(c.Kind, c.Hosts, string(c.Direction)+c.Device)))
	}
	return strings.Join(all, "; ")
}

func TestTheSmallestPartIsBlamed(t *testing.T) {
	before := swept(0, unchanged)
	for want, change := range map[string]func(*fabric.Config){
		"":                                      unchanged,
		"slower [n0003] out":                    func(c *fabric.Config) { c.SlowHosts = []fabric.SlowHost{{Host: 2, Out: 0.75}} },
		"slower [n0005] out; slower [n0005] in": func(c *fabric.Config) { c.SlowHosts = []fabric.SlowHost{{Host: 4, In: 0.75, Out: 0.5}} },
		"slower [n0001] in; slower [n0009] out": func(c *fabric.Config) { c.SlowHosts = []fabric.SlowHost{{Host: 0, In: 0.7}, {Host: 8, Out: 0.7}} },
		"slower [n0002 n0007] out":              func(c *fabric.Config) { c.SlowPairs, c.SlowPairShare = []fabric.Pair{{From: 1, To: 6}}, 0.6 },
		"slower []":                             func(c *fabric.Config) { c.Link /= 2 },
		"faster []":                             func(c *fabric.Config) { c.Latency /= 2 },
	} {
		for draws := 1; draws <= 10; draws++ {
			d := Compare(before, swept(draws, change))
			if got := brief(d); got != want || (d.Regressions() > 0) != strings.HasPrefix(want, "slower") || len(d.Warnings) > 0 {
				t.Fatalf("got %q, want %q: %+v", got, want, d)
			}
		}
	}
}

// racks has hosts a, b, ... whose links carry 100 within a rack and 50 between two, or their limit if that is less.
func racks(count, size int, limit func(from, to string) float64) Side {
	run := new(profile.Run)
	for i := range count * size {
		for k := range count * size {
			from, to, rate := string(rune('a'+i)), string(rune('a'+k)), 100.0
			if i/size != k/size {
				rate = 50
			}
			if i != k {
				run.Add(profile.Timing{Pattern: profile.Stream, From: from, To: to, Bytes: 1 << 20, Stats: profile.Stats{Median: 1 / min(rate, limit(from, to))}})
			}
		}
	}
	return sideOf(run)
}

func TestBlameOnSmallClusters(t *testing.T) {
	for _, c := range []struct {
		count, size int
		// slow has the links that are held to rate, where * is any host.
		slow string
		rate float64
		want string
	}{
		{1, 3, "b* *b", 75, "slower [b] out; slower [b] in"},
		{1, 3, "b* c*", 75, "slower [b] out; slower [c] out"},
		{1, 4, "b* *b", 75, "slower [b] out; slower [b] in"},
		{1, 6, "a* *a b* *b c* *c", 75, "slower [a] out; slower [a] in; slower [b] out; slower [b] in; slower [c] out; slower [c] in"},
		{1, 3, "a* b* c*", 75, "slower []"},
		{2, 2, "ba", 60, "slower [b a] out"},
		{2, 2, "b*", 30, "slower [b] out"},
		{2, 3, "b* c*", 75, "slower [b] out; slower [c] out"},
	} {
		after := racks(c.count, c.size, func(from, to string) float64 {
			if slices.ContainsFunc([]string{from + to, from + "*", "*" + to}, func(link string) bool { return strings.Contains(c.slow, link) }) {
				return c.rate
			}
			return 100
		})
		if got := brief(Compare(racks(c.count, c.size, func(_, _ string) float64 { return 100 }), after)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// Two runs sample different pairs, so a host may have just one link that both of them timed.
func TestAHostWithOneLinkInCommonIsBlamed(t *testing.T) {
	healthy := edited(swept(0, unchanged), func(r *profile.Run) {
		r.Timings = slices.DeleteFunc(r.Timings, func(t profile.Timing) bool { return t.To == "n0002" && t.From != "n0006" })
	})
	slowHost := swept(1, func(c *fabric.Config) { c.SlowHosts = []fabric.SlowHost{{Host: 1, In: 0.75}} })
	slowLink := swept(1, func(c *fabric.Config) { c.SlowPairs, c.SlowPairShare = []fabric.Pair{{From: 5, To: 1}}, 0.75 })
	for want, d := range map[string]Difference{
		"slower [n0002] in":        Compare(healthy, slowHost),
		"faster [n0002] in":        Compare(slowHost, healthy),
		"slower [n0006 n0002] out": Compare(healthy, slowLink),
	} {
		if got := brief(d); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUplinksAreBlamedOnce(t *testing.T) {
	// A real run repeats a stream that is far above most, as those within these racks are.
	repeat := func(r *profile.Run) { r.Timings = slices.Repeat(r.Timings, 2) }
	for slowRack, want := range map[string]string{"ab": "across the uplink of a and b, on 16 of 16", "abcd": "between the groups, on 24 of 24"} {
		rackOf := func(host string) byte { return (host[0] - 'a') / 2 }
		after := racks(3, 2, func(from, to string) float64 {
			if rackOf(from) != rackOf(to) && strings.ContainsAny(from+to, slowRack) {
				return 25
			}
			return 100
		})
		before := edited(racks(3, 2, func(_, _ string) float64 { return 100 }), repeat)
		after = edited(after, repeat)
		after.Model.Groups = []model.Group{{Hosts: []string{"a", "b"}}, {Hosts: []string{"c", "d"}}, {Hosts: []string{"e", "f"}}}
		if d := Compare(before, after); len(d.Changes) != 1 || !strings.Contains(d.Changes[0].Message, want) {
			t.Errorf("got %+v, want %q", d.Changes, want)
		}
	}
}

func TestHostsThatCameWentAndFailed(t *testing.T) {
	run := func(transport profile.Transport, kernel string, hosts ...string) *profile.Run {
		r := new(profile.Run)
		for _, name := range hosts {
			r.Add(profile.Inventory{Host: name, Kernel: kernel})
			r.Add(profile.Timing{Pattern: profile.Transit, From: name, To: name, Bytes: 8, Stats: profile.Stats{Median: 1e-6}, Conditions: &profile.Conditions{Transport: transport}})
		}
		return r
	}
	after := run(profile.TCP, "6.2", "a", "b", "new")
	after.Add(profile.Failure{Host: "c", Cause: profile.CauseLogin})
	d := Compare(sideOf(run(profile.MPI, "6.1", "a", "b", "c", "old")), sideOf(after))
	if got := brief(d); got != "failed [c]; came [new]; went [old]; inventory [a b]" || d.Regressions() != 1 {
		t.Errorf("got %s", got)
	}
	if !slices.Equal(d.Warnings, []string{"The runs differ in transport: mpi, then tcp."}) || d.Changes[3].Message != "On a and b, kernel is 6.2, was 6.1." {
		t.Errorf("%+v", d)
	}
}

func TestGPUsAreMatchedByUUID(t *testing.T) {
	run := func(uuids string, rates ...float64) Side {
		r := &profile.Run{Header: profile.Header{Hosts: []profile.Host{{Name: "a"}}}}
		for i, rate := range rates {
			g := profile.GPU{Host: "a", Index: i, UUID: uuids[i : i+1]}
			r.Add(g)
			r.Add(profile.Timing{Pattern: profile.Stream, From: "a", To: g.Endpoint(), Bytes: 1 << 26, Stats: profile.Stats{Median: (1 << 26) / rate}})
		}
		return sideOf(r)
	}
	before := run("XY", 10e9, 20e9)
	for want, after := range map[string]Side{
		"inventory [a] gpu0; inventory [a] gpu1": run("YX", 20e9, 10e9),
		"slower [a] gpu1":                        run("XY", 10e9, 10e9),
		"failed [a] gpu0; inventory [a] gpu0":    run("Y", 20e9),
		"came [a] gpu1; went [a] gpu1":           run("XZ", 10e9, 10e9),
	} {
		if got := brief(Compare(before, after)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLinksBetweenGPUsAreCompared(t *testing.T) {
	run := func(uuids string, there, back float64) Side {
		r := &profile.Run{Header: profile.Header{Hosts: []profile.Host{{Name: "a"}}}}
		for i, seconds := range []float64{there, back} {
			r.Add(profile.GPU{Host: "a", Index: i, UUID: uuids[i : i+1]})
			r.Add(profile.Timing{Pattern: profile.Stream, From: fmt.Sprint("a/gpu", i), To: fmt.Sprint("a/gpu", 1-i), Bytes: 1 << 26, Stats: profile.Stats{Median: seconds}})
		}
		return sideOf(r)
	}
	for want, after := range map[string]Side{"slower [a]": run("XY", 2, 2), "inventory [a] gpu0; inventory [a] gpu1": run("YX", 2, 1)} {
		if got := brief(Compare(run("XY", 1, 2), after)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAllreducesAreComparedLikeWithLike(t *testing.T) {
	run := func(small float64) Side {
		r := new(profile.Run)
		for i, library := range []string{"NCCL", ""} {
			for bytes, seconds := range map[int64]float64{8: small, 1 << 20: float64(1 + 9*i)} {
				r.Add(profile.Collective{Operation: profile.Allreduce, Ranks: 8, Bytes: bytes, Stats: profile.Stats{Median: seconds}, Conditions: &profile.Conditions{Library: library}})
			}
		}
		return sideOf(r)
	}
	for want, after := range map[string]Side{"": run(1e-5), "slower []; slower []": run(1e-4)} {
		if got := brief(Compare(run(1e-5), after)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// edited is a side whose run was changed after it was measured.
func edited(s Side, edit func(*profile.Run)) Side {
	edit(s.Run)
	return Side{s.Run, model.Build(s.Run)}
}

func TestAnotherJobIsNoChange(t *testing.T) {
	idle := edited(swept(0, unchanged), func(r *profile.Run) { r.Add(profile.GPU{Host: "n0003", UUID: "X"}) })
	slowed := func(c *fabric.Config) { c.SlowHosts = []fabric.SlowHost{{Host: 2, Out: 0.5}, {Host: 6, In: 0.5}} }
	busy := edited(swept(1, slowed), func(r *profile.Run) { r.Add(profile.Busy{Host: "n0003"}) })
	disturbed := edited(swept(1, slowed), func(r *profile.Run) {
		r.Add(profile.GPU{Host: "n0003", UUID: "X"})
		for i, timing := range r.Timings {
			if timing.From == "n0003" {
				r.Timings[i].Disturbed = profile.OtherTraffic
			}
		}
	})
	if there, back := brief(Compare(idle, disturbed)), brief(Compare(disturbed, idle)); there != "slower [n0007] in" || back != "faster [n0007] in" {
		t.Errorf("got %q, and the other way %q", there, back)
	}
	// A busy host's traffic may be what slows n0007, on an uplink that they share.
	if got := brief(Compare(idle, busy)) + brief(Compare(busy, idle)); got != "" {
		t.Errorf("with a busy host: %q", got)
	}
	if got := Compare(idle, busy).Warnings; len(got) != 1 || !strings.Contains(got[0], "not compared: n0003") {
		t.Errorf("the warnings are %q", got)
	}
}

func TestAStreamThatReadTooFastIsNoRegressionLater(t *testing.T) {
	for hosts := 2; hosts <= 6; hosts++ {
		for _, retested := range []bool{false, true} {
			even := func() Side { return racks(1, hosts, func(_, _ string) float64 { return 12 }) }
			misread := edited(even(), func(r *profile.Run) {
				if retested {
					r.Add(r.Timings[0])
				}
				r.Timings[0].Median = 1.0 / 22
			})
			if got := brief(Compare(misread, even())) + brief(Compare(even(), misread)); got != "" {
				t.Errorf("%d hosts, retested %v: %s", hosts, retested, got)
			}
		}
	}
}

func TestADisturbedFigureIsALowerBound(t *testing.T) {
	noisy := edited(swept(0, unchanged), func(r *profile.Run) {
		for i := range r.Timings {
			r.Timings[i].Disturbed = profile.LostCore
		}
	})
	slow := swept(1, func(c *fabric.Config) { c.SlowHosts = []fabric.SlowHost{{Host: 2, Out: 0.5}} })
	if d := Compare(noisy, slow); brief(d) != "slower [n0003] out" || d.Compared < 12*11 {
		t.Errorf("got %+v", d)
	}
}

func TestANewlyLossyPortIsARegression(t *testing.T) {
	measure := func(loss float64) Side {
		config := fabric.InfiniBand(1, 1, 4)
		config.LossyHosts = []fabric.LossyHost{{Host: 1, In: loss}}
		f := fabric.New(config)
		for i := range 4 * 3 * 2 {
			pair := fabric.Pair{From: i % 4, To: (i + 1 + i/4%3) % 4}
			f.Sweep(0, pair)
			f.Flows(0, fabric.Flow{Pair: pair, Pattern: profile.Paced, Packets: 3000, Retest: i >= 4})
		}
		return sideOf(f.Run)
	}
	if d := Compare(measure(0), measure(0.01)); brief(d) != "failed [n0002] ineth0" || d.Regressions() != 1 {
		t.Errorf("got %+v", d)
	}
	if d := Compare(measure(0.01), measure(0.01)); len(d.Changes) > 0 {
		t.Errorf("a known loss gave %+v", d)
	}
}
