package series

import "ape/profile"

// BusFactor turns a collective's bytes per second into its bus bandwidth. It follows nccl-tests, whose figures people know.
func BusFactor(operation profile.Operation, ranks int) float64 {
	if ranks == 0 {
		return 0
	}
	others := float64(ranks-1) / float64(ranks)
	switch operation {
	case profile.Allreduce:
		return 2 * others
	case profile.Allgather, profile.AllToAll, profile.ReduceScatter:
		return others
	}
	return 1
}
