package e2e

import (
	"encoding/csv"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ape/internal/testing/need"
	"ape/internal/testing/testcluster"
	"ape/model"
	"ape/profile"
)

func TestRunOverSSH(t *testing.T) {
	t.Parallel()
	const linkMbit = 200
	sizes := []int64{8, 4 << 10, 1 << 20}
	forEach(t, allTransports, func(t *testing.T, tr transport) {
		args := tr.run(t, "-f", "hosts.txt", "-o", "out", "--sizes", "8,4KiB,1MiB")
		s := newUnvisitedSite(t, testcluster.Spec{Racks: []int{tr.hosts()}, LinkMbit: linkMbit, Docker0: true})
		wantLastLine(t, s.ape(args...).exits(exitDone).stdout, "out/report.html")
		s.wantNothingLeft()

		out := s.load("out")
		out.wantTransport(tr)
		out.wantMeasured(s.Hosts()...)
		if !out.model.Complete {
			t.Error("the run is not marked complete")
		}
		for _, p := range allPairs(s.Hosts()...) {
			out.wantSizes(p, sizes)
			if p.from != p.to {
				out.wantNoFasterThan(p, linkMbit)
			}
		}
		out.wantConditions(tr)
		out.wantInventories(tr)
		out.wantExportImportsAgain(sizes)
		wantPhrases(t, "report.html", out.file("report.html"), append(s.Hosts(), tr.library)...)
		out.wantValidMetrics()
	})
}

func wantLastLine(t *testing.T, text, ending string) {
	t.Helper()
	if !strings.HasSuffix(strings.TrimSpace(text), ending) {
		t.Errorf("the output does not end with %q:\n%s", ending, text)
	}
}

func (o *output) wantSizes(p pair, want []int64) {
	tb := o.site.tb
	var sizes []int64
	for _, t := range o.timings(profile.Transit, p) {
		sizes = append(sizes, t.Bytes)
		if t.Count < 1 || t.Min <= 0 || !slices.IsSorted([]float64{t.Min, t.Low, t.Median, t.High}) {
			tb.Errorf("%v at %d B: the statistics are out of order: %+v", p, t.Bytes, t.Stats)
		}
	}
	slices.Sort(sizes)
	if !slices.Equal(slices.Compact(sizes), want) {
		tb.Errorf("%v was measured at %v, want %v", p, sizes, want)
	}
}

// slack covers the shaper's burst and, in a transit time, an empty round trip that was timed at a slow moment.
const slack = 1.5

// wantNoFasterThan shows that the bytes crossed the shaped link, and not the memory that the hosts share.
func (o *output) wantNoFasterThan(p pair, mbit int) {
	tb, limit := o.site.tb, testcluster.PayloadBytesPerSecond(mbit)
	got := o.predict(p, "1MiB")
	if got.Basis != model.Measured || got.Low <= 0 || got.Low > got.Seconds || got.Seconds > got.High {
		tb.Errorf("%v: predicted %+v, want a measured time within its interval", p, got)
	}
	if rate := (1 << 20) / got.Seconds; rate > slack*limit {
		tb.Errorf("%v: predicted %.3g B/s on a link of %.3g", p, rate, limit)
	}
	o.wantStreamsNoFasterThan(p, mbit)
}

func (o *output) wantStreamsNoFasterThan(p pair, mbit int) {
	tb, limit := o.site.tb, testcluster.PayloadBytesPerSecond(mbit)
	for _, t := range o.timings(profile.Stream, p) {
		if rate := float64(t.Bytes) / t.Median; rate > slack*limit {
			tb.Errorf("%v: streamed %.3g B/s on a link of %.3g", p, rate, limit)
		}
	}
}

func (o *output) wantConditions(tr transport) {
	for _, t := range o.run.Timings {
		c, port, ranks := t.Conditions, "eth0", 1
		if t.From == t.To {
			port, ranks = "", 2
		} else if c != nil && t.Pattern != profile.Stream && c.FromPort == "" {
			port = "" // only a sweep moves enough, alone, to show its way
		}
		if c == nil || t.Time.IsZero() || t.Round < 1 ||
			c.Transport != tr.kind || !strings.HasPrefix(c.Library, tr.library) ||
			c.FromPort != port || c.ToPort != port || c.RanksPerHost != ranks ||
			c.FromCores == "" || c.ToCores == "" || c.Memory != profile.Pageable || c.DataType == "" {
			o.site.tb.Errorf("wrong or missing conditions: %+v of %+v", c, t)
			return
		}
	}
}

func (o *output) wantInventories(tr transport) {
	tb := o.site.tb
	var described []string
	for _, in := range o.run.Inventories {
		described = append(described, in.Host)
		hasLink := slices.ContainsFunc(in.Interfaces, func(i profile.Interface) bool {
			return i.Name == "eth0" && i.Up && i.MTU == 1500 && len(i.Addresses) > 0
		})
		if in.Hostname != in.Host || in.Kernel == "" || in.BootID == "" || in.CPU.Threads < 1 || in.MemoryBytes < 1 || !hasLink {
			tb.Errorf("incomplete inventory: %+v", in)
		}
		if tr.kind == profile.MPI && (in.MPI == nil || !strings.HasPrefix(in.MPI.Version, tr.library)) {
			tb.Errorf("%s lists the MPI %+v, want %s", in.Host, in.MPI, tr.library)
		}
	}
	slices.Sort(described)
	if !slices.Equal(described, o.site.Hosts()) {
		tb.Errorf("there are inventories of %v, want %v", described, o.site.Hosts())
	}
}

func (o *output) wantValidMetrics() {
	s, metrics := o.site, o.file("metrics.prom")
	for _, host := range s.Hosts() {
		wantPhrases(s.tb, "metrics.prom", metrics, strconv.Quote(host))
	}
	check := exec.Command(need.Tool(s.tb, "promtool", "apt-get install prometheus"), "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	s.must(check)
}

func (o *output) wantExportImportsAgain(sizes []int64) {
	s := o.site
	exported := s.ape("export", o.dir, "--format", "csv").exits(exitDone).stdout
	rows, err := csv.NewReader(strings.NewReader(exported)).ReadAll()
	s.check(err)
	pairs := allPairs(s.Hosts()...)
	if !strings.HasPrefix(exported, "sender,receiver,nbytes,seconds") || len(rows) != 1+len(pairs)*len(sizes) {
		s.tb.Fatalf("want a header and %d rows:\n%s", len(pairs)*len(sizes), exported)
	}
	s.write(s.path("times.csv"), exported)
	s.ape("import", "times.csv", "-o", "imported").exits(exitDone)
	imported := s.load("imported")
	for _, p := range pairs {
		imported.wantSizes(p, sizes)
	}
	// Predictions are not compared, because the fit also draws on streams, which CSV leaves out.
	again, err := csv.NewReader(strings.NewReader(s.ape("export", "imported", "--format", "csv").exits(exitDone).stdout)).ReadAll()
	s.check(err)
	if !slices.EqualFunc(rows, again, func(a, b []string) bool { return slices.Equal(a[:4], b[:4]) }) {
		s.tb.Errorf("the times were %v, and after export and import %v", rows, again)
	}
}
