package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"ape/internal/lists"
	"ape/model/internal/allreduce"
	"ape/model/internal/fit"
	"ape/model/internal/series"
	"ape/profile"
)

// ErrRepeatedHost is a host that was given twice where each has one rank.
var ErrRepeatedHost = errors.New("is given twice")

// PredictAllreduce returns the time of an MPI_Allreduce with one rank on each host, in the order given.
// It is Measured only if that very order was timed at that very size. With no hosts it is the run's imported allreduce.
func (m *Model) PredictAllreduce(hosts []string, bytes int64) (Prediction, error) {
	if bytes < 0 {
		return Prediction{}, fmt.Errorf("negative size %d\nhint: give a size of 0 bytes or more", bytes)
	}
	if len(hosts) == 0 {
		return m.importedAllreduce(bytes)
	}
	if err := m.checkHosts(hosts); err != nil {
		return Prediction{}, err
	}
	if len(hosts) < 2 {
		return Prediction{}, fmt.Errorf("an allreduce on one host is %w\nhint: give two hosts or more", ErrUnmeasured)
	}
	for _, c := range m.Collectives {
		if c.isOwnAllreduce() && slices.Equal(c.Hosts, hosts) {
			if i := slices.IndexFunc(c.Points, func(p CollectivePoint) bool { return p.Bytes == bytes }); i >= 0 {
				return Prediction{Seconds: c.Points[i].Seconds, Low: c.Points[i].Low, High: c.Points[i].High, Basis: Measured}, nil
			}
		}
	}
	return m.playAllreduce(hosts, bytes)
}

// importedAllreduce reads a curve of unknown hosts, in a straight line between its sizes.
func (m *Model) importedAllreduce(bytes int64) (Prediction, error) {
	curves := slices.DeleteFunc(slices.Clone(m.Collectives), func(c Collective) bool { return c.Operation != profile.Allreduce || len(c.Hosts) > 0 })
	if len(curves) != 1 {
		return Prediction{}, fmt.Errorf("allreduce: %w on one set of ranks; the run has %d imported ones\nhint: name the hosts, or import one table alone", ErrUnmeasured, len(curves))
	}
	points := curves[0].Points
	i, exact := slices.BinarySearchFunc(points, bytes, func(p CollectivePoint, bytes int64) int { return cmp.Compare(p.Bytes, bytes) })
	switch {
	case exact:
		return Prediction{Seconds: points[i].Seconds, Low: points[i].Low, High: points[i].High, Basis: Measured}, nil
	case i == 0 || i == len(points):
		return Prediction{}, fmt.Errorf("allreduce: %w at that size\nhint: the table goes from %d to %d bytes", ErrUnmeasured, points[0].Bytes, points[len(points)-1].Bytes)
	}
	a, b := points[i-1], points[i]
	along := float64(bytes-a.Bytes) / float64(b.Bytes-a.Bytes)
	return Prediction{Seconds: a.Seconds + along*(b.Seconds-a.Seconds), Low: min(a.Low, b.Low), High: max(a.High, b.High), Basis: Estimated}, nil
}

func (m *Model) checkHosts(hosts []string) error {
	unused := make(map[string]bool, len(m.Hosts))
	for _, h := range m.Hosts {
		unused[h.Name] = true
	}
	for _, name := range hosts {
		switch free, known := unused[name]; {
		case !known:
			return fmt.Errorf("%w %q\nhint: %s", ErrUnknownEndpoint, name, m.hostsHint())
		case !free:
			return fmt.Errorf("host %q %w\nhint: the prediction is for one rank on each host", name, ErrRepeatedHost)
		}
		unused[name] = false
	}
	for _, h := range m.Hosts {
		if !unused[h.Name] && h.Status == StatusFailed {
			return m.explainEndpoint("the allreduce", h.Name)
		}
	}
	return nil
}

// playAllreduce blends the predictions of the measured sizes on either side, each played at the size that is asked for.
func (m *Model) playAllreduce(hosts []string, bytes int64) (Prediction, error) {
	if len(m.Allreduce.Sizes) == 0 {
		return Prediction{}, fmt.Errorf("allreduce: %w together with the links in this run\n"+
			"hint: it takes `ape run` over MPI on two hosts or more, with network and collectives among the probes", ErrUnmeasured)
	}
	below, above, along := m.Allreduce.around(bytes)
	p := Prediction{Low: math.Inf(1), Seconds: 1, Basis: Estimated}
	network := m.networkOf(hosts)
	var steps []allreduce.Cost
	for i, size := range []*AllreduceSize{below, above} {
		if i == 0 || above.Algorithm != below.Algorithm {
			var err error
			if steps, err = network.Play(allreduce.Algorithm(size.Algorithm), bytes); err != nil {
				return Prediction{}, err
			}
		}
		seconds := allreduce.Shortfall(size.Shortfall).Seconds(steps)
		p.Seconds *= math.Pow(seconds, []float64{1 - along, along}[i])
		p.Low, p.High = min(p.Low, seconds/(1+size.Spread)), max(p.High, seconds*(1+size.Spread))
	}
	if beyond := math.Abs(math.Log2(float64(max(bytes, series.TinyBytes)) / float64(max(below.Bytes, series.TinyBytes)))); below == above && beyond > 0 {
		// Past the settled sizes libraries seldom change their ways. Short of them they do.
		widen := 1 + fit.DriftMargin*beyond
		if min(bytes, below.Bytes) < series.SettledBytes {
			widen += allreduce.UntestedSpread
		}
		p.Basis, p.Low, p.High = Extrapolated, p.Low/widen, p.High*widen
	}
	return p, nil
}

// networkOf is the links between hosts with one rank each.
func (m *Model) networkOf(hosts []string) allreduce.Network {
	return allreduce.Network{
		Places:  lists.Map(hosts, func(host string) []int { return m.Estimates.Hosts[host].Groups }),
		OpenMPI: strings.HasPrefix(m.Library, "Open MPI"),
		Seconds: func(from, to int, bytes int64) (float64, error) {
			p, err := m.Predict(hosts[from], hosts[to], bytes)
			return p.Seconds, err
		},
		Capacity: func(level, group int) float64 {
			if capacity, filled := m.uplink(level, group); filled {
				return capacity
			}
			return 0
		},
	}
}

// around returns the measured sizes on either side, which are the same at or beyond one, and how far bytes is along from the first.
func (a Allreduce) around(bytes int64) (below, above *AllreduceSize, along float64) {
	i, exact := slices.BinarySearchFunc(a.Sizes, bytes, func(s AllreduceSize, bytes int64) int { return cmp.Compare(s.Bytes, bytes) })
	if exact || i == 0 || i == len(a.Sizes) {
		nearest := &a.Sizes[min(i, len(a.Sizes)-1)]
		return nearest, nearest, 0
	}
	below, above = &a.Sizes[i-1], &a.Sizes[i]
	return below, above, math.Log(float64(bytes)/float64(below.Bytes)) / math.Log(float64(above.Bytes)/float64(below.Bytes))
}
