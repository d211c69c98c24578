package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ape/internal/testing/fabric"
	"ape/model"
	"ape/profile"
	"ape/web"
)

// sixHosts has every pair swept and streamed again, but for those of the busy hosts, which come first.
func sixHosts(busy int, slow ...fabric.SlowHost) *profile.Run {
	config := fabric.InfiniBand(1, 1, 6)
	config.SlowHosts = slow
	f := fabric.New(config)
	for from, name := range f.Hosts {
		if from < busy {
			f.Run.Add(profile.Busy{Host: name, Reason: "other traffic on ib0"})
		}
		for to := busy; from >= busy && to < len(f.Hosts); to++ {
			if from != to {
				f.Sweep(0, fabric.Pair{From: from, To: to})
				f.Stream(fabric.Pair{From: from, To: to})
			}
		}
	}
	f.Run.Add(profile.End{})
	return f.Run
}

// serveFolder starts the service, and returns a function that fetches a path from it.
func serveFolder(t *testing.T, data string) func(path string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- web.Serve(ctx, listener, web.Config{Data: data, Log: slog.New(slog.DiscardHandler)}) }()
	t.Cleanup(func() {
		stop()
		must(t, <-ended)
	})
	return func(path string) string {
		response, err := http.Get("http://" + listener.Addr().String() + path)
		must(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return string(body)
	}
}

func TestEveryOutputGivesTheSameVerdict(t *testing.T) {
	for _, c := range []struct {
		verdict, label, headline string
		status                   int
		run                      *profile.Run
	}{
		{"pass", "ok", "PASS: All 6 hosts are healthy.", exitDone, sixHosts(0)},
		{"fail", "problem", "FAIL: Found 1 problem: n0003 sends slowly.", exitProblem, sixHosts(0, fabric.SlowHost{Host: 2, Out: 0.7})},
		{"inconclusive", "incomplete", "INCONCLUSIVE: Busy with another job, and so not judged: n0001", exitProblem, sixHosts(2)},
	} {
		t.Run(c.verdict, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "run")
			must(t, profile.Save(dir, c.run))
			ape := func(command string, want int) string {
				var stdout strings.Builder
				if status := execute(append(strings.Fields(command), dir), nil, &stdout, io.Discard); status != want {
					t.Errorf("ape %s exits %d, want %d", command, status, want)
				}
				return stdout.String()
			}
			file := func(name string) string {
				text, err := os.ReadFile(filepath.Join(dir, name))
				must(t, err)
				return string(text)
			}
			get, fault := serveFolder(t, filepath.Dir(dir)), model.Build(c.run).SmallestFault
			percent := fmt.Sprintf("%.0f%%", math.Ceil(100*fault-1e-9))
			seen := ".*A host that is over " + percent + " slower"
			page := "<h1>" + c.headline + seen
			metrics := fmt.Sprintf(`ape_run_smallest_fault_ratio %v\n.*ape_run_verdict\{verdict=%q\} 1`, fault, c.label)
			keys := fmt.Sprintf(`"verdict": ?%q,.*"smallest_fault": ?%v`, c.verdict, fault)
			for _, output := range [][3]string{
				{"ape report", ape("report", exitDone), `\A` + c.headline + seen},
				{"ape report --json", ape("report --json", exitDone), keys},
				{"ape check", ape("check", c.status), `\A` + strings.ToUpper(c.verdict) + ": " + seen},
				{"ape check --json", ape("check --json", c.status), `\A\{` + keys},
				{"model.json", file("model.json"), keys},
				{"report.html", file("report.html"), page},
				{"metrics.prom", file("metrics.prom"), metrics},
				{"the page", get("/"), page + `.*id="runs".*>` + c.verdict + `[^<]*</td>\s*<td>` + percent},
				{"/metrics", get("/metrics"), metrics},
				{"/api/v1/status", get("/api/v1/status"), keys},
				{"/api/v1/runs", get("/api/v1/runs"), keys},
				{"/api/v1/model", get("/api/v1/model"), keys},
			} {
				name, text, want := output[0], output[1], output[2]
				if !regexp.MustCompile("(?s)"+want).MatchString(text) || c.verdict != "pass" && strings.Contains(text, "are healthy") {
					t.Errorf("%s does not match %s:\n%.600s", name, want, text)
				}
			}
		})
	}
}
