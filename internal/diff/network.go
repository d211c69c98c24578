package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"ape/internal/lists"
	"ape/internal/stats"
	"ape/internal/words"
	"ape/model"
)

const (
	// pairsShown is how many changed pairs get a sentence each.
	pairsShown = 8
	// singlePairMargin raises the threshold for one pair, since a single timing may be noise.
	singlePairMargin = 1.1
	// withinHostThreshold allows for two ranks on one host, whose times differ up to twofold from launch to launch.
	withinHostThreshold = 2.5
)

// compareNetwork blames nothing for a change that a port has explained.
func (c *comparison) compareNetwork(isExplained func(*linkChange) bool) {
	figures := []figure{bandwidth, latency}
	if c.sharedKernel {
		figures = figures[:1] // their latency is that of the scheduler
	}
	for _, f := range figures {
		all := c.linkChanges(f, false)
		if len(all) == 0 {
			all, f.minThreshold, f.maxThreshold = c.linkChanges(f, true), withinHostThreshold, withinHostThreshold
		}
		c.Compared += len(all)
		for _, s := range all {
			s.explained = isExplained(s)
		}
		noise := noiseThreshold(all)
		b := blame{c, f, all, min(max(noise, f.minThreshold), f.maxThreshold)}
		b.wholeCluster(max(noise, f.minThreshold))
		b.hosts()
		b.uplinks()
		b.pairs(max(noise, f.minThreshold*singlePairMargin))
	}
}

// blame explains the changes of one figure, from the part that covers most of them down.
type blame struct {
	*comparison
	figure
	all       []*linkChange
	threshold float64
}

// changed lists the links that changed in the same direction as speed and have no explanation yet.
func (b blame) changed(links []*linkChange, speed float64) []*linkChange {
	return slices.DeleteFunc(slices.Clone(links), func(s *linkChange) bool {
		return s.explained || !beyond(s.speed(), b.threshold) || (s.speed() < 1) != (speed < 1)
	})
}

// report adds one change for the changed links, if there are at least fewest of them, and marks the links as explained.
func (b blame) report(links []*linkChange, speed float64, fewest int, change Change, subject string) {
	changed := b.changed(links, speed)
	if len(changed) < fewest {
		return
	}
	for _, s := range links {
		s.explained = s.explained || (s.speed() < 1) == (speed < 1)
	}
	before := stats.Median(lists.Map(changed, func(s *linkChange) float64 { return s.before }))
	after := stats.Median(lists.Map(changed, func(s *linkChange) float64 { return s.after }))
	change.Speed = after / before
	b.addSpeed(change, fmt.Sprintf("%s, on %d of %d links", subject, len(changed), len(links)), b.format(before), b.format(after))
}

// wholeCluster goes by the hosts' best links, since a few slow hosts or uplinks have a part in most of the links.
func (b blame) wholeCluster(threshold float64) {
	if len(b.all) < fewestForScatter {
		return
	}
	sides, speed := sidesOf(b.all), medianSpeed(b.all)
	changed := 0
	for _, links := range sides {
		if best := bestSpeed(links); beyond(best, b.threshold) && (best < 1) == (speed < 1) {
			changed++
		}
	}
	if 3*changed > 2*len(sides) && beyond(speed, min(threshold, b.maxThreshold*b.maxThreshold)) {
		b.report(b.all, speed, len(b.all)*2/3, Change{}, "The whole cluster's "+b.name)
	}
}

// side is one direction of a host's link.
type side struct {
	host      string
	direction model.Direction
}

func (s *linkChange) ends() [2]side { return [2]side{{s.from, model.Out}, {s.to, model.In}} }

func sidesOf(all []*linkChange) map[side][]*linkChange {
	sides := map[side][]*linkChange{}
	for _, s := range all {
		for _, at := range s.ends() {
			sides[at] = append(sides[at], s)
		}
	}
	return sides
}

