package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"ape/internal/lists"
	"ape/internal/words"
	"ape/model/internal/allreduce"
)

// ErrTooFewHosts is a job that needs more healthy hosts than the run has.
var ErrTooFewHosts = errors.New("too few healthy hosts")

// Placement is hosts for a job, in the order of their ranks.
type Placement struct {
	Hosts []string `json:"hosts"`
	// Seconds is the predicted allreduce on them, and ListedSeconds that on as many hosts that answered, from the top of the
	// host list. Either is zero if it cannot be predicted.
	Seconds       float64 `json:"seconds,omitempty"`
	ListedSeconds float64 `json:"listed_seconds,omitempty"`
	// Basis is that of Seconds: Estimated, or Extrapolated beyond the sizes at which allreduce was timed.
	Basis Basis `json:"basis,omitempty"`
	// Ideal is set if the run measured no allreduce, so that the times are those of a perfect halving-doubling.
	Ideal bool `json:"ideal"`
	// Unhealthy are the hosts that could not be chosen.
	Unhealthy []string `json:"unhealthy"`
}

// placingBudget bounds the ranks played while searching, to about a second.
const placingBudget = 150_000

// Place chooses n healthy hosts, or with 0 all of them, and orders them for an allreduce of so many bytes.
// A host is healthy if it answered and no problem is blamed on it. Of a bad link's two hosts, one is left out.
func (m *Model) Place(n int, bytes int64) (Placement, error) { return m.place(m.Hosts, n, bytes) }

// PlaceAmong is Place with the choice kept to some hosts, such as those that a scheduler has free. They stand for
// the host list, so Unhealthy names only those among them. A bad link counts only if both of its hosts are given.
func (m *Model) PlaceAmong(hosts []string, n int, bytes int64) (Placement, error) {
	unknown := lists.Filter(hosts, func(name string) bool { _, ok := m.hostNamed(name); return !ok })
	if len(unknown) > 0 {
		return Placement{}, fmt.Errorf("%w: the run does not have %.300s\nhint: %s; measure a new host before placing a job on it", ErrUnknownEndpoint, words.SomeOf(unknown), m.hostsHint())
	}
	for _, same := range lists.GroupBy(hosts, func(name string) string { return name }) {
		if len(same) > 1 {
			return Placement{}, fmt.Errorf("host %q %w\nhint: name each host once", same[0], ErrRepeatedHost)
		}
	}
	return m.place(lists.Map(hosts, func(name string) Host { h, _ := m.hostNamed(name); return h }), n, bytes)
}

// hostNamed also serves a model that was made by hand.
func (m *Model) hostNamed(name string) (Host, bool) {
	i, ok := m.host(name)
	if m.number == nil {
		i = slices.IndexFunc(m.Hosts, func(h Host) bool { return h.Name == name })
		ok = i >= 0
	}
	if !ok {
		return Host{}, false
	}
	return m.Hosts[i], true
}

func (m *Model) place(candidates []Host, n int, bytes int64) (Placement, error) {
	healthy, unhealthy := m.healthyAmong(candidates)
	if n == 0 {
		n = len(healthy)
	}
	if n < 1 || n > len(healthy) {
		return Placement{}, m.explainTooFew(max(n, 1), len(healthy), unhealthy)
	}
	s := &placing{Model: m, bytes: bytes, budget: placingBudget, bestSeconds: math.Inf(1)}
	s.search(healthy, n)
	listed := (&Model{Hosts: candidates}).HostsWith(StatusOK)[:n]
	finite := func(seconds float64) float64 {
		if math.IsInf(seconds, 0) {
			return 0
		}
		return seconds
	}
	p := Placement{Hosts: s.best, Seconds: finite(s.bestSeconds), ListedSeconds: finite(s.seconds(listed)), Ideal: len(m.Allreduce.Sizes) == 0, Unhealthy: unhealthy}
	if played, err := m.playAllreduce(s.best, bytes); err == nil && p.Seconds > 0 {
		p.Basis = played.Basis
	}
	return p, nil
}

func (m *Model) explainTooFew(wanted, healthy int, unhealthy []string) error {
	have := fmt.Sprintf("the run has %d", healthy)
	if given := healthy + len(unhealthy); given < len(m.Hosts) {
		have = fmt.Sprintf("the choice of %s has %d", words.Counted(given, "host"), healthy)
	}
	hint := "ask for fewer, or give more to choose from"
	if len(unhealthy) > 0 {
		hint = "`ape check` says what is wrong with the rest: " + words.SomeOf(unhealthy)
	}
	return fmt.Errorf("%w: %d %s wanted, and %s\nhint: %s", ErrTooFewHosts, wanted, english.PluralWord(wanted, "is", "are"), have, hint)
}

func (m *Model) healthyHosts() (healthy []Host, unhealthy []string) { return m.healthyAmong(m.Hosts) }

