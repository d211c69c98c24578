package model

// restsOnOneRound reports whether w is no better than a simpler wiring once the round that favours it most counts for neither.
// One odd flow can pay for a group: say a flow to a slow sender, whose acknowledgements wait behind the flow the other way.
func (s *survey) restsOnOneRound(w, simpler wiring) bool {
	var most float64
	for r := range s.rounds {
		most = max(most, simpler.byRound[r]-w.byRound[r])
	}
	return simpler.cost-s.costOf(simpler.misfit)+s.costOf(simpler.misfit-most) <= w.cost
}

// withoutFlukes joins the groups that only one round tells apart.
func (s *wiringSearch) withoutFlukes(w wiring) wiring {
	for a := int32(w.count) - 1; a > 0; a-- {
		for b := int32(0); b < a && w.count > 2 && s.budget > 0; b++ {
			if joined := s.judge(newGrouping(w.merged(a, b))); s.restsOnOneRound(w, joined) {
				return s.withoutFlukes(joined)
			}
		}
	}
	return w
}
