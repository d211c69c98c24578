package probe

import (
	"cmp"
	"fmt"

	"ape/profile"
)

const mpiHint = "hint: put mpirun on the PATH of a non-interactive login, or name it with --mpirun"

// chooseTransport picks MPI if every host has the same one. If MPI was asked for,
// the hosts that lack it fail. Otherwise all use TCP, so that their figures compare.
func chooseTransport(f *fleet) (profile.Transport, error) {
	asked := profile.Transport(f.Options.Transport)
	if asked == profile.TCP {
		return profile.TCP, nil
	}
	live := f.live()
	usual := commonestMPI(live)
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
		return fmt.Sprintf("its MPI is %s, but the other hosts have %s", h.Inventory.MPI.Version, usual)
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
