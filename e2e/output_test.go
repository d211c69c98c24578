package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"ape/model"
	"ape/profile"
)

// output is a run's folder.
type output struct {
	site *site
	dir  string
	run  *profile.Run
	// model is decoded from model.json, as another program would get it.
	model model.Model
}

type pair struct{ from, to string }

// allPairs gives every directed pair, and each host with itself.
func allPairs(hosts ...string) []pair {
	var pairs []pair
	for _, from := range hosts {
		for _, to := range hosts {
			pairs = append(pairs, pair{from, to})
		}
	}
	return pairs
}

// load reads a run's folder, which must hold the four files and no other.
func (s *site) load(dir string) *output {
	s.tb.Helper()
	entries, err := os.ReadDir(s.path(dir))
	s.check(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if want := []string{"metrics.prom", "model.json", "profile.jsonl", "report.html"}; !slices.Equal(names, want) {
		s.tb.Fatalf("%s holds %v, want %v", dir, names, want)
	}
	o := &output{site: s, dir: dir}
	o.run, err = profile.Load(s.path(dir))
	s.check(err)
	s.check(json.Unmarshal([]byte(o.file("model.json")), &o.model))
	return o
}

func (o *output) file(name string) string {
	o.site.tb.Helper()
	return o.site.read(o.site.path(o.dir, name))
}

func (o *output) timings(pattern profile.Pattern, p pair) []profile.Timing {
	return slices.DeleteFunc(slices.Clone(o.run.Timings), func(t profile.Timing) bool {
		return t.Pattern != pattern || t.From != p.from || t.To != p.to
	})
}

func (o *output) host(name string) model.Host {
	o.site.tb.Helper()
	i := slices.IndexFunc(o.model.Hosts, func(h model.Host) bool { return h.Name == name })
	if i < 0 {
		o.site.tb.Fatalf("model.json has no host %s: %+v", name, o.model.Hosts)
	}
	return o.model.Hosts[i]
}

func (o *output) findings(kind model.Kind) []model.Finding {
	return slices.DeleteFunc(slices.Clone(o.model.Findings), func(f model.Finding) bool { return f.Kind != kind })
}

// predict asks `ape predict`.
func (o *output) predict(p pair, size string) model.Prediction {
	o.site.tb.Helper()
	var prediction model.Prediction
	answer := o.site.ape("predict", o.dir, p.from, p.to, size, "--json").exits(exitDone)
	o.site.check(json.Unmarshal([]byte(answer.stdout), &prediction))
	return prediction
}

// wantMeasured checks that these hosts are well, and that all their links, and no others, have a cost.
func (o *output) wantMeasured(hosts ...string) {
	tb := o.site.tb
	tb.Helper()
	for _, name := range hosts {
		if host := o.host(name); host.Status != model.StatusOK {
			tb.Errorf("%s is %s: %s", name, host.Status, host.Error)
		}
	}
	pairs := allPairs(hosts...)
	for _, p := range pairs {
		if !slices.ContainsFunc(o.model.Links, func(l model.Link) bool {
			// On a busy machine one stream can read far above the others, and its retests be spoilt. ape then leaves it out.
			streamed := l.StreamBytesPerSecond > 0 || len(l.Stream) > 0 && strings.Contains(l.Warning, "is left out")
			return p == pair{l.From, l.To} && len(l.Segments) > 0 && streamed
		}) {
			tb.Errorf("model.json has no curve with a streamed bandwidth for %v; its streams: %+v; busy: %+v; notices: %+v",
				p, o.timings(profile.Stream, p), o.run.Busy, o.run.Notices)
		}
	}
	if len(o.model.Links) != len(pairs) {
		tb.Errorf("model.json has %d links, want %d", len(o.model.Links), len(pairs))
	}
}

// wantTransport ends the test if the run fell back, or used another library.
func (o *output) wantTransport(tr transport) {
	o.site.tb.Helper()
	if o.model.Transport != tr.kind || !strings.HasPrefix(o.model.Library, tr.library) {
		o.site.tb.Fatalf("measured over %s %q, want %s %q; notices: %+v", o.model.Transport, o.model.Library, tr.kind, tr.library, o.run.Notices)
	}
}
