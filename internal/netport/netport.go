// Package netport has what the probes and the model must agree on about network ports.
package netport

import "strings"

// managementFactor is how many times slower than the fastest port one must be to count as not for data.
const managementFactor = 4

// ForManagement reports whether a port's rate is too far below the fastest for a job to depend on it.
func ForManagement[Rate int64 | float64](rate, fastest Rate) bool {
	return rate > 0 && managementFactor*rate <= fastest
}

// Counted is the name under which a port's traffic is counted. An RDMA device stands for its second port too, which is "mlx4_0/2".
func Counted(port string) string {
	device, _, _ := strings.Cut(port, "/")
	return device
}
