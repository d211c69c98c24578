package web

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"ape/internal/lists"
	"ape/internal/plain"
	"ape/model"
)

const (
	// revisitsPerPeriod keeps the wait of a host that has come free short, and the load on its peers small.
	revisitsPerPeriod = 4
	// revisitSuffix marks the folder of a run that was on some hosts only.
	revisitSuffix = "-revisit"
)

// leftOut lists the hosts that have had no measurement since the latest full run began, the longest unmeasured first.
// Of the idle ones it takes as many as that run had time for. A busy one takes no time, and a failed one waits for a full run.
func (l *loaded) leftOut() (names []string) {
	room := max(fewestToJudge, len(l.figures)-len(l.unmeasured))
	for _, h := range l.standing.ByAge() {
		if h.Status == model.StatusFailed || !h.Measured.Before(l.Started) || h.Busy == "" && room == 0 {
			continue
		}
		if h.Busy == "" {
			room--
		}
		names = append(names, h.Name)
	}
	return names
}

// peersOf picks sound, idle hosts to judge the others against. Each group gives a few, since a host that was
// left out may be in any of them, and would look slow if all its peers were beyond an uplink.
func (l *loaded) peersOf(others []string) (peers []string) {
	unfit, groupOf, taken := map[string]bool{}, map[string]int{}, map[int]int{}
	for _, p := range l.standing.Problems {
		for _, name := range p.Hosts {
			unfit[name] = unfit[name] || p.Part != model.PartUplink
		}
	}
	for _, name := range slices.Concat(others, suspectsOf(l.model)) {
		unfit[name] = true
	}
	for i, g := range l.model.Groups {
		for _, name := range g.Hosts {
			groupOf[name] = i
		}
	}
	for _, h := range slices.Backward(l.standing.ByAge()) {
		if isIdle(h.Host) && !unfit[h.Name] && taken[groupOf[h.Name]] < fewestToJudge {
			peers = append(peers, h.Name)
			taken[groupOf[h.Name]]++
		}
	}
	return peers
}

// revisit measures the hosts that were left out. If it learns nothing of them it keeps no run, which would push out a useful one.
func (s *store) revisit(ctx context.Context, latest *loaded) {
	id, hosts := time.Now().UTC().Format(idLayout)+revisitSuffix, latest.leftOut()
	s.change(func(v *snapshot) { v.running = id })
	err := s.Revisit(ctx, filepath.Join(s.Data, id), slices.Concat(hosts, latest.peersOf(hosts)))
	made := s.digest(stamp{id: id})
	measured := lists.Filter(made.figures, func(h model.Host) bool { return !made.unmeasured[h.Name] && slices.Contains(hosts, h.Name) })
	if !made.good() || len(measured)+made.Problems == 0 {
		s.remove(id)
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("the revisit failed", "run", id, "error", plain.Lines(err.Error()))
	} else if err == nil {
		s.Log.Info("the revisit is done", "run", id, "left_out", len(hosts), "measured", len(measured), "problems", made.Problems)
	}
	s.change(func(v *snapshot) { v.running = "" })
	s.scan(ctx, everything)
	s.prune(ctx)
}
