// Package endpoint parses the names of what bytes move between: "n01", "n01/gpu0", "n01/numa0" and "n01/mlx5_0".
package endpoint

import (
	"strconv"
	"strings"
)

// Kind is the sort of thing that an Endpoint names.
type Kind int

// The kinds of Endpoint. Any device that is not a GPU or a NUMA node is taken for a network port.
const (
	Host Kind = iota
	GPU
	Port
	NUMA
)

// Endpoint is a host, or a device in one. It is comparable.
type Endpoint struct {
	Kind Kind
	// Device is the name within the host, and empty for the host itself.
	Host, Device string
	// Index is the number of a GPU or a NUMA node.
	Index int
}

// Parse reads a name. A numbered device's host is all before its last slash, and a port's all before its first,
// as in "n01/mlx5_0/1". With nothing on one side of the slash, the whole name is a host's. It allocates nothing.
func Parse(name string) Endpoint {
	if slash := strings.LastIndexByte(name, '/'); slash > 0 {
		if e := Of(name[:slash], name[slash+1:]); e.IsGPU() || e.Kind == NUMA {
			return e
		}
	}
	if host, device, _ := strings.Cut(name, "/"); host != "" && device != "" {
		return Of(host, device)
	}
	return Endpoint{Host: name}
}

// Of returns a device of a host, or the host itself if device is empty.
func Of(host, device string) Endpoint {
	const maxDigits = 6
	kind, digits := Port, ""
	if rest, ok := strings.CutPrefix(device, "gpu"); ok {
		kind, digits = GPU, rest
	} else if rest, ok := strings.CutPrefix(device, "numa"); ok {
		kind, digits = NUMA, rest
	}
	switch {
	case device == "":
		return Endpoint{Host: host}
	case digits == "", len(digits) > maxDigits, strings.Trim(digits, "0123456789") != "", len(digits) > 1 && digits[0] == '0':
		return Endpoint{Kind: Port, Host: host, Device: device}
	}
	index, _ := strconv.Atoi(digits) // it is a few digits
	return Endpoint{kind, host, device, index}
}

// OfGPU returns a host's GPU by its number.
func OfGPU(host string, index int) Endpoint {
	return Endpoint{GPU, host, "gpu" + strconv.Itoa(index), index}
}

// OfNUMA returns a host's NUMA node by its number.
func OfNUMA(host string, index int) Endpoint {
	return Endpoint{NUMA, host, "numa" + strconv.Itoa(index), index}
}

// IsGPU reports whether the endpoint is a GPU.
func (e Endpoint) IsGPU() bool { return e.Kind == GPU }

// String is the name that Parse reads.
func (e Endpoint) String() string {
	if e.Kind == Host {
		return e.Host
	}
	return e.Host + "/" + e.Device
}
