package profile

import (
	"errors"
	"fmt"
	"math"
)

// check refuses a record that cannot be true. The writer and the reader both
// use it, so ape never writes a file that it would not open.
func check(record Record) error {
	switch r := record.(type) {
	case interface{ check() error }:
		return r.check()
	case GPU:
		if r.Host == "" || r.Index < 0 || r.MemoryBytes < 0 {
			return errors.New("the GPU names no host, or has a negative index or size")
		}
	case Failure:
		if r.Host == "" {
			return errors.New("the failure names no host")
		}
	}
	return nil
}

func (h Header) check() error {
	seen := make(map[string]bool, len(h.Hosts))
	for _, host := range h.Hosts {
		switch {
		case host.Name == "":
			return errors.New("a host has no name")
		case seen[host.Name]:
			return fmt.Errorf("host %.80q is listed twice", host.Name)
		case host.Slots < 0 || host.Port < 0:
			return fmt.Errorf("host %.80q has a negative slot count or port", host.Name)
		}
		seen[host.Name] = true
	}
	return nil
}

func (i Inventory) check() error {
	least := min(i.MemoryBytes, int64(min(i.CPU.Sockets, i.CPU.Cores, i.CPU.Threads)))
	for _, node := range i.NUMA {
		least = min(least, node.MemoryBytes)
	}
	for _, port := range i.Interfaces {
		least = min(least, port.BitsPerSecond)
	}
	for _, port := range i.RDMA {
		least = min(least, port.BitsPerSecond)
	}
	switch {
	case i.Host == "":
		return errors.New("the inventory names no host")
	case least < 0:
		return fmt.Errorf("the inventory has a negative size, count or speed: %d", least)
	}
	return nil
}

func (t Timing) check() error {
	switch {
	case t.Pattern == "":
		return errors.New("the timing has no pattern")
	case (t.Pattern == Transit || t.Pattern == Stream || t.Pattern == UnderLoad) && (t.From == "" || t.To == ""):
		return errors.New("the timing lacks a sender or a receiver")
	case (t.Pattern == Matmul || t.Pattern == MatmulCopied) && (t.From == "" || t.N < 1):
		return errors.New("the matmul lacks an endpoint or an order")
	case t.Bytes < 0:
		return fmt.Errorf("the size is negative: %d", t.Bytes)
	case min(t.Count, t.Batch, t.Round) < 0:
		return errors.New("count, batch or round is negative")
	}
	return t.Stats.check()
}

// maxSeconds is a year. No timing is longer, and arithmetic on times below it cannot overflow.
const maxSeconds = 365 * 24 * 3600

func (s Stats) check() error {
	for _, seconds := range [...]float64{s.Median, s.Min, s.Low, s.High, s.P99} {
		if math.IsNaN(seconds) || seconds < 0 || seconds > maxSeconds {
			return fmt.Errorf("a time of %g seconds is impossible", seconds)
		}
	}
	switch {
	case s.Median == 0:
		return errors.New("the median time is zero or missing")
	case s.Min > s.Median:
		return fmt.Errorf("min %g is above the median time %g", s.Min, s.Median)
	case s.Low > s.Median:
		return fmt.Errorf("low %g is above the median time %g", s.Low, s.Median)
	case s.High != 0 && s.High < s.Median:
		return fmt.Errorf("high %g is below the median time %g", s.High, s.Median)
	case s.P99 != 0 && s.P99 < s.Median:
		return fmt.Errorf("p99 %g is below the median time %g", s.P99, s.Median)
	}
	return nil
}
