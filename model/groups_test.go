package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"ape/internal/testing/fabric"
	"ape/internal/testing/need"
	"ape/internal/testing/property"
	"ape/model/internal/series"
	"ape/model/internal/topology"
	"ape/profile"
)

// canonical sorts groups and their hosts, so that two partitions can be compared.
func canonical(groups [][]string) [][]string {
	sorted := make([][]string, len(groups))
	for i, hosts := range groups {
		sorted[i] = slices.Sorted(slices.Values(hosts))
	}
	slices.SortFunc(sorted, slices.Compare)
	return sorted
}

// levelsOf returns a model's levels, lowest first, with the hosts under their original names if they were renamed.
func levelsOf(m *Model, original map[string]string) (levels [][][]string) {
	for _, level := range append([][]Group{m.Groups}, m.Levels...) {
		groups := make([][]string, len(level))
		for i, group := range level {
			for _, host := range group.Hosts {
				if name, ok := original[host]; ok {
					host = name
				}
				groups[i] = append(groups[i], host)
			}
		}
		levels = append(levels, canonical(groups))
	}
	return levels
}

// shuffled gives the hosts new names, and puts them and the timings in a new order.
func shuffled(run *profile.Run, seed uint64) (_ *profile.Run, original map[string]string) {
	random := rand.New(rand.NewPCG(seed, 1))
	renamed, original := map[string]string{}, map[string]string{}
	out := &profile.Run{Timings: slices.Clone(run.Timings)}
	numbers := random.Perm(len(run.Header.Hosts))
	for i, at := range random.Perm(len(numbers)) {
		old, name := run.Header.Hosts[at].Name, fmt.Sprintf("x%d", numbers[i])
		renamed[old], original[name] = name, old
		out.Header.Hosts = append(out.Header.Hosts, profile.Host{Name: name})
	}
	for i := range out.Timings {
		t := &out.Timings[i]
		t.From, t.To = renamed[t.From], renamed[t.To]
	}
	random.Shuffle(len(out.Timings), func(i, j int) { out.Timings[i], out.Timings[j] = out.Timings[j], out.Timings[i] })
	return out, original
}

// mapped times each host's latency to so many others, and runs so many rounds of the survey.
func mapped(config fabric.Config, peers, rounds int) *fabric.Fabric {
	f := fabric.New(config)
	n, random := len(f.Hosts), rand.New(rand.NewPCG(config.Seed, 2))
	for _, shift := range random.Perm(n / 2)[:min(peers, n/2)] {
		pairs := make([]fabric.Pair, n)
		for i := range pairs {
			pairs[i] = fabric.Pair{From: i, To: (i + 1 + shift) % n}
		}
		if 2*(1+shift) == n {
			pairs = pairs[:n/2]
		}
		f.Latency(pairs...)
	}
	f.Survey(min(rounds, n-1))
	return f
}

const everyPair = 1 << 30

// layout is a fabric whose wiring must be found from all pairs.
type layout struct {
	name   string
	config fabric.Config
}