func (m *Model) healthyAmong(candidates []Host) (healthy []Host, unhealthy []string) {
	usable := map[string]bool{}
	for _, h := range candidates {
		usable[h.Name] = true
	}
	for _, name := range m.hostsToDrain() {
		delete(usable, name)
	}
	for _, f := range m.Findings {
		// A job does not need to know which end of a bad link is at fault: it can do without either.
		// A link that failed on a dead cable is only a note, but a job would hang on it.
		if (f.Severity == Problem || f.Kind == FailedLink) && f.Part == PartLink && len(f.Hosts) == 2 && usable[f.Hosts[1]] {
			delete(usable, f.Hosts[0])
		}
	}
	unhealthy = []string{}
	for _, h := range candidates {
		if h.Status == StatusOK && usable[h.Name] {
			healthy = append(healthy, h)
		} else {
			unhealthy = append(unhealthy, h.Name)
		}
	}
	return healthy, unhealthy
}

// placing is a search for the hosts and the order with the quickest allreduce.
type placing struct {
	*Model
	bytes       int64
	budget      int
	best        []string
	bestSeconds float64
}

func (s *placing) seconds(hosts []string) float64 {
	s.budget -= len(hosts)
	if len(s.Allreduce.Sizes) > 0 {
		if p, err := s.playAllreduce(hosts, s.bytes); err == nil {
			return p.Seconds
		}
	} else if steps, err := s.networkOf(hosts).Play(allreduce.HalvingDoubling, s.bytes); err == nil {
		return allreduce.Shortfall{OneWay: 1, TwoWay: 1, Shared: 1}.Seconds(steps)
	}
	return math.Inf(1)
}

// try keeps hosts if they are better by more than the links' noise. To cross more uplinks, which other jobs
// use too, they must be better by more than the prediction's error.
func (s *placing) try(hosts []string) (better bool) {
	seconds, clearly := s.seconds(hosts), 0.99
	if seconds < clearly*s.bestSeconds && s.groupChanges(hosts) > s.groupChanges(s.best) {
		clearly = 0.9
	}
	better = s.best == nil || seconds < clearly*s.bestSeconds
	if better {
		s.best, s.bestSeconds = slices.Clone(hosts), seconds
	}
	return better
}

// groupChanges counts the ranks whose successor is in another group.
func (m *Model) groupChanges(hosts []string) (changes int) {
	for i := 1; i < len(hosts); i++ {
		if !slices.Equal(m.Estimates.Hosts[hosts[i-1]].Groups, m.Estimates.Hosts[hosts[i]].Groups) {
			changes++
		}
	}
	return changes
}

// search starts from each group in turn, and then swaps hosts while that helps and the budget lasts.
func (s *placing) search(healthy []Host, n int) {
	groups := s.groupsOf(healthy)
	for first := 0; first < len(groups) && s.budget > placingBudget/2; first++ {
		s.try(s.fill(groups, first, n))
	}
	everyone := slices.Clone(s.best)
	for _, name := range slices.Concat(groups...) {
		if s.budget > 0 && !slices.Contains(s.best, name) {
			everyone = append(everyone, name)
		}
	}
	for improved := true; improved; {
		improved = false
		for i := 0; i < n && s.budget > 0; i++ {
			for j := i + 1; j < len(everyone) && s.budget > 0; j++ {
				everyone[i], everyone[j] = everyone[j], everyone[i]
				if s.try(everyone[:n]) {
					improved = true
				} else {
					everyone[i], everyone[j] = everyone[j], everyone[i]
				}
			}
		}
	}
}

// groupsOf sorts hosts into their groups, with the largest group first and in each the fastest host.
func (m *Model) groupsOf(hosts []Host) (groups [][]string) {
	hosts = slices.Clone(hosts)
	// Rates within a few percent of each other are alike, and keep the order of the list.
	speed := func(h Host) float64 { return math.Round(10 * math.Log1p(min(h.OutBytesPerSecond, h.InBytesPerSecond))) }
	slices.SortStableFunc(hosts, func(a, b Host) int { return cmp.Compare(speed(b), speed(a)) })
	groups = lists.GroupBy(lists.Map(hosts, func(h Host) string { return h.Name }), m.lowestGroupOf)
	slices.SortStableFunc(groups, func(a, b []string) int { return len(b) - len(a) })
	return groups
}

// lowestGroupOf is an index in Groups, or -1.
func (m *Model) lowestGroupOf(host string) int {
	if path := m.Estimates.Hosts[host].Groups; len(path) > 0 {
		return path[0]
	}
	return -1
}

// fill takes one group, and then those nearest to it, with the groups behind one switch together.
func (m *Model) fill(groups [][]string, first, n int) []string {
	home := m.Estimates.Hosts[groups[first][0]].Groups
	way := func(group []string) []int {
		path := m.Estimates.Hosts[group[0]].Groups
		key := make([]int, len(home))
		for level := 1; level < min(len(path), len(home)); level++ {
			if path[level] != home[level] {
				key[len(home)-1-level] = 1 + path[level]
			}
		}
		return key
	}
	rest := slices.Delete(slices.Clone(groups), first, first+1)
	slices.SortStableFunc(rest, func(a, b []string) int { return slices.Compare(way(a), way(b)) })
	return slices.Concat(groups[first], slices.Concat(rest...))[:n]
}
