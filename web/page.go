package web

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ape/internal/diff"
	"ape/internal/lists"
	"ape/internal/plain"
	"ape/internal/words"
)

//go:embed assets
var assets embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"printable": plain.Lines,
	"brief":     func(text string) string { return text[:strings.IndexAny(text+";", ";:\n")] },
	"percent":   func(share float64) string { return fmt.Sprintf("%.0f%%", math.Ceil(100*share-1e-9)) },
	"counted":   words.Counted,
	"ago":       humanize.Time,
	"when":      func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05 MST") },
	"script": func(name string) (template.JS, error) {
		text, err := assets.ReadFile("assets/" + name)
		return template.JS(text), err
	},
}).ParseFS(assets, "assets/*.html"))

// changesShown keeps the page short. The API has them all.
const changesShown = 50

// page is what the service adds to a run's report.
type page struct {
	status
	Runs     []*digest
	Shown    *digest
	Previous *digest
	Changes  *diff.Difference
	More     int
	// Hosts, and the open problems that other runs found, are shown with the latest run.
	Hosts []knownHost
	Open  []knownProblem
}

// Revisited counts the hosts that were measured after the run that is shown.
func (p page) Revisited() int {
	return len(lists.Filter(p.Hosts, func(h knownHost) bool { return h.Measured.After(p.Shown.Started) }))
}

// servePage sends a report with the service's parts inserted at four places. A run's text is escaped, so it cannot be mistaken for one of them.
func (s *store) servePage(w http.ResponseWriter, r *http.Request) {
	p := page{Runs: s.current.Load().runs}
	p.status, _ = s.status(r)
	l, err := s.requested(r)
	if err != nil && (r.URL.Query().Has("run") || !errors.Is(err, errNoRun)) {
		http.Error(w, err.Error(), statusOf(err))
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if l == nil {
		_ = templates.ExecuteTemplate(w, "empty", p)
		return
	}
	p.Shown, p.Previous = l.digest, l.previous
	p.Hosts, p.Open = l.standing.ByAge(), lists.Filter(l.standing.Problems, func(k knownProblem) bool { return k.In != l.digest })
	if l.changes != nil {
		p.Changes = new(*l.changes)
		p.More = max(0, len(l.changes.Changes)-changesShown)
		p.Changes.Changes = l.changes.Changes[:len(l.changes.Changes)-p.More]
	}
	rest := l.page
	for _, part := range []struct{ name, before string }{
		{"banner", `<section id="overview">`}, {"open", `<a id="findings">`}, {"sections", `<section id="network">`}, {"scripts", "</body>\n</html>"},
	} {
		at := max(0, bytes.Index(rest, []byte(part.before)))
		_, _ = w.Write(rest[:at])
		_ = templates.ExecuteTemplate(w, part.name, p)
		rest = rest[at:]
	}
	_, _ = w.Write(rest)
}
