package report

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"ape/internal/testing/railrun"
	"ape/internal/testing/testbrowser"
	"ape/profile"
)

// railsRun has four rails. n03/eth1 sends at half the rate, n05/eth2 is dead, and n02/eth0 had a few errors.
func railsRun(hosts int) *profile.Run {
	run := railrun.Config{
		Hosts: numbered(hosts), Rails: []string{"eth0", "eth1", "eth2", "eth3"}, Out: map[string]float64{"n03/eth1": 0.5}, Dead: []string{"n05/eth2"},
	}.Run()
	run.Add(profile.PortErrors{Host: "n02", Ports: []profile.PortCounters{{Device: "eth0", Counters: []profile.ErrorCounter{
		{Name: "rx_crc_errors", Counts: profile.LinkError, Before: 40, After: 43}, {Name: "rx_frame_errors", Counts: profile.LinkError, Before: 9, After: 9},
	}}}})
	return run
}

const hostileRail = `"><img src=x onerror="window.hacked=1">&#`

func hostileRails() *profile.Run {
	return railrun.Config{Hosts: numbered(4), Rails: []string{"eth0", hostileRail}, Out: map[string]float64{"n02/" + hostileRail: 0.5}}.Run()
}

func TestSummaryOfRails(t *testing.T) {
	contains(t, summaryOf(t, railsRun(8)), "4 (eth0, eth1, eth2 and eth3); 31 of 32 ports measured, 1 failed", "12.0 GB/s (6.00 GB/s to 12.0 GB/s); slowest: n03/eth1")
	lacks(t, summaryOf(t, sampleRuns()["eight"]), "Rails")
	lacks(t, htmlOf(t, sampleRuns()["eight"]), `id="ports"`, `id="rail"`)
}

func TestMetricsOfPorts(t *testing.T) {
	all := metricsOf(t, railsRun(8), Options{})
	contains(t, all, "ape_run_rails 4\n", `ape_port_up{device="eth2",host="n05"} 0`, `ape_port_up{device="eth1",host="n03"} 1`,
		`ape_port_stream_bandwidth_bytes_per_second{device="eth1",direction="out",host="n03"} 6e+09`,
		`ape_port_stream_bandwidth_bytes_per_second{device="eth1",direction="in",host="n03"} 1.2e+10`,
		`ape_port_findings{device="eth1",direction="out",host="n03",kind="slow-port",severity="problem"} 1`,
		`ape_port_errors{counter="rx_crc_errors",device="eth0",host="n02"} 3`)
	lacks(t, all, `device="eth2",direction="out",host="n05"`, "rx_frame_errors", `sender="n03/eth1"`)
	if few, many := strings.Count(all, "\nape_port_"), strings.Count(metricsOf(t, railsRun(32), Options{}), "\nape_port_"); many > 5*few {
		t.Errorf("%d series for 32 ports, and %d for 128", few, many)
	}
}

func checkRails(ctx context.Context, t *testing.T, runs map[string]*profile.Run) {
	t.Helper()
	text := func(script string) string { return testbrowser.Evaluate[string](ctx, t, script) }
	await := func(title string) {
		_, err := chromedp.Run(ctx, chromedp.Poll[bool](fmt.Sprintf(`byId("link-title").textContent.includes(%q)`, title)))
		must(t, err)
	}
	openReport(ctx, t, runs["rails"])
	contains(t, text(`byId("link-title").textContent`), "n03/eth1 → ") // the rail with the slow port comes first
	contains(t, text(`byId("rail").value`), "eth1")
	troubled := text(`[...document.querySelectorAll("#port-grid .troubled")].map((a) => a.closest("tr").rowIndex + " " + a.textContent).join()`)
	if troubled != "1 6.00 GB/s12.0 GB/s,2 failed" {
		t.Errorf("the troubled cells are %q", troubled)
	}
	text(`document.querySelector("#port-grid tbody tr:last-child td:last-child a").click(); ""`)
	await("n08/eth3")
	clickCell(ctx, t, 0, 2)
	contains(t, text(`byId("link").innerText`), "n01/eth3 → n03/eth3", "12.0 GB/s")
	clickCell(ctx, t, 2, 0)
	contains(t, text(`byId("link").innerText`), "n03/eth3 → n01/eth3", "≈ 12.0 GB/s")
	text(`byId("rail").selectedIndex = 0; byId("rail").dispatchEvent(new Event("change")); ""`)
	clickCell(ctx, t, 0, 1)
	contains(t, text(`byId("link").innerText`), "n01 → n02", "48.0 GB/s")

	openReport(ctx, t, runs["hostile rails"])
	text(`document.querySelector("#port-grid tbody tr:last-child td:last-child a").click(); ""`)
	await("n04/" + hostileRail)
	if testbrowser.Evaluate[bool](ctx, t, `"hacked" in window || document.images.length > 0`) {
		t.Error("a port's name became markup")
	}
}
