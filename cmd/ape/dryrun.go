package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"ape/internal/run"
	"ape/internal/units"
	"ape/probe"
	"ape/profile"
)

// forecast is the plan on links of one speed. The speed is not known before a run, and the traffic follows from it.
type forecast struct {
	LinkBitsPerSecond float64              `json:"link_bits_per_second"`
	Stages            []probe.PlannedStage `json:"stages"`
	Seconds           float64              `json:"seconds"`
	Bytes             float64              `json:"bytes"`
}

const dryRunCaveat = "Nothing was contacted. The forecast is rough, and is for healthy hosts on one switch. Each rack " +
	"that the survey finds adds sweeps, and each suspect a retest. The survey fills every host's link " +
	"at once, so other jobs will feel it. The collectives come on top: under MPI, some seconds in which all " +
	"hosts send at once. So does NCCL where there are GPUs. Copies and matmuls send nothing between hosts."

func dryRun(stdout io.Writer, request run.Request, asJSON bool) (err error) {
	if len(request.Hosts) == 0 {
		if request.Hosts, err = run.ThisMachine(); err != nil {
			return err
		}
	}
	var forecasts []forecast
	for _, bits := range []float64{1e9, 25e9, 400e9} {
		f := forecast{LinkBitsPerSecond: bits, Stages: []probe.PlannedStage{}}
		if request.Options.Wants(profile.SectionNetwork) {
			f.Stages = probe.Preview(request.Hosts, request.Options, bits/8)
		}
		if request.Options.Wants(profile.SectionSoak) {
			f.Stages = append(f.Stages, plannedSoak(len(request.Hosts), request.Options.Soak, bits/8))
		}
		for _, stage := range f.Stages {
			f.Seconds, f.Bytes = f.Seconds+stage.Seconds, f.Bytes+stage.Bytes
		}
		forecasts = append(forecasts, f)
	}
	if asJSON {
		return json.NewEncoder(stdout).Encode(struct {
			Hosts     int        `json:"hosts"`
			Forecasts []forecast `json:"forecasts"`
		}{len(request.Hosts), forecasts})
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Hosts: %d\n", len(request.Hosts))
	for _, f := range forecasts {
		f.print(&text)
	}
	if _, err = fmt.Fprintln(stdout, &text); err != nil {
		return err
	}
	return printProse(stdout, []string{dryRunCaveat})
}

// plannedSoak has the hosts in pairs, of which one sends at a time.
func plannedSoak(hosts int, seconds, bytesPerSecond float64) probe.PlannedStage {
	rounds, pairs := profile.PlanSoak(time.Time{}, seconds).Intervals, hosts/2
	return probe.PlannedStage{Name: "Soaking", Rounds: rounds, Measurements: 2 * pairs * rounds, AtOnce: pairs, Seconds: seconds, Bytes: float64(pairs) * seconds * bytesPerSecond}
}

func (f forecast) print(text *strings.Builder) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	cost := func(seconds, bytes float64) string {
		return fmt.Sprintf("%v\t%s", time.Duration(seconds*float64(time.Second)).Round(100*time.Millisecond), humanize.Bytes(uint64(bytes)))
	}
	_, _ = fmt.Fprintf(table, "\nOn links of %s\trounds\tpairs\tat once\ttime\ttraffic\n", units.BitRate(f.LinkBitsPerSecond))
	for _, s := range f.Stages {
		_, _ = fmt.Fprintf(table, "  %s\t%d\t%d\t%d\t%s\n", s.Name, s.Rounds, s.Measurements, s.AtOnce, cost(s.Seconds, s.Bytes))
	}
	_, _ = fmt.Fprintf(table, "  In all\t\t\t\t%s\n", cost(f.Seconds, f.Bytes))
	_ = table.Flush()
}