func layouts() []layout {
	racks := func(sizes ...int) fabric.Config { return fabric.Shaped(0, 50e6, sizes...) }
	with := func(c fabric.Config, change func(*fabric.Config)) fabric.Config {
		change(&c)
		return c
	}
	unfair := func(c *fabric.Config) { c.Unfairness, c.LoadNoise = 0.4, 0.08 }
	leaves := fabric.InfiniBand(0, 4, 8)
	return []layout{
		{"4,4", racks(4, 4)}, {"3,4,5", racks(3, 4, 5)}, {"4,4,4,4", racks(4, 4, 4, 4)},
		{"6,5,5", with(racks(6, 5, 5), func(c *fabric.Config) { c.Uplink *= 2 })},
		{"8x8", racks(8, 8, 8, 8, 8, 8, 8, 8)},
		{"4,4 on few cores", with(racks(4, 4), func(c *fabric.Config) { c.Cores = 6 * c.Link })},
		{"4,4 unfair", with(racks(4, 4), unfair)}, {"3,4,5 unfair", with(racks(3, 4, 5), unfair)},
		{"6,5,5 unfair", with(with(racks(6, 5, 5), unfair), func(c *fabric.Config) { c.Uplink *= 2 })},
		{"4x8 unfair", with(racks(8, 8, 8, 8), unfair)},
		{"rack of 8 unfair", with(with(racks(8), unfair), func(c *fabric.Config) { c.Cores = 6 * c.Link })},
		{"rack of 4", racks(4)}, {"rack of 6", racks(6)}, {"rack of 8", racks(8)}, {"rack of 16", racks(16)},
		{"rack of 8 on few cores", with(racks(8), func(c *fabric.Config) { c.Cores = 5 * c.Link })},
		{"rack of 16 on few cores", with(racks(16), func(c *fabric.Config) { c.Cores = 8 * c.Link })},
		{"racks in pods", with(racks(4, 4, 4, 4, 4, 4), func(c *fabric.Config) { c.LeavesPerPod, c.PodUplink = 3, c.Link })},
		{"one leaf", fabric.InfiniBand(0, 1, 24)},
		{"non-blocking", leaves},
		{"a leaf of one", with(leaves, func(c *fabric.Config) { c.Leaves = []int{8, 5, 1, 2} })},
		{"a leaf of most", with(leaves, func(c *fabric.Config) { c.Leaves = []int{14, 3} })},
		{"blocking", with(leaves, func(c *fabric.Config) { c.Uplink = 2 * c.Link })},
		{"pods", with(fabric.InfiniBand(0, 6, 8), func(c *fabric.Config) { c.LeavesPerPod, c.PodUplink = 3, 4*c.Link })},
	}
}

// slowings are the ways in which the first host is made slow.
var slowings = []fabric.SlowHost{{Out: 0.75}, {In: 0.75}, {Out: 0.5}, {In: 0.5}, {Out: 0.1}, {In: 0.1}, {Out: 0.5, In: 0.5}}

// check maps the layout, and says what is wrong with the groups. It also returns how far each uplink's capacity misses.
func (l layout) check(seed uint64, slow ...fabric.SlowHost) (misses []float64, err error) {
	l.config.Seed, l.config.SlowHosts = seed, slow
	f := mapped(l.config, everyPair, everyPair)
	f.Survey(max(0, 16-(len(f.Hosts)-1))) // as in a run, which takes 16 rounds at least
	m, want := Build(f.Run), [][][]string{canonical(f.Leaves())}
	if l.config.LeavesPerPod > 0 {
		want = append(want, canonical(f.Pods()))
	}
	if got := levelsOf(m, nil); !reflect.DeepEqual(got, want) {
		return nil, fmt.Errorf("%s, seed %d, slow hosts %v:\n got %v\nwant %v", l.name, seed, slow, got, want)
	}
	if len(m.Groups) == 1 && (m.GroupedBy != Unresolved || m.Groups[0].UplinkBytesPerSecond != nil) {
		return nil, fmt.Errorf("%s, seed %d: one group by %s, with the uplink %v", l.name, seed, m.GroupedBy, m.Groups[0].UplinkBytesPerSecond)
	}
	for i, level := range append([][]Group{m.Groups}, m.Levels...) {
		for _, g := range level {
			if capacity := []float64{l.config.Uplink, l.config.PodUplink}[i]; capacity > 0 && len(level) > 1 {
				misses = append(misses, miss(*g.UplinkBytesPerSecond, capacity))
			}
		}
	}
	return misses, nil
}

func TestGroupsAndUplinksAreFound(t *testing.T) {
	for i, l := range layouts() {
		for seed, slow := range [][]fabric.SlowHost{nil, {slowings[i%len(slowings)]}} {
			misses, err := l.check(uint64(seed), slow...)
			if err != nil {
				t.Error(err)
			} else if len(misses) > 0 && slices.Max(misses) > 0.15 {
				t.Errorf("%s, slow hosts %v: the uplinks miss by %.2f", l.name, slow, misses)
			}
		}
	}
}

