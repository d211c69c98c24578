package topology

// isWhole allows for a lost round or a few failed flows. In less of a survey, one flow may be all that two groups have met by.
func (s *survey) isWhole() bool { return 10*len(s.flows) >= 8*s.hosts*(s.hosts-1) }

// restsOnOneFlow reports whether w is no better than a simpler wiring once the flow that favours it most counts for neither.
// One odd flow can pay for a group: say a flow to a slow sender, whose acknowledgements wait behind the flow the other way.
func (s *survey) restsOnOneFlow(w, simpler wiring) bool {
	if !s.isWhole() {
		return false
	}
	var most float64
	for i := range s.flows {
		most = max(most, simpler.byFlow[i]-w.byFlow[i])
	}
	return simpler.cost-s.costOf(simpler.misfit)+s.costOf(simpler.misfit-most) <= w.cost
}

// withoutOutlierGroups joins the groups that only one flow tells apart, the likeliest two first.
func (s *partitionSearch) withoutOutlierGroups(w wiring) wiring {
	var best wiring
	for a := int32(w.count) - 1; a > 0; a-- {
		for b := int32(0); b < a && w.count > 2 && s.budget > 0; b++ {
			if joined := s.score(newPartition(w.merged(a, b))); s.restsOnOneFlow(w, joined) && (best.count == 0 || joined.cost < best.cost) {
				best = joined
			}
		}
	}
	if best.count == 0 {
		return w
	}
	return s.withoutOutlierGroups(best)
}
