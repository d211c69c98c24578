package topology

import (
	"cmp"
	"math"
	"slices"

	"ape/internal/stats"
	"ape/model/internal/series"
)

// distances says how far apart some pairs of hosts seem, in any unit. It suggests groups and proves none.
type distances struct {
	peers [][]peer
	// near is the least distance. Neither short nor far is an outlier.
	near, short, mean, far float64
}

type peer struct {
	host     int32
	distance float32
}

func newDistances(hosts int, pairs []pairValue) distances {
	d := distances{peers: make([][]peer, hosts)}
	degree, values := make([]int, hosts), make([]float64, len(pairs))
	for i, pair := range pairs {
		degree[pair.a]++
		degree[pair.b]++
		values[i] = pair.value
		d.mean += pair.value / float64(len(pairs))
	}
	for host := range degree {
		d.peers[host] = make([]peer, 0, degree[host])
	}
	for _, pair := range pairs {
		d.peers[pair.a] = append(d.peers[pair.a], peer{pair.b, float32(pair.value)})
		d.peers[pair.b] = append(d.peers[pair.b], peer{pair.a, float32(pair.value)})
	}
	if len(pairs) > 0 {
		sorted := stats.SortedSample(values)
		d.near, d.short, d.far = slices.Min(values), sorted[len(sorted)/10], sorted[len(sorted)*9/10]
	}
	return d
}

// suggestions gathers the parts at several limits between near and far. If near and far pairs may overlap,
// only their means tell them apart, so the mean is a limit too.
func (d distances) suggestions(parts partition, mayOverlap bool) (found []partition) {
	suggest := func(limit, margin float64) {
		if p := d.gather(parts, limit, margin); p.count > 1 && p.count < parts.count && !slices.ContainsFunc(found, p.equal) {
			found = append(found, p)
		}
	}
	for _, share := range []float64{0.2, 0.5, 0.8} {
		suggest(stats.Mix(d.near, d.far, share), min(share, 1-share)*(d.far-d.near))
	}
	if mayOverlap {
		suggest(d.mean, d.far-d.near)
	}
	return found
}

// gather groups the parts so that pairs nearer than a limit are together and others apart, as far as that can be.
// A pair's vote has its full weight at a margin from the limit. This is the Louvain method: parts move, and then groups.
func (d distances) gather(parts partition, limit, margin float64) partition {
	for p := parts; margin > 0; {
		moved := d.move(parts, p, limit, margin)
		if p = d.move(moved, moved, limit, margin); p.count == moved.count {
			return p
		}
	}
	return parts
}

// move takes each part from its group at the start to the one that votes for it most, or out of all.
func (d distances) move(parts, start partition, limit, margin float64) partition {
	// A disturbance makes a near pair seem far more often than the reverse, so a vote against weighs less.
	const mostAgainst, mostFor, mostPasses, tie = -0.75, 1, 4, 1e-6
	// votes has a place for each group, and grows when a part leaves for one of its own.
	labels, votes, members := slices.Clone(start.of), slices.Repeat([]float64{0}, start.count), parts.members()
	var voters []int32
	for pass, moved := 0, true; moved && pass < mostPasses; pass++ {
		moved = false
		for _, hosts := range members {
			voters = voters[:0]
			for _, host := range hosts {
				for _, peer := range d.peers[host] {
					if group := labels[peer.host]; !parts.together(host, peer.host) {
						if votes[group] == 0 {
							voters = append(voters, group)
						}
						votes[group] += stats.Clamp((limit-float64(peer.distance))/margin, mostAgainst, mostFor)
					}
				}
			}
			stay := labels[hosts[0]]
			if votes[stay] < -tie {
				stay, votes = int32(len(votes)), append(votes, 0)
			}
			best := stay
			for _, group := range voters {
				if lead := votes[group] - votes[best]; lead > tie || lead > -tie && best != stay && group < best {
					best = group
				}
			}
			for _, group := range voters {
				votes[group] = 0
			}
			moved = moved || best != labels[hosts[0]]
			for _, host := range hosts {
				labels[host] = best
			}
		}
	}
	return newPartition(labels)
}

// placeLoners puts each host that is alone into its nearest group. A slow host seems far from all, and only this
// places it. It must have been timed with every other group within its parent, or it may belong to one of those.
func (d distances) placeLoners(p, parents partition) partition {
	members, choices, labels := p.members(), parents.sizes(p), slices.Clone(p.of)
	for host, own := range p.of {
		if others := choices[parents.of[host]] - 1; len(members[own]) == 1 && len(d.peers[host]) >= others {
			if group, _, met := d.nearest(host, p, members); met == others {
				labels[host] = group
			}
		}
	}
	return newPartition(labels)
}

// placeClearly puts each host into its nearest group, if that leads the next by so much.
// Unlike a vote, this does not depend on how far the host seems from all.
func (d distances) placeClearly(p partition, least float64) partition {
	members, labels := p.members(), slices.Clone(p.of)
	for host := range labels {
		if group, lead, _ := d.nearest(host, p, members); lead >= least && !math.IsInf(lead, 1) {
			labels[host] = group
		}
	}
	return newPartition(labels)
}

// nearest returns the group of several hosts that is nearest to a host, its lead over the next, and how many groups the host has met.
func (d distances) nearest(host int, p partition, members [][]int32) (group int32, lead float64, met int) {
	peers := slices.Clone(d.peers[host])
	slices.SortFunc(peers, func(a, b peer) int {
		return cmp.Or(int(p.of[a.host]-p.of[b.host]), cmp.Compare(a.distance, b.distance))
	})
	nearest, next, group := math.Inf(1), math.Inf(1), p.of[host]
	for same := range series.Chunks(peers, func(a, b peer) bool { return p.together(a.host, b.host) }) {
		if met++; len(members[p.of[same[0].host]]) > 1 {
			distance := float64(same[(len(same)-1)/2].distance)
			if next = min(next, max(nearest, distance)); distance < nearest {
				nearest, group = distance, p.of[same[0].host]
			}
		}
	}
	return group, next - nearest, met
}
