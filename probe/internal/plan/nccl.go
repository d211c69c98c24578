package plan

import (
	"slices"

	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

const (
	// searchRounds bounds the search for hosts that spoil NCCL. Each halving takes two.
	searchRounds = 60
	// pairTurns is the most rounds of pairs, and pairsPerHost the most that a host is in.
	pairTurns, pairsPerHost = 4, 3
)

// NCCLRound is communicators that run at the same time, each given by its hosts.
type NCCLRound struct {
	Scope profile.Scope
	Sets  [][]string
}

// NextNCCL gives the next round on some hosts, or none at the end. It goes from single hosts to pairs, groups and all,
// and after each of these explains what is slow or fails. Larger sets then leave out the hosts that fail.
func NextNCCL(run *profile.Run, hosts []string) (round NCCLRound, ok bool) {
	m, history := model.Build(run), triedSets(run.NCCL)
	search := m.UndecidedNCCL()
	planned := make([]NCCLRound, pairTurns+3)
	planned[0] = NCCLRound{profile.ScopeHost, slices.Collect(slices.Chunk(hosts, 1))}
	add := func(first int, rounds []NCCLRound) {
		for i, round := range rounds {
			planned[first+i] = NCCLRound{round.Scope, append(planned[first+i].Sets, round.Sets...)}
		}
	}
	byGroup := func(names []string) [][]string {
		return lists.Map(m.Groups, func(g model.Group) []string {
			return lists.Filter(g.Hosts, func(name string) bool { return slices.Contains(names, name) && slices.Contains(hosts, name) })
		})
	}
	for _, cohort := range search.Cohorts {
		add(1, pairRounds(slices.Concat(byGroup(cohort)...)))
		// A set has as many GPUs of each host, so one host with fewer would idle some of all the others'.
		working := lists.Filter(cohort, func(name string) bool { return !slices.Contains(search.Failing, name) })
		for _, alike := range lists.GroupBy(working, history.mostGPUs) {
			add(1+pairTurns, wholeRounds(byGroup(alike)))
		}
	}
	if round, ok = history.firstUntried(planned); ok && (round.Scope == profile.ScopeHost || round.Scope == run.NCCL[len(run.NCCL)-1].Scope) {
		return round, true // the rounds of one scope clear each other's hosts
	}
	next := lists.Filter(search.Next, func(set []string) bool {
		return !slices.ContainsFunc(set, func(name string) bool { return !slices.Contains(hosts, name) })
	})
	searches := lists.Filter(run.NCCL, func(n profile.NCCL) bool { return n.Scope == profile.ScopeSearch })
	if len(next) > 0 && len(lists.GroupBy(searches, func(n profile.NCCL) int { return n.Round })) < searchRounds {
		return NCCLRound{profile.ScopeSearch, next}, true
	}
	return round, ok
}

// pairRounds pairs each host with the one before it and the one after. That keeps to its group, except at the ends.
// If every second host were slow, all those pairs would be equal, so a last round skips one.
func pairRounds(hosts []string) []NCCLRound {
	rounds := slices.Repeat([]NCCLRound{{Scope: profile.ScopePair}}, pairTurns)
	for i := 0; i < len(hosts) && len(hosts) > 1; i++ {
		turn := i % 2
		if i == len(hosts)-1 && turn == 0 { // of an odd number, the last pair has a host of each of the other turns
			turn = 2
		}
		rounds[turn].Sets = append(rounds[turn].Sets, []string{hosts[i], hosts[(i+1)%len(hosts)]})
		if i%4 < 2 && i+2 < len(hosts) {
			rounds[pairTurns-1].Sets = append(rounds[pairTurns-1].Sets, []string{hosts[i], hosts[i+2]})
		}
	}
	return rounds
}

func wholeRounds(groups [][]string) []NCCLRound {
	aboveAPair := func(sets ...[]string) [][]string {
		return lists.Filter(sets, func(set []string) bool { return len(set) > 2 })
	}
	all := slices.Concat(groups...)
	parts := lists.Filter(groups, func(group []string) bool { return len(group) < len(all) })
	return []NCCLRound{{profile.ScopeGroup, aboveAPair(parts...)}, {profile.ScopeAll, aboveAPair(all)}}
}

// ncclHistory has the sets that each host has been in.
type ncclHistory map[string][]*profile.NCCL

func triedSets(records []profile.NCCL) ncclHistory {
	history := ncclHistory{}
	for i, n := range records {
		for _, h := range n.Hosts {
			history[h.Name] = append(history[h.Name], &records[i])
		}
	}
	return history
}

func (history ncclHistory) mostGPUs(name string) (most int) {
	for _, n := range history[name] {
		most = max(most, len(n.Hosts[0].GPUs))
	}
	return most
}

func (history ncclHistory) firstUntried(rounds []NCCLRound) (NCCLRound, bool) {
	for _, round := range rounds {
		if round.Sets = lists.Filter(round.Sets, func(set []string) bool { return !history.covers(round.Scope, set) }); len(round.Sets) > 0 {
			return round, true
		}
	}
	return NCCLRound{}, false
}

// covers reports whether a set has been tried. Losing a host shifts the pairs, so one is not needed if both hosts have had theirs.
func (history ncclHistory) covers(scope profile.Scope, set []string) bool {
	lacksPairs := func(name string) bool {
		return len(lists.Filter(history[name], func(n *profile.NCCL) bool { return n.Scope == profile.ScopePair })) < pairsPerHost
	}
	return scope == profile.ScopePair && !slices.ContainsFunc(set, lacksPairs) || slices.ContainsFunc(history[set[0]], func(n *profile.NCCL) bool {
		return len(n.Hosts) == len(set) && !slices.ContainsFunc(n.Hosts, func(h profile.NCCLHost) bool { return !slices.Contains(set, h.Name) })
	})
}
