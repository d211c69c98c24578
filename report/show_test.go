package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"ape/internal/testing/railrun"
	"ape/internal/testing/testpty"
	"ape/model"
	"ape/profile"
	"ape/report/internal/view"
)

func shown(t *testing.T, run *profile.Run, m *model.Model, endpoints ...string) string {
	t.Helper()
	var text strings.Builder
	must(t, Show(&text, run, m, ShowOptions{Endpoints: endpoints}))
	return text.String()
}

// shownInWords has one space for each gap, and a bar for each end of a line.
func shownInWords(t *testing.T, run *profile.Run, endpoints ...string) string {
	t.Helper()
	t.Setenv("COLUMNS", "")
	return strings.Join(strings.Fields(strings.ReplaceAll(shown(t, run, model.Build(run), endpoints...), "\n", " | ")), " ")
}

func shownOn(t *testing.T, columns int, run *profile.Run, m *model.Model, endpoints ...string) string {
	t.Helper()
	t.Setenv("NO_COLOR", "1")
	text := testpty.Capture(t, columns, func(terminal *os.File) { must(t, Show(terminal, run, m, ShowOptions{Endpoints: endpoints})) })
	for line := range strings.SplitSeq(text, "\n") {
		if utf8.RuneCountInString(line) > columns {
			t.Errorf("wider than %d columns: %s", columns, line)
		}
	}
	return text
}

func TestShowCopesWithEveryRun(t *testing.T) {
	zero := regexp.MustCompile(`(^|\s)~?0(\.0+)? (.?B/s|.?s|.?FLOP/s)\b|\s~?0\.00\s|NaN|Inf\b|n/a|%!`)
	for name, run := range sampleRuns() {
		t.Run(name, func(t *testing.T) {
			m := model.Build(run)
			ends := []string{m.Hosts[0].Name, m.Hosts[len(m.Hosts)/2].Name, m.Hosts[len(m.Hosts)-1].Name}
			for _, gpu := range m.GPUs[:min(len(m.GPUs), 3)] {
				ends = append(ends, gpu.Endpoint())
			}
			for _, rail := range m.Rails {
				ends = append(ends, rail.Ports[0].Endpoint(), rail.Ports[1].Endpoint())
			}
			views := [][]string{nil}
			for _, from := range ends {
				views = append(views, []string{from})
				for _, to := range ends {
					views = append(views, []string{from, to})
				}
			}
			for _, endpoints := range views {
				text := shown(t, run, m, endpoints...)
				if strings.ContainsAny(text, "\x1b\r\u009b\u202e") || strings.Contains(text, "\nAll hosts answered") || zero.MatchString(text) || text == "" {
					t.Fatalf("%q:\n%s", endpoints, text)
				}
				var encoded strings.Builder
				must(t, Show(&encoded, run, m, ShowOptions{Endpoints: endpoints, JSON: true}))
				if !json.Valid([]byte(encoded.String())) {
					t.Fatalf("%q: %s", endpoints, &encoded)
				}
				if len(endpoints) < 2 && !strings.Contains(name, "hostile") {
					shownOn(t, 80, run, m, endpoints...)
				}
			}
		})
	}
}

func TestShowPutsTheWorstHostsFirst(t *testing.T) {
	run := cluster{hosts: numbered(5), down: []string{"n04"}, slow: "n03"}.run()
	contains(t, shownInWords(t, run), "To drain: n[03-04]",
		"Findings | n04 failed - - - failed-host | n03 drain 3.00 GB/s 12.0 GB/s 1.20 µs slow-",
		"in GB/s, from each row to each column | n01 n02 n03 n04 n05 | n01 12.0 12.0 X 12.0 |", "| n03 3.00 3.00 X 3.00 |")
	contains(t, shownInWords(t, railsRun(8)), "| n03 drain 24.0 GB/s 48.0 GB/s 2.00 µs 4/4 6.00 GB/s slow-port |", "3/4", "| n03 ~24.0 ~24.0 24.0 ", "~ is estimated")
}

func TestShowEstimatesNothingForAHostThatNeverSent(t *testing.T) {
	run := cluster{hosts: numbered(4)}.run()
	run.Timings = slices.DeleteFunc(run.Timings, func(timing profile.Timing) bool { return timing.From == "n02" })
	contains(t, shownInWords(t, run), "| n02 partial - 12.0 GB/s", "| n02 - - - |", "- was not measured")
}

func TestShowFoldsALargeCluster(t *testing.T) {
	run := racks(8, 8, true)
	m := model.Build(run)
	group := view.GroupName(0, slices.IndexFunc(m.Groups, func(g model.Group) bool { return slices.Contains(g.Hosts, "n0003") }))
	text := shownOn(t, 80, run, m)
	contains(t, text, "folded by group", "Not listed: 48 ok")
	for line := range strings.SplitSeq(text, "\n") {
		if isRow, slow := strings.HasPrefix(line, "G"), regexp.MustCompile(`[ ~]12\.\d`).MatchString(line); isRow && slow != strings.HasPrefix(line, group+" ") {
			t.Errorf("only the row of %s should be slow:\n%s", group, text)
		}
	}
	if rows := strings.Count(shown(t, run, m), "\nn0"); rows != 64 {
		t.Errorf("a pipe got %d hosts", rows)
	}
}

