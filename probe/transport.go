package probe

import (
	"cmp"
	"fmt"

	"ape/profile"
)

const mpiHint = "hint: put mpirun on the PATH of a non-interactive login, name it with --mpirun, or load it with --setup"

// chooseTransport picks MPI if every host has the same one. If MPI was asked for,
// the hosts that lack it fail. Otherwise all use TCP, so that their figures compare.
func chooseTransport(f *fleet) (profile.Transport, error) {
	asked := profile.Transport(f.Options.Transport)
	if asked == profile.TCP {
		return profile.TCP, nil
	}
	live := f.live()
	usual, others := commonestMPI(live), "the other hosts have"
	if before := f.earlier.link; before != nil && before.Transport == profile.TCP {
		f.notice(profile.SectionNetwork, "Measured over TCP, as before the run was resumed.")
		return profile.TCP, nil
	} else if before != nil {
		asked, usual, others = profile.MPI, before.Library, "the run began with"
	}
	var odd []*host
	for _, h := range live {
		if h.Inventory.MPI == nil || h.Inventory.MPI.Version != usual {
			odd = append(odd, h)
		}
	}
	why := func(h *host) string {
		if h.Inventory.MPI == nil {
			return h.MPIError
		}
		return fmt.Sprintf("its MPI is %s, but %s %s", h.Inventory.MPI.Version, others, usual)
	}
	switch {
	case len(odd) == 0:
		return profile.MPI, nil
	case asked != profile.MPI:
		f.notice(profile.SectionNetwork, "Measured over TCP, because MPI cannot be used on %s: %s.", names(odd), why(odd[0]))
		return profile.TCP, nil
	}
	for _, h := range odd {
		f.failHost(h, profile.CauseMPI, why(h)+"\n"+mpiHint)
	}
	if len(odd) == len(live) {
		return "", fmt.Errorf("MPI is needed, but no host has it: %s\n%s", why(odd[0]), mpiHint)
	}
	return profile.MPI, nil
}

// commonestMPI is the version that most hosts have, the earliest listed on a tie. It is empty if none has any.
func commonestMPI(hosts []*host) string {
	count, commonest := map[string]int{}, ""
	for _, h := range hosts {
		if mpi := h.Inventory.MPI; mpi != nil {
			count[mpi.Version]++
			if commonest = cmp.Or(commonest, mpi.Version); count[mpi.Version] > count[commonest] {
				commonest = mpi.Version
			}
		}
	}
	return commonest
}
