package plan

import (
	"slices"

	"ape/internal/lists"
	"ape/model"
	"ape/profile"
)

// searchRounds bounds the search for hosts that spoil NCCL. Finding one among a thousand takes about twenty.
const searchRounds = 60

// NCCLRound is communicators that run at the same time, each given by its hosts.
type NCCLRound struct {
	Scope profile.Scope
	Sets  [][]string
}

// NextNCCL gives the next round on some hosts, or none at the end. It goes from single hosts to pairs, groups and all,
// and after each of these explains what is slow or fails. Larger sets then leave out the hosts that fail.
func NextNCCL(run *profile.Run, hosts []string) (round NCCLRound, ok bool) {
	m, history := model.Build(run), triedSets(run.NCCL)
	next, failing := m.UndecidedNCCL()
	groupsWith := func(fit func(name string) bool) [][]string {
		return lists.Map(m.Groups, func(g model.Group) []string {
			return lists.Filter(g.Hosts, func(name string) bool { return slices.Contains(hosts, name) && fit(name) })
		})
	}
	groups := groupsWith(func(name string) bool { return !slices.Contains(failing, name) })
	alone, pairs := NCCLRound{profile.ScopeHost, slices.Collect(slices.Chunk(hosts, 1))}, pairRounds(slices.Concat(groupsWith(history.worksAlone)...))
	if round, ok = history.firstUntried(slices.Concat([]NCCLRound{alone}, pairs, wholeRounds(groups))); ok && (round.Scope == profile.ScopeHost ||
		round.Scope == run.NCCL[len(run.NCCL)-1].Scope) {
		return round, true // the rounds of one scope clear each other's hosts
	}
	next = lists.Filter(next, func(set []string) bool {
		return !slices.ContainsFunc(set, func(name string) bool { return !slices.Contains(hosts, name) })
	})
	searches := lists.Filter(run.NCCL, func(n profile.NCCL) bool { return n.Scope == profile.ScopeSearch })
	if len(next) > 0 && len(lists.GroupBy(searches, func(n profile.NCCL) int { return n.Round })) < searchRounds {
		return NCCLRound{profile.ScopeSearch, next}, true
	}
	return round, ok
}

// pairRounds pairs each host with the one before it and the one after. That keeps to its group, except at the ends.
func pairRounds(hosts []string) []NCCLRound {
	rounds := slices.Repeat([]NCCLRound{{Scope: profile.ScopePair}}, 3)
	for i := 0; i < len(hosts) && len(hosts) > 1; i++ {
		turn := i % 2
		if i == len(hosts)-1 && turn == 0 { // of an odd number, the last pair has a host of each of the other turns
			turn = 2
		}
		rounds[turn].Sets = append(rounds[turn].Sets, []string{hosts[i], hosts[(i+1)%len(hosts)]})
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

func (history ncclHistory) worksAlone(name string) bool {
	return slices.ContainsFunc(history[name], func(n *profile.NCCL) bool { return len(n.Hosts) == 1 && n.Cause == "" })
}

func (history ncclHistory) firstUntried(rounds []NCCLRound) (NCCLRound, bool) {
	for _, round := range rounds {
		if round.Sets = lists.Filter(round.Sets, func(set []string) bool { return !history.covers(round.Scope, set) }); len(round.Sets) > 0 {
			return round, true
		}
	}
	return NCCLRound{}, false
}

// covers reports whether a set has been tried. Losing a host shifts the pairs, so one is not needed if both hosts have had two.
func (history ncclHistory) covers(scope profile.Scope, set []string) bool {
	lacksPairs := func(name string) bool {
		return len(lists.Filter(history[name], func(n *profile.NCCL) bool { return n.Scope == profile.ScopePair })) < 2
	}
	return scope == profile.ScopePair && !slices.ContainsFunc(set, lacksPairs) || slices.ContainsFunc(history[set[0]], func(n *profile.NCCL) bool {
		return len(n.Hosts) == len(set) && !slices.ContainsFunc(n.Hosts, func(h profile.NCCLHost) bool { return !slices.Contains(set, h.Name) })
	})
}
