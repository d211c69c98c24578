//go:build linux

package triad

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/testing/need"
	"ape/profile"
)

type recorder struct{ profile.Run }

func (r *recorder) Record(record profile.Record) { r.Add(record) }
func (*recorder) Expect(time.Duration)           {}

func measured(tb testing.TB, node Node) profile.Timing {
	var r recorder
	must(tb, Measure(node, profile.Timing{From: "n01/numa0"}, &r))
	return r.Timings[0]
}

func TestAThreadThatSharesItsCoreMarksTheTiming(t *testing.T) {
	node := ownNode(t)
	node.CacheBytes, node.CPUs, node.Others = 1<<20, []int{node.CPUs[0], node.CPUs[0]}, nil
	if timing := measured(t, node); timing.Disturbed != profile.LostCore || timing.Pattern != profile.MemoryPass || timing.Count < minSamples {
		t.Errorf("%+v", timing)
	}
}

// BenchmarkTriad alternates ape's timing with a C loop on the same CPUs and as many values, and wants the median ratio within 10%.
func BenchmarkTriad(b *testing.B) {
	const launches, samples = 11, 7
	program := filepath.Join(b.TempDir(), "triad")
	gcc := exec.Command(need.Tool(b, "gcc", "apt-get install gcc libc6-dev"), "-O3", "-pthread", "-o", program, "testdata/triad.c")
	if out, err := gcc.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	node := ownNode(b)
	var ours, theirs, ratios []float64
	for range launches {
		timing := measured(b, node)
		out, err := exec.Command(program, lists.Map(append([]int{int(timing.Bytes / 24), samples}, node.CPUs...), strconv.Itoa)...).Output()
		must(b, err)
		seconds := stats.Median(lists.Map(strings.Fields(string(out)), func(text string) float64 {
			value, err := strconv.ParseFloat(text, 64)
			must(b, err)
			return value
		}))
		gigabytes := float64(timing.Bytes) / 1e9
		ours, theirs, ratios = append(ours, gigabytes/timing.Median), append(theirs, gigabytes/seconds), append(ratios, seconds/timing.Median)
	}
	ratio := stats.Median(ratios)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stats.Median(ours), "ape-GB/s")
	b.ReportMetric(stats.Median(theirs), "C-GB/s")
	b.ReportMetric(ratio, "ape/C")
	if ratio < 0.9 || ratio > 1.1 {
		b.Errorf("ape's triad has %.3f of the C loop's bandwidth, want 0.9 to 1.1", ratio)
	}
}