func TestShowFitsLongNames(t *testing.T) {
	const form = "gpu-h100-production-east2-pool7-%04d.internal.example.com"
	run := &profile.Run{Header: profile.Header{Imported: []string{"times.csv"}}, End: &profile.End{}}
	for i := range 1024 {
		run.Header.Hosts = append(run.Header.Hosts, profile.Host{Name: fmt.Sprintf(form, i)})
		for by := 1; by <= 3; by++ {
			run.Add(transit(fmt.Sprintf(form, i), fmt.Sprintf(form, (i+by)%1024), 1e6, 1e-4*(1+view.OneIf(i == 700))))
		}
	}
	m := model.Build(run)
	contains(t, shownOn(t, 80, run, m), "Findings\ngpu-h100-production-east2-pool7-0700  drain  5.00 GB/s  10.0 GB/s", "end in .internal.example.com", "…[0640-0703]", "folded 64 to a row")
	contains(t, shownOn(t, 200, run, m), "\n"+fmt.Sprintf(form, 700)+"  drain")
	contains(t, shownOn(t, 80, run, m, "gpu-h100-production-east2-pool7-0700"), fmt.Sprintf(form, 700)+": drain")
	contains(t, shownOn(t, 80, run, m, fmt.Sprintf(form, 700), fmt.Sprintf(form, 701)), "first -> second", "5000.00")
}

func TestShowOneHost(t *testing.T) {
	contains(t, shownInWords(t, hgxRun(numbered(3)), "n02"), "n02: drain", "problem: n02/gpu1", "EPYC 7543", "150 GB/s on numa0",
		"| gpu1 25.0 GB/s 24.0 GB/s 200 GB/s 640 TFLOP/s 2.00 TB/s |", "| gpu0 no fault", "| gpu1 throttles", "Xid 13")
	rails := railsRun(8)
	contains(t, shownInWords(t, rails, "n03/eth1"), "n03: drain", "| eth1 100 Gb/s 6.00 GB/s 12.0 GB/s 2.00 µs |")
	contains(t, shownInWords(t, rails, "n05"), "| eth2 failed 100 Gb/s - - - |", "Latency | n03 - 24.0 GB/s")
}

func TestShowOneLink(t *testing.T) {
	run := cluster{hosts: numbered(4), down: []string{"n04"}, slow: "n03"}.run()
	contains(t, shownInWords(t, run, "n03", "n01"), "n03 -> n01 n01 -> n03", "| 8 1.20 6.65 - 1.20 6.66 - |", "| 1048576 353.13 2969.42 3000.00 90.98 11525.18 12000.00 |")
	lacks(t, shownInWords(t, run, "n03", "n01"), "~", "estimated")
	contains(t, shownInWords(t, run, "n01", "n01"), "Two ranks on n01", "| 1048576 14.01 74859.79 80000.00 |")
	contains(t, shownInWords(t, run, "n01", "n04"), "not measured, because host n04 failed")
	contains(t, shownInWords(t, railsRun(8), "n03/eth1", "n04/eth1"), "n04/eth1 to n03/eth1 was not measured by itself", "6000.00 ~89.38 ~11731.40 ~12000.00")
	hgx := hgxRun(numbered(3))
	contains(t, shownInWords(t, hgx, "n01/gpu0", "n02/gpu0"), "staged through host memory", "only estimated", "over NCCL", "| 1048576 26.21 40000.00 - ")
	contains(t, shownInWords(t, hgx, "n01", "n01/gpu0"), "with pinned memory", "with pageable memory")
	for _, endpoints := range [][]string{{"n9"}, {"n01", "n01/gpu7"}, {"n01/eth9", "n02"}, {""}} {
		if err := Show(&strings.Builder{}, hgx, model.Build(hgx), ShowOptions{Endpoints: endpoints}); !errors.Is(err, model.ErrUnknownEndpoint) {
			t.Errorf("%q: %v", endpoints, err)
		}
	}
}

func TestShowInventsNoSweep(t *testing.T) {
	run := cluster{hosts: numbered(4)}.run()
	run.Timings = slices.DeleteFunc(run.Timings, func(timing profile.Timing) bool { return timing.Pattern == profile.Transit && timing.Bytes != 8 })
	contains(t, shownInWords(t, run, "n01", "n02"), "This pair was not swept by size.", "(MB/s) | 8 1.20 6.66 - 1.20 6.66 - | 1048576 - - 12000.00 - - 12000.00 |")
}

func TestShowDoesNotCallAnUnjudgedHostOK(t *testing.T) {
	cluster := func(hosts ...string) *profile.Run {
		return railrun.Config{Hosts: hosts, Rails: []string{"eth0", "eth1"}}.Run()
	}
	disturbed, stopped := cluster("a", "b", "c", "d"), cluster("a", "b", "c", "d")
	for i := range disturbed.Timings {
		if timing := &disturbed.Timings[i]; timing.From == "b" {
			timing.Disturbed, timing.Median = "cpu", 2*timing.Median
		}
	}
	stopped.End = nil
	for want, run := range map[string]*profile.Run{"a b c": cluster("a", "b", "c"), "a c d": disturbed, "": stopped, " ": cluster("a", "b")} {
		var ok []string
		for _, s := range view.StandingsOf(run, model.Build(run), nil) {
			if s.State == view.StateOK {
				ok = append(ok, s.Name)
			}
		}
		if slices.Sort(ok); !slices.Equal(ok, strings.Fields(want)) {
			t.Errorf("%v are ok, want %q", ok, want)
		}
	}
}
