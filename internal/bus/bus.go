// Package bus gives the bus bandwidth of a collective. It follows nccl-tests, whose figures people know.
package bus

// The names of the operations.
const (
	Allreduce     = "allreduce"
	Broadcast     = "broadcast"
	Allgather     = "allgather"
	AllToAll      = "alltoall"
	ReduceScatter = "reducescatter"
	SendRecv      = "sendrecv"
)

// Factor turns a collective's bytes per second into its bus bandwidth. It is zero if the ranks are unknown.
func Factor[Operation ~string](operation Operation, ranks int) float64 {
	if ranks == 0 {
		return 0
	}
	others := float64(ranks-1) / float64(ranks)
	switch operation {
	case Allreduce:
		return 2 * others
	case Allgather, AllToAll, ReduceScatter:
		return others
	}
	return 1
}
