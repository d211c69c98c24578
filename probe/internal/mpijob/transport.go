package mpijob

import (
	"fmt"

	"ape/probe/internal/session"
	"ape/profile"
)

const mpiHint = "hint: put mpirun on the PATH of a non-interactive login, name it with --mpirun, or load it with --setup"

// chooseTransport picks MPI if every host has the same one. If MPI was asked for,
// the hosts that lack it fail. Otherwise all use TCP, so that their figures compare.
func chooseTransport(s *session.Session) (profile.Transport, error) {
	asked := profile.Transport(s.Options.Transport)
	if asked == profile.TCP {
		return profile.TCP, nil
	}
	live := s.Live()
	usual, others := commonestMPI(live), "the other hosts have"
	if before := firstConditions(s.Log.Recorded()); before != nil && before.Transport == profile.TCP {
		s.Log.Notice(profile.SectionNetwork, "Measured over TCP, as before the run was resumed.")
		return profile.TCP, nil
	} else if before != nil {
		asked, usual, others = profile.MPI, before.Library, "the run began with"
	}
	var odd []*session.Host
	for _, h := range live {
		if h.Inventory.MPI == nil || h.Inventory.MPI.Version != usual {
			odd = append(odd, h)
		}
	}
	why := func(h *session.Host) string {
		if h.Inventory.MPI == nil {
			return h.MPIError
		}
		return fmt.Sprintf("its MPI is %s, but %s %s", h.Inventory.MPI.Version, others, usual)
	}
	switch {
	case len(odd) == 0:
		return profile.MPI, nil
	case asked != profile.MPI:
		s.Log.Notice(profile.SectionNetwork, "Measured over TCP, because MPI cannot be used on %s: %s.", session.Names(odd), why(odd[0]))
		return profile.TCP, nil
	}
	for _, h := range odd {
		s.FailHost(h, profile.CauseMPI, why(h)+"\n"+mpiHint)
	}
	if len(odd) == len(live) {
		return "", fmt.Errorf("MPI is needed, but no host has it: %s\n%s", why(odd[0]), mpiHint)
	}
	return profile.MPI, nil
}

// commonestMPI is the version that most hosts have, the earliest listed on a tie. It is empty if none has any.
func commonestMPI(hosts []*session.Host) string {
	count, commonest := map[string]int{}, ""
	for _, h := range hosts {
		if mpi := h.Inventory.MPI; mpi != nil {
			count[mpi.Version]++
			if count[mpi.Version] > count[commonest] {
				commonest = mpi.Version
			}
		}
	}
	return commonest
}

// firstConditions are those of the first timing that ranks made, or nil. Once there is one, the transport cannot change.
func firstConditions(run *profile.Run) *profile.Conditions {
	for i := range run.Timings {
		if c := run.Timings[i].Conditions; c != nil && c.Transport != "" {
			return c
		}
	}
	if len(run.Collectives) > 0 {
		return run.Collectives[0].Conditions
	}
	return nil
}
