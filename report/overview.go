package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ape/model"
	"ape/profile"
)

// overview is the report's first screen, and most of the terminal summary.
type overview struct {
	Verdict  verdict
	Facts    []fact
	Scopes   []scope
	Findings []model.Finding
	Notices  []remark
	Warnings []remark
	// LeftOut counts the findings and remarks that shortened took away.
	LeftOut int
}

// maxListed keeps the page quick when every link has something said of it.
const maxListed = 200

func (o overview) shortened() overview {
	all := len(o.Findings) + len(o.Notices) + len(o.Warnings)
	o.Findings, o.Notices, o.Warnings = listed(o.Findings), listed(o.Notices), listed(o.Warnings)
	o.LeftOut = all - len(o.Findings) - len(o.Notices) - len(o.Warnings)
	return o
}

func listed[T any](items []T) []T { return items[:min(len(items), maxListed)] }

// fact is a labelled line of text.
type fact struct{ Label, Value string }

// scope holds the headline figures between hosts, or within one.
type scope struct {
	Name      string
	Headlines []headline
}

// headline is one measure over a scope's links. Median is empty if it was not measured.
type headline struct {
	Name, Median, Sizes, Range, Count, Slowest, Absent string
}

// Label names the measure with its message sizes.
func (h headline) Label() string { return strings.Join(present(h.Name, h.Sizes), " at ") }

// remark is a message with the hosts or links that it was said of.
type remark struct {
	Message  string
	Subjects []string
}

// About names the first few subjects.
func (r remark) About() string { return someNames(r.Subjects, 3) }

func overviewOf(run *profile.Run, m *model.Model, links []linkFigures) overview {
	o := overview{Verdict: verdictOf(run, m), Facts: factsOf(run, m, links), Findings: m.Findings}
	between, within := splitByScope(links)
	if len(between) > 0 {
		o.Scopes = append(o.Scopes, scope{"Between hosts", headlinesOf(between, "link")})
	}
	if len(within) > 0 {
		o.Scopes = append(o.Scopes, scope{"Within a host", headlinesOf(within, "host")})
	}
	var notices, warnings remarks
	for _, n := range noticesByHost(run) {
		if !n.Quiet {
			notices.add(n.Message, n.Host)
		}
	}
	failed := failedLinks(run)
	for _, link := range links {
		if _, hasFinding := failed[pair{link.From, link.To}]; link.Warning != "" && !hasFinding {
			warnings.add(link.Warning, link.name())
		}
	}
	for _, d := range devicesOf(run, m) {
		for _, link := range d.copies {
			if link.Link != nil && link.Warning != "" && d.Status != model.StatusFailed {
				warnings.add(link.Warning, joined(link.name(), string(link.Memory)))
			}
		}
	}
	o.Notices, o.Warnings = notices.list, warnings.list
	return o
}

// noticesByHost has those of the whole run first, then the hosts' in list order, not that in which they answered.
func noticesByHost(run *profile.Run) []profile.Notice {
	place := map[string]int{}
	for i, host := range run.Header.Hosts {
		place[host.Name] = i + 1
	}
	return slices.SortedStableFunc(slices.Values(run.Notices), func(a, b profile.Notice) int { return cmp.Compare(place[a.Host], place[b.Host]) })
}

// remarks folds equal messages together, in the order they were first seen.
type remarks struct {
	list  []remark
	index map[string]int
	said  map[[2]string]bool
}

func (r *remarks) add(message, subject string) {
	i, seen := r.index[message]
	if !seen {
		if r.index == nil {
			r.index, r.said = map[string]int{}, map[[2]string]bool{}
		}
		i = len(r.list)
		r.index[message] = i
		r.list = append(r.list, remark{Message: message})
	}
	if subject != "" && !r.said[[2]string{message, subject}] {
		r.said[[2]string{message, subject}] = true
		r.list[i].Subjects = append(r.list[i].Subjects, subject)
	}
}

func headlinesOf(links []linkFigures, noun string) []headline {
	var headlines []headline
	for what, info := range measures {
		h := headline{Name: info.name, Absent: info.absent}
		if t := tallyOf(links, measure(what)); t.count > 0 {
			h.Median, h.Sizes, h.Count = info.format(t.median), t.sizes(), counted(t.count, noun)
			if t.count > 1 {
				h.Range = span(info.format(t.low), info.format(t.high))
			}
			if t.count > 1 && t.what != underLoad { // under load, the slowest only met the most traffic
				h.Slowest = slowestOf(links, measure(what), t)
			}
		}
		if h.Median != "" || measure(what) != underLoad {
			headlines = append(headlines, h)
		}
	}
	return headlines
}

// slowestOf names the link at the slow end of a tally, unless it is so near the median that noise picked it.
func slowestOf(links []linkFigures, what measure, t tally) string {
	worst := t.high
	if measures[what].isRate {
		worst = t.low
	}
	if max(worst/t.median, t.median/worst) < noiseFactor {
		return ""
	}
	return links[slices.IndexFunc(links, func(l linkFigures) bool { return l.figure(what).value == worst })].name()
}

func factsOf(run *profile.Run, m *model.Model, links []linkFigures) []fact {
	hosts := fmt.Sprintf("%s of %s answered", number(len(hostsWith(m, model.StatusOK))), number(len(m.Hosts)))
	if isImported(run) {
		hosts = number(len(m.Hosts)) + " in the data"
	}
	facts := []fact{{"Hosts", hosts}}
	if m.Coverage.Pairs > 0 && wasAskedFor(run, profile.SectionNetwork) {
		facts = append(facts, fact{"Pairs", coverageLine(m.Coverage)})
	}
	if len(links)+len(m.Collectives)+len(m.Trained) > 0 {
		facts = append(facts, fact{"Transport", transportOf(m)})
	}
	facts = append(facts, groupFacts(m)...)
	if len(m.GPUs) > 0 {
		facts = append(facts, fact{"GPUs", gpuCount(m)})
	}
	if isImported(run) {
		return append(facts, fact{"Imported from", someNames(run.Header.Imported, 3)})
	}
	if took, known := durationOf(run); known {
		facts = append(facts, fact{"Took", roundDuration(took).String()})
	}
	return facts
}

func coverageLine(c model.Coverage) string {
	line := fmt.Sprintf("%s of %s swept (%s)", number(c.Swept), number(c.Pairs), share(c.Swept, c.Pairs))
	if c.WithLatency > c.Swept {
		line += ", latency on " + share(c.WithLatency, c.Pairs)
	}
	if c.UnderLoad > 0 {
		line += ", " + share(c.UnderLoad, c.Pairs) + " under load"
	}
	return line
}

func transportOf(m *model.Model) string {
	transport := cmp.Or(strings.ToUpper(string(m.Transport)), "not recorded")
	if m.Library == "" {
		return transport
	}
	return transport + " (" + m.Library + ")"
}

func isImported(run *profile.Run) bool { return len(run.Header.Imported) > 0 }

// durationOf is unknown for an import, whose times are those of the import itself, and for a run that was resumed.
func durationOf(run *profile.Run) (took time.Duration, known bool) {
	if run.End == nil || isImported(run) || len(run.Resumes) > 0 || run.Header.Started.IsZero() || run.End.Time.Before(run.Header.Started) {
		return 0, false
	}
	return run.End.Time.Sub(run.Header.Started), true
}

func roundDuration(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Second)
}

func hostsWith(m *model.Model, status model.Status) []string {
	var names []string
	for _, host := range m.Hosts {
		if host.Status == status {
			names = append(names, host.Name)
		}
	}
	return names
}