// bestSpeed compares the best of the links in each run, which a slow peer or uplink does not hold back.
func bestSpeed(links []*linkChange) float64 {
	var before, after float64
	for _, s := range links {
		before, after = max(before, s.before), max(after, s.after)
	}
	return after / before
}

// hosts blames a host whose best link changed, unless its peers account for all of its changes.
func (b blame) hosts() {
	sides, suspects := sidesOf(b.all), map[side][]*linkChange{}
	for at, links := range sides {
		// One link cannot tell its two ends apart, but a run's own diagnosis has seen the host with other peers too.
		speed := bestSpeed(links)
		changed := b.changed(links, speed)
		if beyond(speed, b.threshold) && (len(changed) > 1 || len(changed) == 1 && b.foundSlow(at, speed)) {
			suspects[at] = changed
		}
	}
	byName := func(x, y side) int { return cmp.Or(cmp.Compare(x.host, y.host), cmp.Compare(y.direction, x.direction)) }
	for _, at := range slices.SortedFunc(maps.Keys(suspects), func(x, y side) int { return cmp.Or(len(suspects[x])-len(suspects[y]), byName(x, y)) }) {
		if !slices.ContainsFunc(suspects[at], func(s *linkChange) bool { return suspects[s.ends()[0]] == nil || suspects[s.ends()[1]] == nil }) {
			delete(suspects, at)
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(suspects), byName) {
		b.report(sides[at], bestSpeed(sides[at]), 1, Change{Hosts: []string{at.host}, Direction: at.direction},
			fmt.Sprintf("%s's %sbound %s", at.host, at.direction, b.name))
	}
}

// foundSlow reports whether the run in which a side was the slower names it as a slow host.
func (b blame) foundSlow(at side, speed float64) bool {
	slower := b.after
	if speed > 1 {
		slower = b.before
	}
	return slices.ContainsFunc(slower.Model.Findings, func(f model.Finding) bool {
		return f.Kind == model.SlowHost && f.Severity == model.Problem && f.Hosts[0] == at.host && (f.Direction == at.direction || f.Direction == model.Both)
	})
}

func (b blame) uplinks() {
	groups := b.after.Model.Groups
	if len(groups) < 2 {
		return
	}
	groupOf, crossing := map[string]int{}, make([][]*linkChange, len(groups))
	for i, g := range groups {
		for _, host := range g.Hosts {
			groupOf[host] = i
		}
	}
	var between []*linkChange
	for _, s := range b.all {
		if from, to := groupOf[s.from], groupOf[s.to]; from != to {
			crossing[from], crossing[to], between = append(crossing[from], s), append(crossing[to], s), append(between, s)
		}
	}
	var suspects []int
	for i, links := range crossing {
		if len(links) > 1 && len(b.changed(links, medianSpeed(links))) >= max(2, len(links)*3/4) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == len(groups) { // as with two groups, whose uplinks cannot be told apart
		b.report(between, medianSpeed(between), 1, Change{}, fmt.Sprintf("The %s between the groups", b.name))
	}
	for _, i := range suspects {
		b.report(crossing[i], medianSpeed(crossing[i]), 1, Change{}, fmt.Sprintf("The %s across the uplink of %s", b.name, words.SomeNames(groups[i].Hosts, hostsShown)))
	}
}

func (b blame) pairs(threshold float64) {
	left := slices.DeleteFunc(slices.Clone(b.all), func(s *linkChange) bool { return s.explained || !beyond(s.speed(), threshold) })
	slices.SortStableFunc(left, func(x, y *linkChange) int { return cmp.Compare(x.speed(), y.speed()) })
	for i, s := range left[:min(len(left), pairsShown)] {
		subject := fmt.Sprintf("The %s from %s to %s", b.name, s.from, s.to)
		if i == pairsShown-1 && len(left) > pairsShown {
			subject = fmt.Sprintf("%s (%d more pairs changed)", subject, len(left)-pairsShown)
		}
		b.addSpeed(Change{Hosts: slices.Compact([]string{s.from, s.to}), Direction: model.Out, Speed: s.speed()}, subject, b.format(s.before), b.format(s.after))
	}
}