// The seeds include racks that alternate in the survey's order, so that all flows of a round cross, or none.
func TestTwoRacksAreFoundWithAnySlowHost(t *testing.T) {
	for seed := range uint64(100) {
		for _, slow := range []fabric.SlowHost{{}, slowings[int(seed)%len(slowings)]} {
			if _, err := layouts()[0].check(seed, slow); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOversubscription(t *testing.T) {
	blocking := fabric.InfiniBand(1, 4, 8)
	blocking.Uplink = 2 * blocking.Link
	for _, config := range []fabric.Config{fabric.Shaped(1, 50e6, 4, 4), fabric.Shaped(1, 50e6, 3, 4, 5), blocking} {
		f := mapped(config, everyPair, everyPair)
		for _, streamed := range []bool{false, true} {
			for host := 0; host < len(f.Hosts) && streamed; host++ {
				f.Stream(fabric.Pair{From: host, To: (host + 1) % len(f.Hosts)})
			}
			for _, g := range Build(f.Run).Groups {
				want := float64(len(g.Hosts)) * config.Link / config.Uplink
				if g.Oversubscription == nil || g.UplinkAtLeast {
					t.Fatalf("%v: a full uplink has no capacity: %+v", config.Leaves, g)
				}
				if miss(*g.Oversubscription, want) > 0.15 {
					t.Errorf("%v, streamed %v: oversubscribed %.2f times, want %g", config.Leaves, streamed, *g.Oversubscription, want)
				}
			}
		}
	}
}

func TestAnUplinkNeverFilledHasOnlyALowerBound(t *testing.T) {
	config := fabric.InfiniBand(1, 4, 8)
	config.Spines = 1
	m := Build(mapped(config, everyPair, everyPair).Run)
	if m.GroupedBy != ByLatency {
		t.Fatalf("grouped by %s", m.GroupedBy)
	}
	for _, g := range m.Groups {
		if !g.UplinkAtLeast || g.Oversubscription != nil || *g.UplinkBytesPerSecond > 1.02*8*config.Link {
			t.Errorf("%+v", g)
		}
	}
	if g := Build(mapped(config, everyPair, 0).Run).Groups[0]; len(g.Hosts) != 8 || g.UplinkBytesPerSecond != nil {
		t.Errorf("without a survey: %+v", g)
	}
}

func TestASampleNeverMixesLeaves(t *testing.T) {
	config := fabric.InfiniBand(1, 16, 32)
	config.Uplink, config.SlowHosts = 8*config.Link, []fabric.SlowHost{{Out: 0.1}}
	groups := 1 << 30
	for _, peers := range []int{4, 16, 80} {
		f := mapped(config, peers, 8)
		m := Build(f.Run)
		leaf := func(host string) int { return f.Leaf(slices.Index(f.Hosts, host)) }
		for _, g := range m.Groups {
			if slices.ContainsFunc(g.Hosts, func(host string) bool { return leaf(host) != leaf(g.Hosts[0]) }) {
				t.Fatalf("%d peers: a group of %d hosts spans leaves", peers, len(g.Hosts))
			}
		}
		if len(m.Groups) >= groups {
			t.Errorf("%d peers leave %d groups, and fewer left %d", peers, len(m.Groups), groups)
		}
		groups = len(m.Groups)
	}
	if groups != len(config.Leaves) {
		t.Errorf("the largest sample leaves %d groups", groups)
	}
}

// BenchmarkGroups maps each layout with many seeds, healthy and with a slow host.
func BenchmarkGroups(b *testing.B) {
	for _, l := range layouts() {
		b.Run(l.name, func(b *testing.B) {
			const seeds = 21
			var wrong []error
			worst := 0.0
			for seed := range uint64(seeds) {
				misses, healthy := l.check(seed)
				_, slowed := l.check(seed, slowings[int(seed)%len(slowings)])
				wrong, worst = append(wrong, healthy, slowed), slices.Max(append(misses, worst))
			}
			wrong = slices.DeleteFunc(wrong, func(err error) bool { return err == nil })
			allowed := 0
			if l.config.LeavesPerPod > 0 && l.config.Hop == 0 {
				allowed = 2 * seeds / 20 // two levels from contention alone are a stated limit
			}
			if b.ReportMetric(float64(len(wrong)), "wrong-maps"); len(wrong) > allowed {
				b.Error(errors.Join(wrong...))
			}
			if b.ReportMetric(100*worst, "uplink-miss-%"); worst > 0.15 {
				b.Errorf("an uplink misses by %.0f%%, want at most 15%%", 100*worst)
			}
		})
	}
}

// BenchmarkGroupsScale compares the time per timing of two sizes of cluster.
func BenchmarkGroupsScale(b *testing.B) {
	for _, c := range []struct {
		name                  string
		leaves, peers, rounds int
	}{{"sample of 4096", 128, 128, 16}, {"all pairs of 1024", 32, everyPair, everyPair}} {
		b.Run(c.name, func(b *testing.B) {
			var seconds float64
			var each []float64
			for _, leaves := range []int{c.leaves / 4, c.leaves} {
				run := mapped(fabric.InfiniBand(1, leaves, 32), c.peers, c.rounds).Run
				set := series.Group(run)
				start := time.Now()
				topology.Find(set, false)
				seconds = time.Since(start).Seconds()
				each = append(each, seconds/float64(len(run.Timings)))
			}
			b.ReportMetric(seconds, "s")
			if b.ReportMetric(each[1]/each[0], "per-timing-vs-quarter"); each[1] > 3*each[0] {
				b.Errorf("each timing takes %.1fx as long as with a quarter of the hosts, want at most 3x", each[1]/each[0])
			}
		})
	}
}

func TestRealMatricesGetTheirGroups(t *testing.T) {
	for _, name := range []string{"bigben-nodes", "comet-flat", "epyc7r13-ccd", "kraken-nodes", "lonestar-nodes", "xeon6242-flat"} {
		path := filepath.Join(need.SharedData(t), "matrices", name)
		run, want := realMatrix(t, path)
		for seed := range uint64(5) {
			run, original := shuffled(run, seed)
			if got := levelsOf(Build(run), original); !reflect.DeepEqual(got[0], want) {
				t.Errorf("%s, seed %d:\n got %v\nwant %v", name, seed, got, want)
			}
		}
	}
}

func realMatrix(t *testing.T, path string) (*profile.Run, [][]string) {
	t.Helper()
	table, tableErr := os.ReadFile(path + ".csv")
	labels, labelsErr := os.ReadFile(path + ".groups")
	if err := errors.Join(tableErr, labelsErr); err != nil {
		t.Fatal(err)
	}
	run, place := &profile.Run{}, map[string]int{}
	var groups [][]string
	for line := range strings.Lines(string(labels)) {
		host, label, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, ok := place[label]; !ok {
			place[label], groups = len(groups), append(groups, nil)
		}
		groups[place[label]] = append(groups[place[label]], host)
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: host})
	}
	for _, line := range slices.Collect(strings.Lines(strings.ReplaceAll(string(table), ",", " ")))[1:] {
		row := profile.Timing{Pattern: profile.Transit}
		if _, err := fmt.Sscan(line, &row.From, &row.To, &row.Bytes, &row.Median); err != nil {
			t.Fatal(err)
		}
		run.Add(row)
	}
	return run, canonical(groups)
}

func TestGroupsDependOnNeitherNamesNorOrder(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		seed, sizes := rapid.Uint64().Draw(t, "seed"), rapid.SliceOfN(rapid.IntRange(2, 5), 1, 4).Draw(t, "racks")
		config := fabric.Shaped(seed, 50e6, sizes...)
		if rapid.Bool().Draw(t, "InfiniBand") {
			config = fabric.InfiniBand(seed, 0, 8)
			config.Leaves = sizes
		}
		config.SlowHosts = rapid.SliceOfN(rapid.SampledFrom(slowings), 0, 1).Draw(t, "slow")
		run := mapped(config, everyPair, everyPair).Run
		other, original := shuffled(run, seed)
		if got, want := levelsOf(Build(other), original), levelsOf(Build(run), nil); !reflect.DeepEqual(got, want) {
			t.Fatalf("shuffled: %v\nin order: %v", got, want)
		}
	})
}
