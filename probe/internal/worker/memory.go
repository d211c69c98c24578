package worker

// ListNodes has for its result the NUMANodes that the job can measure.
type ListNodes struct{ Host string }

// NUMANodes are the numbers of some.
type NUMANodes []int

// TimeNode records the bandwidth of a NUMA node's memory, or else its last reply holds a notice of why it cannot.
type TimeNode struct {
	Host string
	Node int
}
